"""Turns findings into incidents: each is announced at once, updated now and then, and closed when it is quiet."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.incidents.kinds import Kind
from edgeids_models.features.clock import MAX_STEP_MS
from edgeids_streams.protocol.alert import CLOSED, OPEN, UPDATE, Severity
from edgeids_streams.runtime.problems import Problems

MAX_OPEN = 4096
MAX_CROWDED_OUT = 50_000
MAX_EVENTS_A_TICK = 1000
REPLAY_TOLERANCE_MS = 60_000  # Several sources are not read again in quite the same order.
FIRST_UPDATE_MS = 60_000  # The wait doubles after each update.
MAX_UPDATE_MS = 1_800_000
OPENING_MS = 300_000  # A rise in severity so soon goes into the opening alert, if that is still to be sent.
_MAX_DOUBLINGS = 8
_EVICTION_CANDIDATES = 32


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
        self.families: dict[int, dict[int, Incident]] = {}  # The same, by family and then by key.
        # For incidents that were saved later than the windows: the record time and the clock that they had reached.
        self.counted_before_crash: dict[int, tuple[float, int]] = {}
        self._crowded_out: LRUCache[int, bool] = LRUCache(MAX_CROWDED_OUT)
        self._ticked_ms: dict[str, int] = {}

    def restore(self, incidents: Iterable[Incident], clock_ms: Callable[[str], int]) -> None:
        for incident in sorted(incidents, key=lambda incident: incident.last_ms):
            self._insert(incident)
            if incident.last_ms > clock_ms(incident.gateway):
                self.counted_before_crash[incident.key] = (incident.last_seen, incident.last_ms + REPLAY_TOLERANCE_MS)
                incident.last_ms = clock_ms(incident.gateway)

    def quiet_ms(self, kind: Kind) -> float:
        return 1000 * (self._quiet_after or kind.quiet_seconds)

    def add(self, gateway: str, findings: Iterable[Finding]) -> Tracked:
        """The events are in the order of the rows that caused them."""
        events: list[tuple[int, Event]] = []
        assigned = []
        openings: dict[str, Incident] = {}  # As their opening alerts will show them.
        for finding in findings:
            if finding.scored is None or finding.scored.flows is None:
                # Only flows move a gateway's clock, so with none the last tick is more recent.
                finding.clock_ms = max(finding.clock_ms, self._ticked_ms.get(gateway, 0))
            incident = self.open.get(finding.key)
            row = int(finding.rows[0]) if len(finding.rows) else 0
            if finding.may_open and (incident is None or self._is_quiet(incident, finding.clock_ms)):
                family = finding.coverage.family if finding.coverage else finding.key
                if family in self._crowded_out and len(self.open) >= MAX_OPEN:
                    continue  # It has been announced, and would only push out another.
                ended = [self.end(incident, CLOSED)] if incident else []
                incident = Incident.opened_by(finding, gateway)
                events += [(row, event) for event in ended + self._open(incident)]
                openings[incident.id] = events[-1][1].incident
            elif incident:
                incident.add(finding)
                self.open.move_to_end(finding.key)
                if incident.severity < incident.alerted_severity:
                    events += [(row, event) for event in _escalate(incident, openings.get(incident.id))]
            else:
                continue
            assigned.append((incident, finding))
        events.sort(key=lambda pair: pair[0])
        return Tracked([event for _, event in events], assigned)

    def tick(self, clock_ms: Callable[[str], int], max_events: int = MAX_EVENTS_A_TICK) -> list[Event]:
        """Closes what has gone quiet and updates what has grown, given each gateway's time."""
        events: list[Event] = []
        self._ticked_ms = {gateway: clock_ms(gateway) for gateway in {item.gateway for item in self.open.values()}}
        for incident in list(self.open.values()):
            if len(events) == max_events:
                break
            now = self._ticked_ms[incident.gateway]
            # The clock is behind an incident if the windows were lost, or are older than it after a crash.
            incident.last_ms = min(incident.last_ms, now + (MAX_STEP_MS if incident.summary else 0))
            incident.alerted_ms = min(incident.alerted_ms, now)
            if self._is_quiet(incident, now):
                events.append(self.end(incident, CLOSED))
            elif self._send_updates and _update_is_due(incident, now):
                events.append(_emit(incident, UPDATE, now))
        return events

    def end(self, incident: Incident, state: str) -> Event:
        current = self.open.get(incident.key)
        if current and current.id == incident.id:
            del self.open[incident.key]
            del self.families[incident.family][incident.key]
            if not self.families[incident.family]:
                del self.families[incident.family]
            self.counted_before_crash.pop(incident.key, None)
        return _emit(incident, state, incident.last_ms)

    def end_all(self, state: str, matches: Callable[[Incident], object] = bool) -> list[Event]:
        return [self.end(incident, state) for incident in list(self.open.values()) if matches(incident)]

    def _is_quiet(self, incident: Incident, now: int) -> bool:
        return now - incident.last_ms > self.quiet_ms(incident.kind)

    def _insert(self, incident: Incident) -> None:
        self.open[incident.key] = incident
        self.families.setdefault(incident.family, {})[incident.key] = incident

    def _open(self, incident: Incident) -> list[Event]:
        events = []
        if len(self.open) >= MAX_OPEN:
            self._problems.report("evicted_incidents", f"over {MAX_OPEN:,} incidents are open; a quiet one closes")
            mildest = max(islice(self.open.values(), _EVICTION_CANDIDATES), key=lambda quiet: quiet.severity)
            self._crowded_out[mildest.family] = True
            events.append(self.end(mildest, CLOSED))
        self._insert(incident)
        return [*events, _emit(incident, OPEN, incident.last_ms)]


def _escalate(incident: Incident, opening: Incident | None) -> list[Event]:
    if opening is None or incident.revision > 1 or incident.last_ms - opening.last_ms > OPENING_MS:
        return [_emit(incident, UPDATE, incident.last_ms)]
    opening.stated_severity = incident.severity
    opening.alerted_severity = incident.severity
    incident.alerted_severity = incident.severity
    return []


def _update_is_due(incident: Incident, now: int) -> bool:
    if incident.flows <= incident.alerted_flows:
        return False
    wait = min(FIRST_UPDATE_MS << min(incident.revision - 1, _MAX_DOUBLINGS), MAX_UPDATE_MS)
    return now - incident.alerted_ms >= wait


def _emit(incident: Incident, state: str, now: int) -> Event:
    incident.describe()
    incident.revision += 1
    incident.alerted_flows = incident.flows
    incident.alerted_ms = now
    earlier_severity = Severity(incident.alerted_severity) if incident.alerted_severity else None
    incident.alerted_severity = min(incident.severity, earlier_severity or Severity.LOW)
    summary = incident.summary.copy() if incident.summary else None
    return Event(state, msgspec.structs.replace(incident, summary=summary), earlier_severity)
