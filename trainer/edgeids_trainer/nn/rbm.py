"""Pre-trains a deep belief network: a stack of restricted Boltzmann machines, by contrastive divergence.

Algorithm 2 of the MDPCA-DBN paper, except that weights start at random, since from zero all
hidden units would stay alike.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from edgeids_trainer.nn.model import Layer, random_layers

MAX_ROWS = 20_000
BATCH, RATE, MOMENTUM = 64, 0.05, 0.5


def machine(visible: np.ndarray, hidden: int, epochs: int, rng: np.random.Generator) -> tuple[Layer, np.ndarray]:
    """One machine after CD-1: its weights with the hidden biases, and its visible biases."""
    ((weights, upward),) = random_layers([visible.shape[1], hidden], rng)
    mean = visible.mean(axis=0).clip(0.01, 0.99)
    downward, velocity = np.log(mean / (1 - mean)), np.zeros_like(weights)
    for _ in range(epochs):
        for rows in np.array_split(rng.permutation(len(visible)), -(-len(visible) // BATCH)):
            data = visible[rows]
            seen = expit(data @ weights + upward)
            dream = expit((rng.random(seen.shape, np.float32) < seen).astype(np.float32) @ weights.T + downward)
            dreamt = expit(dream @ weights + upward)
            velocity = MOMENTUM * velocity + RATE * (data.T @ seen - dream.T @ dreamt) / len(rows)
            weights += velocity
            upward += RATE * (seen - dreamt).mean(axis=0)
            downward += RATE * (data - dream).mean(axis=0)
    return (weights, upward), downward


def belief_network(
    inputs: np.ndarray, hidden: Sequence[int], classes: int, rng: np.random.Generator, epochs: int = 3
) -> list[Layer]:
    """Pre-trained hidden layers, and an untrained one for the classes."""
    visible = rectified = inputs[rng.permutation(len(inputs))[:MAX_ROWS]]
    layers = []
    for size in hidden:
        (weights, biases), _ = machine(visible, size, epochs, rng)
        visible = expit(visible @ weights + biases)
        # Fine-tuning uses ReLU6, which is dead outside 0 to 6, so each unit is moved into that range.
        sums = rectified @ weights
        weights = weights / np.maximum(sums.std(axis=0), 0.5) * 0.7
        biases = 0.5 - (rectified @ weights).mean(axis=0)
        rectified = (rectified @ weights + biases).clip(0, 6)
        layers.append((weights.astype(np.float32), biases.astype(np.float32)))
    return layers + random_layers([hidden[-1], classes], rng)
