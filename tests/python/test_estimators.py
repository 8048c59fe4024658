"""The recipes as scikit-learn estimators. The recipes' own contract is in tests/trainer/recipes."""

import pickle
from dataclasses import fields

import numpy as np
import pandas
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import edgeids
from edgeids.estimators import RecipeClassifier
from edgeids_trainer.options import RECIPES, Options
from tests.builders import SCANNER, csv_text, ordinary, sweep, table, together, zeek_json


def quick(**parameters):
    return edgeids.DtPcaDnnClassifier(epochs=5, scaling="log", **parameters)


def test_each_recipe_has_an_estimator_and_each_option_a_parameter():
    estimators = [getattr(edgeids, kind.__name__)(epochs=3) for kind in RecipeClassifier.__subclasses__()]
    assert tuple(estimator.recipe for estimator in estimators) == RECIPES
    assert all(is_classifier(estimator) and clone(estimator).epochs == 3 for estimator in estimators)
    parameters = {name for estimator in estimators for name in estimator.get_params()}
    assert {field.name for field in fields(Options)} - parameters == {"recipe", "seed"}
    with pytest.raises(NotFittedError):
        estimators[0].predict([[1]])


def test_a_frame_trains_the_model_that_its_file_trains_and_its_answers_are_left_out(tmp_path):
    rows = [row | {"Kind": row["label"].upper(), "label": row["label"].replace("normal", "OK")} for row in table()]
    (tmp_path / "rows.csv").write_text(csv_text(rows))
    X = pandas.read_csv(tmp_path / "rows.csv")
    with pytest.raises(ValueError, match="set benign_label"):
        quick().fit(X, X["label"])
    with pytest.warns(UserWarning, match=r"label \(named as a label\), id .*, kind \(gives the label away\)"):
        estimator = pickle.loads(pickle.dumps(quick(benign_label="OK").fit(X, X["label"])))
    assert estimator.score(X, X["label"]) > 0.97
    from_file = edgeids.train(tmp_path / "rows.csv", recipe="dt-pca-dnn", epochs=5, scaling="log", benign_labels="OK")
    np.testing.assert_allclose(estimator.predict_proba(X), from_file.predict(X).probabilities, atol=1e-6)


def test_an_array_with_numbered_classes_and_empty_cells():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    X = rng.normal(2 * y[:, None], 0.7, (400, 4))
    X[::9, 0] = np.nan
    estimator = quick(benign_label=2).fit(X, y)
    assert estimator.model_.classes == ("benign", "0", "1")
    assert estimator.score(X, y) > 0.9
    assert (estimator.predict_proba(X).argmax(axis=1) == y).mean() > 0.9
    with pytest.raises(ValueError, match="X has 3 features"):
        estimator.predict(X[:, :3])


def test_the_features_of_flows_give_a_bundle_that_scans_flows(tmp_path):
    (tmp_path / "conn.log").write_bytes(zeek_json(together(sweep(), ordinary())))
    y = np.where(edgeids.read(tmp_path / "conn.log")["src"] == SCANNER, "scan", "benign")
    quick().fit(edgeids.features(tmp_path / "conn.log"), y).export(tmp_path / "flows.bundle")
    alerts = edgeids.scan(tmp_path / "conn.log", model=tmp_path / "flows.bundle")
    assert [(alert.host, alert.class_name) for alert in alerts] == [(SCANNER, "scan")]
