"""Decides which incident each flagged flow belongs to, and which flows open one.

Python runs for each run of flows that share a host, a kind and a group, and for each flow only while such a run
has behaviours to tell apart.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgeids_agent.detectors import flow_kinds
from edgeids_agent.detectors.evidence import Weighed
from edgeids_agent.detectors.flagged import FlaggedFlows
from edgeids_agent.incidents.coverage import Coverage
from edgeids_agent.incidents.incident import Incident, incident_key
from edgeids_agent.incidents.tracker import IncidentTracker
from edgeids_streams.records.hash_table import mix, stable_order

MAX_INCIDENTS_OF_A_KIND = 8  # For one host. The last of them takes in whatever else it does of that kind.
UNASSIGNED = -1

_BY_HOST = flow_kinds.by_number(lambda kind: kind.grouped_by == "host", bool)
_BY_PORT = flow_kinds.by_number(lambda kind: kind.grouped_by == "port", bool)


class LeadIn(NamedTuple):
    """The flagged flows that opened an incident, with the opening one."""

    flows: int
    start: float


@dataclass
class Routes:
    """A route is an incident's opening row, or its other rows in this batch. Routes are numbered as they arise."""

    route_of_row: np.ndarray
    coverages: list[Coverage]
    lead_ins: dict[int, LeadIn]  # For the opening routes.


def route(flagged: FlaggedFlows, weighed: Weighed, tracker: IncidentTracker) -> Routes:
    return _Router(flagged, weighed, tracker).routes


