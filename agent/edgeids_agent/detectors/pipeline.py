"""From a batch to incidents: windows, scores, the allow-list, evidence. It does no I/O."""

import time
from dataclasses import dataclass

import numpy as np

from edgeids_agent.incidents import evidence
from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.incidents.evidence import CLASS_OF_KIND, Evidence, Findings
from edgeids_agent.incidents.suppression import Suppression, behaviours
from edgeids_agent.incidents.tracker import ALLOWED, CLOSED, REASSIGNED, Event, Incident, Incidents
from edgeids_models.features.matrix import Features
from edgeids_models.features.windows import DEFAULT_BITS, Windows
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.readers.reader import Batch
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import Flows


@dataclass
class Scored:
    gateway: str
    batch: Batch
    features: Features
    verdicts: Verdicts
    events: list[Event]
    taken: list[tuple[Incident, np.ndarray]]
    behaviour: np.ndarray  # What quieting knows each flagged flow by; 0 for the rest.


class Detector:
    def __init__(
        self,
        scorer: Scorer,
        incidents: Incidents,
        local: Networks,
        allowed: AllowList,
        bits: int = DEFAULT_BITS,
    ) -> None:
        self.scorer, self.incidents, self._local, self.allowed = scorer, incidents, local, allowed
        self.windows, self.evidence, self.quieting = Windows(bits), Evidence(bits - 1), Suppression()

    def process(self, batch: Batch, gateway: str = "") -> Scored:
        self.incidents.taken, behaviour, events = [], np.zeros(len(batch), np.uint64), []
        if isinstance(batch, Flows):
            features, now = self.windows.update(batch, gateway)
            verdicts = self.scorer(features)
            if verdicts.label.any():
                found = evidence.suspects(batch, features, verdicts, now, gateway, self._local)
                behaviour[found.rows] = known_by = behaviours(found)
                events = self._flow_events(gateway, found[~self._held_back(found, known_by)], features)
        else:
            features = Features.of_rows(batch)
            verdicts = self.scorer(features)
            events = self._table_events(gateway, verdicts)
        return Scored(gateway, batch, features, verdicts, events, self.incidents.taken, behaviour)

    def _held_back(self, found: Findings, behaviour: np.ndarray) -> np.ndarray:
        """The one place where the allow-list and corrections keep flagged flows from counting."""
        flows = found.flows
        held = self.allowed.allows(flows.src, flows.dst, flows.dport * flows.has_ports, CLASS_OF_KIND[found.kind])
        return held | self.quieting.covers(behaviour) if self.quieting else held

    def _flow_events(self, gateway: str, found: Findings, features: Features) -> list[Event]:
        if not len(found.rows):
            return []
        counts = self.evidence.add(found, self.windows.era(found.subject), self.scorer.manifest.threshold)
        return self.incidents.add(gateway, found, counts, features)

    def _table_events(self, gateway: str, verdicts: Verdicts) -> list[Event]:
        events = []
        for label in np.unique(verdicts.label[verdicts.label > 0]).tolist():
            rows, name = np.flatnonzero(verdicts.label == label), self.scorer.manifest.classes[label]
            if not any(rule.kind == name and not (rule.source or rule.target) for rule in self.allowed.rules):
                events += self.incidents.add_rows(gateway, name, rows, verdicts.score[rows], time.time())
        return events

    def clock(self, gateway: str) -> int:
        """The gateway's time as of its last record. Tables have no times, and go by ours."""
        clock = self.windows.clocks.get(gateway)
        return clock.now if clock and self.scorer.manifest.kind == "flows" else int(time.time() * 1000)

    def end_allowed(self) -> list[Event]:
        """Ends the incidents that the allow-list now covers."""
        events = []
        for incident in list(self.incidents.open.values()):
            if flow := incident.flow:
                ends = addresses.column([flow.src]), addresses.column([flow.dst])
                if self.allowed.allows(*ends, np.array([flow.dport]), np.array([incident.label])).all():
                    events.append(self.incidents.end(incident, ALLOWED))
        return events

    def reassign(self, gateway: str, host: str) -> list[Event]:
        """The address has passed to another device, which inherits nothing."""
        self.windows.forget(gateway, addresses.column([host]))
        self.quieting.drop(lambda _, *about: about == (gateway, host))
        open_now = [one for one in self.incidents.open.values() if (one.gateway, one.host) == (gateway, host)]
        return [self.incidents.end(incident, REASSIGNED) for incident in open_now]

    def finish(self) -> list[Event]:
        return [self.incidents.end(incident, CLOSED) for incident in list(self.incidents.open.values())]
