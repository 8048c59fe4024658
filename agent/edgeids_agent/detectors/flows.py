"""Scores each flow with its hosts' windows, and adds the flagged flows up to findings."""

import time
import zlib
from collections.abc import Collection

import numpy as np

from edgeids_agent.detectors.deltas import to_findings
from edgeids_agent.detectors.evidence import Evidence
from edgeids_agent.detectors.flagged import FlaggedFlows, flagged_flows
from edgeids_agent.detectors.interface import BatchResult, Detected, DetectorContext, ModelDetector
from edgeids_agent.incidents.findings import ScoredRows
from edgeids_agent.incidents.services import DomainOf, services_of
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models.features.clock import GatewayClock
from edgeids_models.features.windows import Windows
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import SOME_ATTACK, Flows


class FlowDetector(ModelDetector):
    takes = (Flows,)
    unit = "flows"
    max_newly_flagged = 0.1

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._windows = Windows(context.settings.window_bits)
        self._evidence = Evidence(context.settings.window_bits - 1)

    @property
    def gateways(self) -> Collection[str]:
        return self._windows.clocks

    def clock_ms(self, gateway: str, idle_seconds: float = 0) -> int:
        clock = self._windows.clocks.get(gateway)
        return (clock.now if clock else int(time.time() * 1000)) + int(1000 * idle_seconds)

    def detect(self, batch: Flows, earlier: BatchResult, clock_ms: int) -> Detected:
        gateway = earlier.gateway
        features, times_ms, *_ = self._windows.update(batch, gateway)
        steps = self._windows.clocks[gateway].take_steps()
        if steps and gateway:  # Files, which have no gateway, may well have gaps between them.
            self.context.problems.report("clock_steps", f"the clock stepped in the flows from {gateway!r}", steps)
        scored = ScoredRows(
            gateway=gateway,
            scorer=self.scorer,
            features=features,
            verdicts=self.scorer(features),
            behaviour=np.zeros(len(batch), np.uint64),
            flows=batch,
        )
        domain_of = self.context.devices.site(gateway).domain_for
        self.context.suppression.correct(scored, domain_of)
        if not scored.verdicts.label.any():
            return Detected(scored=scored)
        flagged = flagged_flows(batch, features, scored.verdicts, times_ms, gateway, self.context.local)
        scored.behaviour[flagged.rows] = flagged.behaviour
        flagged = flagged[~self._held_back(flagged, scored.behaviour[flagged.rows], domain_of)]
        if not len(flagged):
            return Detected(scored=scored)
        era = self._windows.era(flagged.subject)
        weighed = self._evidence.add(flagged, era, zlib.crc32(gateway.encode()), self.scorer.manifest.threshold)
        self._evidence.table.trim()
        counts = weighed.flows * weighed.enough
        return Detected(to_findings(flagged, counts, scored, self.context.tracker), scored)

    def _held_back(self, flagged: FlaggedFlows, behaviour: np.ndarray, domain_of: DomainOf) -> np.ndarray:
        """Flows that are allowed or suppressed do not even count as evidence."""
        flows = flagged.flows
        held = self.context.allowed.allows(flows.src, flows.dst, flows.dport * flows.has_ports, flagged.class_names)
        if suppression := self.context.suppression:
            services = services_of(flows, domain_of)
            about_victim = flagged.subject == flagged.target
            held |= suppression.covers_flows(flagged.subject, flagged.class_names, about_victim, services)
            held |= suppression.covers(behaviour)  # Labels from a state folder of format 1 have only these keys.
        return held

    def true_classes(self, batch: Flows, scored: ScoredRows) -> np.ndarray:
        """A flow labelled only as malicious counts as the attack class that the model finds likeliest."""
        verdicts = scored.verdicts
        likeliest = np.where(verdicts.label > 0, verdicts.label, 1 + verdicts.probabilities[1:].argmax(axis=0))
        return np.where(batch.label == SOME_ATTACK, likeliest, batch.label)

    def forget(self, gateway: str, address: str) -> None:
        self._windows.forget(gateway, addresses.column([address]))

    def save(self) -> SavedState:
        tables = self._windows.save() | {"evidence": self._evidence.table.save()}
        return SavedState(tables, {"clocks": self._windows.clocks})

    def restore(self, state: SavedState) -> None:
        self._windows.restore(state.tables, state.value("clocks", dict[str, GatewayClock], {}))
        self._evidence.table.restore(state.tables.get("evidence", {}))
