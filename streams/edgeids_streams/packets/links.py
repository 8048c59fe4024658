"""Link layers: finds where the network header of each frame begins, past any tags and labels."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer, Columns, Frames

# Link types, as tcpdump.org numbers them.
ETHERNET = 1
RAW_IP = 101
LINUX_SLL = 113
NFLOG = 239
LINUX_SLL2 = 276
_REFUSED_LINK_NAMES = {
    105: "802.11",
    119: "802.11 with Prism headers",
    127: "802.11 with radiotap headers",
    163: "802.11 with AVS headers",
    192: "PPI",
    **dict.fromkeys([187, 201, 251, 256], "Bluetooth"),
    **dict.fromkeys([189, 220, 249], "USB"),
    **dict.fromkeys([195, 215, 230, 283], "802.15.4"),
    117: "pflog",
    197: "ERF",
    227: "CAN",
    253: "netlink",
    258: "Apple PKTAP",
}

# EtherTypes.
IPV4 = 0x0800
ARP = 0x0806
IPV6 = 0x86DD
_VLAN_TAGS = (0x8100, 0x88A8, 0x9100, 0x9200)
_MPLS_LABELS = (0x8847, 0x8848)
_PPPOE_SESSION = 0x8864
_MAX_LLC_LENGTH = 1500  # Up to here, the field is the length of an 802.3 frame.
_NOT_IP = 0x0600  # Stands for any payload that is known to hold no IP.
_UNREADABLE = 0xFFFF
# Protocols that carry no IP, and so hide no flows: wake-on-LAN, RARP, AppleTalk, IPX, flow control and LACP, PPPoE
# discovery, HomePlug, EAPOL, PROFINET, Realtek's loop detection, EtherCAT, POWERLINK, GOOSE and sampled values,
# LLDP, SERCOS, LLTD, MRP, PTP, CFM, TDLS, IEEE 1905 and loopback tests.
_WITHOUT_IP = (
    *(0x0842, 0x8035, 0x809B, 0x80F3, 0x8137, 0x8808, 0x8809, 0x8863, 0x887B, 0x88E1, 0x8912, 0x888E, 0x8892),
    *(0x8899, 0x88A4, 0x88AB, 0x88B8, 0x88BA, 0x88CC, 0x88CD, 0x88D9, 0x88E3, 0x88F7, 0x8902, 0x890D, 0x893A),
    *(0x9000, _NOT_IP),
)
_REFUSED_ETHERTYPE_NAMES = {0x88E5: "MACsec", 0x88E7: "802.1ah", 0x894F: "NSH", 0x4305: "B.A.T.M.A.N."}

MAX_TAGS = 8
NO_MAC = -1
_MAC_SIZE = 6
_PACKET_OUTGOING = 4
_PPP_IPV4 = 0x0021
_PPP_IPV6 = 0x0057
_PPP_FRAMING = 0xFF03
_ARP_FOR_IPV4 = 0x00010800
_SNAP_HEADER = 0xAAAA0300
_NFLOG_PAYLOAD = 9
_MAX_NFLOG_ATTRIBUTES = 32


@dataclass
class Links(Columns):
    """For each frame: where its payload and its sender's MAC are, and whether the capturing host sent it."""

    offset: np.ndarray
    ethertype: np.ndarray
    mac_offset: np.ndarray
    outgoing: np.ndarray


def decode_links(buffer: Buffer, frames: Frames, skipped: Counter[str]) -> Links:
    """Counts in `skipped`, by cause, the frames that may hold IP in a form that is not understood."""
    links = Links(
        offset=frames.start.copy(),
        ethertype=np.full(len(frames), _NOT_IP, np.intp),
        mac_offset=np.full(len(frames), NO_MAC, np.intp),
        outgoing=np.zeros(len(frames), bool),
    )
    for link_type in np.flatnonzero(np.bincount(frames.link_type)).tolist():
        selected = frames.link_type == link_type
        if link_type in _DECODERS:
            _DECODERS[link_type](buffer, frames, slice(None) if selected.all() else np.flatnonzero(selected), links)
        else:
            name = _REFUSED_LINK_NAMES.get(link_type, "unknown")
            skipped[f"link type {link_type} ({name}) is not supported"] += int(selected.sum())
    others = np.flatnonzero((links.ethertype != IPV4) & (links.ethertype != IPV6) & (links.ethertype != ARP))
    if len(others):
        _strip_tags(buffer, frames, others, links)
        _count_unknown(links.ethertype[others], skipped)
    np.minimum(links.offset, frames.end, out=links.offset)
    return links


