"""The gate, on candidates that are made by hand and not by training."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from edgeids_models.inference.corrections import Entry, with_entries
from edgeids_streams.protocol.messages import Scope
from edgeids_trainer.datasets.replay import flow_features
from edgeids_trainer.training import gate, kit
from edgeids_trainer.training.corrections import Correction
from edgeids_trainer.training.gate import Gate
from edgeids_trainer.training.probes import Model
from tests.builders import calling_home, ordinary, sweep

BUNDLE, KIT = kit.load("builtin")
BASE = Model(BUNDLE)
BLIND = Model(BUNDLE.changed(threshold=1.1))
FLAGS_EVERYTHING = Model(BUNDLE.changed(threshold=0.0))
C2 = "command-and-control"


def correction(traffic, word="benign", flagged_as=C2, name="label"):
    features = flow_features(traffic).take(slice(-20, None))
    scopes = [Scope(protocol_and_port=int(traffic.protocol_and_port[-1]), address=7, flagged_as=flagged_as)] * 20
    return Correction(name, word, features.to_message([word] * 20), scopes)


def with_entry(label, **changes):
    return Model(with_entries(BUNDLE, [msgspec.structs.replace(entry, **changes) for entry in label.reach.entries]))


def test_the_base_passes_against_itself_and_a_blind_or_noisy_model_does_not():
    assert gate.check_reference(BASE.scorer, BASE.scorer, KIT).refusal is None
    assert "reference attacks detected would go" in gate.check_reference(BASE.scorer, BLIND.scorer, KIT).refusal
    assert "benign rows flagged would go" in gate.check_reference(BASE.scorer, FLAGS_EVERYTHING.scorer, KIT).refusal


def test_an_entry_for_its_own_service_passes():
    label = correction(calling_home(count=60))
    judgement = Gate(BASE, BASE).review_entries(with_entry(label), [label], [])
    assert judgement.refusal is None and judgement.figures["corrections right"] == (0, 1)


@pytest.mark.parametrize(
    ("widened", "where"), [({"protocol_and_port": None}, "other ports"), ({"address": 0}, "other destinations")]
)
def test_spread_is_blamed_on_its_label(widened, where):
    label = correction(calling_home(count=60))
    assert where in Gate(BASE, BASE).review_entries(with_entry(label, **widened), [label], []).blamed["label"]


def test_a_behaviour_that_is_harmless_on_one_device_must_stay_flagged_on_others():
    auditor = correction(sweep(), flagged_as="scan")
    hides_sweeps = with_entries(BUNDLE, [Entry(label_id="x", verdict="benign", flagged_as="scan", address=7)])
    assert "on one device only" in Gate(BASE, BASE, [auditor]).review_network(Model(hides_sweeps), KIT, [], []).refusal


def test_an_earlier_correction_must_still_hold():
    earlier = correction(calling_home(count=60), name="first")
    assert "earlier label first" in Gate(BASE, with_entry(earlier)).review_network(BASE, KIT, [], [earlier]).refusal


def test_a_label_that_the_network_has_not_learnt_is_blamed():
    missed = correction(ordinary(), "flood", flagged_as="")
    assert "right on only 0%" in Gate(BASE, BASE).review_network(BASE, KIT, [missed], []).blamed["label"]


def test_the_groups_ordinary_samples_and_the_hosts_other_conversations_must_stay_unflagged():
    rows = flow_features(ordinary())
    missed = replace(correction(calling_home(count=60), C2), ordinary=rows.to_message(["benign"] * len(rows)))
    judgement = Gate(BASE, BASE).review_network(FLAGS_EVERYTHING, KIT, [missed], [], rows)
    assert "ordinary samples flagged would go" in judgement.refusal
    assert "other conversations" in judgement.blamed["label"]
    assert np.isclose(judgement.figures["the group's ordinary samples flagged"][1], 1)


def test_the_figures_before_are_the_running_models_and_not_the_bases():
    running = Model(BUNDLE.changed({"note": b"another part"}, threshold=1.1))
    before, after = Gate(BASE, running).review_network(BASE, KIT, [], []).figures["reference attacks detected"]
    assert before == 0 and after > 0.5
