"""The features that one flow has by itself. Each means the same from every exporter."""

import numpy as np

from edgeids_models.features.registry import PORT_CODE, PORT_CODE_BITS
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, TCP, UDP, Flows, State
from edgeids_streams.records.number_set import NumberSet
from edgeids_streams.records.ports import FIRST_EPHEMERAL_PORT, FIRST_HIGH_PORT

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
    "port_reserved": (),  # Any other port below FIRST_HIGH_PORT.
}
LOGIN_PORTS = {"port_ssh": (22, 2222), "port_telnet": (23, 2323), "port_file_share": (139, 445)}
REFLECTED_PORTS = (1900, 3702, 5353, 11211)  # Of the services above that which floods are reflected off.
ICMP_NOTICES = (3, 4, 5, 9, 10, 11, 12)  # Errors, redirects and router discovery.
ICMPV6_NOTICES = (1, 2, 3, 4, *range(130, 144))  # Errors, multicast listeners and neighbour discovery.
BARE_PACKET_BYTES = 60  # Up to here, sizes differ only by TCP options and Ethernet's padding.
IPV6_EXTRA_HEADER_BYTES = 20
_KNUTH_MULTIPLIER = np.uint32(2654435761)
_IPV4_MULTICAST_NIBBLE = 0xE
_ALL_ONES = 0xFF  # The last byte of an IPv4 broadcast address, and the first of an IPv6 multicast address.


def _group_of_each_port() -> np.ndarray:
    groups = np.full(65536, len(PORT_GROUPS), np.uint8)
    groups[1:FIRST_HIGH_PORT] = list(PORT_GROUPS).index("port_reserved")
    for number, ports in enumerate(PORT_GROUPS.values()):
        groups[list(ports)] = number
    return groups


def _private_prefixes() -> np.ndarray:
    """Whether an IPv4 address is private or link-local, by its first two bytes."""
    private = np.zeros((256, 256), bool)
    private[10] = True
    private[172, 16:32] = True
    private[192, 168] = True
    private[169, 254] = True
    return private


_GROUP_OF_PORT = _group_of_each_port()
_GROUP_NUMBERS = np.arange(len(PORT_GROUPS), dtype=np.uint8)[:, None]
_PRIVATE = _private_prefixes()
_SERVICE_PORTS = NumberSet([*range(1, FIRST_HIGH_PORT), *REFLECTED_PORTS])
_NOTICES = np.array([np.isin(np.arange(256), types) for types in (ICMPV6_NOTICES, ICMP_NOTICES)])


def port_code(port: np.ndarray) -> np.ndarray:
    """A row for each bit of a hash of the port."""
    code = (port.astype(np.uint32) * _KNUTH_MULTIPLIER >> 32 - PORT_CODE_BITS).astype(np.uint16)
    return code >> np.arange(PORT_CODE_BITS, dtype=np.uint16)[:, None] & 1


def to_group(flows: Flows, near: np.ndarray) -> np.ndarray:
    """Multicast and broadcast, to which no answer is due."""
    octets = addresses.octets(flows.dst)
    first_v4_octet = octets[:, 12]
    broadcast = (octets[:, 15] == _ALL_ONES) & (flows.proto == UDP) & (near | (first_v4_octet == _ALL_ONES))
    multicast = first_v4_octet >> 4 == _IPV4_MULTICAST_NIBBLE
    return np.where(addresses.is_v4(flows.dst), multicast | broadcast, octets[:, 0] == _ALL_ONES)


def same_network(flows: Flows) -> np.ndarray:
    """Both ends private, or in one /16; for IPv6, in one /48."""
    src_prefix = _first_16_bits_of_v4(flows.src)
    dst_prefix = _first_16_bits_of_v4(flows.dst)
    near_in_v4 = (src_prefix == dst_prefix) | _PRIVATE.take(src_prefix) & _PRIVATE.take(dst_prefix)
    near_in_v6 = (flows.src[:, 0] ^ flows.dst[:, 0]) << np.uint64(16) == 0
    return np.where(addresses.is_v4(flows.src), near_in_v4, near_in_v6)


def _first_16_bits_of_v4(column: np.ndarray) -> np.ndarray:
    return addresses.octets(column).view(">u2")[:, 6].astype(np.intp)


def compute(flows: Flows, port: np.ndarray) -> dict[str, np.ndarray]:
    """`port` is the destination port, or 0 for a protocol that has none."""
    near = same_network(flows)
    icmp = flows.is_icmp
    group = to_group(flows, near)
    notice = icmp & _NOTICES.take((flows.proto == ICMP) * 256 + (flows.sport & 255))
    expects_answer = ~(group | notice)
    sent = np.maximum(flows.src_packets, 1)  # Checksum offload makes Zeek count no packets where there were some.
    received = np.maximum(flows.dst_packets, 1)
    duration_ms = np.rint(flows.duration * 1000)
    extra_header = IPV6_EXTRA_HEADER_BYTES * ~addresses.is_v4(flows.src)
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
        "from_service_port": _SERVICE_PORTS.holds(flows.sport) & flows.has_ports,
        **dict(zip(PORT_GROUPS, _GROUP_OF_PORT.take(port) == _GROUP_NUMBERS, strict=True)),
        **{name: (port == first) | (port == second) for name, (first, second) in LOGIN_PORTS.items()},
        "port_ephemeral": port >= FIRST_EPHEMERAL_PORT,
        "same_ports": (flows.sport == port) & (port > 0),
        "duration_ms": duration_ms,
        "src_packets": sent,
        "dst_packets": flows.dst_packets,
        "src_packet_size": np.maximum(flows.src_bytes / sent - extra_header, BARE_PACKET_BYTES),
        "dst_packet_size": np.maximum(flows.dst_bytes / received - extra_header, BARE_PACKET_BYTES),
        "src_packet_rate": sent / (1 + duration_ms / 1000),
        **dict(zip(PORT_CODE, port_code(port), strict=True)),
    }
