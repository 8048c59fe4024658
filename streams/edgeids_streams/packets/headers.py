"""Decodes the IP and transport headers of a batch of frames into columns."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer, Columns, Frames
from edgeids_streams.packets.links import IPV4, IPV6, Links
from edgeids_streams.records.flows import ICMP, ICMPV6, SCTP, TCP, UDP

MAX_EXTENSION_HEADERS = 8
WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT = range(3)

# Addresses are read as little-endian words, which keeps their bytes in network order.
_IPV4_HEADER = np.dtype(
    [
        *[("version_and_size", "u1"), ("service", "u1"), ("length", ">u2"), ("id", ">u2"), ("fragment", ">u2")],
        *[("ttl", "u1"), ("proto", "u1"), ("checksum", ">u2"), ("src", "<u4"), ("dst", "<u4")],
    ]
)
_IPV6_HEADER = np.dtype(
    [("version", "u1"), ("label", "V3"), ("length", ">u2"), ("proto", "u1"), ("ttl", "u1"), ("addresses", "<u8", 4)]
)
_TCP_HEADER = np.dtype(
    [("sport", ">u2"), ("dport", ">u2"), ("sequence", ">u4"), ("ack", ">u4"), ("size", "u1"), ("flags", "u1")]
)
_V4_MAPPED = np.uint64(0xFFFF0000)
_MORE_FRAGMENTS = 0x2000
_FRAGMENT_OFFSET = 0x1FFF
_FRAGMENT_HEADER = 44
_AUTHENTICATION_HEADER = 51
_IS_EXTENSION = np.zeros(256, bool)
_IS_EXTENSION[[0, 43, _FRAGMENT_HEADER, _AUTHENTICATION_HEADER, 60]] = True  # With hop-by-hop, routing and options.
_UDP_HEADER_SIZE = 8
_NEEDED_BYTES = np.zeros(256, np.uint8)  # How much of each protocol's header a flow is made from.
_NEEDED_BYTES[[TCP, UDP, SCTP, ICMP, ICMPV6]] = _TCP_HEADER.itemsize, 4, 4, 2, 2


@dataclass
class Packets(Columns):
    """IP packets. `transport`, `payload` and `end` are offsets in the buffer, and `length` is IP's, even if cut short.

    For ICMP, `sport` is the type and `dport` the code. `flags` and `sequence` mean something only for TCP.
    """

    frame: np.ndarray
    time: np.ndarray
    src: np.ndarray
    dst: np.ndarray
    proto: np.ndarray
    length: np.ndarray
    ttl: np.ndarray
    ip_id: np.ndarray
    fragment: np.ndarray
    transport: np.ndarray
    payload: np.ndarray
    end: np.ndarray
    sport: np.ndarray
    dport: np.ndarray
    flags: np.ndarray
    sequence: np.ndarray
    mac_offset: np.ndarray
    outgoing: np.ndarray
    may_repeat: np.ndarray


def decode_headers(buffer: Buffer, frames: Frames, links: Links, skipped: Counter[str]) -> Packets:
    """The IP packets among the frames. Those that cannot be read are counted in `skipped`."""
    is_ipv6 = links.ethertype == IPV6
    packets, valid = _decode_ipv4(buffer, frames, links)  # Most are IPv4, so every row is first read as that.
    if is_ipv6.any():
        rows = np.flatnonzero(is_ipv6)
        valid[rows] = _decode_ipv6(buffer, packets, rows, links.offset[rows])

    # A packet that is captured before the network card segments it may give no length.
    unsized = np.flatnonzero(packets.length == 0)
    packets.length[unsized] = (frames.end - links.offset + frames.missing)[unsized].clip(0, 1 << 20)
    valid &= links.offset + packets.length >= packets.transport
    cut_short = packets.transport > frames.end
    np.minimum(frames.end, links.offset + packets.length, out=packets.end)
    np.minimum(packets.transport, packets.end, out=packets.transport)
    lacks_header = _decode_transport(buffer, packets)
    # Captures of headers alone cut ICMPv6's multicast reports before their type, and nothing is lost by that.
    cut_short |= lacks_header & (frames.missing > 0) & (packets.proto != ICMPV6)

    is_ip = is_ipv6 | (links.ethertype == IPV4)
    if count := np.count_nonzero(is_ip & cut_short):
        skipped["the headers are cut short; capture with a snapshot length of at least 128"] += int(count)
    if count := np.count_nonzero(is_ip & ~cut_short & ~valid):
        skipped["the IP header is damaged"] += int(count)
    return packets[is_ip & valid & ~cut_short]


def _decode_ipv4(buffer: Buffer, frames: Frames, links: Links) -> tuple[Packets, np.ndarray]:
    header = buffer.read(_IPV4_HEADER, links.offset)
    version_and_size = header["version_and_size"].copy()
    fragment_field = header["fragment"].astype(np.uint16)
    fragment = np.full(len(frames), WHOLE, np.uint8)
    fragment[fragment_field & _MORE_FRAGMENTS != 0] = FIRST_FRAGMENT
    fragment[fragment_field & _FRAGMENT_OFFSET != 0] = LATER_FRAGMENT
    unset = np.empty(0)  # Filled with the transport header.
    packets = Packets(
        frame=np.arange(len(frames)),
        time=frames.time,
        src=_mapped(header["src"]),
        dst=_mapped(header["dst"]),
        proto=header["proto"].copy(),
        length=header["length"].astype(np.intp),
        ttl=header["ttl"].copy(),
        ip_id=header["id"].astype(np.uint32),
        fragment=fragment,
        transport=links.offset + np.maximum(version_and_size & 0xF, 5) * 4,
        payload=unset,
        end=frames.end.copy(),
        sport=unset,
        dport=unset,
        flags=unset,
        sequence=unset,
        mac_offset=links.mac_offset,
        outgoing=links.outgoing,
        may_repeat=frames.may_repeat,
    )
    return packets, (version_and_size >= 0x45) & (version_and_size <= 0x4F)


def _mapped(words: np.ndarray) -> np.ndarray:
    column = np.zeros((len(words), 2), "<u8")
    column[:, 1] = words.astype(np.uint64) << np.uint64(32) | _V4_MAPPED
    return column


def _decode_ipv6(buffer: Buffer, packets: Packets, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Fills those rows, and returns which of them are valid."""
    header = buffer.read(_IPV6_HEADER, offsets)
    is_unsized = (header["length"] == 0) & (header["proto"] == TCP)
    packets.src[rows] = header["addresses"][:, :2]
    packets.dst[rows] = header["addresses"][:, 2:]
    packets.proto[rows] = header["proto"]
    packets.length[rows] = np.where(is_unsized, 0, header["length"].astype(np.intp) + _IPV6_HEADER.itemsize)
    packets.ttl[rows] = header["ttl"]
    packets.ip_id[rows] = 0
    packets.fragment[rows] = WHOLE
    packets.transport[rows] = offsets + _IPV6_HEADER.itemsize
    for _ in range(MAX_EXTENSION_HEADERS):
        is_captured = packets.transport[rows] + 8 <= packets.end[rows]
        rows = rows[_IS_EXTENSION[packets.proto[rows]] & is_captured & (packets.fragment[rows] != LATER_FRAGMENT)]
        if not len(rows):
            break
        _skip_extension_header(buffer, packets, rows)
    return header["version"] >> 4 == 6


