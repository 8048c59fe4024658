"""The Python interface gives what the commands give."""

import json
import pickle
import sys

import numpy as np
import pytest

import edgeids
from tests.builders import ordinary, sweep, together, zeek_json
from tests.services import processes


@pytest.fixture
def log(tmp_path):
    (tmp_path / "conn.log").write_bytes(zeek_json(together(sweep(), sweep("fd00::66", prefix="fd00::"), ordinary())))
    return tmp_path / "conn.log"


def printed(*words):
    return [json.loads(line) for line in processes.edgeids(*words).stdout.splitlines()]


def test_files_columns_and_frames_all_give_the_command_s_alerts_and_verdicts(log):
    reasons = {line["src_ip"]: line["alert"]["metadata"]["reason"][0] for line in printed("scan", log)}
    verdicts = printed("scan", log, "--verdicts")
    model = pickle.loads(pickle.dumps(edgeids.load()))
    assert len(reasons) == 2
    for source in (log, [str(log)], edgeids.read(log), edgeids.read_frame(log)):
        assert {alert.host: alert.reason for alert in edgeids.scan(source, model=model)} == reasons
        predictions = model.predict(source)
        assert predictions.label.tolist() == [line["label"] for line in verdicts]
        np.testing.assert_allclose(predictions.score, [line["score"] for line in verdicts], atol=1e-4)


def test_no_flows_give_empty_results(log):
    none = edgeids.read_frame(log)[:0]
    assert edgeids.scan(none) == []
    assert edgeids.load().predict(none).probabilities.shape == (0, 5)
    assert {len(column) for column in edgeids.features(none).values()} == {0}


@pytest.mark.parametrize(
    ("name", "value"), [("src", "nowhere"), ("dport", 70_000), ("src_bytes", np.nan), ("duration", -1), ("state", "?")]
)
def test_a_wrong_value_is_refused_by_its_column_s_name(log, name, value):
    with pytest.raises(edgeids.UserError, match=f"the column '{name}'"):
        edgeids.scan(edgeids.read_frame(log).assign(**{name: value}))


def test_a_saved_model_has_its_kit_and_an_unknown_option_is_refused(log, tmp_path):
    edgeids.load().save(tmp_path / "copy.bundle")
    assert (tmp_path / "copy.bundle.kit").stat().st_size > 0
    assert edgeids.load(tmp_path / "copy.bundle").inputs == edgeids.load().inputs
    with pytest.raises(edgeids.UserError, match="recipe is one of default, "):
        edgeids.train(log, recipe="forest")


def test_it_needs_no_heavy_library_and_names_the_extra_that_the_estimators_need(log):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "sklearn", "scipy", "pandas", "threadpoolctl"]))
import edgeids
print(len(edgeids.scan(edgeids.read({str(log)!r}))))
edgeids.DefaultClassifier
"""
    ran = processes.run(sys.executable, "-c", script, check=False, cwd=processes.ROOT / "python")
    assert ran.stdout == "2\n"
    assert "needs the `trainer` extra" in ran.stderr
