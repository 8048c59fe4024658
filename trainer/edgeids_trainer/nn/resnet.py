"""A one-dimensional ResNet-18, fed by fuzzy rules if the weights hold any."""

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_trainer.nn.model import Tensor
from edgeids_trainer.nn.tensorflow import tf

_BLOCKS = 8  # Two convolutions each; with the stem and the head, 18 layers.
_REACH = 3.0  # Memberships are cut off this many widths from their means, which keeps them within int8.


def initial(length: int, width: int, classes: int, rng: np.random.Generator) -> Arrays:
    """There is no batch normalisation. Each block starts as the identity, which serves the same end."""
    weights: Arrays = {}

    def layer(name: str, *shape: int, gain: float = 2) -> None:
        weights[f"{name}/w"] = rng.normal(0, np.sqrt(gain / np.prod(shape[:-1])), shape).astype(np.float32)
        weights[f"{name}/b"] = np.zeros(shape[-1], np.float32)

    layer("stem", 1, 7, 1, 2 * width)
    taken, length = 2 * width, -(-length // 2)
    for block in range(_BLOCKS):
        given = max(width << block // 2, 2 * width)
        layer(f"{block}/first", 1, 3, taken, given)
        layer(f"{block}/second", 1, 3, given, given, gain=0)
        if block % 2 == 0:
            layer(f"{block}/shortcut", 1, 2, taken, given, gain=1)
            length = -(-length // 2)
        taken = given
    layer("head", length * taken, classes, gain=0.1)
    return weights


def forward(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
    def convolve(name: str, values: Tensor, stride: int) -> Tensor:
        return tf.nn.conv2d(values, weights[f"{name}/w"], [1, 1, stride, 1], "SAME") + weights[f"{name}/b"]

    if "rules/weight" in weights:
        inputs = tf.concat([_fired(weights, inputs), inputs @ weights["fixed/rest"]], axis=1)
    values = tf.nn.relu(convolve("stem", tf.reshape(inputs, [-1, 1, inputs.shape[1], 1]), 2))
    for block in range(_BLOCKS):
        narrows = block % 2 == 0
        inner = tf.nn.relu(convolve(f"{block}/first", values, 1 + narrows))
        shortcut = convolve(f"{block}/shortcut", values, 2) if narrows else values
        values = tf.nn.relu(shortcut + convolve(f"{block}/second", inner, 1))
    return tf.reshape(values, [-1, weights["head/w"].shape[0]]) @ weights["head/w"] + weights["head/b"]


def _fired(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
    """Layers 1 to 4 of ANFIS. A product of Gaussians, normalised over the rules, is a softmax."""
    sharpness = tf.exp(-weights["terms/log_sigma"])
    distance = inputs @ (weights["fixed/term_inputs"] * sharpness) + (_REACH - weights["terms/mean"] * sharpness)
    distance = tf.nn.relu6(distance) - _REACH
    return tf.nn.softmax((distance * distance) @ (-0.5 * weights["fixed/rule_terms"])) * weights["rules/weight"]
