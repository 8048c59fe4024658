"""What the detectors that run a companion model have in common."""

from typing import ClassVar

import numpy as np

from edgeids_agent.detectors.interface import Detector
from edgeids_agent.incidents.findings import ScoredRows
from edgeids_models.companions import Companion
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.records.flows import Flows

Host = tuple[str, bytes]  # A gateway, and an address behind it.


class CompanionDetector(Detector):
    companion: ClassVar[Companion]

    def use_model(self, scorer: Scorer) -> None:
        self._main_scorer = scorer

    def score(self, gateway: str, features: Features, flows: Flows | None = None) -> ScoredRows:
        scorer = self._main_scorer.companion(self.companion)
        return ScoredRows(
            model=self.companion.name,
            gateway=gateway,
            scorer=scorer,
            features=features,
            verdicts=scorer(features),
            behaviour=np.zeros(len(features), np.uint64),
            flows=flows,
        )


def spell_seconds(seconds: float) -> str:
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:,.1f} h"
    if seconds >= 120:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
