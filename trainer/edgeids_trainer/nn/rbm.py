"""Pre-trains a deep belief network: a stack of restricted Boltzmann machines, by contrastive divergence.

Weights start at random. Algorithm 2 of the MDPCA-DBN paper starts them at zero, from where all hidden units stay alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from edgeids_trainer.nn.layers import Layer, random_layers

MAX_RESCALED_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class Pretraining:
    """The settings of CD-1."""

    epochs: int
    rate: float
    momentum: float = 0.0
    batch: int = 64
    samples_visible: bool = False  # Otherwise the rebuilt input is its probabilities.
    biases_from_data: bool = False  # Visible biases start at the log-odds of the data, and not at zero.


BRIEF = Pretraining(epochs=3, rate=0.05, momentum=0.5, biases_from_data=True)


def fit_machine(
    visible: np.ndarray, hidden_units: int, settings: Pretraining, rng: np.random.Generator
) -> tuple[Layer, np.ndarray]:
    """One machine: its weights with the hidden biases, and its visible biases."""
    ((weights, hidden_biases),) = random_layers([visible.shape[1], hidden_units], rng)
    visible_biases = np.zeros(visible.shape[1], np.float32)
    if settings.biases_from_data:
        mean = visible.mean(axis=0).clip(0.01, 0.99)
        visible_biases = np.log(mean / (1 - mean))
    velocity = np.zeros_like(weights)
    for _ in range(settings.epochs):
        for rows in np.array_split(rng.permutation(len(visible)), math.ceil(len(visible) / settings.batch)):
            data = visible[rows]
            hidden = expit(data @ weights + hidden_biases)
            rebuilt = expit(_sampled(hidden, rng) @ weights.T + visible_biases)
            if settings.samples_visible:
                rebuilt = _sampled(rebuilt, rng)
            rebuilt_hidden = expit(rebuilt @ weights + hidden_biases)
            velocity *= settings.momentum
            velocity += settings.rate * (data.T @ hidden - rebuilt.T @ rebuilt_hidden) / len(rows)
            weights += velocity
            hidden_biases += settings.rate * (hidden - rebuilt_hidden).mean(axis=0)
            visible_biases += settings.rate * (data - rebuilt).mean(axis=0)
    return (weights, hidden_biases), visible_biases


def _sampled(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(probabilities.shape, np.float32) < probabilities).astype(np.float32)


def belief_network(
    inputs: np.ndarray, hidden: Sequence[int], classes: int, settings: Pretraining, rng: np.random.Generator
) -> list[Layer]:
    """As in the papers: the machines' own weights and biases, from every row, under an untrained class layer."""
    visible = inputs
    layers = []
    for size in hidden:
        (weights, biases), _ = fit_machine(visible, size, settings, rng)
        visible = expit(visible @ weights + biases)
        layers.append((weights, biases))
    return layers + random_layers([hidden[-1], classes], rng)


def rescaled_belief_network(
    inputs: np.ndarray, hidden: Sequence[int], classes: int, rng: np.random.Generator
) -> list[Layer]:
    """Ours: brief pre-training on a sample, with each unit then moved into the range where ReLU6 is not flat."""
    visible = inputs[rng.permutation(len(inputs))[:MAX_RESCALED_ROWS]]
    rectified = visible
    layers = []
    for size in hidden:
        (weights, biases), _ = fit_machine(visible, size, BRIEF, rng)
        visible = expit(visible @ weights + biases)
        sums = rectified @ weights
        weights = weights / np.maximum(sums.std(axis=0), 0.5) * 0.7
        biases = 0.5 - (rectified @ weights).mean(axis=0)
        rectified = (rectified @ weights + biases).clip(0, 6)
        layers.append((weights.astype(np.float32), biases.astype(np.float32)))
    return layers + random_layers([hidden[-1], classes], rng)
