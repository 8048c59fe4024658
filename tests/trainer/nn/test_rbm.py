"""Pre-training by contrastive divergence."""

import numpy as np

from edgeids_trainer.nn import rbm


def test_contrastive_divergence_learns_to_rebuild_its_input():
    rng = np.random.default_rng(0)
    rows = (rng.random((4, 30)) < 0.5)[rng.integers(4, size=2000)].astype(np.float32)

    def error(epochs):
        (weights, upward), downward = rbm.fit_machine(rows, 8, rbm.Pretraining(epochs=epochs, rate=0.1), rng)
        return np.abs(rbm.expit(rbm.expit(rows @ weights + upward) @ weights.T + downward) - rows).mean()

    assert error(15) < error(0) / 4
