"""Fits a model's weights by gradient descent, with Keras's optimizers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeids_trainer.nn.layers import Tensor
from edgeids_trainer.nn.model import RESNET, Model
from edgeids_trainer.nn.tensorflow import keras, tf
from edgeids_trainer.progress import steps

LABEL_SMOOTHING = 0.004  # Bounds the logits, so that int8 has fine steps where it matters.
FIXED_PREFIX = "fixed/"  # Weights with this prefix are structure, and are not trained.
WARMUP_STEPS = 50
SGD_RATE = 1e-4
SGD_MOMENTUM = 0.99
MIN_STEPS_TO_COMPILE = 1200  # For fewer steps, XLA takes longer to compile than it saves.
# Input noise is read from one table. Its length and the stride are prime, so a row meets other noise at each step.
_NOISE_ROWS = 4099
_NOISE_STRIDE = 7919

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Schedule:
    """By default Adam, with a short warm-up and then a learning rate that falls to zero along a cosine."""

    epochs: int
    rate: float = 0.003
    batch: int = 256
    constant_rate: bool = False
    sgd_momentum: float | None = None  # With this, SGD takes the place of Adam.
    decay: float = 0.0  # Decoupled weight decay.
    anchored: bool = False  # Weights decay towards their initial values, and not towards zero.
    noise: float = 0.0  # The standard deviation of the noise that is added to the inputs.
    min_steps: int = 1500  # A small set is gone through more than once in an epoch.
    momentum_prefix: str | None = None  # Weights with this prefix use slow SGD with momentum in place of Adam.
    patience: int = 5  # Epochs without a better validation loss, before training stops.
    title: str | None = "fine-tuning"  # Of the progress bar. None shows nothing.


@dataclass(frozen=True)
class Dataset:
    """Rows to fit. `network_weights` has a column for each sub-network: how much each row counts in its loss."""

    inputs: np.ndarray
    targets: np.ndarray
    network_weights: np.ndarray
    draw_weights: np.ndarray | None = None  # With these, rows are drawn at random by weight and not in turn.

    def take(self, rows: np.ndarray) -> "Dataset":
        draw_weights = None if self.draw_weights is None else self.draw_weights[rows]
        return Dataset(self.inputs[rows], self.targets[rows], self.network_weights[rows], draw_weights)


def one_hot(label: np.ndarray, classes: int) -> np.ndarray:
    return np.eye(classes, dtype=np.float32)[label]


def cross_entropy(
    outputs: Tensor, targets: Tensor, network_weights: Tensor, smoothing: float = LABEL_SMOOTHING
) -> Tensor:
    classes = targets.shape[1]
    log_probabilities = tf.nn.log_softmax(tf.reshape(outputs, [-1, network_weights.shape[1], classes]))
    smoothed = targets * (1 - smoothing) + smoothing / classes
    weighted = log_probabilities * smoothed[:, None] * network_weights[:, :, None]
    return -tf.reduce_mean(tf.reduce_sum(weighted, axis=[1, 2]))


def squared_error(outputs: Tensor, targets: Tensor, network_weights: Tensor) -> Tensor:
    return tf.reduce_mean(tf.reduce_sum(tf.square(outputs - targets), axis=1))


def sigmoid_squared_error(outputs: Tensor, targets: Tensor, network_weights: Tensor) -> Tensor:
    return squared_error(tf.sigmoid(outputs), targets, network_weights)


def mean_loss(model: Model, dataset: Dataset, loss: Loss = cross_entropy) -> float:
    return float(loss(model.forward(model.weights, dataset.inputs), dataset.targets, dataset.network_weights))


def fit(
    model: Model,
    dataset: Dataset,
    schedule: Schedule,
    rng: np.random.Generator,
    loss: Loss = cross_entropy,
    validation: Dataset | None = None,
) -> Model:
    """With `validation` rows, it stops when their loss no longer falls, and keeps the best weights."""
    parameters = _Parameters(model, schedule.anchored)
    early_stopping = keras.callbacks.EarlyStopping(mode="min", patience=schedule.patience, restore_best_weights=True)
    early_stopping.set_model(parameters)
    for epoch in _run_epochs(parameters, dataset, schedule, rng, loss):
        if validation:
            early_stopping.on_epoch_end(epoch, {"val_loss": mean_loss(parameters.to_model(), validation, loss)})
            if parameters.stop_training:
                break
    early_stopping.on_train_end()
    return parameters.to_model()


def checkpoints(
    model: Model, dataset: Dataset, schedule: Schedule, rng: np.random.Generator, loss: Loss = cross_entropy
) -> Iterator[Model]:
    """The model after each epoch."""
    parameters = _Parameters(model, schedule.anchored)
    return (parameters.to_model() for _ in _run_epochs(parameters, dataset, schedule, rng, loss))


def _run_epochs(
    parameters: "_Parameters", dataset: Dataset, schedule: Schedule, rng: np.random.Generator, loss: Loss
) -> Iterator[int]:
    steps_per_epoch = max(len(dataset.inputs) // schedule.batch, math.ceil(schedule.min_steps / schedule.epochs))
    run_epoch = _epoch_function(parameters, schedule, loss, steps_per_epoch)
    columns = [tf.constant(column, tf.float32) for column in (dataset.inputs, dataset.targets, dataset.network_weights)]
    noise = tf.constant(rng.normal(0, schedule.noise, (_NOISE_ROWS, dataset.inputs.shape[1])), tf.float32)
    epochs = range(schedule.epochs)
    for epoch in steps(epochs, schedule.title) if schedule.title else epochs:
        batches = _draw_rows(dataset, steps_per_epoch * schedule.batch, rng).reshape(steps_per_epoch, -1)
        run_epoch(*columns, batches, noise)
        yield epoch


class _Parameters(keras.Model):
    """A model's weights as Keras variables.

    Each weight is an offset plus a variable. Weight decay shrinks the variable, so it pulls towards the offset.
    """

    def __init__(self, model: Model, anchored: bool) -> None:
        super().__init__()
        self.stop_training = False
        self.initial = model
        self.anchored = anchored
        self.by_name = {}
        for name, values in model.weights.items():
            if not name.startswith(FIXED_PREFIX):
                self.by_name[name] = keras.Variable(np.zeros_like(values) if anchored else values)

    def tensors(self) -> dict[str, Tensor]:
        tensors = dict(self.initial.weights)
        for name, variable in self.by_name.items():
            tensors[name] = variable.value + tensors[name] if self.anchored else variable.value
        return tensors

    def to_model(self) -> Model:
        return replace(
            self.initial, weights={name: tf.identity(values).numpy() for name, values in self.tensors().items()}
        )


def _optimizers(parameters: _Parameters, schedule: Schedule, total_steps: int) -> list[tuple[Any, list[str]]]:
    """Each optimizer, with the names of the weights that it trains."""
    rate = keras.optimizers.schedules.CosineDecay(
        initial_learning_rate=0.0,
        warmup_target=schedule.rate,
        warmup_steps=WARMUP_STEPS,
        decay_steps=max(total_steps - WARMUP_STEPS, 1),
    )
    if schedule.constant_rate:
        rate = schedule.rate
    prefix = schedule.momentum_prefix
    sgd_names = [name for name in parameters.by_name if prefix and name.startswith(prefix)]
    other_names = [name for name in parameters.by_name if name not in sgd_names]
    if schedule.sgd_momentum is None:
        optimizers = [(keras.optimizers.Adam(rate, weight_decay=schedule.decay or None), other_names)]
    else:
        optimizers = [(keras.optimizers.SGD(rate, momentum=schedule.sgd_momentum), other_names)]
    if sgd_names:
        optimizers.append((keras.optimizers.SGD(SGD_RATE, momentum=SGD_MOMENTUM), sgd_names))
    for optimizer, names in optimizers:
        optimizer.build([parameters.by_name[name] for name in names])
    return optimizers


def _epoch_function(parameters: _Parameters, schedule: Schedule, loss: Loss, step_count: int) -> Callable[..., None]:
    """A whole epoch as one graph. The networks are so small that `Model.fit` would spend most of its time on input."""
    model = parameters.initial
    total_steps = step_count * schedule.epochs
    optimizers = _optimizers(parameters, schedule, total_steps)
    variables = {name: variable.value for name, variable in parameters.by_name.items()}

    @tf.function(jit_compile=model.architecture != RESNET and total_steps > MIN_STEPS_TO_COMPILE, autograph=False)
    def run_epoch(inputs: Tensor, targets: Tensor, network_weights: Tensor, batches: Tensor, noise: Tensor) -> None:
        def run_step(step: Tensor) -> list[Tensor]:
            rows = batches[step]
            batch = tf.gather(inputs, rows)
            if schedule.noise:
                batch += tf.gather(noise, (rows + step * _NOISE_STRIDE) % _NOISE_ROWS)
            with tf.GradientTape() as tape:
                outputs = model.forward(parameters.tensors(), batch)
                cost = loss(outputs, tf.gather(targets, rows), tf.gather(network_weights, rows))
            gradients = tape.gradient(cost, variables)
            for optimizer, names in optimizers:
                optimizer.apply([gradients[name] for name in names])
            return [step + 1]

        tf.while_loop(lambda step: step < step_count, run_step, [0], parallel_iterations=1)

    return run_epoch


def _draw_rows(dataset: Dataset, size: int, rng: np.random.Generator) -> np.ndarray:
    count = len(dataset.inputs)
    if dataset.draw_weights is not None:
        return rng.choice(count, size, p=dataset.draw_weights / dataset.draw_weights.sum()).astype(np.int32)
    passes = [rng.permutation(count) for _ in range(math.ceil(size / count))]
    return np.concatenate(passes)[:size].astype(np.int32)
