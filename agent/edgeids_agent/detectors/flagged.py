"""The flows that the model flagged, and the kind of incident that each is evidence for."""

from dataclasses import dataclass

import numpy as np

from edgeids_agent.detectors import flow_kinds
from edgeids_agent.detectors.flow_kinds import ANOMALY, DISTRIBUTED_FLOOD, FLOOD, PROBING, SCAN
from edgeids_agent.detectors.severity import flow_severity
from edgeids_agent.devices.site import Usage
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Verdicts
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.hash_table import address_key, mix

CROWD_MIN_SOURCES = 8  # A minute, to one host.
FLOOD_MIN_SOURCES = 500  # A minute, to one host. Whatever each is flagged as, together they are a flood.
SHARED_SERVER_MAX_FLOWS = 20  # A minute, from the average one of its clients.
SHARED_SERVER_MAX_PACKETS = 250  # In one unanswered flow.
BACKGROUND_MAX_FLOWS = 50  # A minute, from one outsider to one host.
BACKGROUND_MAX_PORTS = 100  # The same, in an hour or two.
BACKGROUND_MAX_PORTS_A_MINUTE = 16

_ABOUT_VICTIM = flow_kinds.by_number(lambda kind: kind.about_victim, bool)


@dataclass(kw_only=True)
class FlaggedFlows:
    """Columns, with an entry for each flagged row of one batch."""

    rows: np.ndarray
    flows: Flows
    kind: np.ndarray  # The kind's number.
    score: np.ndarray
    clock_ms: np.ndarray
    inbound: np.ndarray
    sweeps: np.ndarray  # Its source spreads over hosts more than over ports.
    mostly_sweeps: np.ndarray  # The same over the hour, for this port and this destination.
    severity: np.ndarray
    subject: np.ndarray  # A hash of the host that its incident is about.
    target: np.ndarray  # A hash of its destination.

    def __getitem__(self, wanted: np.ndarray) -> "FlaggedFlows":
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def take(self, indexes: np.ndarray) -> "FlaggedFlows":
        return FlaggedFlows(**{name: column[indexes] for name, column in vars(self).items()})

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def class_names(self) -> np.ndarray:
        return flow_kinds.CLASS_NAMES[self.kind]

    @property
    def about_victim(self) -> np.ndarray:
        return _ABOUT_VICTIM[self.kind]

    @property
    def host_and_kind(self) -> np.ndarray:
        return mix(self.subject, self.kind.astype(np.uint64))

    @property
    def behaviour(self) -> np.ndarray:
        """What suppression knows each flow by: a hash of its host, its kind, its target and its port.

        A sweep's targets vary by nature, and so do a port scan's ports, so each goes without that part.
        """
        scans = self.kind == SCAN.number
        any_target = scans & self.sweeps
        any_port = scans & ~self.sweeps | (self.kind == PROBING.number)
        port = self.flows.protocol_and_port.astype(np.uint64)
        return mix(self.host_and_kind, self.target * ~any_target, port * ~any_port)


def flagged_flows(
    flows: Flows,
    features: Features,
    verdicts: Verdicts,
    classes: tuple[str, ...],
    clock_ms: np.ndarray,
    gateway: str,
    usage: Usage,
) -> FlaggedFlows:
    rows = np.flatnonzero(verdicts.label)
    flows = flows[rows]
    kind = np.where(verdicts.novel[rows], ANOMALY.number, flow_kinds.kinds_of_classes(classes)[verdicts.label[rows]])
    inbound = (usage.dst_local & ~usage.src_local)[rows]

    own_flows = np.maximum(features["service_flows_minute"][rows], features["pair_ports_minute"][rows])
    sources = features["target_sources_minute"][rows]
    in_crowd = (sources >= CROWD_MIN_SOURCES) & (2 * own_flows < features["target_flows_minute"][rows])
    ignored = (flows.dst_packets == 0) | flows.failed & (own_flows < BACKGROUND_MAX_FLOWS)
    ignored &= features["pair_ports_hour"][rows] < BACKGROUND_MAX_PORTS
    ignored &= features["pair_ports_minute"][rows] < BACKGROUND_MAX_PORTS_A_MINUTE
    kind[inbound & ignored & (kind != FLOOD.number)] = PROBING.number
    shares_server = in_crowd & usage.src_local[rows] & _is_one_client_of_many(flows, features, rows)
    kind[in_crowd & ~shares_server & ((kind == FLOOD.number) | (sources >= FLOOD_MIN_SOURCES))] = (
        DISTRIBUTED_FLOOD.number
    )

    target = address_key(gateway, flows.dst)
    flagged = FlaggedFlows(
        rows=rows,
        flows=flows,
        kind=kind,
        score=verdicts.score[rows],
        clock_ms=clock_ms[rows],
        inbound=inbound,
        sweeps=features["source_hosts_minute"][rows] >= features["pair_ports_minute"][rows],
        mostly_sweeps=features["sweep_hosts_hour"][rows] >= features["pair_ports_hour"][rows],
        severity=flow_severity(features, rows, flows, kind, verdicts.score[rows], inbound),
        subject=np.where(_ABOUT_VICTIM[kind], target, address_key(gateway, flows.src)),
        target=target,
    )
    # Multicast and broadcast can flood, but reach no one host to scan, guess at or obey.
    floods = (kind == FLOOD.number) | (kind == DISTRIBUTED_FLOOD.number)
    return flagged[np.where(floods, ~shares_server, features["to_group"][rows] == 0)]


def _is_one_client_of_many(flows: Flows, features: Features, rows: np.ndarray) -> np.ndarray:
    """On a large site, every popular server has a crowd: real local devices, which each send it little."""
    is_real = (flows.dst_packets > 0) & (flows.src_packets != 1)  # More than a SYN that was answered.
    is_real |= features["source_hosts_hour"][rows] > 1  # A forged source does nothing else.
    flows_each = features["target_flows_minute"][rows] / features["target_sources_minute"][rows]
    is_bulk = (flows.dst_packets == 0) & (flows.src_packets >= SHARED_SERVER_MAX_PACKETS)
    return is_real & (flows_each < SHARED_SERVER_MAX_FLOWS) & ~is_bulk
