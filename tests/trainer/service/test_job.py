"""Corrections, the gate and the store, with the retraining job run in this process."""

import json
import time

import numpy as np
import pytest

from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.messages import Feedback, Samples
from edgeids_trainer.datasets import simulator
from edgeids_trainer.datasets.replay import flow_features
from edgeids_trainer.service.job import Job
from edgeids_trainer.store import answers, imports, label_progress, labels, samples, undo, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.label_requests import LabelRequest, give
from tests.builders import (
    METER,
    START,
    calling_home,
    flows,
    incidents,
    meter,
    ordinary,
    read,
    sweep,
    together,
    zeek_json,
)
from tests.services.processes import edgeids

BUILTIN = Scorer(Bundle.load("builtin"))


@pytest.fixture
def store(tmp_path):
    made = Store(tmp_path, create=True)
    imports.start_from(made, "builtin")
    return made


def flagged(traffic, count=20, scorer=BUILTIN):
    features = flow_features(traffic)
    rows = np.flatnonzero(scorer(features).label)
    return features.take(rows[:: -(-len(rows) // count)])


def correct(store, features, word="benign"):
    label_id = give(store, LabelRequest(label=word, agent="gw", host=METER))
    rows = features.to_message([word] * len(features))
    answers.take_feedback(store, "gw", Feedback(group="default", model_version=1, label_id=label_id, rows=rows), False)
    return label_id


def retrained(store, cause="corrections"):
    Job(store, cause).run()
    return Scorer(versions.current(store).bundle)


def share(scorer, traffic):
    return (scorer(flow_features(traffic)).label > 0).mean()


def test_a_correction_is_learnt_narrowly_and_unlearnt_when_revoked(store):
    label_id = correct(store, flagged(meter()))
    scorer = retrained(store)
    assert label_progress.find(store, label_id)["used_in"] == 2
    assert share(scorer, meter(2000)) < 0.05 and share(scorer, meter(dport=7071)) > 0.8
    undo.revoke(store, label_id)
    assert share(retrained(store), meter()) > 0.8


def test_a_missed_attack_is_learnt(store):
    quiet = flows(60, gap=200, dport=8883, src_packets=9, dst_packets=7, src_bytes=4000, dst_bytes=700)
    assert share(BUILTIN, quiet) < 0.1
    correct(store, flow_features(quiet), "command-and-control")
    scorer = retrained(store)
    assert share(scorer, quiet) > 0.8 and share(scorer, ordinary()) < 0.02


def test_calling_real_command_and_control_benign_is_refused_and_holds_up_no_other_label(store, data):
    bad = correct(store, flagged(read(data / "captures/attacks/iot23-8-1.csv.gz")))
    good = correct(store, flagged(meter()))
    retrained(store)
    assert [label_progress.find(store, one)["state"] for one in (bad, good)] == ["rejected", "learnt"]
    assert (
        "command-and-control" in label_progress.find(store, bad)["note"]
        or "held-out" in label_progress.find(store, bad)["note"]
    )
    assert share(Scorer(versions.current(store).bundle), read(data / "captures/attacks/iot23-8-1.csv.gz")) > 0.78


@pytest.mark.parametrize("lies", ["every attack", "one port"])
def test_ten_thousand_false_rows_from_one_agent_blind_nothing(store, lies):
    refused = 0
    for at in range(40):
        traffic = simulator.site(5, at) if lies == "every attack" else sweep(count=300, gap=0.01 * (at + 1) ** 2)
        features = flagged(traffic, 300)
        features = features.take(np.arange(250) % len(features))
        try:
            answers.take_feedback(
                store,
                "gw",
                Feedback(group="default", model_version=1, rows=features.to_message(["benign"] * 250)),
                True,
            )
        except ValueError:
            refused += 1
    assert retrained(store).manifest.version == 1 and refused > 10
    assert "detected" in versions.listing(store)[0]["refusal"]


def test_feedback_must_match_its_label_and_its_agent(store):
    label_id, features = give(store, LabelRequest(label="scan", agent="gw", host=METER)), flagged(meter())
    for agent, word in (("gw", "benign"), ("other", "scan")):
        feedback = Feedback(
            group="default", model_version=1, label_id=label_id, rows=features.to_message([word] * len(features))
        )
        with pytest.raises(ValueError):
            answers.take_feedback(store, agent, feedback, True)
    assert labels.pending(store, 1) == 0


def test_samples_fit_novelty_and_never_the_classifier(store):
    features = flow_features(together(ordinary(1500), calling_home(count=300)))
    for at in (0, 900, 0):
        rows = features.take(slice(at, at + 900)).to_message(["benign"] * 900)
        samples.add(store, "gw", Samples(group="default", model_version=1, rows=rows, reasons=["ordinary"] * 900))
    assert 1700 < store.value("SELECT count(*) FROM samples") <= 1800
    bundle = retrained(store, "the period").bundle
    assert bundle.manifest.novelty_threshold < BUILTIN.manifest.novelty_threshold / 2
    assert bundle.parts["network.tflite"] == BUILTIN.bundle.parts["network.tflite"]

    samples.prune(store, rows=400, days=1)
    assert store.value("SELECT count(*) FROM samples") == 100
    store.run("UPDATE samples SET received = ?", time.time() - 2 * 86400)
    samples.prune(store, rows=400, days=1)
    assert store.value("SELECT count(*) FROM samples") == store.value("PRAGMA freelist_count") == 0


def test_train_from_builtin_fits_novelty_to_a_site_but_not_to_its_attacks(tmp_path):
    (tmp_path / "site.log").write_bytes(zeek_json(together(ordinary(3000), sweep(count=900))))
    edgeids("train", tmp_path / "site.log", "--from", "builtin", "-o", tmp_path / "site.bundle")
    later = START + 9000
    leak = flows(
        80,
        gap=40,
        start=later,
        dst="198.51.100.7",
        dport=993,
        src_packets=900,
        src_bytes=1.2e6 + 9e4 * np.arange(80),
        dst_packets=400,
        dst_bytes=21000,
        duration=9,
    )
    model = str(tmp_path / "site.bundle")
    assert incidents(together(ordinary(3000, seed=1), leak)) == []
    assert [found.class_name for found in incidents(together(ordinary(6000, seed=1), leak), model=model)] == ["anomaly"]
    assert [found.class_name for found in incidents(sweep(), model=model)] == ["scan"]
    (tmp_path / "leak.log").write_bytes(zeek_json(leak))
    verdict = json.loads(edgeids("scan", tmp_path / "leak.log", "--model", model, "--verdicts").stdout.splitlines()[-1])
    assert verdict["novel"] and verdict["label"] != "benign"
