"""Pre-trains a deep belief network: a stack of restricted Boltzmann machines, by contrastive divergence.

Algorithm 2 of the MDPCA-DBN paper, except that weights start at random, since from zero all
hidden units would stay alike.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from edgeids_trainer.nn.layers import Layer, random_layers

MAX_ROWS = 20_000
BATCH_SIZE = 64
LEARNING_RATE = 0.05
MOMENTUM = 0.5


def fit_machine(
    visible: np.ndarray, hidden_units: int, epochs: int, rng: np.random.Generator
) -> tuple[Layer, np.ndarray]:
    """One machine after CD-1: its weights with the hidden biases, and its visible biases."""
    ((weights, hidden_biases),) = random_layers([visible.shape[1], hidden_units], rng)
    mean = visible.mean(axis=0).clip(0.01, 0.99)
    visible_biases = np.log(mean / (1 - mean))
    velocity = np.zeros_like(weights)
    for _ in range(epochs):
        for rows in np.array_split(rng.permutation(len(visible)), math.ceil(len(visible) / BATCH_SIZE)):
            data = visible[rows]
            hidden = expit(data @ weights + hidden_biases)
            sampled = (rng.random(hidden.shape, np.float32) < hidden).astype(np.float32)
            rebuilt = expit(sampled @ weights.T + visible_biases)
            rebuilt_hidden = expit(rebuilt @ weights + hidden_biases)
            velocity = MOMENTUM * velocity + LEARNING_RATE * (data.T @ hidden - rebuilt.T @ rebuilt_hidden) / len(rows)
            weights += velocity
            hidden_biases += LEARNING_RATE * (hidden - rebuilt_hidden).mean(axis=0)
            visible_biases += LEARNING_RATE * (data - rebuilt).mean(axis=0)
    return (weights, hidden_biases), visible_biases


def belief_network(
    inputs: np.ndarray, hidden: Sequence[int], classes: int, rng: np.random.Generator, epochs: int = 3
) -> list[Layer]:
    """Pre-trained hidden layers, and an untrained one for the classes."""
    visible = inputs[rng.permutation(len(inputs))[:MAX_ROWS]]
    rectified = visible
    layers = []
    for size in hidden:
        (weights, biases), _ = fit_machine(visible, size, epochs, rng)
        visible = expit(visible @ weights + biases)
        # Fine-tuning uses ReLU6, which is dead outside 0 to 6, so each unit is moved into that range.
        sums = rectified @ weights
        weights = weights / np.maximum(sums.std(axis=0), 0.5) * 0.7
        biases = 0.5 - (rectified @ weights).mean(axis=0)
        rectified = (rectified @ weights + biases).clip(0, 6)
        layers.append((weights.astype(np.float32), biases.astype(np.float32)))
    return layers + random_layers([hidden[-1], classes], rng)
