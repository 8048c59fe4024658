"""Trains on one public set and tests on another, on the columns that they share: python -m benchmarks.cross_set FOLDER

The figures are for attack or not. Balanced accuracy is the mean of the shares of attacks and of benign rows that are
right, so 50% is a guess.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.measuring import row
from benchmarks.recipes import CIC, FIRST_SEED, KDD, SETS, UNSW, fitted_peer, peer_matrix, read
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.records.class_names import ATTACK
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.records.table import Rows
from edgeids_trainer.datasets import examples
from edgeids_trainer.evaluation.figures import Figures
from edgeids_trainer.options import Options
from edgeids_trainer.training.train import train

CLASSES = (BENIGN, ATTACK)
TRAINING_ROWS = 20_000
OPTIONS = Options(seed=FIRST_SEED, epochs=15)
# Each set's name for a column, with the factor that turns its times into seconds.
COLUMNS = {
    "duration": {KDD: ("duration", 1), UNSW: ("dur", 1), CIC: ("flow_duration", 1e-6)},
    "src_bytes": {KDD: ("src_bytes", 1), UNSW: ("sbytes", 1), CIC: ("total_length_of_fwd_packets", 1)},
    "dst_bytes": {KDD: ("dst_bytes", 1), UNSW: ("dbytes", 1), CIC: ("total_length_of_bwd_packets", 1)},
    "protocol": {KDD: ("protocol_type", 1), UNSW: ("proto", 1)},
    "src_packets": {UNSW: ("spkts", 1), CIC: ("total_fwd_packets", 1)},
    "dst_packets": {UNSW: ("dpkts", 1), CIC: ("total_backward_packets", 1)},
    "src_packet_size": {UNSW: ("smean", 1), CIC: ("fwd_packet_length_mean", 1)},
    "dst_packet_size": {UNSW: ("dmean", 1), CIC: ("bwd_packet_length_mean", 1)},
    "src_gap": {UNSW: ("sinpkt", 1e-3), CIC: ("fwd_iat_mean", 1e-6)},
    "dst_gap": {UNSW: ("dinpkt", 1e-3), CIC: ("bwd_iat_mean", 1e-6)},
}
PAIRS = [(UNSW, CIC), (CIC, UNSW), (KDD, UNSW), (UNSW, KDD)]


def shared(path, data, other):
    rows = read(path)
    columns = {}
    for name, headings in COLUMNS.items():
        if data in headings and other in headings:
            heading, factor = headings[data]
            columns[name] = rows.columns[heading] * factor
    return examples.for_classes(Rows(columns, np.where(rows.label == BENIGN, BENIGN, ATTACK)), CLASSES)


def cells(tests, verdicts):
    own, other = (Figures.of(test.label, found, CLASSES).summary() for test, found in zip(tests, verdicts, strict=True))
    balanced = [(figures["detection_rate"] + 1 - figures["false_alarm_rate"]) / 2 for figures in (own, other)]
    return [f"{share:.1%}" for share in (*balanced, other["detection_rate"], other["false_alarm_rate"])]


def main(folder):
    row("Trained on", "Tested on", "Columns", "Model", "Own test set", "The other", "Attacks found", "False alarms")
    for source, target in PAIRS:
        learn = shared(folder / SETS[source][0], source, target)
        learn = learn.take(np.random.default_rng(FIRST_SEED).permutation(len(learn))[:TRAINING_ROWS])
        tests = shared(folder / SETS[source][1], source, target), shared(folder / SETS[target][1], target, source)
        scorer = Scorer(train(learn, OPTIONS)[0])
        peer = fitted_peer("LightGBM", learn)
        verdicts = {
            "default": [scorer(test.features).label for test in tests],
            "LightGBM": [peer.predict(peer_matrix(test.features, learn)) for test in tests],
        }
        for model, found in verdicts.items():
            row(source, target, len(scorer.manifest.encoder.schema), model, *cells(tests, found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
