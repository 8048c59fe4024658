"""What every recipe is handed, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_models.features.per_flow import PORT_CODE
from edgeids_models.inference.encoder import HIGHEST, LOWEST, Encoder
from edgeids_trainer.algorithms.balancing import balanced
from edgeids_trainer.algorithms.cuts import best_cuts
from edgeids_trainer.algorithms.scaling import fit_encoder
from edgeids_trainer.datasets.examples import Examples
from edgeids_trainer.nn import descent
from edgeids_trainer.nn.descent import Dataset, Schedule
from edgeids_trainer.nn.model import Layer, Model, random_layers, unit
from edgeids_trainer.nn.rbm import belief_network
from edgeids_trainer.options import Options

BENIGN_WEIGHT = 2.0  # Attacks are far commoner among the examples of flows than on a network.


@dataclass
class Draft:
    model: Model
    parts: dict[str, Arrays] = field(default_factory=dict)
    sigma: float = 250.0
    novelty: bool = False
    notes: dict[str, Any] = field(default_factory=dict)


class TrainingData:
    """The training rows, with the steps that recipes share. `encode` comes first."""

    encoder: Encoder
    quantized: np.ndarray
    inputs: np.ndarray

    def __init__(self, examples: Examples, options: Options) -> None:
        self.examples, self.options = examples, options
        self.label, self.classes = examples.label, len(examples.classes)
        self.flows = examples.kind == "flows"
        self.rng = np.random.default_rng(options.seed)

    def encode(self, scaling: str, prune: bool = False, cuts: int = 0) -> None:
        """Heavy tails ruin int8, and every count of a flow has one, so flows are always on a log scale."""
        self.encoder = fit_encoder(
            self.examples.features, self.options.scaling or ("log" if self.flows else scaling), prune
        )
        if cuts:
            steps = best_cuts(self.examples.features, self.label, cuts, self.options.seed)
            self.encoder = Encoder(self.encoder.scales + steps, self.encoder.categories)
        self.quantized = self.encoder.encode(self.examples.features)
        self.encoder.fill(self.quantized)
        self.inputs = unit(self.quantized)
        if self.flows:
            code = self.rng.choice([LOWEST, HIGHEST], (len(PORT_CODE), len(self.label)))
            self.inputs[:, -len(PORT_CODE) :] = unit(code)

    def lesson(self, shares: np.ndarray | None = None, inputs: np.ndarray | None = None) -> Dataset:
        shares = np.ones((len(self.label), 1), np.float32) if shares is None else shares
        if self.flows:
            shares = shares * np.where(self.label == 0, BENIGN_WEIGHT, 1)[:, None].astype(np.float32)
        return Dataset(self.inputs if inputs is None else inputs, descent.one_hot(self.label, self.classes), shares)

    def belief_network(self, inputs: np.ndarray, hidden: Sequence[int]) -> list[Layer]:
        hidden = self.options.hidden or hidden
        if self.options.pretrain:
            return belief_network(inputs, hidden, self.classes, self.rng)
        return random_layers([inputs.shape[1], *hidden, self.classes], self.rng)

    def fit(
        self,
        model: Model,
        lesson: Dataset,
        schedule: Schedule,
        balance: str = "none",
        watch: Dataset | None = None,
    ) -> Model:
        lesson = balanced(lesson, self.options.balance or balance, self.rng)
        if self.options.epochs:
            schedule = replace(
                schedule,
                epochs=self.options.epochs,
                least_steps=min(schedule.least_steps, 60 * self.options.epochs),
            )
        return descent.fit(model, lesson, schedule, self.rng, watch=watch)

    def split(self, lesson: Dataset, most: int = 10**9) -> tuple[Dataset, Dataset]:
        """A part to learn from, and a fifth to validate on. A capture or a site stays on one side."""
        groups = np.unique(self.examples.group)
        held = np.isin(self.examples.group, self.rng.permutation(groups)[: len(groups) // 5])
        if not held.any():
            held = np.arange(len(held)) >= 0.8 * len(held)
        sides = (
            self.rng.permutation(np.flatnonzero(~held))[:most],
            self.rng.permutation(np.flatnonzero(held))[:8192],
        )
        learn, check = (Dataset(lesson.inputs[rows], lesson.targets[rows], lesson.shares[rows]) for rows in sides)
        return learn, check
