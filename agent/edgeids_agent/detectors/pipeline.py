"""Passes each batch through the detectors, and their findings to the incident tracker. It does no I/O."""

from collections.abc import Sequence, Sized

import numpy as np

from edgeids_agent.detectors.interface import BatchResult, Detector, DetectorContext, ModelDetector
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import Event
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.alert import ALLOWED, CLOSED, REASSIGNED, ExampleFlow
from edgeids_streams.records import addresses


class Pipeline:
    def __init__(
        self, context: DetectorContext, scorer: Scorer, main: ModelDetector, others: Sequence[Detector]
    ) -> None:
        self.context = context
        self.tracker = context.tracker
        self.main = main
        self.detectors = [main, *others]
        self.batches = 0
        self.use_model(scorer)

    @property
    def scorer(self) -> Scorer:
        return self.main.scorer

    @property
    def model_version(self) -> int:
        return self.scorer.manifest.version

    def use_model(self, scorer: Scorer) -> None:
        for detector in self.detectors:
            detector.use_model(scorer)

    def process(self, batch: Sized, gateway: str = "") -> BatchResult:
        self.batches += 1
        result = BatchResult(gateway)
        for detector in self.detectors:
            if not isinstance(batch, detector.takes):
                continue
            findings, scored = detector.detect(batch, result, self.main.clock_ms(gateway))
            if scored:
                result.scored.append(scored)
            tracked = self.tracker.add(gateway, filter(self._counts, findings))
            result.events += tracked.events
            result.assigned += tracked.assigned
        return result

    def _counts(self, finding: Finding) -> bool:
        """Applies the allow-list and suppression for the detectors that do not apply them to their own rows."""
        if finding.flow is None:
            return True
        return finding.key not in self.context.suppression and not self._allows(finding.flow, finding.kind.class_name)

    def _allows(self, flow: ExampleFlow, class_name: str) -> bool:
        src = addresses.column([flow.src])
        dst = addresses.column([flow.dst])
        return bool(self.context.allowed.allows(src, dst, np.array([flow.dport]), np.array([class_name])).all())

    def tick(self) -> list[Event]:
        """Closes and updates incidents, by the time of each gateway's last record."""
        return self.tracker.tick(self.main.clock_ms)

    def reload_allow_list(self) -> list[Event]:
        """Ends the incidents that a changed allow-list covers."""
        if not self.context.allowed.reload(self.context.problems):
            return []
        return self.tracker.end_all(
            ALLOWED, lambda incident: incident.flow and self._allows(incident.flow, incident.class_name)
        )

    def reassign(self, gateway: str, address: str) -> list[Event]:
        """The address has passed to another device, which inherits nothing."""
        for detector in self.detectors:
            detector.forget(gateway, address)
        self.context.suppression.remove_if(lambda cause: cause.gateway == gateway and cause.host == address)
        return self.tracker.end_all(
            REASSIGNED, lambda incident: incident.gateway == gateway and incident.host == address
        )

    def finish(self) -> list[Event]:
        return self.tracker.end_all(CLOSED)

    def save(self) -> SavedState:
        return SavedState.join(detector.save() for detector in self.detectors)

    def restore(self, state: SavedState) -> None:
        for detector in self.detectors:
            detector.restore(state)
