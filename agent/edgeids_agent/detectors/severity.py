"""How severe each flagged flow is. An incident is as severe as its worst flow. docs/severity.md has the same in words.

The model says what a flow looks like. Severity says whether harmless traffic can look like that:

    high    No. Only an attack goes this far, so the offender may be blocked.
    medium  Seldom. A person should look.
    low     Often, or the model is unsure.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from edgeids_agent.detectors import flow_kinds
from edgeids_agent.incidents.kinds import CONFIDENT_SCORE
from edgeids_models.features.matrix import Features
from edgeids_models.features.per_flow import BARE_PACKET_BYTES
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.number_set import NumberSet
from edgeids_streams.records.ports import FIRST_HIGH_PORT

# Counts are over the `_minute` or `_hour` window that the rule names.
LOGIN_SWEEP_HOSTS = 8
LOCAL_LOGIN_SWEEP_HIGH_HOSTS = 24  # A script may try a few machines of its own that are off.
EMPTY_RANGE_MEDIUM_PINGS = 8
EMPTY_RANGE_MEDIUM_HOSTS = 16  # A hub retries all its devices when their switch is off.
BARE_PING_MEDIUM_HOSTS = 32
EMPTY_PROBE_BYTES = 48  # With its IP header. The usual pings have 60 or 84.
SWEEP_MEDIUM_HOSTS = 64
SWEEP_HIGH_HOSTS = 200
WIDE_SWEEP_HOSTS = 1100  # More than a /22, the most that discovery and presence detection go through.
SWEEP_MAX_FLOWS_PER_HOST = 4  # With more, the source keeps returning to a list of hosts that it knows.
MOSTLY = 0.5
NEARLY_ALL = 0.9
PORT_SCAN_MEDIUM_PORTS = 6
OUTSIDE_PORT_SCAN_MEDIUM_PORTS = 16  # A device tries each of the high ports on which its cloud may listen.
RESERVED_PORT_SCAN_HIGH_PORTS = 20  # A monitor may check a dozen on a host that is off.
PORT_SCAN_HIGH_PORTS = 50
UDP_SCAN_MEDIUM_PORTS = 400  # NAT traversal tries a few hundred, with a message in each packet.
UDP_SCAN_HIGH_PORTS = 1000

BURST_MIN_FLOWS = 12
BURST_MAX_GAP_MS = 250
FLOOD_MEDIUM_FLOWS = 300
FLOOD_HIGH_FLOWS = 1000
LOOP_HIGH_FLOWS = 5000  # A client that retries with no pause seldom gets this far,
DNS_LOOP_HIGH_FLOWS = 10_000  # unless it asks for a name that is blocked.
FLOOD_HIGH_SOURCES = 500
PEERS_HIGH_SOURCES = 2000
FLOOD_MEDIUM_PACKETS = 5000
FLOOD_MEDIUM_PACKET_RATE = 250
FLOOD_HIGH_PACKETS = 50_000
FLOOD_HIGH_PACKET_RATE = 2000

GUESSING_HIGH_FLOWS = 25
SHARE_GUESSING_HIGH_FLOWS = 60  # File shares reconnect in bursts.
SPRAYING_HIGH_HOSTS = 30
SERVICE_GUESSING_MEDIUM_FLOWS = 150
SERVICE_GUESSING_HIGH_FLOWS = 1000
INDUSTRIAL_PORTS = NumberSet([102, 502, 4840, 20000, 44818])  # S7, Modbus, OPC UA, DNP3 and EtherNet/IP.


class _Rows:
    """Some rows of a batch. Indexing gives a feature's values, or for `flag` whether each is 1."""

    def __init__(self, features: Features, rows: np.ndarray, flows: Flows) -> None:
        self._features = features
        self._rows = rows
        self._taken: dict[str, np.ndarray] = {}
        self.flows = flows

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._taken:
            self._taken[name] = self._features[name].take(self._rows)
        return self._taken[name]

    def flag(self, *names: str) -> np.ndarray:
        """Whether any of these features is 1."""
        return reduce(or_, (self[name] != 0 for name in names))


class _Grade(NamedTuple):
    high: np.ndarray
    medium: np.ndarray


def _scan(rows: _Rows) -> _Grade:
    sweep = _sweep(rows)
    ports = _port_scan(rows)
    # On any port, with no pattern but that nothing answers. File sharing does the same while the uplink is down.
    random = (rows["source_hosts_hour"] >= WIDE_SWEEP_HOSTS) & (rows["source_failed_hour"] >= NEARLY_ALL)
    return _Grade(high=sweep.high | ports.high, medium=sweep.medium | ports.medium | random)


