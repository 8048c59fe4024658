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


def test_a_belief_network_keeps_the_weights_and_biases_that_every_row_taught_it():
    rows = (np.random.default_rng(0).random((rbm.MAX_RESCALED_ROWS + 500, 6)) < 0.3).astype(np.float32)
    settings = rbm.Pretraining(epochs=1, rate=0.1, batch=512)
    (weights, biases), _ = rbm.fit_machine(rows, 4, settings, np.random.default_rng(1))
    first, _ = rbm.belief_network(rows, [4], 2, settings, np.random.default_rng(1))
    np.testing.assert_array_equal(first[0], weights)
    np.testing.assert_array_equal(first[1], biases)
    assert biases.any()
