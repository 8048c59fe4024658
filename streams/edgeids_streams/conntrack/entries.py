"""Decodes conntrack's netlink messages into columns. The numbers are those of linux/netfilter/nfnetlink_conntrack.h."""

from dataclasses import dataclass

import numpy as np

from edgeids_streams.conntrack.netlink import MESSAGE_HEADER
from edgeids_streams.packets.frames import PADDING, Buffer, Columns
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, ICMPV6
from edgeids_streams.records.hash_table import mix

MAX_ATTRIBUTES = 32

_ENTRY_MESSAGES = (0x0100, 0x0102)  # An entry of a dump, and one that was destroyed.
_ATTRIBUTES_OFFSET = 20
_ATTRIBUTE_TYPE = 0x3FFF

_CTA_TUPLE_ORIG = 1
_CTA_TUPLE_REPLY = 2
_CTA_STATUS = 3
_CTA_PROTOINFO = 4
_CTA_TIMEOUT = 7
_CTA_COUNTERS_ORIG = 9
_CTA_COUNTERS_REPLY = 10
_CTA_ID = 12
_CTA_TIMESTAMP = 20
_CTA_TUPLE_IP = 1
_CTA_TUPLE_PROTO = 2
_CTA_IP_V4_SRC = 1
_CTA_IP_V6_SRC = 3
_CTA_PROTO_NUM = 1
_CTA_PROTO_SRC_PORT = 2
_CTA_PROTO_ICMP_TYPE = 5
_CTA_PROTO_ICMP_CODE = 6
_CTA_PROTO_ICMPV6_TYPE = 8
_CTA_PROTO_ICMPV6_CODE = 9
_CTA_COUNTERS_PACKETS = 1
_CTA_COUNTERS_BYTES = 2
_CTA_TIMESTAMP_START = 1
_CTA_TIMESTAMP_STOP = 2
_CTA_PROTOINFO_TCP = 1
_CTA_PROTOINFO_TCP_STATE = 1
_CTA_PROTOINFO_TCP_FLAGS_ORIGINAL = 4
_IPS_SEEN_REPLY = 1 << 1
_IP_CT_TCP_FLAG_BE_LIBERAL = 0x08
_GRE = 47
_ICMP_ATTRIBUTES = {
    ICMP: (_CTA_PROTO_ICMP_TYPE, _CTA_PROTO_ICMP_CODE),
    ICMPV6: (_CTA_PROTO_ICMPV6_TYPE, _CTA_PROTO_ICMPV6_CODE),
}


@dataclass
class Entries(Columns):
    """Connections, with the source from before NAT and the destination from after it.

    `counts` holds the source's and the destination's packets, then their bytes. `expires_in` is in whole seconds.
    `start` and `stop` are 0 where the kernel gives none. A TCP connection is `picked_up` if its handshake was not seen.
    """

    key: np.ndarray
    src: np.ndarray
    dst: np.ndarray
    sport: np.ndarray
    dport: np.ndarray
    proto: np.ndarray
    counts: np.ndarray
    has_counts: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    expires_in: np.ndarray
    seen_reply: np.ndarray
    tcp_state: np.ndarray
    picked_up: np.ndarray


class _Attributes:
    """The attributes between `start` and `end` in each of many messages. One that is absent reads as zero."""

    def __init__(self, buffer: Buffer, start: np.ndarray, end: np.ndarray) -> None:
        self._buffer = buffer
        self._zeros = len(buffer.data) - len(PADDING) + 4
        self._values = np.full((MAX_ATTRIBUTES, len(start)), self._zeros, np.intp)
        rows = np.flatnonzero(start + 4 <= end)
        position = start[rows]
        for _ in range(MAX_ATTRIBUTES):
            if not len(rows):
                break
            size = buffer.number("=u2", position)
            attribute_type = buffer.read("=u2", position + 2) & _ATTRIBUTE_TYPE
            limit = end[rows]
            fits = (size >= 4) & (position + size <= limit)
            known = fits & (attribute_type < MAX_ATTRIBUTES)
            self._values[attribute_type[known], rows[known]] = position[known] + 4
            position += size + 3 & ~3
            goes_on = fits & (position + 4 <= limit)
            rows = rows[goes_on]
            position = position[goes_on]

    def has(self, attribute_type: int) -> np.ndarray:
        return self._values[attribute_type] != self._zeros

    def value(self, attribute_type: int, layout: str) -> np.ndarray:
        return self._buffer.read(layout, self._values[attribute_type])

    def nested(self, attribute_type: int) -> "_Attributes":
        start = self._values[attribute_type]
        return _Attributes(self._buffer, start, start - 4 + self._buffer.number("=u2", start - 4))


