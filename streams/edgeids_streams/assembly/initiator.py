"""Tells from a record's TCP flags and ports which side began its flow."""

import numpy as np

from edgeids_streams.records.exported import ACK, FIN, PSH, RST, SYN, Records
from edgeids_streams.records.flows import ICMP, ICMPV6, TCP
from edgeids_streams.records.number_set import NumberSet
from edgeids_streams.records.ports import FIRST_EPHEMERAL_PORT

ICMP_REPLY_TYPES = NumberSet([0, 14, 18])  # Echo, timestamp and address mask.
ICMPV6_ECHO_REPLY = 129

# Services above the reserved ports whose replies are common on small networks.
_HIGH_SERVICES = (1194, 1812, 1883, 1900, 3478, 3702, 4500, 5060, 5353, 5355, 5683, 5684, 8080, 8883, 11211)
_SERVICE_PORTS = NumberSet([*range(1, 1024), *_HIGH_SERVICES])  # Port 0 is a fragment's, which has none.
_HANDSHAKE_FLAGS = SYN | ACK | FIN | RST | PSH


def source_began(records: Records) -> np.ndarray:
    """Positive where the source seems to have begun the flow, negative where the destination did, else 0."""
    by_flags = _began_by_flags(records.flags) - _began_by_flags(records.dst_flags)
    by_ports = _began_by_ports(records)
    # A SYN-ACK alone is a server's. Several packets with those flags may be a client's SYN and ACK.
    only_accepted = (records.flags & _HANDSHAKE_FLAGS == SYN | ACK) & (records.dst_packets == 0)
    by_flags -= only_accepted & ((records.src_packets == 1) | (by_ports <= 0))
    return np.where((records.proto == TCP) & (by_flags != 0), by_flags, by_ports)


def is_icmp_reply(records: Records) -> np.ndarray:
    in_v4 = (records.proto == ICMP) & ICMP_REPLY_TYPES.holds(records.sport)
    return np.asarray(in_v4 | (records.proto == ICMPV6) & (records.sport == ICMPV6_ECHO_REPLY))


def _began_by_flags(flags: np.ndarray) -> np.ndarray:
    """1 for a side that sent SYN and no ACK, -1 for one that only reset, else 0."""
    only_asked = flags & (SYN | ACK) == SYN
    only_reset = flags & (SYN | FIN | RST | PSH) == RST
    return only_asked.view(np.int8) - only_reset.view(np.int8)


def _began_by_ports(records: Records) -> np.ndarray:
    by_service = _SERVICE_PORTS.holds(records.dport).view(np.int8) - _SERVICE_PORTS.holds(records.sport).view(np.int8)
    from_ephemeral = records.sport >= FIRST_EPHEMERAL_PORT
    to_ephemeral = records.dport >= FIRST_EPHEMERAL_PORT
    by_range = from_ephemeral.view(np.int8) - to_ephemeral.view(np.int8)
    # A probe may go to any port, so the range counts only for packets that acknowledge others.
    acknowledges = (records.proto == TCP) & (records.flags > 0) & (records.flags & ACK != 0)
    return np.where((by_service == 0) & acknowledges, by_range, by_service) * records.has_ports
