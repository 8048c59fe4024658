"""Sums up a batch's flagged flows by incident, in columns, so that Python sees each incident once."""

from typing import NamedTuple

import numpy as np

from edgeids_agent.detectors import flow_kinds
from edgeids_agent.detectors.flagged import FlaggedFlows
from edgeids_agent.detectors.flow_reasons import QUOTED_FEATURES, SPRAY_MIN_HOSTS
from edgeids_agent.incidents.findings import Finding, ScoredRows
from edgeids_agent.incidents.snapshots import make_snapshots
from edgeids_agent.incidents.tracker import IncidentTracker
from edgeids_models.features.matrix import Features
from edgeids_streams.records.flows import TCP, Flows, State

SPREAD_MIN_COUNT = 4  # Of hosts or ports. Fewer count as one when an incident opens.
HANDSHAKE_PACKETS = 3
MAX_EMPTY_PACKET_BYTES = 80


class _Groups(NamedTuple):
    """Flagged rows in incident order, cut into groups. The row that opens an incident is a group by itself."""

    order: np.ndarray
    starts: np.ndarray
    opens: np.ndarray


def to_findings(
    flagged: FlaggedFlows, evidence_counts: np.ndarray, scored: ScoredRows, tracker: IncidentTracker
) -> list[Finding]:
    """`evidence_counts` is 0 for the rows that have too little evidence to open an incident."""
    keys = flagged.host_and_kind
    order, starts, opens = _group_by_incident(flagged, keys, evidence_counts > 0, tracker)
    if not len(order):
        return []
    stops = np.append(starts[1:], len(order))
    last = order[stops - 1]
    latest = flagged.flows[last]
    port = flagged.flows.protocol_and_port

    def all_same(column: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(column[order], starts) == np.maximum.reduceat(column[order], starts)

    columns = {
        "key": keys[last],
        "start": latest.start,
        "end": latest.end,
        "clock_ms": flagged.clock_ms[last],
        "count": stops - starts,
        "score_sum": np.add.reduceat(flagged.score[order], starts, dtype=np.float64),
        "may_open": opens,
        "earlier_count": evidence_counts[last].astype(np.int64) - 1,
        "inbound": flagged.inbound[last],
        "handshake": np.logical_or.reduceat(_completed_handshake(flagged.flows)[order], starts),
        "target": flagged.target[last],
        "protocol_and_port": port[last],
        "one_target": all_same(flagged.target),
        "one_port": all_same(port),
    }
    rows = flagged.rows[order]
    fields = {name: column.tolist() for name, column in columns.items()}
    fields["kind"] = [flow_kinds.FLOW_KINDS[number] for number in flagged.kind[last].tolist()]
    fields["rows"] = [rows[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
    fields["snapshot"] = make_snapshots(latest, scored.features.take(flagged.rows[last]).rows(QUOTED_FEATURES))
    findings = [
        Finding(scored=scored, **dict(zip(fields, values, strict=True)))
        for values in zip(*fields.values(), strict=True)
    ]
    for index in np.flatnonzero(opens).tolist():
        _set_initial_spread(findings[index], scored.features)
    return findings


def _group_by_incident(
    flagged: FlaggedFlows, keys: np.ndarray, enough: np.ndarray, tracker: IncidentTracker
) -> _Groups:
    """An incident goes on until a pause longer than its kind's quiet time."""
    order = keys.argsort(kind="stable")
    keys = keys[order]
    now = flagged.clock_ms[order]
    enough = enough[order]
    first_of_key = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    before = np.roll(now, 1).astype(float)
    open_incidents = map(tracker.open.get, keys[first_of_key].tolist())
    before[first_of_key] = [incident.last_ms if incident else -np.inf for incident in open_incidents]
    paused = now - before > flow_kinds.by_number(tracker.quiet_ms, float)[flagged.kind[order]]

    # After a pause, rows are passed over until the first that has evidence enough, which opens an incident.
    begins = paused.copy()
    begins[first_of_key] = True
    stretch_start = np.maximum.accumulate(np.arange(len(keys)) * begins)
    enough_so_far = enough.cumsum()
    enough_so_far -= (enough_so_far - enough)[stretch_start]
    opens = paused[stretch_start] & enough & (enough_so_far == 1)
    taken = ~paused[stretch_start] | (enough_so_far > 0)
    starts = np.flatnonzero((begins | opens | np.roll(opens, 1))[taken])
    return _Groups(order[taken], starts, opens[taken][starts])


def _set_initial_spread(finding: Finding, features: Features) -> None:
    """Whether a new incident has one target and one port follows from the flows that led up to it."""
    row = finding.rows[0]
    hosts = float(features["sweep_hosts_hour"][row])
    if finding.kind is flow_kinds.SCAN:
        ports = float(features["pair_ports_hour"][row])
        finding.one_target = hosts < SPREAD_MIN_COUNT <= ports
        finding.one_port = ports < SPREAD_MIN_COUNT <= hosts
    elif finding.kind is flow_kinds.FLOOD:
        finding.one_port = float(features["pair_ports_minute"][row]) < SPREAD_MIN_COUNT
    elif finding.kind is flow_kinds.BRUTE_FORCE:
        finding.one_target = hosts < SPRAY_MIN_HOSTS


def _completed_handshake(flows: Flows) -> np.ndarray:
    """A forger can send SYN and more, but cannot make the other side send data."""
    established = (flows.proto == TCP) & (flows.state >= State.OPEN.value) & (flows.state <= State.RESET.value)
    answered_with_data = flows.dst_bytes > MAX_EMPTY_PACKET_BYTES * flows.dst_packets
    return established & (flows.src_packets >= HANDSHAKE_PACKETS) & answered_with_data
