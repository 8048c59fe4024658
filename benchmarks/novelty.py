"""Compares novelty detectors for tables, on training data alone: python -m benchmarks.novelty FOLDER

Each fold hides a third of the attack types from the classifier, and a third of the clusters of benign rows from both
the classifier and the detector. A type counts as found where either flags it, and every type counts equally.
"""

import argparse
import gzip
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.measuring import row
from benchmarks.recipes import CIC, KDD, SETS, UNSW, load
from edgeids_models.inference.novelty import AutoencoderNovelty, NoveltyDetector
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.tables import NSL_KDD
from edgeids_trainer.algorithms.novelty import first_inputs, fit_autoencoder, fit_centres
from edgeids_trainer.algorithms.scaling import fit_encoder
from edgeids_trainer.datasets.input_kinds import TABLE
from edgeids_trainer.nn.model import to_unit_range
from edgeids_trainer.options import Options
from edgeids_trainer.training.train import train

FOLDS = 3
BENIGN_CLUSTERS = 120
TRAINING_ROWS = 20_000
BENIGN_ROWS = 12_000
TYPE_ROWS = 12, 1000  # A type with fewer is not scored, and more are not needed.
BUDGET = 0.03
MIN_VARIANCE = 0.01
SCORE_POWERS = (0, 0.5)  # The distance is multiplied by the classifier's score to this power.
OPTIONS = Options(epochs=15, false_alarm_rate=0)


def examples_and_types(folder, data):
    if data != KDD:
        examples = load(folder / SETS[data][0])
        return examples, np.array(examples.classes)[examples.label]
    with gzip.open(path := folder / "nsl-kdd/KDDTrain+.txt.gz", "rt") as lines:
        return load(path), np.array([line.split(",")[NSL_KDD.index("label")] for line in lines])


def distances(encoder, normal, scored, rng):
    learn, rows = (to_unit_range(quantized[first_inputs(encoder)]) for quantized in (normal, scored))
    precision = np.linalg.inv(np.cov(learn.T) + MIN_VARIANCE * np.eye(learn.shape[1]))
    centred = rows - learn.mean(axis=0)
    return {
        "none": np.ones(len(rows)),
        "centres": NoveltyDetector.of_arrays(fit_centres(encoder, TABLE, normal, rng)).distance(scored),
        "autoencoder": AutoencoderNovelty(fit_autoencoder(encoder, normal, rng)).distance(scored),
        "Mahalanobis": (centred @ precision * centred).sum(axis=1),
    }


def compare(examples, types):
    """For each detector, a row of figures for each attack type."""
    rng = np.random.default_rng(0)
    learn, rest = np.split(rng.permutation(len(examples)), [TRAINING_ROWS])
    attacks = [rest[types[rest] == name][: TYPE_ROWS[1]] for name in np.unique(types[examples.label > 0])]
    attacks = sorted((rows for rows in attacks if len(rows) >= TYPE_ROWS[0]), key=lambda rows: examples.label[rows[0]])
    scored = np.concatenate([rest[examples.label[rest] == 0][:BENIGN_ROWS], *attacks])
    benign = examples.label == 0
    encoder = fit_encoder(examples.features, "log")
    points = np.nan_to_num(to_unit_range(encoder.encode(examples.features)))
    cluster = KMeans(BENIGN_CLUSTERS, n_init=1, max_iter=10, random_state=0).fit(points[learn[benign[learn]]])
    fold_of_row = cluster.predict(points) % FOLDS

    found = defaultdict(list)
    for fold in range(FOLDS):
        hidden_types = [types[rows[0]] for rows in attacks[fold::FOLDS]]
        hidden = np.where(benign, fold_of_row == fold, np.isin(types, hidden_types))
        seen = learn[~hidden[learn]]
        scorer = Scorer(train(examples.take(seen), OPTIONS)[0])
        normal, quantized = (scorer.encode(examples.features.take(rows)) for rows in (seen[benign[seen]], scored))
        verdicts = scorer.predict(quantized)
        familiar, unfamiliar = (benign & ~hidden)[scored], (benign & hidden)[scored]
        for name, distance in distances(scorer.manifest.encoder, normal, quantized, rng).items():
            for power in SCORE_POWERS if name != "none" else (1,):
                novelty = distance * verdicts.score**power
                strict, fair = (novelty > np.quantile(novelty[rows], 1 - BUDGET) for rows in (familiar, benign[scored]))
                for attack in hidden_types:
                    shares = [
                        (flagged | (verdicts.label > 0))[types[scored] == attack].mean() for flagged in (strict, fair)
                    ]
                    found[name, power].append([shares[0], strict[unfamiliar].mean(), shares[1]])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", choices=(KDD, UNSW, CIC), action="append")
    arguments = parser.parse_args()
    row(
        "Data",
        "Detector",
        "Score's power",
        "Found at 3% of familiar benign",
        "Unfamiliar flagged",
        "Found at 3% of all",
    )
    for data in arguments.data or (KDD, UNSW, CIC):
        for candidate, figures in compare(*examples_and_types(arguments.folder, data)).items():
            row(data, *candidate, *(f"{share:.1%}" for share in np.mean(figures, axis=0)))


if __name__ == "__main__":
    main()
