"""Sums up a batch's flagged flows by incident, in columns, so that Python sees each incident once."""

from typing import Any

import numpy as np

from edgeids_agent.detectors import flow_kinds
from edgeids_agent.detectors.flagged import FlaggedFlows
from edgeids_agent.detectors.flow_reasons import QUOTED_FEATURES, SPRAY_MIN_HOSTS
from edgeids_agent.detectors.routing import UNASSIGNED, LeadIn, Routes
from edgeids_agent.incidents.findings import Finding, ScoredRows
from edgeids_agent.incidents.snapshots import snapshot_column
from edgeids_agent.incidents.summary import Addition, Summary, port_words
from edgeids_agent.incidents.tracker import IncidentTracker
from edgeids_models.features.matrix import Features
from edgeids_models.features.windows import Windowed
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import TCP, Flows, State
from edgeids_streams.records.hash_table import stable_order

SPREAD_MIN_COUNT = 4  # Of hosts or ports. Fewer count as one when an incident opens.
HANDSHAKE_PACKETS = 3
MAX_EMPTY_PACKET_BYTES = 80
LEAD_IN_SLOWDOWN = 3  # Unflagged flows belong to an incident if they came at most so many times more slowly.

_SEVERITIES = {severity.value: severity for severity in Severity}


def to_findings(
    flagged: FlaggedFlows, routes: Routes, scored: ScoredRows, windowed: Windowed, tracker: IncidentTracker
) -> list[Finding]:
    """One for each route, in the routes' order. A row at which a route grows more severe ends a finding."""
    route_of_row = routes.route_of_row
    if tracker.counted_before_crash:
        route_of_row = np.where(_counted_before_crash(flagged, routes, tracker), UNASSIGNED, route_of_row)
    order = np.flatnonzero(route_of_row != UNASSIGNED)
    if not len(order):
        return []
    order = order[stable_order(route_of_row[order])]
    route_of_row = route_of_row[order]
    flagged = flagged.take(order)
    starts = _finding_starts(route_of_row, flagged.severity)
    spans = list(map(slice, starts.tolist(), [*starts[1:].tolist(), len(order)]))

    columns = _columns(flagged, starts)
    columns["rows"] = [flagged.rows[span] for span in spans]
    columns["addition"] = _additions(flagged, scored.features, starts, spans)
    findings = []
    for number, first, *values in zip(route_of_row[starts].tolist(), starts.tolist(), *columns.values(), strict=True):
        coverage = routes.coverages[number]
        fields = dict(zip(columns, values, strict=True))
        finding = Finding(key=coverage.key, coverage=coverage, scored=scored, may_open=False, **fields)
        if number in routes.lead_ins:
            _make_opening(finding, routes.lead_ins[number], bool(flagged.mostly_sweeps[first]), windowed)
        findings.append(finding)
    return findings


def _finding_starts(route_of_row: np.ndarray, severity: np.ndarray) -> np.ndarray:
    begins = np.diff(route_of_row, prepend=UNASSIGNED) != 0
    # With each route's values below those of the route before, one running minimum serves them all.
    worst = np.minimum.accumulate(severity - len(Severity) * route_of_row)
    worsens = np.diff(worst, prepend=worst[0]) < 0
    begins[1:] |= (worsens & ~begins)[:-1]
    return np.flatnonzero(begins)


