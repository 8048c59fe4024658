"""Every feature of a flow, with what other code needs to know about it. docs/features.md is made from this.

A name never changes its meaning, because bundles and stored rows refer to features by name. To add a feature,
list it here with the next `version` and a `default`, and compute it. Its place in the list means nothing.
"""

from dataclasses import dataclass
from enum import Enum

PORT_CODE_BITS = 12


class Group(Enum):
    """Where a feature comes from."""

    FLOW = "The flow itself"
    WINDOW = "Host windows"
    HISTORY = "The source's history"
    PROFILE = "The device's profile"
    PORT_CODE = "The port's code"


@dataclass(frozen=True)
class Feature:
    name: str
    group: Group
    description: str
    default: float = 0.0  # Its value in rows that were stored before it existed.
    drifts: bool = False  # It changes over time while the behaviour stays the same.
    version: int = 1  # The version of the feature set that brought it.

    @property
    def in_novelty(self) -> bool:
        """Whether the novelty detector compares it. History changes as a device settles, and a hash has no scale."""
        return self.group in (Group.FLOW, Group.WINDOW)


def _flow(name: str, description: str) -> Feature:
    return Feature(name, Group.FLOW, description)


def _window(name: str, description: str) -> Feature:
    return Feature(name, Group.WINDOW, description, drifts=True)


def _minute_and_hour(stem: str, description: str) -> tuple[Feature, Feature]:
    return _window(f"{stem}_minute", description), _window(f"{stem}_hour", description)


FEATURES = (
    _flow("tcp", "1 for TCP"),
    _flow("udp", "1 for UDP"),
    _flow("icmp", "1 for ICMP or ICMPv6"),
    _flow("icmp_notice", "1 for an ICMP error or neighbour discovery"),
    _flow("to_group", "1 if the destination is multicast or broadcast"),
    _flow("same_network", "1 if both ends are private or in one /16, or for IPv6 in one /48"),
    _flow("unanswered", "1 if an answer was due and none came"),
    _flow("refused", "1 if the destination refused the connection"),
    _flow("continued", "1 for a later report on a long flow"),
    _flow("port_dns", "1 for a DNS port"),
    _flow("port_time", "1 for a time service's port"),
    _flow("port_web", "1 for port 80 or 443"),
    _flow("port_discovery", "1 for DHCP, NetBIOS, SSDP, mDNS and the like"),
    _flow("port_login", "1 for a port where people log in, such as SSH, Telnet, FTP, SMB or RDP"),
    _flow("port_store", "1 for a mailbox's or a database's port"),
    _flow("port_messaging", "1 for MQTT, industrial protocols, calls and VPNs"),
    _flow("port_reserved", "1 for any other port below 1024"),
    _flow("duration_ms", "The flow's duration"),
    _flow("src_packets", "Packets sent by the source, at least 1"),
    _flow("dst_packets", "Packets sent back"),
    _flow("src_packet_size", "Mean bytes in the source's packets, at least 60, as if over IPv4"),
    _flow("dst_packet_size", "The same for the packets sent back"),
    _flow("src_packet_rate", "The source's packets, divided by the duration in seconds plus one"),
    *_minute_and_hour("service_flows", "Flows from this source to this destination and port"),
    _window("service_gap_ms", "Time since the service's previous flow began, at most a day"),
    _window("service_failed_hour", "The share of the service's flows that were unanswered or refused"),
    _window("service_steady_hour", "The share whose gap was within a quarter of the previous gap"),
    _window("service_same_size_hour", "The share whose size was within an eighth of the previous size"),
    _window("service_same_port_hour", "The share that came from the previous flow's source port"),
    *_minute_and_hour("pair_ports", "Different ports that this source tried on this destination"),
    _window("pair_failed_hour", "The share of the pair's flows that failed"),
    *_minute_and_hour("sweep_hosts", "Different hosts that this source tried on this port"),
    *_minute_and_hour("sweep_failed", "The share of the source's flows to this port that failed"),
    _window("source_flows_minute", "Flows from this source"),
    *_minute_and_hour("source_hosts", "Different hosts that this source tried"),
    *_minute_and_hour("source_failed", "The share of the source's flows that failed"),
    _window("target_flows_minute", "Flows to this destination"),
    *_minute_and_hour("target_sources", "Different sources that tried this destination"),
    *_minute_and_hour("target_failed", "The share of the flows to this destination that failed"),
    _window("target_other_port_hour", "The share of those flows whose port differed from the previous flow's"),
    Feature(
        "new_peer",
        Group.HISTORY,
        "From 0 for a destination that the source always used to 1 for a new one; 0.5 in the source's first hour",
        default=0.5,
        drifts=True,
    ),
    Feature("new_port", Group.HISTORY, "The same for the protocol and port", default=0.5, drifts=True),
    Feature("new_volume", Group.HISTORY, "Doublings by which the bytes sent exceed the source's largest flow so far"),
    Feature("service_ever_answered", Group.HISTORY, "1 if the service has ever answered this source"),
    *(
        Feature(f"port_code_{bit}", Group.PORT_CODE, f"Bit {bit} of a hash of the destination port")
        for bit in range(PORT_CODE_BITS)
    ),
    Feature(
        "from_service_port",
        Group.FLOW,
        "1 if the source port is below 1024, or is SSDP's, WS-Discovery's, mDNS's or memcached's",
        version=2,
    ),
    Feature("sweep_flows_hour", Group.WINDOW, "Flows from this source to this port", 1, drifts=True, version=2),
    Feature(
        "sweep_same_block_hour",
        Group.WINDOW,
        "The share of those that went to another host in the previous one's /24, or /120 for IPv6",
        drifts=True,
        version=2,
    ),
    Feature("pair_ever_answered", Group.HISTORY, "1 if the destination has ever answered this source", version=2),
    Feature("port_ssh", Group.FLOW, "1 for an SSH port, which is also a `port_login`", version=2),
    Feature("port_telnet", Group.FLOW, "1 for a Telnet port, which is also a `port_login`", version=2),
    Feature("port_file_share", Group.FLOW, "1 for an SMB port, which is also a `port_login`", version=2),
    Feature("port_ephemeral", Group.FLOW, "1 for a port from 32768 up, where replies go", version=2),
    Feature("same_ports", Group.FLOW, "1 if both ends use the same port, as peers do", version=2),
    Feature(
        "habit_age_hours",
        Group.PROFILE,
        "Whole hours since the source first used this service, at most a week's; 0 if under 18, or if it is no habit",
        drifts=True,
        version=2,
    ),
    Feature("answered_age_hours", Group.PROFILE, "The same since the service first answered", drifts=True, version=2),
)

BY_NAME = {feature.name: feature for feature in FEATURES}
NAMES = tuple(BY_NAME)


def names_in(group: Group) -> tuple[str, ...]:
    return tuple(feature.name for feature in FEATURES if feature.group is group)


# Models are first trained to ignore the port's code. It lets a correction teach them about one service
# without blinding them to the same behaviour on every other port.
PORT_CODE = names_in(Group.PORT_CODE)
