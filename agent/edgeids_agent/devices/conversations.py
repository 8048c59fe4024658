"""A batch of flows as each local host took part in it: as a client, or as a server that accepted."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgeids_agent.devices.device import Device
from edgeids_streams.protocol.permits import Permit
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import TCP, UDP, Flows, State
from edgeids_streams.records.number_set import NumberSet
from edgeids_streams.records.ports import FIRST_EPHEMERAL_PORT, FIRST_HIGH_PORT, NTP_PORT

DHCP_PORTS = (67, 68, 546, 547)
DISCOVERY_PORTS = (137, 138, 1900, 3702, 5353, 5355)  # NetBIOS, SSDP, WS-Discovery, mDNS and LLMNR.
ECHO_TYPES = (0, 8, 128, 129)  # Of ICMP and ICMPv6.

_GROUP_ADDRESSES = Networks(["224.0.0.0/3", "ff00::/8"])
_DISCOVERY = NumberSet(DISCOVERY_PORTS)
_DHCP = NumberSet(DHCP_PORTS)
_ECHO = NumberSet(ECHO_TYPES)


class Conversation(NamedTuple):
    """One row of Conversations."""

    inbound: bool
    protocol: int
    port: int
    other: bytes
    other_is_local: bool
    start: float = math.inf
    answered: bool = False
    to_group: bool = False

    def is_within(self, permits: Iterable[Permit], device: Device, default_name: str = "") -> bool:
        address = addresses.unpack(self.other)
        name = device.name_for(self.other) or default_name
        facts = (self.inbound, self.protocol, self.port, address, name, self.other_is_local)
        return any(permit.covers(*facts) for permit in permits)


@dataclass(kw_only=True)
class Conversations:
    """Columns, in the flows' order. A flow between two local hosts has two rows."""

    flow: np.ndarray  # Its row in the batch.
    inbound: np.ndarray
    own_is_source: np.ndarray  # As the flow's record has it.
    other: np.ndarray
    other_is_local: np.ndarray
    to_group: np.ndarray
    protocol: np.ndarray
    port: np.ndarray
    start: np.ndarray
    end: np.ndarray
    answered: np.ndarray
    bytes_sent: np.ndarray
    bytes_received: np.ndarray

    def __len__(self) -> int:
        return len(self.flow)


def is_to_group(flows: Flows, dst_local: np.ndarray) -> np.ndarray:
    """Multicast, and what looks like a local broadcast."""
    ends_in_255 = addresses.octets(flows.dst)[:, 15] == 255
    return _GROUP_ADDRESSES.holds(flows.dst) | (ends_in_255 & dst_local & (flows.dst_packets == 0))


def is_lone_reply(flows: Flows) -> np.ndarray:
    """Replies whose requests were not seen. They say nothing of the host that stands as their client."""
    return np.asarray(flows.continued & (flows.src_packets == 0))


def is_background(flows: Flows, dst_local: np.ndarray, to_group: np.ndarray) -> np.ndarray:
    """What any host sends now and then to whoever is there: DHCP, answers to discovery, ICMP other than echo."""
    udp = flows.proto == UDP
    discovery = _DISCOVERY.holds(flows.dport) | _DISCOVERY.holds(flows.sport)
    stray_answer = (flows.dst_packets == 0) & (flows.dport >= FIRST_EPHEMERAL_PORT)
    return (
        is_lone_reply(flows)
        | (to_group & ~udp)
        | (udp & dst_local & ~to_group & (discovery | stray_answer))
        | (udp & _DHCP.holds(flows.dport) & _DHCP.holds(flows.sport))
        | (flows.is_icmp & ~_ECHO.holds(flows.sport))
    )


def is_reversed(flows: Flows, src_local: np.ndarray, dst_local: np.ndarray) -> np.ndarray:
    """Flows whose start was not seen, and whose record takes the server for the client."""
    midstream = (flows.proto == TCP) & (flows.state == State.PARTIAL.value)
    from_service_port = (flows.sport < FIRST_HIGH_PORT) & (flows.dport >= FIRST_HIGH_PORT)
    from_ephemeral = flows.sport >= FIRST_EPHEMERAL_PORT
    to_ephemeral = flows.dport >= FIRST_EPHEMERAL_PORT
    from_outside = dst_local & ~src_local & (flows.dport >= FIRST_HIGH_PORT) & (to_ephemeral | ~from_ephemeral)
    is_time_reply = (flows.sport == NTP_PORT) & ~src_local  # Many clients send from this port too.
    return (
        (midstream & (from_service_port | from_outside))
        | (midstream & dst_local & to_ephemeral & ~from_ephemeral)
        | ((flows.proto == UDP) & (from_service_port | is_time_reply) & dst_local)
    )


def conversations_of(flows: Flows, src_local: np.ndarray, dst_local: np.ndarray) -> Conversations:
    to_group = is_to_group(flows, dst_local)
    background = is_background(flows, dst_local, to_group)
    backwards = is_reversed(flows, src_local, dst_local) & ~to_group
    failed = flows.failed
    # A host that only rejects a stray packet has had no conversation.
    took_part = ~failed & (~backwards | (flows.dst_packets > 1))
    sides = np.stack([src_local & ~background & (~backwards | took_part), dst_local & ~background & took_part], axis=1)
    places = np.flatnonzero(sides)
    flow = places >> 1
    own_is_source = places & 1 == 0
    # Places in a column of sources that is followed by the column of destinations.
    own_end = flow + len(flows) * ~own_is_source
    other_end = flow + len(flows) * own_is_source
    both_bytes = np.concatenate([flows.src_bytes, flows.dst_bytes])
    return Conversations(
        flow=flow,
        inbound=own_is_source == backwards[flow],
        own_is_source=own_is_source,
        other=np.concatenate([flows.src, flows.dst]).take(other_end, axis=0),
        other_is_local=np.concatenate([src_local, dst_local | to_group]).take(other_end),
        to_group=to_group[flow],
        protocol=flows.proto[flow],
        port=(np.where(backwards, flows.sport, flows.dport) * flows.has_ports)[flow],
        start=flows.start[flow],
        end=flows.end[flow],
        answered=~failed[flow],
        bytes_sent=both_bytes.take(own_end),
        bytes_received=both_bytes.take(other_end),
    )
