"""The types that the networks share, and randomly initialized dense layers."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

Tensor = Any  # TensorFlow's, which is too slow to import for a type.
Layer = tuple[np.ndarray, np.ndarray]  # Weights and biases.


def random_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[Layer]:
    """Glorot-normal weights and zero biases, between each size and the next."""
    layers = []
    for inputs, outputs in itertools.pairwise(sizes):
        weights = rng.normal(0, np.sqrt(2 / (inputs + outputs)), (inputs, outputs))
        layers.append((weights.astype(np.float32), np.zeros(outputs, np.float32)))
    return layers