def _columns(flagged: FlaggedFlows, starts: np.ndarray) -> dict[str, list[Any]]:
    flows = flagged.flows
    port = flows.protocol_and_port
    stops = np.append(starts[1:], len(flagged))

    def all_same(column: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(column, starts) == np.maximum.reduceat(column, starts)

    columns = {
        "start": np.minimum.reduceat(flows.start, starts),
        "end": flows.end[stops - 1],
        "clock_ms": flagged.clock_ms[stops - 1],
        "count": stops - starts,
        "score_sum": np.add.reduceat(flagged.score, starts, dtype=np.float64),
        "inbound": flagged.inbound[stops - 1],
        "handshake": np.logical_or.reduceat(_completed_handshake(flows), starts),
        "target": flagged.target[starts],
        "protocol_and_port": port[starts],
        "one_target": all_same(flagged.target),
        "one_port": all_same(port),
    }
    return {name: column.tolist() for name, column in columns.items()} | {
        "kind": [flow_kinds.FLOW_KINDS[number] for number in flagged.kind[starts].tolist()],
        "severity": [_SEVERITIES[number] for number in np.minimum.reduceat(flagged.severity, starts).tolist()],
    }


def _additions(flagged: FlaggedFlows, features: Features, starts: np.ndarray, spans: list[slice]) -> list[Addition]:
    flows = flagged.flows
    about_victim = np.flatnonzero(flagged.about_victim)
    peers = flows.dst.copy()
    peers[about_victim] = flows.src.take(about_victim, axis=0)
    snapshots = snapshot_column(flows, [features[name][flagged.rows] for name in QUOTED_FEATURES])
    repeated_peers = addresses.packed(peers.compress(flows.continued, axis=0))
    repeated_stops = np.add.reduceat(flows.continued, starts, dtype=np.intp).cumsum().tolist()
    totals = {
        "failed": np.add.reduceat(flows.failed, starts, dtype=np.int64),
        "packets": np.add.reduceat(flows.src_packets * ~flows.continued, starts),
        "size_bytes": np.add.reduceat(flows.src_bytes * ~flows.continued, starts),
        "largest_packets": np.maximum.reduceat(flows.src_packets, starts),
        "largest_bytes": np.maximum.reduceat(flows.src_bytes, starts),
        "window_hosts": np.maximum.reduceat(features["sweep_hosts_hour"][flagged.rows], starts),
        "window_ports": np.maximum.reduceat(features["pair_ports_hour"][flagged.rows], starts),
    }
    columns: dict[str, list[Any]] = {name: column.astype(np.int64).tolist() for name, column in totals.items()}
    columns["peers"] = _values_by_finding(peers, starts, spans)
    columns["ports"] = _values_by_finding(port_words(flows.protocol_and_port), starts, spans)
    columns["snapshots"] = [snapshots[span] for span in spans]
    columns["repeated_peers"] = [repeated_peers[span] for span in map(slice, [0, *repeated_stops], repeated_stops)]
    return list(map(Addition, *(columns[name] for name in Addition._fields)))


def _values_by_finding(words: np.ndarray, starts: np.ndarray, spans: list[slice]) -> list[list[bytes]]:
    """Each row of words as bytes. Where a finding has only one value, as most have, that is made once."""
    values = words.view(f"V{words.itemsize * words.shape[1]}").ravel()
    changes = np.zeros(len(words), bool)
    for column in words.T:
        changes[1:] |= column[1:] != column[:-1]
    changes[starts] = False
    findings = zip(spans, np.logical_or.reduceat(changes, starts).tolist(), values[starts].tolist(), strict=True)
    return [values[span].tolist() if varies else [first] * (span.stop - span.start) for span, varies, first in findings]


def _make_opening(finding: Finding, lead_in: LeadIn, sweeps: bool, windowed: Windowed) -> None:
    """What a new incident says at first follows from the flows that led up to it."""
    row = finding.rows[0]
    features = windowed.features
    hosts = float(features["sweep_hosts_hour"][row])
    ports = float(features["pair_ports_hour"][row])
    if finding.kind is flow_kinds.SCAN:
        finding.one_target = hosts < SPREAD_MIN_COUNT <= ports
        finding.one_port = ports < SPREAD_MIN_COUNT <= hosts
    elif finding.kind is flow_kinds.FLOOD:
        finding.one_port = float(features["pair_ports_minute"][row]) < SPREAD_MIN_COUNT
    elif finding.kind is flow_kinds.BRUTE_FORCE:
        finding.one_target = hosts < SPRAY_MIN_HOSTS

    # The first flows of an attack are seldom flagged, since its windows are still nearly empty.
    if finding.kind is flow_kinds.SCAN and not sweeps:
        began, in_window = float(windowed.pair_began[row]), ports
    elif finding.kind is flow_kinds.SCAN or not finding.one_target:
        began, in_window = float(windowed.sweep_began[row]), float(features["sweep_flows_hour"][row])
    else:
        began, in_window = float(windowed.pair_began[row]), float(features["service_flows_hour"][row])
    gap = abs(finding.start - lead_in.start) / max(lead_in.flows - 1, 1)
    unflagged = max(in_window - lead_in.flows, 0)
    owns_windows = began > 0 and lead_in.start - began <= LEAD_IN_SLOWDOWN * gap * unflagged + 1
    owns_windows &= not finding.kind.about_victim

    finding.may_open = True
    finding.earlier_count = lead_in.flows - 1
    finding.earlier_start = min(lead_in.start or finding.start, began if owns_windows else finding.start)
    finding.summary = Summary(earlier_flows=finding.earlier_count, owns_windows=owns_windows)


def _counted_before_crash(flagged: FlaggedFlows, routes: Routes, tracker: IncidentTracker) -> np.ndarray:
    """The rows that are read again after a crash, and that their incident was saved with. They keep it open."""
    limits = np.zeros((len(routes.coverages) + 1, 2))  # The last is for unassigned rows.
    for number, coverage in enumerate(routes.coverages):
        if coverage.key in tracker.counted_before_crash and number not in routes.lead_ins:
            limits[number] = tracker.counted_before_crash[coverage.key]
            tracker.open[coverage.key].last_ms = coverage.last_ms
    last_seen, last_ms = limits[routes.route_of_row].T
    return (flagged.flows.end <= last_seen) & (flagged.clock_ms <= last_ms)


def _completed_handshake(flows: Flows) -> np.ndarray:
    """A forger can send SYN and more, but cannot make the other side send data."""
    established = (flows.proto == TCP) & (flows.state >= State.OPEN.value) & (flows.state <= State.RESET.value)
    answered_with_data = flows.dst_bytes > MAX_EMPTY_PACKET_BYTES * flows.dst_packets
    return established & (flows.src_packets >= HANDSHAKE_PACKETS) & answered_with_data
