"""Finds a network that learns as many of the new labels as the gate allows, in a bounded number of trainings."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edgeids_models.bundle import NETWORK, TREE, Bundle
from edgeids_models.features.matrix import Features
from edgeids_streams.records.flows import BENIGN
from edgeids_trainer.training.corrections import REPLAYED, Correction
from edgeids_trainer.training.gate import Gate, Judgement
from edgeids_trainer.training.kit import Kit
from edgeids_trainer.training.probes import Model, Probe, resembles

MAX_TRAININGS = 8
TRIES_FOR_ONE_LABEL = 2  # A sound correction must not be rejected for one unlucky run.
MAX_ORDINARY_ROWS = 40_000


@dataclass
class NetworkSearch:
    """Each training starts from the base, with the labels in `taught` and some new ones, so errors cannot build up.

    `earlier` is every label with rows for this network that the running model holds.
    """

    gate: Gate
    kit: Kit
    taught: list[Correction]
    earlier: Sequence[Correction]
    samples: Features | None

    bundle: Bundle | None = None
    figures: dict[str, tuple[float, float]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    trainings: int = 0

    def run(self, new: Sequence[Correction]) -> None:
        """Labels that fail together are tried again without those that the gate blames, or else in halves."""
        signed = [label for label in new if label.label != REPLAYED]
        replayed = [label for label in new if label.label == REPLAYED]
        groups = [group for group in (signed, replayed) if group]
        while groups:
            group = groups.pop(0)
            judgement = self._try(group)
            if judgement.refusal:
                groups = self._regroup(group, judgement) + groups
            if self.trainings >= MAX_TRAININGS:
                reason = f"no network passed the gate with it in {self.trainings} trainings"
                self.refused |= {label.id: reason for group in groups for label in group}
                return

    def _regroup(self, group: list[Correction], judgement: Judgement) -> list[list[Correction]]:
        blamed = {label.id: judgement.blamed[label.id] for label in group if label.id in judgement.blamed}
        if not blamed and len(group) > 1 and group[0].label != REPLAYED:
            return [group[: len(group) // 2], group[len(group) // 2 :]]
        self.refused |= blamed or dict.fromkeys((label.id for label in group), str(judgement.refusal))
        rest = [label for label in group if label.id not in self.refused]
        return [rest] if rest else []

    def _try(self, group: list[Correction]) -> Judgement:
        has_fallback = len(group) > 1 or group[0].reach.entries
        for seed in range(1 if has_fallback else TRIES_FOR_ONE_LABEL):
            candidate, ordinary = self._train(group, seed)
            checked = [*self.earlier, *(label for label in self.taught if label not in self.earlier)]
            judgement = self.gate.review_network(Model(candidate), self.kit, group, checked, ordinary)
            if not judgement.refusal:
                self.bundle = candidate
                self.taught += group
                break
        if not judgement.refusal or self.bundle is None:
            self.figures = judgement.figures
        return judgement

    def _train(self, group: list[Correction], seed: int) -> tuple[Bundle, Features | None]:
        """The running model with a new network, and the ordinary samples that were kept out of its training."""
        from edgeids_trainer.training.retraining import FineTuningSettings, accept_as_normal, retrain

        self.trainings += 1
        base = self.gate.base
        labels = [*self.taught, *group]
        new_rows = [base.labelled(Probe.of(label).split()[0]) for label in group]
        old_rows = [base.labelled(Probe.of(label)) for label in self.taught]
        ordinary = self._ordinary(labels)
        unchanged = [self._encoded([label.other_conversations for label in labels if label.ordinary.values])]
        unchanged.append(self._encoded([label.features for label in self._left_as_they_are(labels)]))
        if ordinary is not None and all(label.has_flow_rows and label.label != REPLAYED for label in labels):
            unchanged.append(base.encode(ordinary.take(slice(0, None, 2))))
            ordinary = ordinary.take(slice(1, None, 2))
        settings = FineTuningSettings(old_rows + new_rows, seed=seed, unchanged=unchanged)
        trained = retrain(base.bundle, self.kit, settings)[0]
        network = {name: trained.parts[name] for name in (NETWORK, TREE) if name in trained.parts}
        candidate = (self.bundle or self.gate.running.bundle).changed(network)
        return accept_as_normal(candidate, new_rows, np.random.default_rng(seed)), ordinary

    def _left_as_they_are(self, taught: Sequence[Correction]) -> list[Correction]:
        """Labels whose rows the network must go on treating as the base does."""
        taught_ids = {label.id for label in taught}
        confirmed = [label for label in self.earlier if label.label != BENIGN and not label.narrow]
        return [label for label in (*confirmed, *self.gate.device_only) if label.id not in taught_ids]

    def _encoded(self, parts: Sequence[Features]) -> np.ndarray:
        return np.hstack([self.gate.base.encode(rows) for rows in parts]) if parts else np.empty((0, 0))

    def _ordinary(self, labels: Sequence[Correction]) -> Features | None:
        """A missed attack was sampled as ordinary, so what resembles one is left out."""
        if self.samples is None:
            return None
        rows = self.samples.take(slice(None, None, len(self.samples) // MAX_ORDINARY_ROWS + 1))
        for label in labels:
            if label.has_flow_rows and label.label not in (BENIGN, REPLAYED):
                rows = rows.take(np.flatnonzero(~resembles(rows, label)))
        return rows if len(rows) > 1 else None
