"""Gradient descent: early stopping and anchored weight decay."""

import numpy as np

from edgeids_trainer.nn.descent import Dataset, Schedule, fit, mean_loss, one_hot
from edgeids_trainer.nn.layers import random_layers
from edgeids_trainer.nn.model import dense

INPUTS = np.random.default_rng(0).random((200, 4), np.float32)
MODEL = dense("relu", [random_layers([4, 8, 2], np.random.default_rng(1))])


def dataset(label):
    return Dataset(INPUTS, one_hot(label.astype(int), 2), np.ones((len(INPUTS), 1), np.float32))


def fitted(validation=None, **schedule):
    schedule = Schedule(8, rate=0.02, batch=64, min_steps=400, patience=2, title=None, **schedule)
    return fit(MODEL, dataset(INPUTS[:, 0] > 0.5), schedule, np.random.default_rng(2), validation=validation)


def test_early_stopping_keeps_the_weights_with_the_lowest_validation_loss():
    opposite = dataset(INPUTS[:, 0] <= 0.5)  # Each epoch makes this loss worse, so the first is the best.
    stopped = mean_loss(fitted(validation=opposite), opposite)
    assert mean_loss(MODEL, opposite) < stopped < mean_loss(fitted(), opposite) / 3


def test_anchored_decay_pulls_towards_the_initial_weights():
    def moved(**schedule):
        return np.abs(fitted(**schedule).weights["00/0/w"] - MODEL.weights["00/0/w"]).mean()

    assert 0 < moved(decay=30.0, anchored=True) < min(moved(), moved(decay=30.0)) / 4