def _sweep(rows: _Rows) -> _Grade:
    hosts = rows["sweep_hosts_hour"]
    failed = rows["sweep_failed_hour"]
    # Nothing harmless tries to log in to many hosts that are not there.
    logins = rows.flag("port_login", "port_store") & rows.flag("tcp") & (failed >= MOSTLY)
    # Peers and servers are scattered and a good share of them answer. A scanner walks a range, or finds next to none.
    walks_range = rows.flag("same_network") | (rows["sweep_same_block_hour"] >= MOSTLY)
    blind = np.where(walks_range, failed >= MOSTLY, failed >= NEARLY_ALL)
    # Pools of name and time servers fail all at once with the uplink.
    pool = rows.flag("port_dns", "port_time") & ~walks_range
    returning = rows["sweep_flows_hour"] > SWEEP_MAX_FLOWS_PER_HOST * hosts
    fast = rows["sweep_hosts_minute"] >= SWEEP_HIGH_HOSTS
    outside_tcp = rows.flag("tcp") & ~rows.flag("same_network")
    wide = blind & (hosts >= WIDE_SWEEP_HOSTS)
    logins &= hosts >= LOGIN_SWEEP_HOSTS
    may_be_script = rows.flag("same_network") & ~rows.flag("port_telnet")
    logins_high = logins & (~may_be_script | (hosts >= LOCAL_LOGIN_SWEEP_HIGH_HOSTS) & ~returning)
    # Discovery and monitoring send a message or a padded ping. A scanner's probes are empty.
    is_bare = rows.flows.src_bytes <= EMPTY_PROBE_BYTES * rows.flows.src_packets
    bare_pings = walks_range & rows.flag("icmp") & is_bare & (hosts >= BARE_PING_MEDIUM_HOSTS)
    empty_range = walks_range & (failed >= NEARLY_ALL) & (is_bare | ~rows.flag("udp"))
    empty_range &= hosts >= np.where(rows.flag("icmp"), EMPTY_RANGE_MEDIUM_PINGS, EMPTY_RANGE_MEDIUM_HOSTS)
    many = blind & (hosts >= SWEEP_MEDIUM_HOSTS) & ~pool & (walks_range | ~returning)
    return _Grade(
        high=logins_high | blind & fast & outside_tcp | wide & ~pool,
        medium=logins | (empty_range | bare_pings) & ~returning | many | wide,
    )


def _port_scan(rows: _Rows) -> _Grade:
    ports = rows["pair_ports_hour"]
    failed = rows["pair_failed_hour"]
    # A FIN or an ACK out of nowhere draws a reset, which does not count as a refusal.
    was_reset = rows.flag("tcp") & (rows["src_packets"] == 1) & (rows["dst_packets"] == 1)
    # A server's replies go to a new ephemeral port each time, and look like this when their requests were not seen.
    probes = ((failed >= MOSTLY) | was_reset) & ~rows.flag("port_ephemeral")
    # Programs that open a port for each transfer or call use high ones.
    reserved = rows.flows.dport < FIRST_HIGH_PORT
    has_message = rows.flag("udp") & (rows["src_packet_size"] > BARE_PACKET_BYTES) & ~reserved
    min_ports = np.where(reserved | rows.flag("same_network"), PORT_SCAN_MEDIUM_PORTS, OUTSIDE_PORT_SCAN_MEDIUM_PORTS)
    medium = probes & (ports >= np.where(has_message, UDP_SCAN_MEDIUM_PORTS, min_ports))
    wide = ports >= np.where(has_message, UDP_SCAN_HIGH_PORTS, PORT_SCAN_HIGH_PORTS)
    wide |= reserved & rows.flag("tcp") & (ports >= RESERVED_PORT_SCAN_HIGH_PORTS)
    return _Grade(high=medium & wide, medium=medium)


def _flood(rows: _Rows) -> _Grade:
    count = np.maximum(rows["service_flows_minute"], rows["pair_ports_minute"])
    # A retry loop runs as fast as the other side refuses or answers it, or a look-up fails.
    may_be_loop = ~rows.flag("unanswered") | rows.flag("port_dns")
    may_be_loop &= rows.flag("same_network", "port_dns") | ~rows.flag("refused")
    # Logs and metrics are sent over UDP, a socket for each message, and nothing answers them.
    may_be_loop |= rows.flag("udp") & rows.flag("same_network")
    burst = (count >= BURST_MIN_FLOWS) & (rows["service_gap_ms"] <= BURST_MAX_GAP_MS)
    volume = _packet_flood(rows)
    loop_limit = np.where(rows.flag("port_dns"), DNS_LOOP_HIGH_FLOWS, LOOP_HIGH_FLOWS)
    return _Grade(
        high=volume.high | (count >= np.where(may_be_loop, loop_limit, FLOOD_HIGH_FLOWS)),
        medium=volume.medium | (count >= FLOOD_MEDIUM_FLOWS) | burst & ~may_be_loop,
    )


