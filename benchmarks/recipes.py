"""Every recipe on the public tables, beside LightGBM and a random forest: python -m benchmarks.recipes FOLDER

FOLDER holds nsl-kdd/, unsw-nb15/ and cicids2017/. Each finished run is kept, so the command can be resumed.
"""

import argparse
import json
import re
import time
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.measuring import row
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets import examples
from edgeids_trainer.evaluation.figures import Figures
from edgeids_trainer.options import RECIPES, Options

SETS = {
    "NSL-KDD": ("nsl-kdd/KDDTrain+_20Percent.txt.gz", "nsl-kdd/KDDTest+.txt.gz"),
    "UNSW-NB15": ("unsw-nb15/train.csv.gz", "unsw-nb15/test.csv.gz"),
    "UNSW-NB15 without TTL": ("unsw-nb15/train.csv.gz", "unsw-nb15/test.csv.gz"),
    "CICIDS2017": ("cicids2017/train.csv.gz", "cicids2017/test.csv.gz"),
}
KDD, UNSW, NO_TTL, CIC = SETS
HARD_KDD = "nsl-kdd/KDDTest-21.txt.gz"
TTL_COLUMNS = ("sttl", "dttl", "ct_state_ttl")
FIRST_SEED = 100  # Settings were chosen with seed 0.
# A data set, a recipe or a peer, its options, and how many seeds.
RUNS = [
    (KDD, "default", {"false_alarm_rate": 0.03}, 3),
    (KDD, "default", {"false_alarm_rate": 0.03, "novelty": "autoencoder"}, 3),
    (KDD, "default", {}, 1),
    (KDD, "mdpca-dbn", {}, 3),
    (KDD, "mdpca-dbn", {"scaling": "log", "rescale": True}, 1),
    (KDD, "dt-pca-dnn", {}, 3),
    (KDD, "dt-pca-dnn", {"purity": 0}, 3),
    (KDD, "dt-pca-dnn", {"scaling": "log"}, 3),
    (KDD, "anfis-resnet", {}, 1),
    (KDD, "anfis-resnet", {"scaling": "log"}, 1),
    (KDD, "anfis-resnet", {"rules": 0}, 1),
    (UNSW, "default", {}, 2),
    (NO_TTL, "default", {}, 1),
    (UNSW, "mdpca-dbn", {}, 1),
    (UNSW, "fruitfly-ae", {}, 1),
    (UNSW, "fruitfly-ae", {"imputer": "median"}, 1),
    (CIC, "default", {}, 2),
    (CIC, "dbn", {}, 1),
    (CIC, "dbn", {"rescale": True}, 1),
    (CIC, "dbn", {"balance": "none"}, 1),
    (CIC, "dbn", {"hidden": (64, 64), "pretrain": False}, 1),
    *((data, peer, {}, 1) for data in (KDD, UNSW, CIC) for peer in ("LightGBM", "random forest")),
]
COLUMNS = {
    "held_out": ("Held out", "{:.2%}"),
    "accuracy": ("Attack or not", "{:.2%}"),
    "class_accuracy": ("By class", "{:.2%}"),
    "false_alarm_rate": ("False alarms", "{:.2%}"),
    "macro_f1": ("Macro F1", "{:.4f}"),
    "hard": ("KDDTest-21", "{:.2%}"),
    "agreement": ("int8 = float", "{:.2%}"),
    "seconds": ("CPU s", "{:.0f}"),
    "kb": ("KB", "{:.0f}"),
    "rate": ("Rows/s", "{:,.0f}"),
}


@cache
def read(path, expected=None):
    (rows,) = examples.read_whole([str(path)], expected or InputSpec(), Problems())
    return rows


def load(path, without_ttl=False, like=None):
    """A training set, or a test set with the classes of the training set that it is `like`."""
    if like:
        return examples.for_classes(read(path, InputSpec(model_classes=like.classes)), like.classes)
    return examples.from_tables([read(path, InputSpec(drop_columns=TTL_COLUMNS if without_ttl else ()))])


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


def peer_matrix(features, train):
    categoricals = [
        np.searchsorted(np.unique(column), features.categoricals[name])
        for name, column in train.features.categoricals.items()
    ]
    return np.nan_to_num(np.vstack([features.rows(train.features.names), *categoricals]).T).clip(-1e30, 1e30)


def fitted_peer(name, train):
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import RandomForestClassifier

    if name == "LightGBM":
        model = LGBMClassifier(n_jobs=1, reg_lambda=1, verbose=-1)
    else:
        model = RandomForestClassifier(100, random_state=0)
    return model.fit(peer_matrix(train.features, train), train.label)


def run_peer(name, train, test):
    model, training = timed(lambda: fitted_peer(name, train))
    rows = peer_matrix(test.features, train)
    verdicts, scoring = timed(lambda: model.predict(rows))
    costs = {"seconds": training, "rate": len(rows) / scoring}
    return Figures.of(test.label, verdicts, train.classes).summary() | costs


def run(folder, data, recipe, choices, seed):
    train = load(folder / SETS[data][0], data == NO_TTL)
    test = load(folder / SETS[data][1], like=train)
    if recipe not in RECIPES:
        return run_peer(recipe, train, test)
    from edgeids_trainer.training.train import train as fit

    (bundle, kit), training = timed(lambda: fit(train, Options(recipe, seed, **choices)))
    scorer = Scorer(bundle)
    verdicts, scoring = timed(lambda: scorer(test.features).label)
    found = Figures.of(test.label, verdicts, train.classes).summary()
    found |= {"seconds": training, "rate": len(test) / scoring, "kb": len(bundle.to_bytes()) / 1024}
    found["held_out"] = bundle.manifest.metrics["held_out"]["class_accuracy"]
    found["agreement"] = float((Scorer(bundle, kit.model.network())(test.features).label == verdicts).mean())
    if data == KDD:
        hard = load(folder / HARD_KDD, like=train)
        found["hard"] = Figures.of(hard.label, scorer(hard.features).label, train.classes).summary()["accuracy"]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, default=Path(".cache/recipes"))
    parser.add_argument("--only", default="", metavar="REGEX", help="Runs whose 'DATA MODEL OPTIONS' it matches.")
    parser.add_argument("--seeds", type=int, help="For every recipe, in place of each run's own number.")
    arguments = parser.parse_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    row("Data", "Model", "Seeds", *(title for title, _ in COLUMNS.values()))
    for data, recipe, choices, seeds in RUNS:
        name = " ".join([recipe, *(f"{key}={value}" for key, value in choices.items())])
        if not re.search(arguments.only, f"{data} {name}"):
            continue
        results = []
        for seed in range(FIRST_SEED, FIRST_SEED + ((arguments.seeds or seeds) if recipe in RECIPES else 1)):
            kept = arguments.results / f"{data} {name} {seed}.json"
            if not kept.exists():
                kept.write_text(json.dumps(run(arguments.folder, data, recipe, choices, seed)))
            results.append(json.loads(kept.read_text()))
        cells = [
            form.format(np.mean([result[key] for result in results])) if key in results[0] else ""
            for key, (_, form) in COLUMNS.items()
        ]
        row(data, name, len(results), *cells)


if __name__ == "__main__":
    main()
