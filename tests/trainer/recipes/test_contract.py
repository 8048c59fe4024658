"""One contract for every recipe."""

import json

import numpy as np
import pytest

from edgeids_models.bundle import AUTOENCODER, CENTRES, NOVELTY, Bundle
from edgeids_models.features.matrix import Features
from edgeids_models.inference.centroids import Centroids
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.algorithms import density_peaks
from edgeids_trainer.algorithms.novelty import with_more_normal_rows
from edgeids_trainer.datasets import examples
from edgeids_trainer.datasets.flow_examples import from_flows
from edgeids_trainer.options import RECIPES, Options
from edgeids_trainer.recipes.fruitfly_ae import fruit_fly_search
from edgeids_trainer.training.kit import Kit, LabelledRows
from edgeids_trainer.training.retraining import FineTuningSettings, refit_novelty, retrain
from edgeids_trainer.training.train import train
from tests.builders import SCANNER, csv_text, ordinary, pipeline, read, sweep, table, together
from tests.services.processes import edgeids


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    def made(seed):
        (path := tmp_path_factory.mktemp("tables") / "rows.csv").write_text(csv_text(table(seed=seed)))
        return examples.from_tables([read(path, Problems())])

    return made(0), made(1)


@pytest.fixture(scope="module")
def sites():
    return from_flows([], 25, seed=0)


def quick(recipe, **more):
    return Options(recipe, **{"epochs": 25 if recipe == "dbn" else 8, "search": 1, "width": 4} | more)


@pytest.mark.parametrize("recipe", RECIPES)
class TestEveryRecipe:
    def test_on_a_table(self, recipe, tables):
        learn, test = tables
        made, kit = train(learn, quick(recipe))
        bundle = Bundle.parse(made.to_bytes())
        verdicts = Scorer(bundle)(test.features).label
        assert "id" not in bundle.manifest.encoder.names and len(made.to_bytes()) < 1_000_000
        assert (verdicts == test.label).mean() > 0.97
        kit = Kit.parse(kit.to_bytes(bundle), bundle)
        assert (verdicts == Scorer(bundle, kit.model.network())(test.features).label).mean() >= 0.995

        odd = {"size": np.array([np.inf, np.nan, -1.0]), "rate": np.array([0.2, np.nan, -np.inf]), "noise": np.zeros(3)}
        odd = Features.of_rows(Rows(odd | {"service": np.array(["unheard of", "", "web"], object)}, np.full(3, "")))
        assert np.isfinite(Scorer(bundle)(odd).score).all()

        # A new kind of row is learnt from corrections, and the old ones are not forgotten.
        quantized = Scorer(bundle).encode(test.features)
        chosen = (test.label == 0) & (test.features["noise"] > 89)
        taught, _ = retrain(
            bundle, kit, FineTuningSettings([LabelledRows(quantized[:, chosen], np.full(chosen.sum(), 2))] * 30)
        )
        after = Scorer(taught).predict(quantized).label
        assert (after[chosen] == 2).mean() > 0.5 and (after == test.label)[test.features["noise"] < 60].mean() > 0.9

    def test_on_flows(self, recipe, sites, tmp_path):
        (tmp_path / "bundle").write_bytes(train(sites, quick(recipe, epochs=6, width=8))[0].to_bytes())
        events = pipeline(model=str(tmp_path / "bundle")).process(together(sweep(), ordinary())).events
        assert [(event.incident.host, event.incident.class_name) for event in events] == [(SCANNER, "scan")]


def test_the_same_seed_gives_the_same_bundle_in_another_process(table_bundle, tmp_path):
    def trained(seed):
        return train(
            examples.from_tables([read(table_bundle.with_name("train.csv"))]), Options("mdpca-dbn", seed, epochs=15)
        )[0].to_bytes()

    assert trained(0) == table_bundle.read_bytes() != trained(1)


