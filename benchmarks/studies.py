"""Two papers' own experiments: python -m benchmarks.studies FOLDER

DT-PCA-DNN on KDDTest+ as a stream, and the two ways to impute on UNSW-NB15.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.measuring import row
from benchmarks.recipes import KDD, SETS, UNSW, load
from edgeids_models.bundle import TREE
from edgeids_models.features.encoder import LOWEST
from edgeids_models.inference.imputer import impute
from edgeids_models.inference.scorer import Scorer
from edgeids_models.inference.tree import find_leaves
from edgeids_trainer.algorithms.imputation import fit_imputer
from edgeids_trainer.algorithms.scaling import fit_encoder
from edgeids_trainer.options import Options
from edgeids_trainer.training.kit import LabelledRows
from edgeids_trainer.training.retraining import FineTuningSettings, retrain
from edgeids_trainer.training.train import train

ERRORS = 100  # Since the last retraining, that start the next.
STEP = 50


def stream(folder):
    """Each row is scored before it is learnt from. As in the service, each retraining starts from the first model."""
    learn = load(folder / SETS[KDD][0])
    test, (first, kit) = load(folder / SETS[KDD][1], like=learn), train(learn, Options("dt-pca-dnn"))
    quantized = Scorer(first).encode(test.features)
    row("Learns from", "Attack or not", "Retrainings", "Rows that the tree spares the network")
    for source, errors in (("nothing", np.inf), ("its errors, corrected", ERRORS), ("its own labels", 5 * ERRORS)):
        scorer, given, spared, last, rounds = Scorer(first), np.zeros(len(test), int), 0, 0, 0
        for end in range(STEP, len(test) + STEP, STEP):
            part, tree = quantized[:, end - STEP : end], scorer.bundle.arrays(TREE)
            given[end - STEP : end] = scorer.predict(part).label
            spared += tree["screens"][find_leaves(part, tree)].sum()
            wrong = np.flatnonzero(given[:end] != test.label[:end])
            if (wrong >= last).sum() >= errors:
                own = source == "its own labels"
                rows = (
                    LabelledRows(quantized[:, :end], given[:end]) if own else LabelledRows(quantized, test.label)[wrong]
                )
                scorer, last, rounds = Scorer(retrain(first, kit, FineTuningSettings([rows]))[0]), end, rounds + 1
        row(source, f"{((given > 0) == (test.label > 0)).mean():.2%}", rounds, f"{spared / len(test):.1%}")


def imputation(folder):
    """Errors are on the encoder's scale of 0 to 1, over the numeric cells that were hidden."""
    learn, test = (load(folder / path).features for path in SETS[UNSW])
    encoder, rng = fit_encoder(learn, "log"), np.random.default_rng(0)
    imputers = {method: fit_imputer(encoder.encode(learn), encoder, method, rng) for method in ("fcmrp", "rkmc")}
    whole = encoder.encode(test)
    service = np.flatnonzero([name.startswith("service=") for name in encoder.inputs])
    named = whole[:, test.categoricals["service"] != ""]
    for method in imputers:
        complete = encoder.encode(learn)[:, learn.categoricals["service"] != ""]
        filled = named.copy()
        filled[service] = LOWEST
        impute(filled, fit_imputer(complete, encoder, method, rng))
        print(f"{method} restores {(filled == named)[service].all(axis=0).mean():.1%} of hidden services")
    row("Missing", "FCMRP RMSE", "FCMRP MAE", "RKMC RMSE", "RKMC MAE", "Median RMSE", "Median MAE")
    for share in (0.05, 0.25):
        hidden, cells = rng.random(whole.shape) < share, []
        hidden[len(encoder.scales) :] = False
        for imputer in (*imputers.values(), None):
            filled = np.where(hidden, np.nan, whole)
            impute(filled, imputer) if imputer else encoder.fill(filled)
            errors = (filled - whole)[hidden] / 255
            cells += [f"{np.sqrt(np.mean(errors**2)):.3f}", f"{np.abs(errors).mean():.3f}"]
        row(f"{share:.0%}", *cells)


if __name__ == "__main__":
    imputation(Path(sys.argv[1]))
    stream(Path(sys.argv[1]))
