"""Decides whether a candidate may be published. It tests the quantized models, and does no I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.records.flows import BENIGN
from edgeids_trainer.training.corrections import REPLAYED, Correction
from edgeids_trainer.training.kit import Kit, LabelledRows
from edgeids_trainer.training.probes import Model, Probe

# What counts as no worse, as shares of rows: fine-tuning and quantizing move a few borderline rows either way.
DETECTION_TOLERANCE = 0.01
CLASS_TOLERANCE = 0.05
KNOWN_ATTACK_TOLERANCE = 0.02
SPREAD_TOLERANCE = 0.05
EARLIER_LABEL_TOLERANCE = 0.2
SURE_SCORE = 0.98
_MIN_ROWS_FOR_ONE_SPARE = 20  # From so many rows on, one more may change.


@dataclass(frozen=True)
class _Limits:
    false_alarms: float  # More of the reference's benign rows that may be flagged.
    ordinary: float  # More of the group's ordinary rows that may be flagged.
    min_cured: float  # Of the held-out rows that the running model gets wrong.


# A table's rows name no host, so the attacks that were missed cannot be told from its ordinary samples.
_LIMITS = {
    "flows": _Limits(false_alarms=0.005, ordinary=0.005, min_cured=0.5),
    "table": _Limits(false_alarms=0.02, ordinary=0.35, min_cured=0.05),
}
_COMPANION_LIMITS = _LIMITS["flows"]  # It is a table model, but its labels are about one host, as those on flows are.


@dataclass
class Judgement:
    """`blamed` has the reason for each label that fails by itself. `figures` are each before and after."""

    reasons: list[str] = field(default_factory=list)
    blamed: dict[str, str] = field(default_factory=dict)
    figures: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def refusal(self) -> str | None:
        return "; ".join(self.reasons or list(self.blamed.values())[:3]) or None

    def record(self, name: str, before: np.ndarray, after: np.ndarray) -> None:
        self.figures[name] = round(float(before.mean()), 4), round(float(after.mean()), 4)

    def limit(self, name: str, before: np.ndarray, after: np.ndarray, fall: float = 1, rise: float = 1) -> None:
        """Refuses if the share of rows falls or rises by more than so much."""
        if len(before):
            self.record(name, before, after)
            if reason := _excess(name, before, after, fall, rise):
                self.reasons.append(reason)


def _excess(name: str, before: np.ndarray, after: np.ndarray, fall: float = 1, rise: float = 1) -> str | None:
    spare = 1 / len(before) if len(before) >= _MIN_ROWS_FOR_ONE_SPARE else 0
    change = float(after.mean() - before.mean())
    if -fall - spare <= change <= rise + spare:
        return None
    return f"{name} would go from {before.mean():.1%} to {after.mean():.1%}"


def check_reference(base: Scorer, candidate: Scorer, kit: Kit, is_companion: bool = False) -> Judgement:
    """Against the `base`, so that small losses cannot add up from version to version."""
    judgement = Judgement()

    def compare(name: str, rows: LabelledRows, **tolerance: float) -> None:
        if len(rows):
            judgement.limit(name, _classified(base, rows), _classified(candidate, rows), **tolerance)

    reference = kit.reference
    compare("reference attacks detected", reference[reference.label > 0], fall=DETECTION_TOLERANCE)
    false_alarms = _limits_for(base, is_companion).false_alarms
    compare("reference benign rows flagged", reference[reference.label == 0], rise=false_alarms)
    for number, name in enumerate(base.manifest.classes[1:], 1):
        compare(f"reference {name} detected", reference[reference.label == number], fall=CLASS_TOLERANCE)
        compare(f"known real {name} detected", kit.known[kit.known.label == number], fall=KNOWN_ATTACK_TOLERANCE)
    return judgement


def _limits_for(scorer: Scorer, is_companion: bool) -> _Limits:
    return _COMPANION_LIMITS if is_companion else _LIMITS[scorer.manifest.kind]


def _classified(scorer: Scorer, rows: LabelledRows) -> np.ndarray:
    verdicts = scorer.predict(rows.quantized)
    return (verdicts.label > 0) & ~verdicts.novel


@dataclass(frozen=True)
class Gate:
    """`base` is the imported network with the running model's entries.

    `device_only` are the false alarms that must stay flagged on other devices.
    """

    base: Model
    running: Model
    device_only: Sequence[Correction] = ()
    is_companion: bool = False

    @property
    def _limits(self) -> _Limits:
        return _limits_for(self.base.scorer, self.is_companion)

    def review_network(
        self,
        candidate: Model,
        kit: Kit,
        new: Sequence[Correction],
        earlier: Sequence[Correction],
        ordinary: Features | None = None,
    ) -> Judgement:
        """For a network that was trained on the first part of each `new` label's rows.

        The limits hold against the base. The figures are against the running model, which the candidate would replace.
        """
        judgement = self._review(candidate, kit, new, earlier, ordinary)
        if self.running.bundle.parts != self.base.bundle.parts:
            judgement.figures = replace(self, base=self.running)._review(candidate, kit, new, earlier, ordinary).figures
        return judgement

    def _review(
        self,
        candidate: Model,
        kit: Kit,
        new: Sequence[Correction],
        earlier: Sequence[Correction],
        ordinary: Features | None,
    ) -> Judgement:
        judgement = check_reference(self.base.scorer, candidate.scorer, kit, self.is_companion)
        self._check_learnt(judgement, candidate, new)
        self._check_sure_verdicts(judgement, candidate, [label for label in new if label.label == REPLAYED])
        self._check_earlier(judgement, candidate, earlier)
        self._check_spread(judgement, candidate, [*new, *earlier])
        self._check_other_devices(judgement, candidate)
        self._check_ordinary(judgement, candidate, new, ordinary)
        return judgement

    def review_entries(self, candidate: Model, new: Sequence[Correction], earlier: Sequence[Correction]) -> Judgement:
        """For a candidate that differs from the running model by the `new` labels' entries."""
        judgement = Judgement()
        if probes := [Probe.of(label) for label in new if label.has_flow_rows]:
            judgement.record("corrections right", *self._on_both(Model.is_right, self.running, candidate, probes))
        self._check_earlier(judgement, candidate, earlier)
        self._check_spread(judgement, candidate, new, self.running)
        return judgement

    @staticmethod
    def _on_both(
        test: Callable[[Model, Probe], np.ndarray], before: Model, after: Model, probes: Sequence[Probe]
    ) -> list[np.ndarray]:
        return [np.concatenate([test(model, probe) for probe in probes]) for model in (before, after)]

    def _check_learnt(self, judgement: Judgement, candidate: Model, new: Sequence[Correction]) -> None:
        """Entries are left out, so that it is the network that is tested."""
        held_out = [
            Probe(probe.features, labels=probe.labels) for probe in (Probe.of(label).split()[1] for label in new)
        ]
        if not held_out:
            return
        before, after = self._on_both(Model.is_right, self.running, candidate, held_out)
        judgement.record("held-out corrections right", before, after)
        wrong_before = 1 - before.mean()
        if after.mean() < 1 and after.mean() - before.mean() <= self._limits.min_cured * wrong_before:
            judgement.reasons.append(
                f"it is right on {after.mean():.1%} of the held-out corrections, "
                f"and the running model on {before.mean():.1%}"
            )
        for label, probe in zip(new, held_out, strict=True):
            share = candidate.is_right(probe).mean()
            is_about_a_host = label.has_flow_rows or self.is_companion
            if is_about_a_host and label.label != REPLAYED and share <= self._limits.min_cured:
                judgement.blamed[label.id] = f"the candidate is right on only {share:.0%} of its held-out rows"

    def _check_sure_verdicts(self, judgement: Judgement, candidate: Model, unsigned: Sequence[Correction]) -> None:
        """Unsigned feedback may settle doubtful flows, but it takes an operator to overturn a sure verdict."""
        if rows := [self.base.labelled(Probe.of(label)) for label in unsigned if label.has_flow_rows]:
            joined = LabelledRows.join(*rows)
            sure = joined[(joined.label == 0) & (self.base.scorer.predict(joined.quantized).score >= SURE_SCORE)]
            if len(sure):
                name = "sure attacks that only unsigned feedback disputes, detected"
                before, after = (_classified(model.scorer, sure) for model in (self.base, candidate))
                judgement.limit(name, before, after, fall=CLASS_TOLERANCE)

    def _check_earlier(self, judgement: Judgement, candidate: Model, earlier: Sequence[Correction]) -> None:
        results = {
            label.id: self._on_both(Model.is_right, self.running, candidate, [Probe.of(label)])
            for label in earlier
            if label.label != REPLAYED
        }
        if results:
            judgement.record("earlier corrections right", *map(np.concatenate, zip(*results.values(), strict=True)))
        for label_id, (before, after) in results.items():
            name = f"the rows of the earlier label {label_id} that are right"
            if reason := _excess(name, before, after, fall=EARLIER_LABEL_TOLERANCE):
                judgement.reasons.append(reason)

    def _check_spread(
        self, judgement: Judgement, candidate: Model, labels: Sequence[Correction], before: Model | None = None
    ) -> None:
        """Each false alarm's rows must stay flagged on other ports, and towards other destinations."""
        false_alarms = [label for label in labels if label.label == BENIGN and label.has_flow_rows]
        on_other_ports = {
            label.id: Probe.of(label).on_other_ports()
            for label in false_alarms
            if not (label.everywhere and (not label.scopes or any(scope.many_ports for scope in label.scopes)))
        }
        elsewhere = {
            label.id: Probe.of(label).to_another_destination()
            for label in false_alarms
            if label.scopes and not label.everywhere
        }
        for where, probes in (("on other ports", on_other_ports), ("towards other destinations", elsewhere)):
            name = f"the same behaviour {where}, detected"
            results = {
                label_id: self._on_both(Model.flags, before or self.base, candidate, [probe])
                for label_id, probe in probes.items()
            }
            if results:
                judgement.record(name, *map(np.concatenate, zip(*results.values(), strict=True)))
            for label_id, (flagged_before, flagged_after) in results.items():
                if reason := _excess(name, flagged_before, flagged_after, fall=SPREAD_TOLERANCE):
                    judgement.blamed[label_id] = reason

    def _check_other_devices(self, judgement: Judgement, candidate: Model) -> None:
        """A row names no device, so what is flagged here is what any other device doing the same would get."""
        if probes := [Probe.of(label) for label in self.device_only if label.has_flow_rows or self.is_companion]:
            before, after = self._on_both(Model.flags, self.base, candidate, probes)
            name = "behaviour that is harmless on one device only, detected on others"
            judgement.limit(name, before, after, fall=SPREAD_TOLERANCE)

    def _check_ordinary(
        self, judgement: Judgement, candidate: Model, new: Sequence[Correction], ordinary: Features | None
    ) -> None:
        if ordinary is not None and len(ordinary):
            before, after = self._on_both(Model.flags, self.base, candidate, [Probe(ordinary)])
            replayed = any(label.label == REPLAYED for label in new)
            tolerance = _LIMITS["table"].ordinary if replayed else self._limits.ordinary
            judgement.limit("the group's ordinary samples flagged", before, before | after, rise=tolerance)
        for label in new:
            if label.ordinary.values:
                before, after = self._on_both(Model.flags, self.base, candidate, [Probe(label.other_conversations)])
                name = "the share flagged of its gateway's other conversations"
                if reason := _excess(name, before, before | after, rise=self._limits.ordinary):
                    judgement.blamed[label.id] = reason
