"""Which models an agent takes."""

import pytest

from edgeids_models import signing
from edgeids_models.bundle import Bundle
from edgeids_streams.protocol.topics import LABELS, MODELS
from edgeids_trainer.keys import signing_key
from edgeids_trainer.store import undo
from tests.builders import BOT, calling_home, ordinary, together

BUILTIN = Bundle.load("builtin")
BLIND = BUILTIN.changed(threshold=1.1, novelty_threshold=None)
FLAGS_EVERYTHING = BUILTIN.changed(threshold=0.0)


def test_a_model_that_would_flag_ordinary_rows_is_declined(fleet):
    gateway = fleet.add()
    gateway.play(ordinary())
    fleet.publish_by_hand(FLAGS_EVERYTHING)
    assert gateway.version == 1
    assert gateway.updates.declined.startswith("version 2 would flag")


@pytest.mark.parametrize("missed_the_rollback", [False, True])
def test_a_rollback_and_what_follows_it_are_taken_though_recent_rows_are_mostly_the_attack(fleet, missed_the_rollback):
    gateway = fleet.add()
    fleet.publish_by_hand(BLIND)
    assert gateway.offenders(together(calling_home(count=300), ordinary(30))) == set()
    gateway.online = not missed_the_rollback
    undo.roll_back(fleet.store)
    fleet.exchange()
    gateway.incoming.clear()
    gateway.online = True
    assert fleet.publish_by_hand(BUILTIN) == gateway.version == 4
    assert gateway.offenders(calling_home()) == {BOT}


def test_a_label_is_not_learnt_while_its_gateway_declines_the_model(fleet):
    gateway = fleet.add()
    gateway.play(ordinary())
    fleet.publish_by_hand(FLAGS_EVERYTHING)
    label_id = fleet.label("benign", *gateway.play(calling_home()))
    fleet.settle()
    assert fleet.state(label_id) == "published"
    assert "still runs version 1: version 3 would flag" in fleet.progress(label_id)["note"]


def test_a_pinned_agent_gets_its_version_though_it_is_not_the_latest(fleet):
    for _ in range(3):
        fleet.publish_by_hand(BUILTIN)
    gateway = fleet.add(pin=3)
    assert (gateway.version, gateway.updates.declined) == (3, None)
    gateway.restart()
    assert gateway.version == 3


def test_a_pinned_agent_says_that_it_cannot_have_its_version(fleet):
    gateway = fleet.add(pin=7)
    assert gateway.updates.declined == "this agent is pinned to version 7, which it does not have, so it runs version 1"


def test_a_candidate_cannot_be_passed_off_as_a_published_model(fleet):
    gateway = fleet.add()
    candidate = signing.sign(
        signing_key(fleet.store.folder), signing.trial_purpose("gw"), BLIND.changed(version=2).to_bytes()
    )
    gateway.incoming += [(MODELS, candidate), (LABELS, candidate)]
    gateway.receive()
    assert gateway.version == 1 and gateway.learner.status().trial.version == 2
    assert gateway.offenders(calling_home()) == {BOT}


def test_a_damaged_model_file_falls_back_on_the_one_before(fleet):
    gateway = fleet.add()
    fleet.publish_by_hand(BUILTIN)
    fleet.publish_by_hand(BUILTIN)
    (gateway.folder / "model.signed").write_bytes(b"damaged")
    gateway.restart()
    assert gateway.version == 2
    fleet.exchange()
    assert gateway.version == 3
