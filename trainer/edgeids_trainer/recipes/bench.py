"""What every recipe is handed, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_models.encoder import HIGHEST, LOWEST, Encoder
from edgeids_models.traits import PORT_CODE
from edgeids_trainer.examples import Examples
from edgeids_trainer.options import Options
from edgeids_trainer.parts import descent
from edgeids_trainer.parts.balancing import balanced
from edgeids_trainer.parts.cuts import best_cuts
from edgeids_trainer.parts.descent import Lesson, Schedule
from edgeids_trainer.parts.model import Layer, Model, random_layers, unit
from edgeids_trainer.parts.rbm import belief_network
from edgeids_trainer.parts.scaling import fit_encoder

BENIGN_WEIGHT = 2.0  # Attacks are far commoner among the examples of flows than on a network.


@dataclass
class Draft:
    model: Model
    parts: dict[str, Arrays] = field(default_factory=dict)
    sigma: float = 250.0
    novelty: bool = False
    notes: dict[str, Any] = field(default_factory=dict)


class Bench:
    """The training rows, with the steps that recipes share. `encode` comes first."""

    encoder: Encoder
    levels: np.ndarray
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
        self.levels = self.encoder.encode(self.examples.features)
        self.encoder.fill(self.levels)
        self.inputs = unit(self.levels)
        if self.flows:
            code = self.rng.choice([LOWEST, HIGHEST], (len(PORT_CODE), len(self.label)))
            self.inputs[:, -len(PORT_CODE) :] = unit(code)

    def lesson(self, shares: np.ndarray | None = None, inputs: np.ndarray | None = None) -> Lesson:
        shares = np.ones((len(self.label), 1), np.float32) if shares is None else shares
        if self.flows:
            shares = shares * np.where(self.label == 0, BENIGN_WEIGHT, 1)[:, None].astype(np.float32)
        return Lesson(self.inputs if inputs is None else inputs, descent.one_hot(self.label, self.classes), shares)

    def belief_network(self, inputs: np.ndarray, hidden: Sequence[int]) -> list[Layer]:
        hidden = self.options.hidden or hidden
        if self.options.pretrain:
            return belief_network(inputs, hidden, self.classes, self.rng)
        return random_layers([inputs.shape[1], *hidden, self.classes], self.rng)

    def fit(
        self,
        model: Model,
        lesson: Lesson,
        schedule: Schedule,
        balance: str = "none",
        watch: Lesson | None = None,
    ) -> Model:
        lesson = balanced(lesson, self.options.balance or balance, self.rng)
        if self.options.epochs:
            schedule = replace(
                schedule,
                epochs=self.options.epochs,
                least_steps=min(schedule.least_steps, 60 * self.options.epochs),
            )
        return descent.fit(model, lesson, schedule, self.rng, watch=watch)

    def split(self, lesson: Lesson, most: int = 10**9) -> tuple[Lesson, Lesson]:
        """A part to learn from, and a fifth to validate on. A capture or a site stays on one side."""
        groups = np.unique(self.examples.group)
        held = np.isin(self.examples.group, self.rng.permutation(groups)[: len(groups) // 5])
        if not held.any():
            held = np.arange(len(held)) >= 0.8 * len(held)
        sides = (
            self.rng.permutation(np.flatnonzero(~held))[:most],
            self.rng.permutation(np.flatnonzero(held))[:8192],
        )
        learn, check = (Lesson(lesson.inputs[rows], lesson.targets[rows], lesson.shares[rows]) for rows in sides)
        return learn, check