Rows = slice | np.ndarray


def _ethernet(buffer: Buffer, frames: Frames, rows: Rows, links: Links) -> None:
    start = frames.start[rows]
    links.mac_offset[rows] = start + _MAC_SIZE
    links.ethertype[rows] = buffer.read(">u2", start + 12)
    links.offset[rows] = start + 14


def _linux_sll(buffer: Buffer, frames: Frames, rows: Rows, links: Links) -> None:
    start = frames.start[rows]
    links.outgoing[rows] = buffer.read(">u2", start) == _PACKET_OUTGOING
    links.mac_offset[rows] = np.where(buffer.read(">u2", start + 4) == _MAC_SIZE, start + 6, NO_MAC)
    links.ethertype[rows] = buffer.read(">u2", start + 14)
    links.offset[rows] = start + 16


def _linux_sll2(buffer: Buffer, frames: Frames, rows: Rows, links: Links) -> None:
    start = frames.start[rows]
    links.ethertype[rows] = buffer.read(">u2", start)
    links.outgoing[rows] = buffer.read("u1", start + 10) == _PACKET_OUTGOING
    links.mac_offset[rows] = np.where(buffer.read("u1", start + 11) == _MAC_SIZE, start + 12, NO_MAC)
    links.offset[rows] = start + 20


def _ip_after(header_size: int) -> Callable[[Buffer, Frames, Rows, Links], None]:
    def decode(buffer: Buffer, frames: Frames, rows: Rows, links: Links) -> None:
        links.offset[rows] += header_size
        links.ethertype[rows] = _ethertype_by_version(buffer, links.offset[rows])

    return decode


def _ppp(buffer: Buffer, frames: Frames, rows: Rows, links: Links) -> None:
    start = frames.start[rows]
    protocol_offset = np.where(buffer.read(">u2", start) == _PPP_FRAMING, start + 2, start)
    links.ethertype[rows] = _ethertype_of_ppp(buffer, protocol_offset)
    links.offset[rows] = protocol_offset + 2


def _pppoe(buffer: Buffer, frames: Frames, rows: Rows, links: Links) -> None:
    links.ethertype[rows] = _PPPOE_SESSION


def _cisco_hdlc(buffer: Buffer, frames: Frames, rows: Rows, links: Links) -> None:
    links.ethertype[rows] = buffer.read(">u2", frames.start[rows] + 2)
    links.offset[rows] += 4


def _nflog(buffer: Buffer, frames: Frames, rows: Rows, links: Links) -> None:
    """The packet is one of a list of attributes, in the byte order of the host that captured it."""
    links.ethertype[rows] = _UNREADABLE
    searching = np.arange(len(frames))[rows]
    offset = frames.start[rows] + 4
    for _ in range(_MAX_NFLOG_ATTRIBUTES):
        inside = offset + 4 <= frames.end[searching]
        searching = searching[inside]
        offset = offset[inside]
        if not len(searching):
            break
        is_big_endian = buffer.read("u1", offset + 2) == 0  # Every attribute's type is below 256.
        attribute = np.where(is_big_endian, buffer.read("u1", offset + 3), buffer.read("u1", offset + 2))
        length = np.where(is_big_endian, buffer.number(">u2", offset), buffer.number("<u2", offset))
        found = attribute == _NFLOG_PAYLOAD
        links.offset[searching[found]] = offset[found] + 4
        links.ethertype[searching[found]] = _ethertype_by_version(buffer, offset[found] + 4)
        searching = searching[~found]
        offset = (offset + (np.maximum(length, 4) + 3 & ~3))[~found]


