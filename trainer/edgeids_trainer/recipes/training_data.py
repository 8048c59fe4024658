"""What every recipe is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_models.features.encoder import HIGHEST, LOWEST, Encoder
from edgeids_trainer.algorithms.balancing import balanced
from edgeids_trainer.algorithms.cuts import best_cuts
from edgeids_trainer.algorithms.scaling import fit_encoder
from edgeids_trainer.datasets.examples import Examples
from edgeids_trainer.datasets.input_kinds import INPUT_KINDS
from edgeids_trainer.nn import descent
from edgeids_trainer.nn.descent import Dataset, Schedule
from edgeids_trainer.nn.layers import Layer, random_layers
from edgeids_trainer.nn.model import Model, to_unit_range
from edgeids_trainer.nn.rbm import Pretraining, belief_network, rescaled_belief_network
from edgeids_trainer.options import Options

MIN_STEPS_PER_EPOCH = 60  # When the user sets the number of epochs.
MAX_VALIDATION_ROWS = 8192


@dataclass
class FloatModel:
    """A recipe's result, before it is quantized."""

    model: Model
    parts: dict[str, Arrays] = field(default_factory=dict)  # For the bundle, beside the network.
    sigma: float = 250.0
    novelty: bool = False  # Whether it gets a novelty detector by default.
    metrics: dict[str, Any] = field(default_factory=dict)


class TrainingData:
    """The training rows, with the steps that recipes share. `encode` comes first."""

    encoder: Encoder
    quantized: np.ndarray  # A row for each input.
    inputs: np.ndarray  # A row for each example, from 0 to 1.

    def __init__(self, examples: Examples, options: Options) -> None:
        self.examples = examples
        self.options = options
        self.label = examples.label
        self.classes = len(examples.classes)
        self.kind = INPUT_KINDS[examples.kind]
        self.rng = np.random.default_rng(options.seed)

    def encode(self, scaling: str, prune: bool = False, cuts: int = 0) -> None:
        features = self.examples.features
        self.encoder = fit_encoder(features, self.options.scaling or self.kind.scaling or scaling, prune)
        if cuts:
            cut_scales = best_cuts(features, self.label, cuts, self.options.seed)
            self.encoder = Encoder(self.encoder.scales + cut_scales, self.encoder.categories)
        self.quantized = self.encoder.encode(features)
        self.encoder.fill(self.quantized)
        self.inputs = to_unit_range(self.quantized)
        if ignored := [self.encoder.names.index(name) for name in self.kind.ignored_inputs]:
            self.inputs[:, ignored] = to_unit_range(self.rng.choice([LOWEST, HIGHEST], (len(ignored), len(self.label))))

    def dataset(self, network_weights: np.ndarray | None = None, inputs: np.ndarray | None = None) -> Dataset:
        if network_weights is None:
            network_weights = np.ones((len(self.label), 1), np.float32)
        class_weights = np.where(self.label == 0, self.kind.benign_weight, 1).astype(np.float32)
        return Dataset(
            inputs=self.inputs if inputs is None else inputs,
            targets=descent.one_hot(self.label, self.classes),
            network_weights=network_weights * class_weights[:, None],
        )

    def belief_network(
        self, inputs: np.ndarray, hidden: Sequence[int], published: Pretraining | None = None
    ) -> list[Layer]:
        """With no `published` settings, it is pre-trained in our own way."""
        hidden = self.options.hidden or hidden
        if not self.options.pretrain:
            return random_layers([inputs.shape[1], *hidden, self.classes], self.rng)
        if published is None or self.options.rescale:
            return rescaled_belief_network(inputs, hidden, self.classes, self.rng)
        return belief_network(inputs, hidden, self.classes, published, self.rng)

    def fit(
        self,
        model: Model,
        dataset: Dataset,
        schedule: Schedule,
        balance: str = "none",
        validation: Dataset | None = None,
    ) -> Model:
        """The user's options override the recipe's `balance` and number of epochs."""
        dataset = self.balanced(dataset, balance)
        return descent.fit(model, dataset, self.scheduled(schedule), self.rng, validation=validation)

    def balanced(self, dataset: Dataset, balance: str = "none") -> Dataset:
        return balanced(dataset, self.options.balance or balance, self.rng)

    def scheduled(self, schedule: Schedule) -> Schedule:
        if epochs := self.options.epochs:
            return replace(schedule, epochs=epochs, min_steps=min(schedule.min_steps, MIN_STEPS_PER_EPOCH * epochs))
        return schedule

    def split(self, dataset: Dataset, max_rows: int) -> tuple[Dataset, Dataset]:
        """A part to train on, and a fifth to validate on. A capture or a site stays on one side."""
        groups = np.unique(self.examples.group)
        held_out = np.isin(self.examples.group, self.rng.permutation(groups)[: len(groups) // 5])
        if not held_out.any():
            held_out = np.arange(len(held_out)) >= 0.8 * len(held_out)
        training_rows = self.rng.permutation(np.flatnonzero(~held_out))[:max_rows]
        validation_rows = self.rng.permutation(np.flatnonzero(held_out))[:MAX_VALIDATION_ROWS]
        return dataset.take(training_rows), dataset.take(validation_rows)
