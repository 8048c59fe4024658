"""Fits a model's weights by gradient descent, in TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgeids_trainer.nn.model import Model, Tensor
from edgeids_trainer.nn.tensorflow import tf
from edgeids_trainer.progress import steps

SMOOTHING = 0.004  # Bounds the logits, so that int8 has fine steps where it matters.
FIXED = "fixed/"  # Weights with this prefix are structure, and are not trained.

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Schedule:
    """Adam, with a rate that falls to nothing along a cosine."""

    epochs: int
    rate: float = 0.003
    batch: int = 256
    decay: float = 0.0
    anchored: bool = False  # Weights decay towards where they began, and not towards zero.
    noise: float = 0.0  # Added to the inputs.
    least_steps: int = 1500  # A small set is gone through more often.
    momentum_for: str | None = None  # Weights with this prefix use slow SGD with momentum in place of Adam.
    patience: int = 5
    what: str | None = "fine-tuning"


@dataclass(frozen=True)
class Dataset:
    """`shares` has a column for each sub-network: how much each row counts for it."""

    inputs: np.ndarray
    targets: np.ndarray
    shares: np.ndarray
    odds: np.ndarray | None = None  # With these, rows are drawn by weight and not in turn.


def one_hot(label: np.ndarray, classes: int) -> np.ndarray:
    return np.eye(classes, dtype=np.float32)[label]


def cross_entropy(outputs: Tensor, targets: Tensor, shares: Tensor) -> Tensor:
    classes = targets.shape[1]
    logs = tf.nn.log_softmax(tf.reshape(outputs, [-1, shares.shape[1], classes]))
    wanted = targets * (1 - SMOOTHING) + SMOOTHING / classes
    return -tf.reduce_mean(tf.reduce_sum(logs * wanted[:, None] * shares[:, :, None], axis=[1, 2]))


def reconstruction(outputs: Tensor, targets: Tensor, shares: Tensor) -> Tensor:
    return tf.reduce_mean(tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets, outputs), axis=1))


def fit(
    model: Model,
    lesson: Dataset,
    schedule: Schedule,
    rng: np.random.Generator,
    loss: Loss = cross_entropy,
    watch: Dataset | None = None,
) -> Model:
    """With rows to `watch`, it stops when their loss has not fallen for a while, and keeps the best weights."""
    weights = {name: tf.Variable(values) for name, values in model.weights.items() if not name.startswith(FIXED)}
    fixed = {name: values for name, values in model.weights.items() if name.startswith(FIXED)}
    moments = {name: [tf.Variable(tf.zeros_like(weight)) for _ in range(2)] for name, weight in weights.items()}
    anchors = {name: values * schedule.anchored for name, values in model.weights.items()}
    count = len(lesson.inputs)
    per_epoch = max(count // schedule.batch, -(-schedule.least_steps // schedule.epochs))
    total, step = float(per_epoch * schedule.epochs), tf.Variable(0.0)

    def update(name: str, gradient: Tensor) -> None:
        weight, (first, second) = weights[name], moments[name]
        if schedule.momentum_for and name.startswith(schedule.momentum_for):
            weight.assign_sub(1e-4 * first.assign(0.99 * first + gradient))
            return
        rate = schedule.rate * tf.minimum(step / 50, 0.5 + 0.5 * tf.cos(np.pi * step / total))
        if schedule.decay:
            weight.assign_sub(rate * schedule.decay * (weight - anchors[name]))
        powers = {"beta1_power": 0.9**step, "beta2_power": 0.999**step, "beta1": 0.9, "beta2": 0.999}
        slots = {"var": weight.handle, "m": first.handle, "v": second.handle}
        tf.raw_ops.ResourceApplyAdam(**slots, **powers, lr=rate, epsilon=1e-7, grad=gradient)

    @tf.function(jit_compile=model.architecture != "resnet" and total > 1200, autograph=False)
    def epoch(inputs: Tensor, targets: Tensor, shares: Tensor, batches: Tensor, noise: Tensor) -> None:
        def one(at: Tensor) -> list[Tensor]:
            rows = batches[at]
            step.assign_add(1)
            taken = tf.gather(inputs, rows)
            if schedule.noise:
                taken += tf.gather(noise, (rows + at * 7919) % noise.shape[0])
            with tf.GradientTape() as tape:
                cost = loss(model.forward(weights | fixed, taken), tf.gather(targets, rows), tf.gather(shares, rows))
            for name, gradient in tape.gradient(cost, weights).items():
                update(name, tf.convert_to_tensor(gradient))
            return [at + 1]

        tf.while_loop(lambda at: at < per_epoch, one, [0], parallel_iterations=1)

    data = [tf.constant(one, tf.float32) for one in (lesson.inputs, lesson.targets, lesson.shares)]
    noise = tf.constant(rng.normal(0, schedule.noise, (4099, lesson.inputs.shape[1])), tf.float32)
    best, lowest, waited = model, np.inf, 0
    for _ in steps(range(schedule.epochs), schedule.what) if schedule.what else range(schedule.epochs):
        epoch(*data, _draw(lesson, per_epoch * schedule.batch, rng).reshape(per_epoch, -1), noise)
        model = replace(model, weights={name: weight.numpy() for name, weight in weights.items()} | fixed)
        cost = measure(model, watch, loss) if watch else -np.inf
        best, lowest, waited = (model, cost, 0) if cost <= lowest else (best, lowest, waited + 1)
        if waited >= schedule.patience:
            break
    return best


def measure(model: Model, lesson: Dataset, loss: Loss = cross_entropy) -> float:
    return float(loss(model.forward(model.weights, lesson.inputs), lesson.targets, lesson.shares))


def _draw(lesson: Dataset, size: int, rng: np.random.Generator) -> np.ndarray:
    count = len(lesson.inputs)
    if lesson.odds is not None:
        return rng.choice(count, size, p=lesson.odds / lesson.odds.sum()).astype(np.int32)
    return np.concatenate([rng.permutation(count) for _ in range(-(-size // count))])[:size].astype(np.int32)
