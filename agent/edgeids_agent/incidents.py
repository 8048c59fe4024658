"""Incidents: one for each offender and class, announced at once, updated now and then, closed when quiet."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_agent.evidence import ABOUT_VICTIM, ANOMALY, CLASS_OF_KIND, FLOOD, KINDS, PROBING, SCAN, Suspects
from edgeids_agent.reasons import reason
from edgeids_models.features import Features
from edgeids_streams import addresses
from edgeids_streams.flows import Flows, State
from edgeids_streams.problems import Problems

MAX_OPEN = 1000
CONFIDENT = 0.9
SEVERAL = 4
FIRST_UPDATE_MS = 60_000  # The wait doubles after each update, up to the next figure.
SLOWEST_UPDATE_MS = 1_800_000
QUIET_SECONDS = dict(zip(KINDS, (900, 1800, 300, 1800, 3600, 1800, 6 * 3600, 300), strict=True))

OPEN, UPDATE, CLOSED, RETRACTED, ALLOWED, REASSIGNED = [
    "open",
    "update",
    "closed",
    "retracted",
    "allowed",
    "reassigned",
]
HIGH, MEDIUM, LOW = 1, 2, 3


class Example(msgspec.Struct, frozen=True):
    """One flow, as people read it."""

    start: float
    duration: float
    src: str
    sport: int
    dst: str
    dport: int
    proto: int
    src_packets: int
    dst_packets: int
    src_bytes: int
    dst_bytes: int

    @classmethod
    def of(cls, flows: Flows, row: int) -> "Example":
        ends = (addresses.unpack(flows.src[row]), int(flows.sport[row]), addresses.unpack(flows.dst[row]))
        counts = (int(vars(flows)[name][row]) for name in cls.__struct_fields__[5:])
        return cls(float(flows.start[row]), float(flows.duration[row]), *ends, *counts)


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
    revision: int = 0
    told_flows: int = 0
    told_ms: int = 0
    told_severity: int = 0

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
        self._problems, self._quiet_after, self._updates = problems, quiet_after, updates
        self.open: OrderedDict[int, Incident] = OrderedDict()
        self.taken: list[tuple[Incident, np.ndarray]] = []

    def add(self, gateway: str, found: Suspects, counts: np.ndarray, features: Features) -> list[Event]:
        """Takes flagged rows and, for each that has evidence enough, how many flows gave it."""
        keys = found.incident
        live = (counts > 0) | np.isin(keys, np.fromiter(self.open, np.uint64, len(self.open)))
        # An incident that opens in this batch takes in its later rows too.
        order = np.flatnonzero(np.isin(keys, keys[live]))
        order = order[keys[order].argsort(kind="stable")]
        limits = np.array([self._quiet_ms(kind) for kind in range(len(KINDS))])[found.kind[order]]
        breaks = (keys[order][1:] != keys[order][:-1]) | (np.diff(found.now[order]) > limits[1:])
        events: list[tuple[int, Event]] = []
        for run in np.split(order, np.flatnonzero(breaks) + 1) if len(order) else ():
            events += self._add_run(gateway, found, int(keys[run[0]]), run, counts, features)
        return [event for _, event in sorted(events, key=lambda pair: pair[0])]

    def _add_run(
        self, gateway: str, found: Suspects, key: int, run: np.ndarray, counts: np.ndarray, features: Features
    ) -> Iterator[tuple[int, Event]]:
        incident = self.open.get(key)
        if incident and found.now[run[0]] - incident.last_ms > self._quiet_ms(incident.kind):
            yield run[0], self.end(incident, CLOSED)
            incident = None
        if incident is None:
            enough = np.flatnonzero(counts[run])
            if not len(enough):
                return
            first, run = run[enough[0]], run[enough[0] + 1 :]
            flow, kind = Example.of(found.flows, first), int(found.kind[first])
            incident = Incident(
                incident_id(gateway, key, flow.start),
                key,
                gateway,
                kind,
                CLASS_OF_KIND[kind],
                flow.start,
                flow.start,
                0,
                flow,
            )
            incident.flows = int(counts[first]) - 1
            incident.one_target, incident.one_port = _narrowness(kind, features, found.rows[first])
            self._absorb(incident, found, np.array([first]), features)
            yield from ((first, event) for event in self._open(incident))
        if len(run):
            self._absorb(incident, found, run, features)
            self.open.move_to_end(key)

    def _absorb(self, incident: Incident, found: Suspects, run: np.ndarray, features: Features) -> None:
        flows, last, before = found.flows, run[-1], incident.flow
        assert before is not None
        incident.flow = Example.of(flows, last)
        incident.reason = reason(incident.kind, incident.flow, features, found.rows[last])
        incident.flows += len(run)
        incident.scored += len(run)
        incident.score_sum += float(found.score[run].sum(dtype=np.float64))
        incident.last_seen = incident.flow.start + incident.flow.duration
        incident.last_ms, incident.inbound = int(found.now[last]), bool(found.inbound[last])
        incident.one_port &= bool(((flows.dport[run] == before.dport) & (flows.proto[run] == before.proto)).all())
        if incident.one_target:
            incident.one_target = bool(addresses.equal(flows.dst[run], addresses.column([before.dst])).all())
        if not incident.handshake:
            incident.handshake = bool(_shook_hands(flows, run).any())
        self.taken.append((incident, found.rows[run]))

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

    def tick(self, clock: Callable[[str], int]) -> list[Event]:
        """Closes what has gone quiet and tells of what has grown, given each gateway's time."""
        events = []
        for incident in list(self.open.values()):
            now = clock(incident.gateway)
            wait = min(FIRST_UPDATE_MS << min(incident.revision - 1, 8), SLOWEST_UPDATE_MS)
            due = now - incident.told_ms >= wait or incident.severity < incident.told_severity
            if now - incident.last_ms > self._quiet_ms(incident.kind):
                events.append(self.end(incident, CLOSED))
            elif self._updates and due and incident.flows > incident.told_flows:
                events.append(self._tell(incident, UPDATE, now))
        return events

    def end(self, incident: Incident, state: str) -> Event:
        if (current := self.open.get(incident.key)) and current.id == incident.id:
            del self.open[incident.key]
        return self._tell(incident, state, incident.last_ms)

    def _tell(self, incident: Incident, state: str, now: int) -> Event:
        incident.revision += 1
        incident.told_flows, incident.told_ms = incident.flows, now
        incident.told_severity = min(incident.severity, incident.told_severity or LOW)
        return Event(state, msgspec.structs.replace(incident))

    def _quiet_ms(self, kind: int) -> float:
        return 1000 * (self._quiet_after or QUIET_SECONDS[KINDS[kind]])


def _narrowness(kind: int, features: Features, row: int) -> tuple[bool, bool]:
    """Whether the flows that led up to an incident had one target, and one port."""
    hosts, ports = (features[name][row] for name in ("sweep_hosts_hour", "pair_ports_hour"))
    if kind == SCAN:
        return bool(hosts < SEVERAL <= ports), bool(ports < SEVERAL <= hosts)
    return True, bool(kind != FLOOD or features["pair_ports_minute"][row] < SEVERAL)


def _shook_hands(flows: Flows, rows: np.ndarray) -> np.ndarray:
    """A forger can send SYN and more, but cannot make the other side send data."""
    established = np.isin(flows.state[rows], (State.OPEN, State.CLOSED, State.RESET)) & (flows.proto[rows] == 6)
    return established & (flows.src_packets[rows] >= 3) & (flows.dst_bytes[rows] > 80 * flows.dst_packets[rows])


def incident_id(*parts: object) -> str:
    """The same input gives the same id, so an alert raised again after a crash is known as a repeat."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
