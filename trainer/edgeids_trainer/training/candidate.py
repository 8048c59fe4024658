"""Makes the next model from the running one and the labels that stand. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import mode

import numpy as np

from edgeids_models.bundle import Bundle
from edgeids_models.features.matrix import Features
from edgeids_models.inference.corrections import entries_of, with_entries
from edgeids_streams.protocol.messages import MAIN_MODEL
from edgeids_streams.records.flows import BENIGN
from edgeids_trainer.training import objections, roles
from edgeids_trainer.training.corrections import Correction
from edgeids_trainer.training.gate import Gate
from edgeids_trainer.training.kit import Kit
from edgeids_trainer.training.network_search import NetworkSearch
from edgeids_trainer.training.probes import Model, Probe
from edgeids_trainer.training.roles import Holding, Holdings


@dataclass(frozen=True)
class Inputs:
    """`samples` gives each agent's ordinary rows, and is called only if needed. `normal` is for refitting novelty."""

    base: Bundle
    kit: Kit | None
    running: Bundle
    held: Holdings
    corrections: Sequence[Correction]
    device_only: Sequence[Correction] = ()
    samples: Callable[[], Mapping[str, Features]] = dict
    normal: Features | None = None


@dataclass
class Candidate:
    """Every label that was pending ends in `held`, `rejected` or `applied`."""

    bundle: Bundle
    held: Holdings
    rejected: dict[str, str] = field(default_factory=dict)
    narrowed: list[tuple[Correction, str]] = field(default_factory=list)
    applied: list[Correction] = field(default_factory=list)
    figures: dict[str, tuple[float, float]] = field(default_factory=dict)
    data: dict[str, int] = field(default_factory=dict)


def build(inputs: Inputs) -> Candidate:
    return _Builder(inputs).build()


