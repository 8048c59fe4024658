"""`edgeids evaluate`: scores labelled files with the agent's own scorer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import singledispatchmethod

import numpy as np

from edgeids_agent.devices.networks import local_networks
from edgeids_agent.settings import DetectionSettings
from edgeids_models.bundle import Bundle
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.class_names import MAX_CLASSES, class_numbers, label_names
from edgeids_streams.records.flows import SOME_ATTACK, UNLABELLED, Flows
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets import examples
from edgeids_trainer.evaluation import outcomes
from edgeids_trainer.evaluation.detection import detect
from edgeids_trainer.evaluation.figures import Figures
from edgeids_trainer.evaluation.outcomes import Outcome

OTHER_ATTACK = "other attack"  # Flows that are labelled malicious, with no class.


@dataclass
class Evaluation:
    """`truth` and `verdicts` cover the rows that have a label. `features` is kept only for a report."""

    scorer: Scorer
    classes: tuple[str, ...]
    truth: np.ndarray
    verdicts: Verdicts
    captures: dict[str, Outcome] = field(default_factory=dict)
    features: Features | None = None

    @property
    def figures(self) -> Figures:
        return Figures.of(self.truth, self.verdicts.label, self.classes)


@dataclass(frozen=True)
class _ScoredFile:
    truth: np.ndarray
    verdicts: Verdicts
    features: Features | None
    outcome: Outcome | None = None


class _FileScorer:
    """Scores one file at a time. `classes` grows by those that the files have and the model lacks."""

    def __init__(
        self, detection: DetectionSettings, benign: bool, offenders: Sequence[str], keep_features: bool
    ) -> None:
        self.scorer = Scorer(Bundle.load(detection.model))
        self.classes = {name: number for number, name in enumerate(self.scorer.manifest.classes)}
        self._detection = detection
        self._benign = benign
        self._keep_features = keep_features
        self._offenders = Networks(offenders)
        self._local = local_networks([*map(str, local_networks(detection.local).ranges), *offenders])

    @singledispatchmethod
    def score(self, table: Rows) -> _ScoredFile:
        truth = [self.classes.setdefault(name, len(self.classes)) if name else UNLABELLED for name in table.label]
        features = Features.of_rows(table)
        return _ScoredFile(truth=np.array(truth), verdicts=self.scorer(features), features=features)

    @score.register
    def _score_flows(self, flows: Flows) -> _ScoredFile:
        flows = outcomes.relabelled(flows, self._benign, self._offenders)
        present = np.unique(flows.label[flows.label > 0])
        lacking = present[class_numbers(present, list(self.classes)) == UNLABELLED]
        for name in label_names(lacking[lacking != SOME_ATTACK]):
            self.classes[name] = len(self.classes)
        if SOME_ATTACK in lacking:
            self.classes.setdefault(OTHER_ATTACK, len(self.classes))
        detected = detect(flows, self.scorer, self._detection, self._keep_features)
        return _ScoredFile(
            truth=class_numbers(flows.label, list(self.classes), self.classes.get(OTHER_ATTACK, UNLABELLED)),
            verdicts=detected.verdicts,
            features=detected.features,
            outcome=outcomes.outcome(flows, detected.incidents, self._local),
        )


def evaluate(
    files: Sequence[str],
    detection: DetectionSettings,
    expected: InputSpec,
    benign: bool = False,
    offenders: Sequence[str] = (),
    keep_features: bool = False,
) -> Evaluation:
    """Each capture starts with empty windows."""
    file_scorer = _FileScorer(detection, benign, offenders, keep_features)
    scorer = file_scorer.scorer
    problems = Problems()
    truths = [np.empty(0, int)]
    verdicts = []
    features = []
    captures = {}
    for path in files:
        for batch in examples.read_whole([path], scorer.expects(expected), problems):
            scored = file_scorer.score(batch)
            truths.append(scored.truth)
            verdicts.append(scored.verdicts)
            if keep_features and scored.features is not None:
                features.append(scored.features)
            if scored.outcome:
                captures[path] = scored.outcome
        if len(file_scorer.classes) > MAX_CLASSES + len(scorer.manifest.classes):
            raise UserError(f"{path} has over {MAX_CLASSES} classes; name the right --label-column")
    truth = np.concatenate(truths)
    labelled = truth >= 0
    if not labelled.any():
        raise UserError("no row has a label; for captures, say what they hold with --benign or --offender ADDRESS")
    return Evaluation(
        scorer=scorer,
        classes=tuple(file_scorer.classes),
        truth=truth[labelled],
        verdicts=Verdicts.join(verdicts).take(labelled),
        captures=captures,
        features=Features.join(features).take(labelled) if keep_features else None,
    )