@pytest.mark.parametrize(("method", "part"), [(None, NOVELTY), ("autoencoder", AUTOENCODER)])
def test_novelty_keeps_to_its_budget_flags_what_no_class_covers_and_takes_corrections(tables, method, part):
    learn, test = tables
    bundle, _ = train(learn, quick("default", false_alarm_rate=0.05, novelty=method, epochs=2))
    scorer = Scorer(Bundle.parse(bundle.to_bytes()))
    assert {AUTOENCODER, NOVELTY} & set(bundle.parts) == {part}
    assert 0.005 < scorer(test.features).novel[test.label == 0].mean() < 0.12
    strange = test.features.take(np.flatnonzero(test.label == 0))
    strange.categoricals["service"][:] = "unheard of"
    assert scorer(strange).novel.mean() > 0.9

    rng = np.random.default_rng(0)
    corrected = with_more_normal_rows(bundle, scorer.encode(strange), rng)
    assert Scorer(corrected)(strange).novel.mean() < 0.1
    refitted = refit_novelty(bundle, scorer.encode(strange), None, rng)
    assert set(refitted.parts) == set(bundle.parts)
    assert Scorer(refitted)(strange).novel.mean() < 0.12


def test_fruitfly_ae_fills_an_empty_category(tables):
    learn, test = (part.take(np.arange(len(part))) for part in tables)
    for part in (learn, test):
        part.features.categoricals["service"] = np.array(["web", "dns", "mail"], object)[part.label]
    learn.features.categoricals["service"][::2] = ""
    scorer = Scorer(train(learn, quick("fruitfly-ae", epochs=1, hidden=(8,)))[0])
    whole = scorer.encode(test.features)
    test.features.categoricals["service"][:] = ""
    assert (scorer.encode(test.features) == whole).all(axis=0).mean() > 0.95


def test_evaluate_prints_figures_and_writes_a_page_that_stands_alone(table_bundle, tmp_path):
    rows = table(seed=2)
    rows[0]["label"] = "<script>"
    (tmp_path / "test.csv").write_text(csv_text(rows, ";"))
    words = ["evaluate", tmp_path / "test.csv", "--model", table_bundle]
    assert json.loads(edgeids(*words, "--json").stdout)["accuracy"] > 0.97
    assert "Confusion matrix" in edgeids(*words, "--report", tmp_path / "page.html").stdout
    page = (tmp_path / "page.html").read_text()
    assert all(part in page for part in ("ROC curve", "Precision and recall", "decision graph", "Float against int8"))
    assert "<script>" not in page and "http" not in page.replace("base64,", "\0").split("\0")[0]


def test_fuzzy_rules_are_shown_in_words(tables, tmp_path):
    (tmp_path / "bundle").write_bytes(train(tables[0], quick("anfis-resnet", epochs=1))[0].to_bytes())
    assert "rule 1: IF size is" in edgeids("models", "show", tmp_path / "bundle").stdout


def test_the_fruit_flies_move_towards_the_smell_within_their_budget():
    tried = []
    found = fruit_fly_search(lambda fly: tried.append(fly) or -abs(fly[0] - 150), 24, np.random.default_rng(0))
    assert len(tried) == 24 and abs(found[0] - 150) < 20


def test_mdpca_dbn_on_nsl_kdd_keeps_its_verdicts_through_int8_and_condensing(data, monkeypatch):
    seen, cluster = [], density_peaks.cluster
    monkeypatch.setattr(
        density_peaks, "cluster", lambda points, *rest: seen.append((points, cluster(points, *rest))) or seen[0][1]
    )
    learn, test = (
        examples.from_tables([read(data / f"nsl-kdd/{name}.txt.gz")]) for name in ("KDDTrain+_20Percent", "KDDTest+")
    )
    bundle, kit = train(learn, Options("mdpca-dbn"))
    scorer = Scorer(bundle)
    verdicts = scorer(test.features).label
    assert ((verdicts > 0) == (test.label > 0)).mean() > 0.76 and bundle.arrays(CENTRES)["cluster"].max() == 1
    # About 99.6% agree. Another processor's rounding trains another model, so the limit leaves room.
    assert (verdicts == Scorer(bundle, kit.model.network())(test.features).label).mean() >= 0.99
    scorer._clusters = Centroids(np.rint(seen[0][0] * 255 - 128), seen[0][1].member)
    agreement = (verdicts == scorer(test.features).label).mean()
    print(f"condensed against exact: {agreement:.4%}")
    assert agreement >= 0.995
