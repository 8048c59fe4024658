"""Fuzzy rules over the inputs that correlate with attacks, trained together with a ResNet-18."""

import numpy as np

from edgeids_trainer.algorithms import fuzzy_rules
from edgeids_trainer.nn import resnet
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.model import Model
from edgeids_trainer.recipes.training_data import Draft, TrainingData

MAX_ROWS = 100_000


def build(bench: TrainingData) -> Draft:
    bench.encode("log")
    options, sample = bench.options, bench.rng.permutation(len(bench.label))[:20_000]
    values = bench.examples.features.take(sample).rows(bench.encoder.names)
    deviations = np.nan_to_num(values.astype(np.float64)).std(axis=1)
    inputs, label = bench.inputs[sample], bench.label[sample]
    rules = fuzzy_rules.fit_rules(inputs, label > 0, deviations, options.rules, options.seed) if options.rules else {}
    length = len(rules["rules/weight"]) + rules["fixed/rest"].shape[1] if rules else inputs.shape[1]
    model = Model("resnet", rules | resnet.initial(length, options.width, bench.classes, bench.rng))
    learn, check = bench.split(bench.lesson(), MAX_ROWS)
    model = bench.fit(model, learn, Schedule(10, rate=0.001, least_steps=800, momentum_for="rules/"), watch=check)
    words = (
        fuzzy_rules.in_words(model.weights, bench.encoder.inputs, inputs, label, bench.examples.classes)
        if rules
        else []
    )
    return Draft(model, notes={"rules": words})
