"""Turns findings into incidents: each is announced at once, updated now and then, and closed when it is quiet."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.incidents.kinds import Kind
from edgeids_streams.protocol.alert import CLOSED, OPEN, UPDATE, Severity
from edgeids_streams.runtime.problems import Problems

MAX_OPEN = 1000
FIRST_UPDATE_MS = 60_000  # The wait doubles after each update.
MAX_UPDATE_MS = 1_800_000
_MAX_DOUBLINGS = 8


class Tracked(NamedTuple):
    """The events that some findings caused, and the incident that each accepted finding went to."""

    events: list[Event]
    assigned: list[tuple[Incident, Finding]]


class IncidentTracker:
    def __init__(self, problems: Problems, quiet_after: float | None = None, send_updates: bool = True) -> None:
        self._problems = problems
        self._quiet_after = quiet_after
        self._send_updates = send_updates
        self.open: OrderedDict[int, Incident] = OrderedDict()  # By key, with the longest quiet first.

    def restore(self, incidents: Iterable[Incident]) -> None:
        self.open.update({incident.key: incident for incident in incidents})

    def quiet_ms(self, kind: Kind) -> float:
        return 1000 * (self._quiet_after or kind.quiet_seconds)

    def add(self, gateway: str, findings: Iterable[Finding]) -> Tracked:
        """The events are in the order of the rows that caused them."""
        events: list[tuple[int, Event]] = []
        assigned = []
        for finding in findings:
            incident = self.open.get(finding.key)
            if finding.may_open and (incident is None or self._is_quiet(incident, finding.clock_ms)):
                ended = [self.end(incident, CLOSED)] if incident else []
                incident = Incident.opened_by(finding, gateway)
                row = int(finding.rows[0]) if len(finding.rows) else 0
                events += [(row, event) for event in ended + self._open(incident)]
            elif incident:
                incident.add(finding)
                self.open.move_to_end(finding.key)
            else:
                continue
            assigned.append((incident, finding))
        events.sort(key=lambda pair: pair[0])
        return Tracked([event for _, event in events], assigned)

    def tick(self, clock_ms: Callable[[str], int], max_events: int = MAX_OPEN) -> list[Event]:
        """Closes what has gone quiet and updates what has grown, given each gateway's time."""
        events: list[Event] = []
        for incident in list(self.open.values()):
            if len(events) == max_events:
                break
            now = clock_ms(incident.gateway)
            if self._is_quiet(incident, now):
                events.append(self.end(incident, CLOSED))
            elif self._send_updates and _update_is_due(incident, now):
                events.append(_emit(incident, UPDATE, now))
        return events

    def end(self, incident: Incident, state: str) -> Event:
        current = self.open.get(incident.key)
        if current and current.id == incident.id:
            del self.open[incident.key]
        return _emit(incident, state, incident.last_ms)

    def end_all(self, state: str, matches: Callable[[Incident], object] = bool) -> list[Event]:
        return [self.end(incident, state) for incident in list(self.open.values()) if matches(incident)]

    def _is_quiet(self, incident: Incident, now: int) -> bool:
        return now - incident.last_ms > self.quiet_ms(incident.kind)

    def _open(self, incident: Incident) -> list[Event]:
        events = []
        if len(self.open) >= MAX_OPEN:
            self._problems.report("evicted_incidents", f"over {MAX_OPEN} incidents are open; the quietest closes")
            events.append(self.end(next(iter(self.open.values())), CLOSED))
        self.open[incident.key] = incident
        return [*events, _emit(incident, OPEN, incident.last_ms)]


def _update_is_due(incident: Incident, now: int) -> bool:
    if incident.flows <= incident.alerted_flows:
        return False
    wait = min(FIRST_UPDATE_MS << min(incident.revision - 1, _MAX_DOUBLINGS), MAX_UPDATE_MS)
    return now - incident.alerted_ms >= wait or incident.severity < incident.alerted_severity


def _emit(incident: Incident, state: str, now: int) -> Event:
    if incident.snapshot:
        incident.flow, incident.reason = incident.kind.describe(incident.snapshot)
    incident.revision += 1
    incident.alerted_flows = incident.flows
    incident.alerted_ms = now
    earlier_severity = Severity(incident.alerted_severity) if incident.alerted_severity else None
    incident.alerted_severity = min(incident.severity, earlier_severity or Severity.LOW)
    return Event(state, msgspec.structs.replace(incident), earlier_severity)
