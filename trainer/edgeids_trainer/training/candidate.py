"""Makes the next model from the running one and the labels that stand. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from statistics import mode

import numpy as np

from edgeids_models.bundle import Bundle
from edgeids_models.features.matrix import Features
from edgeids_models.inference.corrections import entries_of, with_entries
from edgeids_streams.protocol.messages import MAIN_MODEL, RIGHT
from edgeids_streams.records.flows import BENIGN
from edgeids_trainer.training import objections, roles
from edgeids_trainer.training.corrections import Correction
from edgeids_trainer.training.gate import Gate
from edgeids_trainer.training.kit import Kit
from edgeids_trainer.training.network_search import NetworkSearch
from edgeids_trainer.training.networks import Network, networks_of
from edgeids_trainer.training.probes import Model, Probe
from edgeids_trainer.training.roles import Holding, Holdings


@dataclass(frozen=True)
class Inputs:
    """`samples` gives each agent's ordinary rows for one network, by its name. `normal` is for refitting novelty."""

    base: Bundle
    kit: Kit | None
    running: Bundle
    held: Holdings
    corrections: Sequence[Correction]
    device_only: Sequence[Correction] = ()
    samples: Callable[[str], Mapping[str, Features]] = lambda network: {}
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
        self._networks = networks_of(inputs.base, inputs.kit, inputs.running)
        self._main = self._networks[MAIN_MODEL]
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
        taught = []
        for network in self._networks.values():
            if to_learn := [label for label in new if label.reach.trains_network and label.rows.model == network.name]:
                taught += self._train(network, to_learn)
        with_an_entry = [label for label in new if label.reach.entries and label.id not in candidate.rejected]
        self._add_entries(with_an_entry, {label.id for label in taught})
        if self._inputs.normal is not None:
            self._refit_novelty(self._inputs.normal)
        self._hold([label for label in with_an_entry if label.id not in candidate.rejected], roles.ENTRIES)
        self._hold(taught, roles.NETWORK)
        return candidate

    def _admitted(self) -> list[Correction]:
        """The pending labels that the model must change for. The others are settled here."""
        admitted: list[Correction] = []
        for label in self._pending:
            network = self._networks.get(label.rows.model)
            if label.id in self._inputs.held:  # It was admitted before, and its entries are in place.
                admitted.append(label)
            elif not label.reach.changes_model:
                self._candidate.applied.append(label)
            elif network is None or (label.rows.values and not network.fits(label)):
                self._candidate.rejected[label.id] = "its rows do not have the model's features and classes"
            elif objection := objections.contradiction(label, [*self._earlier, *admitted]):
                self._candidate.rejected[label.id] = objection
            elif role := _agreement(network, label):
                self._candidate.held[label.id] = Holding(role)
                self._earlier.append(label)
            elif objection := objections.ordinary_traffic(label, partial(self._samples, network)):
                self._candidate.rejected[label.id] = objection
            else:
                admitted.append(label)
        return admitted

    def _samples(self, network: Network) -> dict[str, Features]:
        """Each agent's, if the network takes them and they have the same columns as most agents' have."""
        by_agent = self._inputs.samples(network.name)
        usable = {agent: rows for agent, rows in by_agent.items() if network.base.takes(rows)}
        columns = {agent: (rows.names, tuple(rows.categoricals)) for agent, rows in usable.items()}
        commonest = mode(columns.values()) if columns else None
        return {agent: rows for agent, rows in usable.items() if columns[agent] == commonest}

    def _hold(self, labels: Sequence[Correction], role: str) -> None:
        """Entries excuse a companion's findings without changing its scores, so there is no share to measure."""
        models = cache(lambda name: Model(self._networks[name].part_of(self._candidate.bundle)))
        for label in labels:
            name = label.rows.model
            is_measurable = self._networks[name].fits(label) and (name == MAIN_MODEL or not label.reach.entries)
            share = float(models(name).is_right(Probe.of(label)).mean()) if is_measurable else 1.0
            self._candidate.held[label.id] = Holding(role, share)

    def _train(self, network: Network, new: list[Correction]) -> list[Correction]:
        """Gives the labels that the network holds, old and new, if it was trained."""
        candidate = self._candidate
        kit = network.kit()
        if kit is None:
            self._refuse(new, "the model came without its kit, so it cannot be trained")
            return []
        self._refuse([label for label in new if not network.fits(label)], "its rows do not fit the network")
        earlier = list(filter(network.fits, self._earlier))
        is_companion = network.name != MAIN_MODEL
        # A missed tunnel was sampled as ordinary, and a companion's samples do not show which rows are its own.
        reporters = {label.agent for label in (*new, *earlier) if is_companion and label.label not in (BENIGN, RIGHT)}
        samples = [rows for agent, rows in self._samples(network).items() if agent not in reporters]
        device_only = list(filter(network.fits, self._inputs.device_only))
        search = NetworkSearch(
            gate=Gate(network.base, network.running, device_only, is_companion),
            kit=kit,
            taught=[label for label in earlier if candidate.held[label.id].role in (roles.NETWORK, roles.FOLLOWS)],
            earlier=earlier,
            samples=Features.join(samples) if samples else None,
        )
        search.run(list(filter(network.fits, new)))
        for label in new:
            if label.id in search.refused:
                self._refuse([label], search.refused[label.id])
        prefix = f"{network.name}: " if is_companion else ""
        candidate.figures |= {prefix + name: figure for name, figure in search.figures.items()}
        if search.bundle is None:
            return []
        candidate.bundle = network.put_into(candidate.bundle, search.bundle)
        return search.taught

    def _refuse(self, labels: Sequence[Correction], reason: str) -> None:
        """No network learns these. Those that have entries fall back on them."""
        for label in labels:
            if label.reach.entries:
                self._candidate.narrowed.append((replace(label, narrow=True), reason))
            else:
                self._candidate.rejected[label.id] = reason

    def _add_entries(self, new: list[Correction], in_network: set[str]) -> None:
        candidate = self._candidate
        gate = Gate(self._main.base, Model(candidate.bundle))
        # What is in place or in the network already has passed the gate, and cannot be rejected now.
        passed = [label for label in new if label.id in in_network and label.id not in self._inputs.held]
        on_test = [label for label in new if label.id not in in_network and label.id not in self._inputs.held]
        before = [*entries_of(candidate.bundle), *(entry for label in passed for entry in label.reach.entries)]
        candidate.bundle = with_entries(candidate.bundle, before)
        while on_test:
            entries = [entry for label in on_test for entry in label.reach.entries]
            bundle = with_entries(candidate.bundle, before + entries)
            judgement = gate.review_entries(Model(bundle), on_test, list(filter(self._main.fits, self._earlier)))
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
            self._main.running.labelled(Probe.of(label))
            for label in self._inputs.corrections
            if label.id not in candidate.rejected and label.reach.trains_network and self._main.fits(label)
        ]
        refitted = refit_novelty(candidate.bundle, self._main.running.encode(normal), None, rng)
        candidate.bundle = accept_as_normal(refitted, taught, rng)


def _agreement(network: Network, label: Correction) -> str | None:
    """A false alarm keeps entries of its own in any case, so that it does not depend on another label."""
    if (label.label == BENIGN and label.reach.entries) or not network.fits(label):
        return None
    probe = Probe.of(label)
    if not network.running.is_right(probe).all():
        return None
    without_entries = replace(probe, scopes=())
    return roles.AGREES if network.base.is_right(without_entries).all() else roles.FOLLOWS