def decode_entries(messages: bytes) -> Entries | None:
    starts = []
    ends = []
    position = 0
    while position + _ATTRIBUTES_OFFSET <= len(messages):
        size, message_type = MESSAGE_HEADER.unpack_from(messages, position)
        if not _ATTRIBUTES_OFFSET <= size <= len(messages) - position:
            break
        if message_type in _ENTRY_MESSAGES:
            starts.append(position + _ATTRIBUTES_OFFSET)
            ends.append(position + size)
        position += size + 3 & ~3
    if not starts:
        return None
    return _entries(_Attributes(Buffer(messages + PADDING), np.array(starts, np.intp), np.array(ends, np.intp)))


def _entries(entry: _Attributes) -> Entries:
    original = entry.nested(_CTA_TUPLE_ORIG)
    reply = entry.nested(_CTA_TUPLE_REPLY)
    src = _sender(original)
    dst = _sender(reply)
    proto, sport, dport = _protocol_and_ports(original.nested(_CTA_TUPLE_PROTO), reply.nested(_CTA_TUPLE_PROTO))
    sides = entry.nested(_CTA_COUNTERS_ORIG), entry.nested(_CTA_COUNTERS_REPLY)
    counts = [side.value(unit, ">i8") for unit in (_CTA_COUNTERS_PACKETS, _CTA_COUNTERS_BYTES) for side in sides]
    timestamps = entry.nested(_CTA_TIMESTAMP)
    start = timestamps.value(_CTA_TIMESTAMP_START, ">u8").astype(np.uint64)
    tcp = entry.nested(_CTA_PROTOINFO).nested(_CTA_PROTOINFO_TCP)
    return Entries(
        key=mix(start, entry.value(_CTA_ID, "=u4"), *src.T, *dst.T, sport, dport),  # The kernel reuses its ids.
        src=src,
        dst=dst,
        sport=sport,
        dport=dport,
        proto=proto,
        counts=np.column_stack(counts).astype(np.int64),
        has_counts=entry.has(_CTA_COUNTERS_ORIG),
        start=start / 1e9,
        stop=timestamps.value(_CTA_TIMESTAMP_STOP, ">u8") / 1e9,
        expires_in=entry.value(_CTA_TIMEOUT, ">u4").astype(np.int64),
        seen_reply=entry.value(_CTA_STATUS, ">u4") & _IPS_SEEN_REPLY != 0,
        tcp_state=tcp.value(_CTA_PROTOINFO_TCP_STATE, "u1"),
        picked_up=tcp.value(_CTA_PROTOINFO_TCP_FLAGS_ORIGINAL, "u1") & _IP_CT_TCP_FLAG_BE_LIBERAL != 0,
    )


def _sender(direction: _Attributes) -> np.ndarray:
    ip = direction.nested(_CTA_TUPLE_IP)
    ipv4 = addresses.from_octets(ip.value(_CTA_IP_V4_SRC, "V4").view(np.uint8).reshape(-1, 4))
    ipv6 = ip.value(_CTA_IP_V6_SRC, "V16").view("<u8").reshape(-1, 2)
    return np.where(ip.has(_CTA_IP_V6_SRC)[:, None], ipv6, ipv4)


def _protocol_and_ports(original: _Attributes, reply: _Attributes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    proto = original.value(_CTA_PROTO_NUM, "u1")
    sport = original.value(_CTA_PROTO_SRC_PORT, ">u2").astype(np.uint16)
    dport = reply.value(_CTA_PROTO_SRC_PORT, ">u2").astype(np.uint16)
    for icmp, (type_attribute, code_attribute) in _ICMP_ATTRIBUTES.items():
        sport = np.where(proto == icmp, original.value(type_attribute, "u1"), sport)
        dport = np.where(proto == icmp, original.value(code_attribute, "u1"), dport)
    has_ports = proto != _GRE  # What the kernel calls its ports are its keys.
    return proto, sport * has_ports, dport * has_ports
