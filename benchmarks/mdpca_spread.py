"""MDPCA-DBN in float, as its paper describes it, over ten seeds: python -m benchmarks.mdpca_spread FOLDER

Nothing is quantized, sampled, condensed or held out. The paper gives no batch size, so its "1000 iterations" are read
in three ways. KDDTest+ is also scored along the way, to show what picking the best checkpoint on it would claim.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

from benchmarks.measuring import row
from benchmarks.recipes import HARD_KDD, KDD, SETS, load
from edgeids_models.inference.centroids import memberships
from edgeids_trainer.algorithms import density_peaks
from edgeids_trainer.nn import descent, rbm
from edgeids_trainer.nn.model import dense
from edgeids_trainer.recipes.mdpca_dbn import ITERATIONS, LEARNING_RATE, NSL_KDD_SETTINGS, PRETRAINING

SIGMA, HIDDEN = NSL_KDD_SETTINGS
CLUSTERS = 2
CHECKPOINTS = 20
BATCH = 256
# From a cluster's number of rows to the batch size and the number of steps.
READINGS = {
    "steps of 256 rows": lambda rows: (BATCH, ITERATIONS),
    "steps over all rows": lambda rows: (rows, ITERATIONS),
    "epochs in batches of 256": lambda rows: (BATCH, ITERATIONS * (rows // BATCH)),
}


def float_inputs(train, *others):
    """Min-max and one-hot, fitted to the training set."""

    def categories(examples):
        return np.array(list(examples.features.categoricals.values())).T

    scaler = MinMaxScaler().fit(train.features.values.T)
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(categories(train))
    return [
        np.hstack([scaler.transform(part.features.values.T), one_hot.transform(categories(part))]).astype(np.float32)
        for part in (train, *others)
    ]


def checkpoint_probabilities(inputs, label, classes, scored, reading, rng):
    """One cluster's network: its class probabilities for the `scored` rows, at each checkpoint."""
    batch, steps = READINGS[reading](len(inputs))
    schedule = descent.Schedule(CHECKPOINTS, LEARNING_RATE, batch, constant_rate=True, min_steps=steps, title=None)
    model = dense("relu6", [rbm.belief_network(inputs, HIDDEN, classes, PRETRAINING, rng)])
    dataset = descent.Dataset(inputs, descent.one_hot(label, classes), np.ones((len(label), 1)))
    models = descent.checkpoints(model, dataset, schedule, rng, partial(descent.cross_entropy, smoothing=0))
    return np.array([softmax(fitted.forward(fitted.weights, scored).numpy(), axis=1) for fitted in models])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--reading", choices=READINGS, action="append")
    arguments = parser.parse_args()
    train = load(arguments.folder / SETS[KDD][0])
    test, hard = (load(arguments.folder / path, like=train) for path in (SETS[KDD][1], HARD_KDD))
    inputs, *tested = float_inputs(train, test, hard)
    scored = np.vstack(tested)
    member = density_peaks.cluster(inputs, SIGMA, np.random.default_rng(0), CLUSTERS, max_rows=len(inputs)).member
    clusters = [member == number for number in range(CLUSTERS)]
    print(f"{inputs.shape[1]} inputs; clusters of {np.bincount(member).tolist()} rows")
    nearest = np.array([pairwise_distances_argmin_min(scored, inputs[rows])[1] for rows in clusters])
    membership = memberships(nearest**2, SIGMA)
    attack = np.concatenate([test.label, hard.label]) > 0

    row("1,000 iterations are", "Seeds", "KDDTest+", "SD", "Range", "KDDTest-21", "Range", "Best checkpoint of all")
    for reading in arguments.reading or READINGS:
        correct = []
        for seed in range(arguments.seeds):
            rng = np.random.default_rng(seed)
            probabilities = sum(
                checkpoint_probabilities(inputs[rows], train.label[rows], len(train.classes), scored, reading, rng)
                * weight[:, None]
                for rows, weight in zip(clusters, membership, strict=True)
            )
            correct.append((probabilities.argmax(axis=2) > 0) == attack)
        on_test, on_hard = (100 * part.mean(axis=2) for part in np.split(np.array(correct), [len(test)], axis=2))
        last = on_test[:, -1]
        last_hard = on_hard[:, -1]
        row(
            reading,
            arguments.seeds,
            f"{last.mean():.2f}%",
            f"{last.std(ddof=1):.2f}",
            f"{last.min():.2f} to {last.max():.2f}",
            f"{last_hard.mean():.2f}%",
            f"{last_hard.min():.2f} to {last_hard.max():.2f}",
            f"{on_test.max():.2f}% / {on_hard.max():.2f}%",
        )


if __name__ == "__main__":
    main()
