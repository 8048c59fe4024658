"""Incidents: one for each offender and class, announced at once, updated now and then, closed when quiet."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_agent.incidents.deltas import Example, IncidentDelta, opened, runs
from edgeids_agent.incidents.evidence import (
    ABOUT_VICTIM,
    ANOMALY,
    BRUTE_FORCE,
    CLASS_OF_KIND,
    FLOOD,
    KINDS,
    PROBING,
    SCAN,
    SPRAYED,
    Findings,
)
from edgeids_agent.incidents.reasons import reason
from edgeids_models.features.matrix import Features
from edgeids_streams.runtime.problems import Problems

MAX_OPEN = 1000
CONFIDENT = 0.9
SEVERAL = 4
FIRST_UPDATE_MS = 60_000  # The wait doubles after each update, up to the next figure.
SLOWEST_UPDATE_MS = 1_800_000
QUIET_SECONDS = dict(zip(KINDS, (900, 1800, 300, 1800, 3600, 1800, 6 * 3600, 300), strict=True))

OPEN, UPDATE, CLOSED = "open", "update", "closed"
RETRACTED, ALLOWED, REASSIGNED = "retracted", "allowed", "reassigned"
HIGH, MEDIUM, LOW = 1, 2, 3


class Incident(msgspec.Struct):
    """Times that end in `_ms` are on the gateway's window clock. A table's incident has no `flow`."""

    id: str
    key: int
    gateway: str
    kind: int
    label: str
    first_seen: float
    last_seen: float
    last_ms: int
    flow: Example | None = None
    inbound: bool = False
    reason: str = ""
    flows: int = 0
    scored: int = 0
    score_sum: float = 0.0
    handshake: bool = False  # The offender completed one, so its address is not forged.
    one_target: bool = True
    one_port: bool = True
    target: int = 0
    door: int = 0
    snapshot: bytes = b""  # Of its latest flow. `flow` and `reason` are made from it only when it is told of.
    revision: int = 0
    told_flows: int = 0
    told_ms: int = 0
    told_severity: int = 0

    def absorb(self, run: IncidentDelta) -> None:
        self.flows += len(run.rows)
        self.scored += len(run.rows)
        self.score_sum += run.score_sum
        self.last_ms, self.last_seen, self.inbound, self.snapshot = run.last_ms, run.end, run.inbound, run.snapshot
        self.one_target &= run.one_target and run.target == self.target
        self.one_port &= run.one_door and run.door == self.door
        self.handshake |= run.handshake

    def due(self, now: int) -> bool:
        wait = min(FIRST_UPDATE_MS << min(self.revision - 1, 8), SLOWEST_UPDATE_MS)
        return now - self.told_ms >= wait or self.severity < self.told_severity

    @property
    def score(self) -> float:
        return self.score_sum / max(self.scored, 1)

    @property
    def about_victim(self) -> bool:
        return self.kind in ABOUT_VICTIM

    @property
    def host(self) -> str:
        """The address that it is about."""
        return "" if self.flow is None else self.flow.dst if self.about_victim else self.flow.src

    @property
    def severity(self) -> int:
        if self.kind in (PROBING, ANOMALY):
            return LOW
        return HIGH + (self.score < CONFIDENT) + (self.inbound and self.label != "flood")


class Event(NamedTuple):
    state: str
    incident: Incident  # A copy, as it stood.


class Incidents:
    """`taken` lists the rows of the last batch that each incident took in."""

    def __init__(self, problems: Problems, quiet_after: float | None = None, updates: bool = True) -> None:
        self._problems, self._updates = problems, updates
        self._quiet_ms = [1000 * (quiet_after or QUIET_SECONDS[kind]) for kind in KINDS]
        self.open: OrderedDict[int, Incident] = OrderedDict()
        self.taken: list[tuple[Incident, np.ndarray]] = []

    def add(self, gateway: str, found: Findings, counts: np.ndarray, features: Features) -> list[Event]:
        """Takes flagged rows and, for each that has evidence enough, how many flows gave it."""
        events: list[tuple[int, Event]] = []
        last_ms = {key: incident.last_ms for key, incident in self.open.items()}
        for run in runs(found, counts > 0, features, last_ms, np.array(self._quiet_ms)):
            incident = self.open.get(run.key)
            if run.opens:
                ended = [self.end(incident, CLOSED)] if incident else []
                incident = _begun(gateway, run, int(counts[run.first]), features)
                incident.absorb(run)
                events += [(run.first, event) for event in (*ended, *self._open(incident))]
            elif incident:
                incident.absorb(run)
                self.open.move_to_end(run.key)
            else:
                continue
            self.taken.append((incident, run.rows))
        return [event for _, event in sorted(events, key=lambda pair: pair[0])]

    def add_rows(self, gateway: str, label: str, rows: np.ndarray, score: np.ndarray, seconds: float) -> list[Event]:
        """A table has no hosts, so its flagged rows make one incident for each class."""
        key = int(incident_id(gateway, label), 16)
        incident = self.open.get(key)
        incident = incident or Incident(
            incident_id(gateway, label, seconds), key, gateway, 0, label, seconds, seconds, 0
        )
        incident.flows = incident.scored = incident.flows + len(rows)
        incident.score_sum += float(score.sum(dtype=np.float64))
        incident.last_seen, incident.last_ms = seconds, int(seconds * 1000)
        incident.reason = f"{incident.flows} rows scored as {label}"
        self.taken.append((incident, rows))
        return [] if key in self.open else list(self._open(incident))

    def _open(self, incident: Incident) -> Iterator[Event]:
        if len(self.open) >= MAX_OPEN:
            self._problems.report("evicted_incidents", f"over {MAX_OPEN} incidents are open; the quietest closes")
            yield self.end(next(iter(self.open.values())), CLOSED)
        self.open[incident.key] = incident
        yield self._tell(incident, OPEN, incident.last_ms)

    def tick(self, clock: Callable[[str], int], most: int = MAX_OPEN) -> list[Event]:
        """Closes what has gone quiet and tells of what has grown, given each gateway's time."""
        events: list[Event] = []
        for incident in list(self.open.values()):
            if len(events) == most:
                break
            now = clock(incident.gateway)
            if now - incident.last_ms > self._quiet_ms[incident.kind]:
                events.append(self.end(incident, CLOSED))
            elif self._updates and incident.flows > incident.told_flows and incident.due(now):
                events.append(self._tell(incident, UPDATE, now))
        return events

    def end(self, incident: Incident, state: str) -> Event:
        if (current := self.open.get(incident.key)) and current.id == incident.id:
            del self.open[incident.key]
        return self._tell(incident, state, incident.last_ms)

    def _tell(self, incident: Incident, state: str, now: int) -> Event:
        if incident.snapshot:
            incident.flow, values = opened(incident.snapshot)
            incident.reason = reason(incident.kind, incident.flow, values)
        incident.revision += 1
        incident.told_flows, incident.told_ms = incident.flows, now
        incident.told_severity = min(incident.severity, incident.told_severity or LOW)
        return Event(state, msgspec.structs.replace(incident))


def _begun(gateway: str, run: IncidentDelta, flagged: int, features: Features) -> Incident:
    """Whether it has one target and one port is judged at first by the flows that led up to it."""
    start, row = run.start, run.rows[0]
    name = incident_id(gateway, run.key, start)
    incident = Incident(name, run.key, gateway, run.kind, CLASS_OF_KIND[run.kind], start, start, 0)
    incident.flows, incident.target, incident.door = flagged - 1, run.target, run.door
    if run.kind == SCAN:
        hosts, ports = (features[name][row] for name in ("sweep_hosts_hour", "pair_ports_hour"))
        incident.one_target, incident.one_port = bool(hosts < SEVERAL <= ports), bool(ports < SEVERAL <= hosts)
    elif run.kind == FLOOD:
        incident.one_port = bool(features["pair_ports_minute"][row] < SEVERAL)
    elif run.kind == BRUTE_FORCE:
        incident.one_target = bool(features["sweep_hosts_hour"][row] < SPRAYED)
    return incident


def incident_id(*parts: object) -> str:
    """The same input gives the same id, so an alert raised again after a crash is known as a repeat."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
