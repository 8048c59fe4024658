"""Scores the rows of a table. They name no hosts, so flagged rows make one incident for each class."""

import time
from collections.abc import Collection

import numpy as np

from edgeids_agent.detectors.interface import BatchResult, Detected, ModelDetector
from edgeids_agent.incidents.findings import Finding, ScoredRows
from edgeids_agent.incidents.incident import incident_id
from edgeids_agent.incidents.kinds import class_kind
from edgeids_models.features.matrix import Features
from edgeids_streams.records.table import Rows


class TableDetector(ModelDetector):
    takes = (Rows,)
    unit = "rows"
    max_newly_flagged = 0.35  # With no hosts, the rows that corrections are about cannot be left out of the count.

    @property
    def gateways(self) -> Collection[str]:
        return ()

    def clock_ms(self, gateway: str, idle_seconds: float = 0) -> int:
        """Rows have no times, so this machine's clock serves."""
        return int(time.time() * 1000)

    def detect(self, batch: Rows, earlier: BatchResult, clock_ms: int) -> Detected:
        features = Features.of_rows(batch)
        verdicts = self.scorer(features)
        scored = ScoredRows(
            gateway=earlier.gateway,
            scorer=self.scorer,
            features=features,
            verdicts=verdicts,
            behaviour=np.zeros(len(batch), np.uint64),
        )
        findings = []
        for class_number in np.unique(verdicts.label[verdicts.label > 0]).tolist():
            class_name = self.scorer.manifest.classes[class_number]
            if not self.context.allowed.allows_class(class_name):
                rows = np.flatnonzero(verdicts.label == class_number)
                findings.append(self._finding(scored, class_name, rows, clock_ms))
        return Detected(findings, scored)

    def _finding(self, scored: ScoredRows, class_name: str, rows: np.ndarray, clock_ms: int) -> Finding:
        key = int(incident_id(scored.gateway, class_name), 16)
        incident = self.context.tracker.open.get(key)
        total = len(rows) + (incident.flows if incident else 0)
        now = time.time()
        return Finding(
            kind=class_kind(class_name),
            key=key,
            start=now,
            end=now,
            clock_ms=clock_ms,
            reason=f"{total} rows scored as {class_name}",
            count=len(rows),
            score_sum=float(scored.verdicts.score[rows].sum(dtype=np.float64)),
            scored=scored,
            rows=rows,
        )

    def true_classes(self, batch: Rows, scored: ScoredRows) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(scored.scorer.manifest.classes)}
        return np.array([numbers.get(name, -1) for name in batch.label])
