"""The float model: named weights, and the architecture that gives them meaning."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_models.features.encoder import HIGHEST, LOWEST
from edgeids_trainer.nn.layers import Layer, Tensor

RESNET = "resnet"
_BLOCK_ROWS = 4096
_NEW_CLASS_LOGIT = -2


def to_unit_range(quantized: np.ndarray) -> np.ndarray:
    """Quantized inputs as a network takes them: a row for each example, with values from 0 to 1."""
    return (np.ascontiguousarray(quantized.T, np.float32) - LOWEST) / np.float32(HIGHEST - LOWEST)


def to_quantized(points: np.ndarray) -> np.ndarray:
    """Rows of values from 0 to 1 as rows of int8."""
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

        if self.architecture == RESNET:
            return resnet.forward(weights, inputs)
        activation = getattr(tf.nn, self.architecture)
        logits = []
        for stack in sorted({name.partition("/")[0] for name in weights}):
            depth = sum(name.startswith(stack + "/") for name in weights) // 2
            values = inputs
            for layer in range(depth):
                values = values @ weights[f"{stack}/{layer}/w"] + weights[f"{stack}/{layer}/b"]
                if layer < depth - 1:
                    values = activation(values)
            logits.append(values)
        return tf.concat(logits, axis=1)

    def network(self) -> Callable[[np.ndarray], np.ndarray]:
        """The function that a scorer takes in place of the int8 graph."""

        def run(quantized: np.ndarray) -> np.ndarray:
            rows = to_unit_range(quantized)
            blocks = (rows[at : at + _BLOCK_ROWS] for at in range(0, max(len(rows), 1), _BLOCK_ROWS))
            return np.concatenate([self.forward(self.weights, block).numpy() for block in blocks]).T.copy()

        return run

    def layers(self) -> list[Layer]:
        """Those of a model with one dense stack."""
        return [(self.weights[f"00/{at}/w"], self.weights[f"00/{at}/b"]) for at in range(len(self.weights) // 2)]

    def with_input_map(self, matrix: np.ndarray, shift: np.ndarray) -> "Model":
        """Folds a linear map of the inputs into each first layer, where it costs no time and no precision."""
        weights = dict(self.weights)
        for layer in (name.removesuffix("/w") for name in self.weights if name.endswith("/0/w")):
            weights[f"{layer}/b"] = (shift @ weights[f"{layer}/w"] + weights[f"{layer}/b"]).astype(np.float32)
            weights[f"{layer}/w"] = (matrix @ weights[f"{layer}/w"]).astype(np.float32)
        return replace(self, weights=weights)

    def with_more_classes(self, count: int) -> "Model":
        """Each new class starts as a less likely copy of the mean attack class, so that no verdict changes yet."""
        weights = dict(self.weights)
        for layer in self._class_layers():
            for name, offset in ((f"{layer}/w", 0), (f"{layer}/b", _NEW_CLASS_LOGIT)):
                mean = weights[name][..., 1:].mean(axis=-1, keepdims=True)
                weights[name] = np.concatenate([weights[name], *[mean + offset] * count], axis=-1)
        return replace(self, weights=weights)

    def _class_layers(self) -> list[str]:
        if self.architecture == RESNET:
            return ["head"]
        depths = Counter(name.partition("/")[0] for name in self.weights if name.endswith("/w"))
        return [f"{stack}/{depth - 1}" for stack, depth in depths.items()]


def dense(activation: str, stacks: Sequence[Sequence[Layer]]) -> Model:
    """A model with one dense sub-network for each stack of layers."""
    weights = {}
    for stack, layers in enumerate(stacks):
        for depth, (matrix, biases) in enumerate(layers):
            weights[f"{stack:02}/{depth}/w"] = matrix
            weights[f"{stack:02}/{depth}/b"] = biases
    return Model(activation, weights)
