"""Fuzzy-rough imputation, a stacked autoencoder sized by fruit-fly search, and a back-propagation head.

After "A novel GPU based intrusion detection system using deep autoencoder with Fruitfly optimization".
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.special import expit

from edgeids_models.bundle import IMPUTER
from edgeids_models.inference.scorer import impute
from edgeids_trainer.algorithms.imputation import fit_imputer
from edgeids_trainer.nn import descent
from edgeids_trainer.nn.descent import Dataset, Schedule
from edgeids_trainer.nn.model import Model, dense, random_layers, unit
from edgeids_trainer.progress import steps
from edgeids_trainer.recipes.training_data import Draft, TrainingData

START, NARROWEST, WIDEST = (64, 32), 8, 192
SWARM = 4
HEAD = 24
_TRIAL = Schedule(1, rate=0.02, least_steps=500, what=None)


def build(bench: TrainingData) -> Draft:
    bench.encode("log")
    parts = {}
    if not bench.flows:  # Windows leave no value out.
        parts[IMPUTER] = fit_imputer(bench.quantized, bench.options.imputer, bench.rng)
        bench.quantized = bench.encoder.encode(bench.examples.features)
        impute(bench.quantized, parts[IMPUTER])
        bench.inputs = unit(bench.quantized)
    learn, check = bench.split(bench.lesson(), most=16_000)

    @cache
    def smell(widths: tuple[int, ...]) -> float:
        return -descent.measure(descent.fit(_stacked(bench, learn, widths), learn, _TRIAL, bench.rng), check)

    widths = bench.options.hidden or fruit_fly_search(smell, bench.options.search, bench.rng)
    schedule = Schedule(15 if bench.flows else 60, rate=0.01)
    return Draft(bench.fit(_stacked(bench, learn, widths), bench.lesson(), schedule), parts, notes={"widths": widths})


def fruit_fly_search(
    smell: Callable[[tuple[int, ...]], float], budget: int, rng: np.random.Generator
) -> tuple[int, ...]:
    """Flies scatter around the swarm, and the swarm moves to the one that smells the most."""
    swarm, best = START, -np.inf
    for flown in steps(range(0, budget, SWARM), "searching for layer widths"):
        reach = 0.8 * (1 - flown / (2 * budget))
        flights = np.array(swarm) * np.exp(rng.uniform(-reach, reach, (min(SWARM, budget - flown), len(START))))
        for fly in map(tuple, np.rint(flights).clip(NARROWEST, WIDEST).astype(int).tolist()):
            if (found := smell(fly)) > best:
                swarm, best = fly, found
    return swarm


def _stacked(bench: TrainingData, lesson: Dataset, widths: Sequence[int]) -> Model:
    """Sigmoid encoders, each trained to rebuild the output of the last, under an untrained head."""
    layers, codes = [], lesson.inputs
    for width in widths:
        coder = dense("sigmoid", [random_layers([codes.shape[1], width, codes.shape[1]], bench.rng)])
        coder = descent.fit(coder, Dataset(codes, codes, lesson.shares), _TRIAL, bench.rng, descent.reconstruction)
        layers.append((coder.weights["00/0/w"], coder.weights["00/0/b"]))
        codes = expit(codes @ layers[-1][0] + layers[-1][1])
    head = [widths[-1], *[HEAD] * (bench.options.head == "bpn"), bench.classes]
    return dense("sigmoid", [layers + random_layers(head, bench.rng)])
