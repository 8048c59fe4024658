"""The float model: named weights, and the architecture that gives them meaning."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_models.inference.encoder import HIGHEST, LOWEST

Tensor = Any


def unit(quantized: np.ndarray) -> np.ndarray:
    """The encoder's levels as a network takes them: a row for each example, from 0 to 1."""
    return (np.ascontiguousarray(quantized.T, np.float32) - LOWEST) / np.float32(HIGHEST - LOWEST)


def to_quantized(points: np.ndarray) -> np.ndarray:
    """Rows from 0 to 1 as rows of int8."""
    return np.rint(points * (HIGHEST - LOWEST) + LOWEST).clip(LOWEST, HIGHEST).astype(np.int8)


@dataclass(frozen=True)
class Model:
    """`architecture` is "resnet", or the activation of dense stacks named STACK/LAYER/w and STACK/LAYER/b."""

    architecture: str
    weights: Arrays

    def forward(self, weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
        """Every sub-network's logits, side by side."""
        from edgeids_trainer.nn import resnet
        from edgeids_trainer.nn.tensorflow import tf

        if self.architecture == "resnet":
            return resnet.forward(weights, inputs)
        outputs = []
        for stack in sorted({name.partition("/")[0] for name in weights}):
            values, depth = inputs, sum(name.startswith(stack + "/") for name in weights) // 2
            for layer in range(depth):
                values = values @ weights[f"{stack}/{layer}/w"] + weights[f"{stack}/{layer}/b"]
                values = getattr(tf.nn, self.architecture)(values) if layer < depth - 1 else values
            outputs.append(values)
        return tf.concat(outputs, axis=1)

    def network(self) -> Callable[[np.ndarray], np.ndarray]:
        """What a scorer takes in place of the int8 graph."""

        def run(quantized: np.ndarray) -> np.ndarray:
            rows = unit(quantized)
            blocks = (rows[at : at + 4096] for at in range(0, max(len(rows), 1), 4096))
            return np.concatenate([self.forward(self.weights, block).numpy() for block in blocks]).T.copy()

        return run

    def after(self, matrix: np.ndarray, shift: np.ndarray) -> "Model":
        """Folds a linear map of the inputs into each first layer, where it costs no time and no precision."""
        weights = dict(self.weights)
        for name in (name[:-1] for name in self.weights if name.endswith("/0/w")):
            weights[name + "b"] = (shift @ weights[name + "w"] + weights[name + "b"]).astype(np.float32)
            weights[name + "w"] = (matrix @ weights[name + "w"]).astype(np.float32)
        return replace(self, weights=weights)


Layer = tuple[np.ndarray, np.ndarray]


def random_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[Layer]:
    return [
        (
            rng.normal(0, np.sqrt(2 / (taken + given)), (taken, given)).astype(np.float32),
            np.zeros(given, np.float32),
        )
        for taken, given in itertools.pairwise(sizes)
    ]


def dense(activation: str, stacks: Sequence[Sequence[Layer]]) -> Model:
    weights = {
        f"{stack:02}/{depth}/{kind}": values
        for stack, layers in enumerate(stacks)
        for depth, layer in enumerate(layers)
        for kind, values in zip("wb", layer, strict=True)
    }
    return Model(activation, weights)
