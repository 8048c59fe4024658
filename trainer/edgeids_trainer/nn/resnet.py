"""A one-dimensional ResNet-18, fed by fuzzy rules if the weights hold any."""

import math

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_trainer.nn.layers import Tensor
from edgeids_trainer.nn.tensorflow import tf

_BLOCKS = 8  # Two convolutions each; with the stem and the head, 18 layers.
_MAX_SIGMAS = 3.0  # Memberships are cut off this many widths from their means, which keeps them within int8.


def initial_weights(length: int, width: int, classes: int, rng: np.random.Generator) -> Arrays:
    """There is no batch normalisation. Each block starts as the identity, which serves the same end."""
    weights: Arrays = {}

    def add_layer(name: str, *shape: int, gain: float = 2) -> None:
        weights[f"{name}/w"] = rng.normal(0, np.sqrt(gain / np.prod(shape[:-1])), shape).astype(np.float32)
        weights[f"{name}/b"] = np.zeros(shape[-1], np.float32)

    channels_in = 2 * width
    add_layer("stem", 1, 7, 1, channels_in)
    length = math.ceil(length / 2)
    for block in range(_BLOCKS):
        channels_out = max(width * 2 ** (block // 2), 2 * width)
        add_layer(f"{block}/first", 1, 3, channels_in, channels_out)
        add_layer(f"{block}/second", 1, 3, channels_out, channels_out, gain=0)
        if _halves_length(block):
            add_layer(f"{block}/shortcut", 1, 2, channels_in, channels_out, gain=1)
            length = math.ceil(length / 2)
        channels_in = channels_out
    add_layer("head", length * channels_in, classes, gain=0.1)
    return weights


def forward(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
    def convolve(name: str, values: Tensor, stride: int) -> Tensor:
        return tf.nn.conv2d(values, weights[f"{name}/w"], [1, 1, stride, 1], "SAME") + weights[f"{name}/b"]

    if "rules/weight" in weights:
        inputs = tf.concat([_firing_strengths(weights, inputs), inputs @ weights["fixed/rest"]], axis=1)
    values = tf.nn.relu(convolve("stem", tf.reshape(inputs, [-1, 1, inputs.shape[1], 1]), 2))
    for block in range(_BLOCKS):
        stride = 2 if _halves_length(block) else 1
        inner = tf.nn.relu(convolve(f"{block}/first", values, stride))
        shortcut = convolve(f"{block}/shortcut", values, stride) if _halves_length(block) else values
        values = tf.nn.relu(shortcut + convolve(f"{block}/second", inner, 1))
    return tf.reshape(values, [-1, weights["head/w"].shape[0]]) @ weights["head/w"] + weights["head/b"]


def _halves_length(block: int) -> bool:
    return block % 2 == 0


def _firing_strengths(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
    """Layers 1 to 4 of ANFIS. A product of Gaussians, normalised over the rules, is a softmax."""
    sharpness = tf.exp(-weights["terms/log_sigma"])
    shifted = inputs @ (weights["fixed/term_inputs"] * sharpness) + (_MAX_SIGMAS - weights["terms/mean"] * sharpness)
    distance = tf.nn.relu6(shifted) - _MAX_SIGMAS
    return tf.nn.softmax((distance * distance) @ (-0.5 * weights["fixed/rule_terms"])) * weights["rules/weight"]
