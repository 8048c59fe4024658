"""The ways to balance classes."""

import numpy as np
import pytest

from edgeids_trainer.algorithms.balancing import balanced
from edgeids_trainer.nn.descent import Dataset, one_hot
from edgeids_trainer.options import BALANCING


@pytest.mark.parametrize("method", BALANCING[1:])
def test_balancing_gives_a_rare_class_its_share(method):
    rng, label = np.random.default_rng(0), np.repeat([0, 1], [950, 50])
    dataset = balanced(Dataset(rng.random((1000, 3)), one_hot(label, 2), np.ones((1000, 1))), method, rng)
    weight = dataset.network_weights[:, 0] * (1 if dataset.draw_weights is None else dataset.draw_weights)
    assert 0.3 < weight @ dataset.targets[:, 1] / weight.sum() < 0.6
