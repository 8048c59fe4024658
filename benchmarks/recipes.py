"""Every recipe on every table, beside LightGBM and a random forest: python -m benchmarks.recipes FOLDER

FOLDER holds nsl-kdd/, unsw-nb15/ and cicids2017/. Each finished run is kept, so the command can be resumed.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets import examples
from edgeids_trainer.evaluation.figures import Figures
from edgeids_trainer.options import RECIPES, Options

SETS = {
    "NSL-KDD": ("nsl-kdd/KDDTrain+_20Percent.txt.gz", "nsl-kdd/KDDTest+.txt.gz"),
    "NSL-KDD, all of KDDTrain+": ("nsl-kdd/KDDTrain+.txt.gz", "nsl-kdd/KDDTest+.txt.gz"),
    "UNSW-NB15": ("unsw-nb15/train.csv.gz", "unsw-nb15/test.csv.gz"),
    "UNSW-NB15 without TTL": ("unsw-nb15/train.csv.gz", "unsw-nb15/test.csv.gz"),
    "CICIDS2017": ("cicids2017/train.csv.gz", "cicids2017/test.csv.gz"),
}
HARD_KDD = "nsl-kdd/KDDTest-21.txt.gz"
KDD, FULL_KDD, UNSW, NO_TTL, CIC = SETS
# A data set, a recipe or a peer, its options, and how many seeds.
RUNS = [
    (KDD, "default", {"false_alarm_rate": 0.03}, 5),
    (KDD, "mdpca-dbn", {}, 5),
    (UNSW, "default", {}, 5),
    (CIC, "default", {}, 5),
    (FULL_KDD, "anfis-resnet", {}, 3),
    (KDD, "default", {}, 5),
    (KDD, "default", {"false_alarm_rate": 0.01}, 5),
    (CIC, "dbn", {}, 3),
    (UNSW, "fruitfly-ae", {}, 3),
    *((CIC, "dbn", {"balance": method}, 3) for method in ("none", "weights", "sampling")),
    *((data, "dt-pca-dnn", {}, 3) for data in (KDD, UNSW, CIC)),
    *((data, "mdpca-dbn", {}, 3) for data in (UNSW, CIC)),
    *((data, "dbn", {}, 1) for data in (KDD, UNSW)),
    *((data, "fruitfly-ae", {}, 1) for data in (KDD, CIC)),
    *((data, "anfis-resnet", {}, 1) for data in (UNSW, CIC)),
    (CIC, "dbn", {"hidden": (64, 64), "pretrain": False}, 1),
    (UNSW, "fruitfly-ae", {"head": "softmax"}, 1),
    (FULL_KDD, "anfis-resnet", {"rules": 0}, 1),
    (FULL_KDD, "default", {}, 1),
    (NO_TTL, "default", {}, 1),
    *((data, peer, {}, 1) for data in (KDD, UNSW, CIC) for peer in ("LightGBM", "random forest")),
]


def load(path, without_ttl=False, like=None):
    (rows,) = examples.read_whole([str(path)], InputSpec(), Problems())
    rows.columns = {name: column for name, column in rows.columns.items() if not (without_ttl and "ttl" in name)}
    return examples.for_classes(rows, like.classes) if like else examples.from_tables([rows])


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


def peer(name, train, test):
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import RandomForestClassifier

    def matrix(features):
        categoricals = [
            np.searchsorted(np.unique(train.features.categoricals[key]), column)
            for key, column in features.categoricals.items()
        ]
        return np.nan_to_num(np.vstack([features.values, *categoricals]).T).clip(-1e30, 1e30)

    model = (
        LGBMClassifier(n_jobs=1, reg_lambda=1, verbose=-1)
        if name == "LightGBM"
        else RandomForestClassifier(100, random_state=0)
    )
    _, training = timed(lambda: model.fit(matrix(train.features), train.label))
    rows = matrix(test.features)
    verdicts, scoring = timed(lambda: model.predict(rows))
    return Figures.of(test.label, verdicts, train.classes).summary() | {
        "seconds": training,
        "rate": len(rows) / scoring,
    }


def run(folder, data, recipe, choices, seed):
    from edgeids_trainer.training.train import train as fit

    train = load(folder / SETS[data][0], data == NO_TTL)
    test = load(folder / SETS[data][1], data == NO_TTL, train.classes)
    if recipe not in RECIPES:
        return peer(recipe, train, test)
    (bundle, kit), training = timed(lambda: fit(train, Options(recipe, seed, **choices)))
    scorer = Scorer(bundle)
    verdicts, scoring = timed(lambda: scorer(test.features).label)
    found = Figures.of(test.label, verdicts, train.classes).summary()
    found |= {"seconds": training, "rate": len(test) / scoring, "kb": len(bundle.to_bytes()) / 1024}
    found["agreement"] = float((Scorer(bundle, kit.model.network())(test.features).label == verdicts).mean())
    if data == KDD:
        hard = load(folder / "nsl-kdd/KDDTest-21.txt.gz", classes=train.classes)
        found["hard"] = Figures.of(hard.label, scorer(hard.features).label, train.classes).summary()["accuracy"]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, default=Path(".cache/recipes.json"))
    arguments = parser.parse_args()
    arguments.results.parent.mkdir(exist_ok=True)
    kept = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    shown = {"accuracy": "{:.2%}", "class_accuracy": "{:.2%}", "false_alarm_rate": "{:.2%}", "macro_f1": "{:.3f}"}
    shown |= {"hard": "{:.2%}", "agreement": "{:.2%}", "seconds": "{:.0f}", "kb": "{:.0f}", "rate": "{:,.0f}"}
    print(
        "| Data | Model | Seeds | Attack or not | By class | False alarms | Macro F1 | KDDTest-21 "
        "| int8 = float | CPU s | KB | Rows/s |"
    )
    for data, recipe, choices, seeds in RUNS:
        name = " ".join([recipe, *(f"{key}={value}" for key, value in choices.items())])
        for seed in range(seeds):
            if (key := f"{data}/{name}/{seed}") not in kept:
                kept[key] = run(arguments.folder, data, recipe, choices, seed)
                arguments.results.write_text(json.dumps(kept))
        results = [kept[f"{data}/{name}/{seed}"] for seed in range(seeds)]
        cells = [
            form.format(np.mean([result[key] for result in results])) if key in results[0] else ""
            for key, form in shown.items()
        ]
        print(f"| {data} | {name} | {seeds} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