_DECODERS = {
    ETHERNET: _ethernet,
    LINUX_SLL: _linux_sll,
    LINUX_SLL2: _linux_sll2,
    NFLOG: _nflog,
    **dict.fromkeys([RAW_IP, 12, 14, 228, 229], _ip_after(0)),  # With its old numbers, and IPv4 or IPv6 alone.
    **dict.fromkeys([0, 108], _ip_after(4)),  # BSD's null and loop.
    **dict.fromkeys([9, 50], _ppp),
    51: _pppoe,
    104: _cisco_hdlc,
}


def _ethertype_by_version(buffer: Buffer, offsets: np.ndarray) -> np.ndarray:
    version = buffer.read("u1", offsets) >> 4
    is_arp = buffer.read(">u4", offsets) == _ARP_FOR_IPV4  # What is left when a tool strips Ethernet's header.
    return np.select([version == 4, version == 6, is_arp], [IPV4, IPV6, ARP], _UNREADABLE)


def _ethertype_of_ppp(buffer: Buffer, offsets: np.ndarray) -> np.ndarray:
    protocol = buffer.read(">u2", offsets)
    is_control = protocol >= 0x8000
    return np.select([protocol == _PPP_IPV4, protocol == _PPP_IPV6, is_control], [IPV4, IPV6, _NOT_IP], _UNREADABLE)


def _strip_tags(buffer: Buffer, frames: Frames, rows: np.ndarray, links: Links) -> None:
    """Steps over VLAN tags, MPLS labels, and PPPoE and SNAP headers."""
    for _ in range(MAX_TAGS):
        ethertype = links.ethertype[rows]
        offset = np.minimum(links.offset[rows], frames.end[rows])
        is_vlan = np.isin(ethertype, _VLAN_TAGS)
        is_mpls = np.isin(ethertype, _MPLS_LABELS)
        is_pppoe = ethertype == _PPPOE_SESSION
        is_llc = ethertype <= _MAX_LLC_LENGTH
        if is_vlan.any():
            ethertype[is_vlan] = buffer.read(">u2", offset[is_vlan] + 2)
        if is_mpls.any():
            is_last_label = is_mpls & (buffer.read("u1", offset + 2) & 1 == 1)
            ethertype[is_last_label] = _ethertype_by_version(buffer, offset[is_last_label] + 4)
        if is_pppoe.any():
            ethertype[is_pppoe] = _ethertype_of_ppp(buffer, offset[is_pppoe] + 6)
        if is_llc.any():
            inner = buffer.read(">u2", offset + 6)
            holds_ip = (buffer.read(">u4", offset) == _SNAP_HEADER) & np.isin(inner, (IPV4, IPV6, ARP))
            ethertype[is_llc] = np.where(holds_ip, inner, _NOT_IP)[is_llc]
        step = 4 * (is_vlan | is_mpls) + 8 * (is_pppoe | is_llc)
        links.ethertype[rows] = ethertype
        links.offset[rows] = offset + step
        rows = rows[(step > 0) & (ethertype != IPV4) & (ethertype != IPV6) & (ethertype != _NOT_IP)]
        if not len(rows):
            break


def _count_unknown(ethertypes: np.ndarray, skipped: Counter[str]) -> None:
    unknown = ethertypes[~np.isin(ethertypes, (IPV4, IPV6, ARP, *_WITHOUT_IP))]
    counts = Counter(unknown.tolist())
    for ethertype, count in counts.most_common(1):  # Damaged frames have thousands of different ones.
        if ethertype == _UNREADABLE:
            skipped["the link header is not followed by IP"] += count
        else:
            name = _REFUSED_ETHERTYPE_NAMES.get(ethertype, "unknown")
            skipped[f"EtherType {ethertype:#06x} ({name}) is not supported"] += count
        if count < len(unknown):
            skipped["the EtherType is not supported"] += len(unknown) - count
