"""Which MAC has which address: from DHCP, from ARP, and from the frames themselves."""

import numpy as np
from cachetools import LRUCache

from edgeids_streams.packets.decoder import ArpFrames
from edgeids_streams.packets.frames import Buffer
from edgeids_streams.packets.headers import Packets
from edgeids_streams.packets.links import NO_MAC
from edgeids_streams.records.addresses import V4_PREFIX
from edgeids_streams.records.exported import ACK
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, address_key, mix
from edgeids_streams.records.names import AddressClaim, ArpMessage

CLAIM_INTERVAL = 600  # Seconds after which a frame's unchanged claim is repeated.
MAX_HOSTNAMES = 1024
MAX_ARP_COPY_DELAY = 0.05

_DHCP_COOKIE = b"\x63\x82\x53\x63"
_DHCP_OPTIONS_OFFSET = 240
_ETHERNET_HARDWARE = b"\x01\x06"
_PAD_OPTION = 0
_HOSTNAME_OPTION = 12
_REQUESTED_ADDRESS_OPTION = 50
_MESSAGE_TYPE_OPTION = 53
_SERVER_OPTION = 54
_END_OPTION = 255
_DHCP_REQUEST = b"\x03"
_DHCP_ACK = b"\x05"
_DHCP_INFORM = b"\x08"
_NO_ADDRESS = bytes(4)

_ARP_REQUEST = b"\x08\x00\x06\x04\x00\x01"  # From the protocol type on: IPv4, the two sizes, and the operation.
_ARP_REPLY = b"\x08\x00\x06\x04\x00\x02"

# Hosts begin with a time to live of 64, 128 or 255, or a small one. Any other shows that a router sent the frame.
_IS_UNROUTED_TTL = np.arange(256) <= 32
_IS_UNROUTED_TTL[[64, 128, 255]] = True
_MAC_BITS = np.uint64((1 << 48) - 1)
_ROUTED_SAMPLE_BITS = np.uint64(0xF << 60)  # Of an address's hash, which leaves 16 keys for each router.


class DhcpReader:
    def __init__(self) -> None:
        self._hostnames: LRUCache[str, str] = LRUCache(MAX_HOSTNAMES)  # A server's answer seldom repeats the name.

    def claim(self, time: float, message: bytes) -> AddressClaim | None:
        if message[1:3] != _ETHERNET_HARDWARE or message[236:_DHCP_OPTIONS_OFFSET] != _DHCP_COOKIE:
            return None
        options = _dhcp_options(message)
        mac = message[28:34].hex(":")
        if hostname := options.get(_HOSTNAME_OPTION, b"").rstrip(b"\0"):
            self._hostnames[mac] = hostname.decode(errors="replace")
        message_type = options.get(_MESSAGE_TYPE_OPTION)
        if message_type == _DHCP_ACK:
            address = message[16:20]
        elif message_type == _DHCP_REQUEST and _SERVER_OPTION in options:  # It accepts that server's offer.
            address = options.get(_REQUESTED_ADDRESS_OPTION, _NO_ADDRESS)
        elif message_type in (_DHCP_REQUEST, _DHCP_INFORM):
            address = message[12:16]
        else:
            return None
        if address == _NO_ADDRESS or len(address) != len(_NO_ADDRESS):
            return None
        hostname_text = self._hostnames.get(mac, "")
        return AddressClaim(time=time, address=V4_PREFIX + address, mac=mac, origin="dhcp", hostname=hostname_text)


def _dhcp_options(message: bytes) -> dict[int, bytes]:
    options = {}
    position = _DHCP_OPTIONS_OFFSET
    while position + 1 < len(message) and message[position] != _END_OPTION:
        if message[position] == _PAD_OPTION:
            position += 1
            continue
        end = position + 2 + message[position + 1]
        options[message[position]] = message[position + 2 : end]
        position = end
    return options


class ArpReader:
    def __init__(self) -> None:
        self._last_body = b""
        self._last_time = 0.0

    def messages(self, buffer: Buffer, frames: ArpFrames) -> list[ArpMessage]:
        messages = []
        for time, offset in zip(frames.time.tolist(), frames.offset.tolist(), strict=True):
            body = buffer.data[offset + 2 : offset + 28]
            is_copy = body == self._last_body and abs(time - self._last_time) <= MAX_ARP_COPY_DELAY
            if is_copy or not body.startswith((_ARP_REQUEST, _ARP_REPLY)):  # A bridge copies it to every port.
                continue
            self._last_body = body
            self._last_time = time
            message = ArpMessage(
                time=time,
                is_reply=body.startswith(_ARP_REPLY),
                sender_mac=body[6:12].hex(":"),
                sender=V4_PREFIX + body[12:16],
                target=V4_PREFIX + body[22:26],
            )
            messages.append(message)
        return messages


class FrameClaims:
    """Reports a source address's MAC when it is new or has changed, and again every CLAIM_INTERVAL.

    Of the addresses that a router forwards for, a few in each interval are enough to show what it is.
    """

    def __init__(self) -> None:
        self._table = HashTable(12)

    def claims(self, buffer: Buffer, packets: Packets) -> list[AddressClaim]:
        rows = np.flatnonzero((packets.mac_offset != NO_MAC) & (packets.flags != ACK))  # The bulk of TCP adds nothing.
        if not len(rows):
            return []
        mac = buffer.read("<u8", packets.mac_offset.take(rows)) & _MAC_BITS
        address = address_key("", packets.src.take(rows, axis=0))
        is_unrouted = _IS_UNROUTED_TTL.take(packets.ttl.take(rows))
        update = BatchUpdate(self._table, np.where(is_unrouted, address, mix(mac, address & _ROUTED_SAMPLE_BITS)))
        rows = update.sort(rows)
        mac = update.sort(mac)
        interval = (packets.time.take(rows) / CLAIM_INTERVAL).astype(np.int64)
        changed = (update.previous("mac", mac) != mac) | (update.previous("interval", interval) != interval)
        is_unicast = (mac != 0) & (mac & np.uint64(1) == 0)
        senders = packets[np.sort(rows[(update.fresh | changed) & is_unicast])]
        columns = senders.time.tolist(), senders.src.view("V16").ravel().tolist(), senders.mac_offset.tolist()
        return [
            AddressClaim(time=time, address=src, mac=buffer.data[offset : offset + 6].hex(":"), origin="frame")
            for time, src, offset in zip(*columns, strict=True)
            if src not in (V4_PREFIX + _NO_ADDRESS, bytes(16))
        ]