class _Builder:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._running = Model(inputs.running)
        self._base = Model(with_entries(inputs.base, entries_of(inputs.running)))
        settled = {label for label, holding in inputs.held.items() if holding.role != roles.INTERIM}
        self._earlier = [label for label in inputs.corrections if label.id in settled]
        self._pending = [label for label in inputs.corrections if label.id not in settled]
        self._candidate = Candidate(inputs.running, {label.id: inputs.held[label.id] for label in self._earlier})

    def build(self) -> Candidate:
        candidate = self._candidate
        new = self._admitted()
        candidate.data = {
            "new labels": len(new),
            "earlier labels": len(self._earlier),
            "corrected rows": sum(len(label.rows.values) for label in (*new, *self._earlier)),
            "samples": len(self._inputs.normal or ()),
        }
        in_network = self._train([label for label in new if label.reach.trains_network])
        new = [label for label in new if label.id not in candidate.rejected]
        self._add_entries([label for label in new if label.reach.entries], in_network)
        if self._inputs.normal is not None:
            self._refit_novelty(self._inputs.normal)
        model = Model(candidate.bundle)
        for label in new:
            if label.id not in candidate.rejected:
                role = roles.NETWORK if label.id in in_network else roles.ENTRIES
                candidate.held[label.id] = Holding(role, self._share_right(model, label))
        return candidate

    def _admitted(self) -> list[Correction]:
        """The pending labels that the model must change for. The others are settled here."""
        admitted: list[Correction] = []
        for label in self._pending:
            if label.id in self._inputs.held:  # It was admitted before, and its entries are in place.
                admitted.append(label)
            elif not label.reach.changes_model:
                self._candidate.applied.append(label)
            elif objection := self._objection(label, [*self._earlier, *admitted]):
                self._candidate.rejected[label.id] = objection
            elif role := self._agreement(label):
                self._candidate.held[label.id] = Holding(role)
                self._earlier.append(label)
            else:
                admitted.append(label)
        return admitted

    def _objection(self, label: Correction, standing: Sequence[Correction]) -> str | None:
        if label.rows.model == MAIN_MODEL and label.rows.values and not self._fits(label):
            return "its rows do not have the model's features and classes"
        if contradiction := objections.contradiction(label, standing):
            return contradiction
        if label.label == BENIGN or self._agreement(label):
            return None
        return objections.ordinary_traffic(label, self._samples())

    def _samples(self) -> dict[str, Features]:
        """Those that the model takes, and that have the same columns as each other."""
        usable = {agent: rows for agent, rows in self._inputs.samples().items() if self._base.takes(rows)}
        columns = {agent: (rows.names, tuple(rows.categoricals)) for agent, rows in usable.items()}
        commonest = mode(columns.values()) if columns else None
        return {agent: rows for agent, rows in usable.items() if columns[agent] == commonest}

    def _fits(self, label: Correction) -> bool:
        return (
            label.rows.model == MAIN_MODEL
            and bool(label.rows.values)
            and self._running.takes(label.features)
            and set(label.rows.labels) <= set(self._running.bundle.manifest.classes)
        )

    def _agreement(self, label: Correction) -> str | None:
        """A false alarm keeps entries of its own in any case, so that it does not depend on another label."""
        if (label.label == BENIGN and label.reach.entries) or not self._fits(label):
            return None
        probe = Probe.of(label)
        if not self._running.is_right(probe).all():
            return None
        without_entries = replace(probe, scopes=())
        return roles.AGREES if self._base.is_right(without_entries).all() else roles.FOLLOWS

    def _share_right(self, model: Model, label: Correction) -> float:
        return float(model.is_right(Probe.of(label)).mean()) if self._fits(label) else 1.0

    def _train(self, new: list[Correction]) -> set[str]:
        """Gives the ids of the labels that a new network has learnt."""
        candidate = self._candidate
        refused = {label.id: "its rows do not fit the model's network" for label in new if not self._fits(label)}
        trainable = [label for label in new if label.id not in refused]
        taught: list[Correction] = []
        if self._inputs.kit is None:
            refused |= dict.fromkeys(
                (label.id for label in new), "the model came without its kit, so it cannot be trained"
            )
        elif trainable:
            search = self._search(self._inputs.kit)
            search.run(trainable)
            refused |= search.refused
            candidate.figures |= search.figures
            if search.bundle:
                candidate.bundle = search.bundle
                taught = search.taught
        for label in new:
            if label.id in refused and label.reach.entries:
                candidate.narrowed.append((replace(label, narrow=True), refused[label.id]))
            elif label.id in refused:
                candidate.rejected[label.id] = refused[label.id]
        model = Model(candidate.bundle)
        for label in taught:
            candidate.held[label.id] = Holding(roles.NETWORK, self._share_right(model, label))
        return {label.id for label in taught}

    def _search(self, kit: Kit) -> NetworkSearch:
        in_network = (roles.NETWORK, roles.FOLLOWS)
        held = self._candidate.held
        samples = list(self._samples().values())
        return NetworkSearch(
            gate=Gate(self._base, self._running, self._inputs.device_only),
            kit=kit,
            taught=[label for label in self._earlier if held[label.id].role in in_network and self._fits(label)],
            earlier=self._earlier,
            samples=Features.join(samples) if samples else None,
        )

    def _add_entries(self, new: list[Correction], in_network: set[str]) -> None:
        candidate = self._candidate
        gate = Gate(self._base, Model(candidate.bundle))
        # What is in place or in the network already has passed the gate, and cannot be rejected now.
        passed = [label for label in new if label.id in in_network and label.id not in self._inputs.held]
        on_test = [label for label in new if label.id not in in_network and label.id not in self._inputs.held]
        before = [*entries_of(candidate.bundle), *(entry for label in passed for entry in label.reach.entries)]
        candidate.bundle = with_entries(candidate.bundle, before)
        while on_test:
            entries = [entry for label in on_test for entry in label.reach.entries]
            bundle = with_entries(candidate.bundle, before + entries)
            judgement = gate.review_entries(Model(bundle), on_test, self._earlier)
            if not judgement.refusal:
                candidate.bundle = bundle
                candidate.figures = judgement.figures | (candidate.figures if in_network else {})
                return
            candidate.rejected |= judgement.blamed or dict.fromkeys((label.id for label in on_test), judgement.refusal)
            on_test = [label for label in on_test if label.id not in candidate.rejected]

    def _refit_novelty(self, normal: Features) -> None:
        """Predicted labels teach the classifier nothing, so it cannot drift on its own guesses. They fit novelty."""
        from edgeids_trainer.training.retraining import accept_as_normal, refit_novelty

        candidate = self._candidate
        rng = np.random.default_rng(0)
        taught = [
            self._running.labelled(Probe.of(label))
            for label in self._inputs.corrections
            if label.id in candidate.held and not label.reach.entries and self._fits(label)
        ]
        refitted = refit_novelty(candidate.bundle, self._running.encode(normal), None, rng)
        candidate.bundle = accept_as_normal(refitted, taught, rng)
