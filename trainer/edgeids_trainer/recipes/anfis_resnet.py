"""Fuzzy rules over the inputs that correlate with attacks, trained together with a ResNet-18."""

import numpy as np

from edgeids_trainer.algorithms import fuzzy_rules
from edgeids_trainer.nn import resnet
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.model import RESNET, Model
from edgeids_trainer.recipes.training_data import FloatModel, TrainingData

MAX_ROWS = 100_000
MAX_RULE_ROWS = 20_000
SCHEDULE = Schedule(10, rate=0.001, constant_rate=True, min_steps=800, momentum_prefix="rules/")


def build(data: TrainingData) -> FloatModel:
    data.encode("min-max")
    options = data.options
    sample = data.rng.permutation(len(data.label))[:MAX_RULE_ROWS]
    inputs = data.inputs[sample]
    label = data.label[sample]
    rules = {}
    if options.rules:
        unscaled = data.examples.features.take(sample).rows(data.encoder.names)
        deviations = np.nan_to_num(unscaled.astype(np.float64)).std(axis=1)
        rules = fuzzy_rules.fit_rules(inputs, label > 0, deviations, options.rules, options.seed)
    length = len(rules["rules/weight"]) + rules["fixed/rest"].shape[1] if rules else inputs.shape[1]
    model = Model(RESNET, rules | resnet.initial_weights(length, options.width, data.classes, data.rng))
    training, validation = data.split(data.dataset(), MAX_ROWS)
    model = data.fit(model, training, SCHEDULE, validation=validation)
    sentences = []
    if rules:
        sentences = fuzzy_rules.describe(model.weights, data.encoder.inputs, inputs, label, data.examples.classes)
    return FloatModel(model, metrics={"rules": sentences})