def _packet_flood(rows: _Rows) -> _Grade:
    packets = rows["src_packets"]
    lasts = rows["duration_ms"] > 0  # A sampling exporter makes thousands of packets out of one.
    # Video, tunnels and speed tests send as fast, but over UDP to a high port of a host that is near or has answered.
    known_peer = rows.flag("same_network", "pair_ever_answered", "to_group")
    may_be_stream = rows.flag("udp") & known_peer & (rows.flows.dport >= FIRST_HIGH_PORT)
    # One direction of a TCP transfer looks the same too, if the exporter misses the other.
    may_be_stream |= rows.flag("tcp") & rows.flag("unanswered")
    fast = (packets >= FLOOD_HIGH_PACKETS) & (rows["src_packet_rate"] >= FLOOD_HIGH_PACKET_RATE)
    many = (packets >= FLOOD_MEDIUM_PACKETS) | (rows["src_packet_rate"] >= FLOOD_MEDIUM_PACKET_RATE)
    return _Grade(high=lasts & fast & ~may_be_stream, medium=lasts & many)


def _distributed_flood(rows: _Rows) -> _Grade:
    """A few hosts that retry one dead server are no attack, and neither are the peers of a program that has ended."""
    volume = _packet_flood(rows)
    count = rows["target_flows_minute"]
    outsiders = ~rows.flag("same_network")
    may_be_peers = rows.flag("udp") & (rows.flows.dport >= FIRST_HIGH_PORT) & ~rows.flag("from_service_port")
    sources = rows["target_sources_minute"]
    crowd = sources >= np.where(may_be_peers, PEERS_HIGH_SOURCES, FLOOD_HIGH_SOURCES)
    heavy = (sources >= FLOOD_HIGH_SOURCES) | (count * rows["src_packets"] >= FLOOD_MEDIUM_PACKETS)
    return _Grade(
        high=volume.high | crowd | outsiders & (count >= LOOP_HIGH_FLOWS),
        medium=volume.medium | heavy | outsiders & ~may_be_peers,
    )


def _guessing(rows: _Rows) -> _Grade:
    tries = rows["service_flows_minute"]
    login = rows.flag("port_login")
    # A script that logs in works at the pace of its clock or its tasks, and its sessions differ.
    rapid = tries >= np.where(rows.flag("port_file_share"), SHARE_GUESSING_HIGH_FLOWS, GUESSING_HIGH_FLOWS)
    rapid &= rows["service_same_size_hour"] >= MOSTLY
    # Controllers and hubs open a connection for each reading, several times a second.
    may_be_polling = rows.flag("same_network") & INDUSTRIAL_PORTS.holds(rows.flows.dport)
    many = tries >= np.where(may_be_polling, SERVICE_GUESSING_HIGH_FLOWS, SERVICE_GUESSING_MEDIUM_FLOWS)
    spraying = (rows["sweep_hosts_hour"] >= SPRAYING_HIGH_HOSTS) & ~rows.flag("same_network")
    return _Grade(
        high=np.where(login, rapid | spraying, (tries >= SERVICE_GUESSING_HIGH_FLOWS) & ~rows.flag("same_network")),
        medium=(login | many) & ~_is_habit(rows),
    )


def _command_and_control(rows: _Rows) -> _Grade:
    """A harmless device that polls or retries makes the very same flows, so flows alone are never high."""
    outage = rows.flag("unanswered", "refused") & rows.flag("port_web", "port_messaging", "port_dns")
    neighbour = rows.flag("same_network") & ~rows.flag("port_dns")
    medium = ~(outage | neighbour | _is_habit(rows) & ~rows.flag("port_dns"))
    return _Grade(high=np.zeros_like(medium), medium=medium)


def _is_habit(rows: _Rows) -> np.ndarray:
    return rows["habit_age_hours"] > 0


# A kind that is not here is medium, unless its `max_severity` is lower.
_RULES: dict[int, Callable[[_Rows], _Grade]] = {
    flow_kinds.SCAN.number: _scan,
    flow_kinds.FLOOD.number: _flood,
    flow_kinds.DISTRIBUTED_FLOOD.number: _distributed_flood,
    flow_kinds.BRUTE_FORCE.number: _guessing,
    flow_kinds.COMMAND_AND_CONTROL.number: _command_and_control,
}
_MILDER_INBOUND = flow_kinds.by_number(lambda kind: kind.milder_inbound, bool)
_MAX_SEVERITY = flow_kinds.by_number(lambda kind: kind.max_severity, np.uint8)


def flow_severity(
    features: Features, rows: np.ndarray, flows: Flows, kind: np.ndarray, score: np.ndarray, inbound: np.ndarray
) -> np.ndarray:
    """`rows` are the flagged rows of `features`. The other columns have an entry for each of those."""
    high = np.zeros(len(rows), bool)
    medium = np.ones(len(rows), bool)
    for number, rule in _RULES.items():
        of_kind = np.flatnonzero(kind == number)
        if len(of_kind):
            grade = rule(_Rows(features, rows[of_kind], flows[of_kind]))
            high[of_kind] = grade.high
            medium[of_kind] = grade.medium | grade.high
    # Whatever is reachable is tried from the Internet all day, so that calls for no action at once.
    high &= ~(inbound & _MILDER_INBOUND[kind])
    severity = np.uint8(Severity.LOW) - medium - high  # Whatever is high is medium too.
    severity += (score < CONFIDENT_SCORE) & medium  # One step milder.
    return np.maximum(severity, _MAX_SEVERITY[kind])
