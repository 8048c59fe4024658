"""Fuzzy-rough imputation, a stacked autoencoder sized by fruit-fly search, and a back-propagation head.

After "A novel GPU based intrusion detection system using deep autoencoder with Fruitfly optimization".
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.special import expit

from edgeids_models.bundle import IMPUTER, Arrays
from edgeids_models.features.encoder import Encoder
from edgeids_models.inference.imputer import impute
from edgeids_trainer.algorithms.imputation import fit_imputer
from edgeids_trainer.nn import descent
from edgeids_trainer.nn.descent import Dataset, Schedule
from edgeids_trainer.nn.layers import random_layers
from edgeids_trainer.nn.model import Model, dense, to_unit_range
from edgeids_trainer.progress import steps
from edgeids_trainer.recipes.training_data import FloatModel, TrainingData

INITIAL_WIDTHS = (64, 32)
MIN_WIDTH = 8
MAX_WIDTH = 192
SWARM_SIZE = 4
HEAD_WIDTH = 24
MAX_SEARCH_ROWS = 16_000
EPOCHS = {"flows": 15, "table": 60}
_TRIAL = Schedule(1, rate=0.02, min_steps=500, title=None)


def build(data: TrainingData) -> FloatModel:
    data.encode("log")
    parts = {}
    if data.kind.has_empty_cells and data.options.imputer != "median":
        parts[IMPUTER] = _impute(data)
    training, validation = data.split(data.dataset(), MAX_SEARCH_ROWS)

    @cache
    def fitness(widths: tuple[int, ...]) -> float:
        trial = descent.fit(_stacked_autoencoder(data, training, widths), training, _TRIAL, data.rng)
        return -descent.mean_loss(trial, validation)

    widths = data.options.hidden or fruit_fly_search(fitness, data.options.search, data.rng)
    model = _stacked_autoencoder(data, training, widths)
    model = data.fit(model, data.dataset(), Schedule(EPOCHS[data.kind.name], rate=0.01))
    return FloatModel(model, parts=parts, metrics={"widths": widths})


def _impute(data: TrainingData) -> Arrays:
    """Fits the imputer, and encodes the rows again with it. An empty category is now missing, and not a value."""
    named = {name: tuple(filter(None, values)) for name, values in data.encoder.categories.items()}
    data.encoder = Encoder(data.encoder.scales, {name: values for name, values in named.items() if values})
    data.quantized = data.encoder.encode(data.examples.features)
    imputer = fit_imputer(data.quantized, data.encoder, data.options.imputer, data.rng)
    impute(data.quantized, imputer)
    data.inputs = to_unit_range(data.quantized)
    return imputer


def fruit_fly_search(
    fitness: Callable[[tuple[int, ...]], float], budget: int, rng: np.random.Generator
) -> tuple[int, ...]:
    """Flies scatter around the swarm, and the swarm moves to the fittest. The paper calls fitness "smell"."""
    swarm: tuple[int, ...] = INITIAL_WIDTHS
    best = -np.inf
    for tried in steps(range(0, budget, SWARM_SIZE), "searching for layer widths"):
        radius = 0.8 * (1 - tried / (2 * budget))
        factors = np.exp(rng.uniform(-radius, radius, (min(SWARM_SIZE, budget - tried), len(swarm))))
        flies = np.rint(np.array(swarm) * factors).clip(MIN_WIDTH, MAX_WIDTH).astype(int)
        for fly in map(tuple, flies.tolist()):
            if (score := fitness(fly)) > best:
                swarm = fly
                best = score
    return swarm


def _stacked_autoencoder(data: TrainingData, dataset: Dataset, widths: Sequence[int]) -> Model:
    """Sigmoid encoders, each trained to rebuild the output of the last, under an untrained head."""
    layers = []
    codes = dataset.inputs
    for width in widths:
        autoencoder = dense("sigmoid", [random_layers([codes.shape[1], width, codes.shape[1]], data.rng)])
        to_rebuild = Dataset(inputs=codes, targets=codes, network_weights=dataset.network_weights)
        autoencoder = descent.fit(autoencoder, to_rebuild, _TRIAL, data.rng, descent.sigmoid_squared_error)
        weights = autoencoder.weights["00/0/w"]
        biases = autoencoder.weights["00/0/b"]
        layers.append((weights, biases))
        codes = expit(codes @ weights + biases)
    head = [HEAD_WIDTH] if data.options.head == "bpn" else []
    return dense("sigmoid", [layers + random_layers([widths[-1], *head, data.classes], data.rng)])