def _skip_extension_header(buffer: Buffer, packets: Packets, rows: np.ndarray) -> None:
    offset = packets.transport[rows]
    is_fragment = packets.proto[rows] == _FRAGMENT_HEADER
    is_authentication = packets.proto[rows] == _AUTHENTICATION_HEADER
    units = buffer.number("u1", offset + 1)
    packets.proto[rows] = buffer.read("u1", offset)
    packets.transport[rows] += np.select([is_fragment, is_authentication], [8, 4 * units + 8], 8 * units + 8)
    is_first = buffer.read(">u2", offset[is_fragment] + 2) >> 3 == 0
    packets.fragment[rows[is_fragment]] = np.where(is_first, FIRST_FRAGMENT, LATER_FRAGMENT)
    packets.ip_id[rows[is_fragment]] = buffer.read(">u4", offset[is_fragment] + 4)


def _decode_transport(buffer: Buffer, packets: Packets) -> np.ndarray:
    """Fills in ports, flags and payloads, and returns which packets lack a part of the header."""
    header = buffer.read(_TCP_HEADER, packets.transport)
    available = packets.end - packets.transport
    needed = _NEEDED_BYTES.take(packets.proto)
    has_header = packets.fragment != LATER_FRAGMENT
    # Scanners split TCP's header over tiny fragments, of which the first still has the ports.
    has_ports = has_header & (needed > 0) & (available >= np.minimum(needed, 4))
    is_tcp = has_header & (packets.proto == TCP) & (available >= needed)
    packets.sport = header["sport"].astype(np.uint16) * has_ports
    packets.dport = header["dport"].astype(np.uint16) * has_ports
    packets.flags = header["flags"] * is_tcp
    packets.sequence = header["sequence"].astype(np.uint32)
    header_size = np.where(is_tcp, (header["size"] >> 4) * np.uint8(4), np.uint8(_UDP_HEADER_SIZE))
    packets.payload = np.where(has_header, np.minimum(packets.transport + header_size, packets.end), packets.end)
    icmp = np.flatnonzero((packets.proto == ICMP) | (packets.proto == ICMPV6))
    packets.dport[icmp] = packets.sport[icmp] & 0xFF
    packets.sport[icmp] >>= 8
    return has_header & (available < needed) & (packets.fragment == WHOLE)
