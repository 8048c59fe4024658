"""The features that one flow has by itself. Each means the same from every exporter."""

import numpy as np

from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, TCP, UDP, Flows, State

PORT_GROUPS = {
    "port_dns": (53, 853),
    "port_time": (37, 123),
    "port_web": (80, 443),
    "port_discovery": (67, 68, 137, 138, 546, 547, 1900, 3702, 5351, 5353, 5355),
    "port_login": (21, 22, 23, 139, 445, 2222, 2323, 3389, 5900),
    "port_store": (110, 143, 993, 995, 1433, 1521, 3306, 5432, 6379, 27017),  # Programs log in to these all day.
    "port_messaging": (
        *(102, 502, 1700, 1883, 4840, 5222, 5223, 5228, 5671, 5672, 5683, 5684, 8883, 20000, 47808),
        *(500, 1194, 3478, 3544, 4500, 5060, 5349, 19302, 41641, 51820),  # Calls and tunnels, which check in too.
    ),
    "port_reserved": (),  # Any other below 1024.
}
# A hash of the port, bit by bit. Models are first trained to ignore it; it lets a correction teach them
# about one service without blinding them to the same behaviour on every other port.
PORT_CODE = tuple(f"port_code_{bit}" for bit in range(12))
NAMES = (
    *("tcp", "udp", "icmp", "icmp_notice", "to_group", "same_network", "unanswered", "refused", "continued"),
    *PORT_GROUPS,
    *("duration_ms", "src_packets", "dst_packets", "src_packet_size", "dst_packet_size", "src_packet_rate"),
)

_GROUP_OF_PORT = np.full(65536, len(PORT_GROUPS), np.uint8)
_GROUP_OF_PORT[1:1024] = len(PORT_GROUPS) - 1
for _group, _ports in enumerate(PORT_GROUPS.values()):
    _GROUP_OF_PORT[list(_ports)] = _group
_GROUPS = np.arange(len(PORT_GROUPS), dtype=np.uint8)[:, None]

_NOTICES = np.zeros((2, 256), bool)  # Errors and neighbour discovery, for ICMPv6 and then ICMP.
_NOTICES[0, [1, 2, 3, 4, *range(130, 144)]] = True
_NOTICES[1, [3, 4, 5, 9, 10, 11, 12]] = True
_PRIVATE = np.zeros((256, 256), bool)  # By an IPv4 address's first two bytes.
_PRIVATE[10], _PRIVATE[172, 16:32], _PRIVATE[192, 168], _PRIVATE[169, 254] = True, True, True, True
_BARE_PACKET = 60  # Up to here, sizes tell only of TCP options and Ethernet's padding.


def port_code(port: np.ndarray) -> np.ndarray:
    code = (port.astype(np.uint32) * np.uint32(2654435761) >> 20).astype(np.uint16)
    return code >> np.arange(len(PORT_CODE), dtype=np.uint16)[:, None] & 1


def to_group(flows: Flows, near: np.ndarray) -> np.ndarray:
    """Multicast and broadcast, to which no answer is due."""
    octets = addresses.octets(flows.dst)
    broadcast = (octets[:, 15] == 255) & (flows.proto == UDP) & (near | (octets[:, 12] == 255))
    return np.where(addresses.is_v4(flows.dst), (octets[:, 12] >> 4 == 14) | broadcast, octets[:, 0] == 255)


def same_network(flows: Flows) -> np.ndarray:
    """Both ends private, or in one /16; for IPv6, in one /48."""
    src, dst = (addresses.octets(end).view(">u2")[:, 6].astype(np.intp) for end in (flows.src, flows.dst))
    near = (src == dst) | _PRIVATE.take(src) & _PRIVATE.take(dst)
    return np.where(addresses.is_v4(flows.src), near, (flows.src[:, 0] ^ flows.dst[:, 0]) << np.uint64(16) == 0)


def compute(flows: Flows, port: np.ndarray) -> dict[str, np.ndarray]:
    near = same_network(flows)
    icmp, group = flows.is_icmp, to_group(flows, near)
    notice = icmp & _NOTICES.take((flows.proto == ICMP) * 256 + (flows.sport & 255))
    expects_answer = ~(group | notice)
    # Checksum offload makes Zeek count no packets where there were some.
    sent, duration = np.maximum(flows.src_packets, 1), np.rint(flows.duration * 1000)
    longer_header = 20 * ~addresses.is_v4(flows.src)
    return {
        "tcp": flows.proto == TCP,
        "udp": flows.proto == UDP,
        "icmp": icmp,
        "icmp_notice": notice,
        "to_group": group,
        "same_network": near,
        "unanswered": (flows.dst_packets == 0) & expects_answer,
        "refused": flows.state == State.REFUSED.value,
        "continued": flows.continued,
        **dict(zip(PORT_GROUPS, _GROUP_OF_PORT.take(port) == _GROUPS, strict=True)),
        "duration_ms": duration,
        "src_packets": sent,
        "dst_packets": flows.dst_packets,
        "src_packet_size": np.maximum(flows.src_bytes / sent - longer_header, _BARE_PACKET),
        "dst_packet_size": np.maximum(flows.dst_bytes / np.maximum(flows.dst_packets, 1) - longer_header, _BARE_PACKET),
        "src_packet_rate": sent / (1 + duration / 1000),
    }