class _Router:
    """Its columns are sorted by host, kind and group."""

    def __init__(self, flagged: FlaggedFlows, weighed: Weighed, tracker: IncidentTracker) -> None:
        family = flagged.host_and_kind
        group, member = _groups_and_members(flagged)
        run_keys = mix(family, group)
        order = stable_order(run_keys)
        self._tracker = tracker
        self._weighed = Weighed(*(column.take(order) for column in weighed))
        self._clock_ms = flagged.clock_ms.take(order)
        self._start = flagged.flows.start.take(order)
        self._members = member.take(order)
        self._assigned = np.full(len(order), UNASSIGNED)
        self._families: dict[int, list[Coverage]] = {}
        self._continuing_routes: dict[int, int] = {}
        self.routes = Routes(np.empty_like(self._assigned), [], {})

        run_keys = run_keys.take(order)
        quiet_ms = flow_kinds.by_number(tracker.quiet_ms, float)[flagged.kind.take(order)]
        breaks = (run_keys[1:] != run_keys[:-1]) | (np.abs(np.diff(self._clock_ms)) > quiet_ms[1:])
        starts = np.concatenate([[0], np.flatnonzero(breaks) + 1])
        stops = np.append(starts[1:], len(order))
        may_open = np.logical_or.reduceat(self._weighed.enough, starts)
        firsts = order.take(starts)
        runs = (starts, stops, may_open, family.take(firsts), group.take(firsts), flagged.kind.take(firsts))
        # In order of time, so that a host's incidents take their places as they would in smaller batches.
        by_time = firsts.argsort()
        for start, stop, opens, *whose in zip(*(column.take(by_time).tolist() for column in runs), strict=True):
            if opens or whose[0] in self._families or whose[0] in tracker.families:
                self._route_run(start, stop, *whose)
        self.routes.route_of_row[order] = self._assigned

    def _route_run(self, row: int, stop: int, family: int, group: int, kind_number: int) -> None:
        kind = flow_kinds.FLOW_KINDS[kind_number]
        quiet_ms = self._tracker.quiet_ms(kind)
        if family not in self._families:
            self._families[family] = [
                _coverage_of(incident) for incident in self._tracker.families.get(family, {}).values()
            ]
        tried: tuple[int, int] | None = None
        while row < stop:
            now_ms = int(self._clock_ms[row])
            live = [known for known in self._families[family] if now_ms - known.last_ms <= quiet_ms]
            related = [known for known in live if known.group in (group, None)]
            if not related and not self._weighed.enough[row]:
                to_next = int(self._weighed.enough[row:stop].argmax())
                row = row + to_next if to_next else stop
                continue
            member = int(self._members[row])
            coverage = self._taker(related, member, now_ms)
            if coverage is None:
                lead_in = self._lead_in(related, row, now_ms, quiet_ms)
                if lead_in and len(live) < MAX_INCIDENTS_OF_A_KIND:
                    key = incident_key("", kind, family, group, member)
                    opened = Coverage(key=key, family=family, group=group, opened_ms=now_ms)
                    self._open(opened, row, lead_in)
                elif lead_in:
                    coverage = live[-1]
                    coverage.group = None
                    coverage.is_wide = True
            if coverage is None:
                row += 1
                continue
            # Whether it takes the whole rest of the run is worth asking again only when it has changed.
            state = (len(related), sum(len(known.members) + known.is_wide for known in related))
            takes_rest = state != tried and self._takes_rest(coverage, related, row, stop)
            tried = state
            last = stop if takes_rest else row + 1
            self._continue(coverage, row, last)
            row = last

    def _taker(self, related: list[Coverage], member: int, now_ms: int) -> Coverage | None:
        for coverage in related:
            if member in coverage.members:
                return coverage
        if related and related[-1].takes_new_members(now_ms):
            related[-1].admit(member)
            return related[-1]
        return None

    def _takes_rest(self, coverage: Coverage, related: list[Coverage], row: int, stop: int) -> bool:
        if coverage.is_wide and all(other is coverage for other in related):
            return True
        members = set(self._members[row:stop].tolist())
        if not coverage.is_wide:
            return members <= coverage.members
        return all(members.isdisjoint(other.members) for other in related if other is not coverage)

    def _lead_in(self, related: list[Coverage], row: int, now_ms: int, quiet_ms: float) -> LeadIn | None:
        """For a row that no incident takes in. None unless it completes the evidence for a new one."""
        weighed = self._weighed
        if not related:
            return LeadIn(int(weighed.flows[row]), float(weighed.began[row]))
        # The evidence is shared with the open incident, so the other flows must weigh enough by themselves.
        latest = related[-1]
        if not latest.stray_flows or now_ms - latest.stray_ms > quiet_ms:
            latest.forget_strays()
            latest.stray_start = float(self._start[row])
        latest.stray_share += float(weighed.share[row])
        latest.stray_flows += 1
        latest.stray_ms = now_ms
        if round(latest.stray_share, 6) < 1 or not weighed.enough[row]:
            return None
        lead_in = LeadIn(latest.stray_flows, latest.stray_start)
        latest.forget_strays()
        return lead_in

    def _open(self, coverage: Coverage, row: int, lead_in: LeadIn) -> None:
        coverage.admit(int(self._members[row]))
        others = [other for other in self._families[coverage.family] if other.key != coverage.key]
        self._families[coverage.family] = [*others, coverage]
        self._continuing_routes.pop(coverage.key, None)
        self.routes.lead_ins[len(self.routes.coverages)] = lead_in
        self.routes.coverages.append(coverage)
        self._assign(coverage, len(self.routes.coverages) - 1, row, row + 1)

    def _continue(self, coverage: Coverage, row: int, stop: int) -> None:
        if coverage.key not in self._continuing_routes:
            self._continuing_routes[coverage.key] = len(self.routes.coverages)
            self.routes.coverages.append(coverage)
        self._assign(coverage, self._continuing_routes[coverage.key], row, stop)

    def _assign(self, coverage: Coverage, route_number: int, row: int, stop: int) -> None:
        self._assigned[row:stop] = route_number
        coverage.flows += stop - row
        coverage.last_ms = max(coverage.last_ms, int(self._clock_ms[stop - 1]))


def _groups_and_members(flagged: FlaggedFlows) -> tuple[np.ndarray, np.ndarray]:
    port = flagged.flows.protocol_and_port.astype(np.uint64)
    by_host = _BY_HOST[flagged.kind]
    by_port = _BY_PORT[flagged.kind]
    group = np.where(by_port, port, flagged.target) * ~by_host
    return group, np.where(by_host & flagged.mostly_sweeps, port, flagged.target)


def _coverage_of(incident: Incident) -> Coverage:
    """An incident from format 1 has none, and stood for all that its host did of its kind."""
    if incident.coverage is None:
        grouped_by = flow_kinds.FLOW_KINDS[incident.kind_number].grouped_by
        group = incident.protocol_and_port if grouped_by == "port" and incident.one_port else None
        incident.coverage = Coverage(key=incident.key, family=incident.key, group=group, is_wide=True)
    incident.coverage.last_ms = incident.last_ms
    return incident.coverage
