"""Revoking and rolling back, each case by itself. test_undo_properties.py tries them in any order."""

import pytest

from edgeids_models.inference.corrections import entries_of
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import imports, label_progress, labels, undo, versions
from tests.builders import BOT, calling_home


def learn(fleet, port):
    label_id = fleet.label("benign", *fleet.gateways["gw"].play(calling_home(port=port)))
    fleet.settle()
    return label_id


def held(fleet):
    return {entry.label_id for entry in entries_of(versions.current(fleet.store).bundle)}


def test_a_revocation_needs_no_retraining_and_keeps_the_other_labels(fleet):
    gateway = fleet.add()
    first, second = learn(fleet, 5001), learn(fleet, 5002)
    undo.revoke(fleet.store, first)
    fleet.exchange()
    assert held(fleet) == {second} and gateway.version == 4
    assert gateway.offenders(calling_home(port=5001)) == {BOT}


def test_default_rollbacks_go_further_back_and_can_be_undone(fleet):
    gateway = fleet.add()
    first, second = learn(fleet, 5001), learn(fleet, 5002)
    undo.roll_back(fleet.store)
    assert held(fleet) == {first}
    undo.roll_back(fleet.store)
    fleet.settle()
    assert held(fleet) == set() and gateway.offenders(calling_home(port=5002)) == {BOT}
    with pytest.raises(UserError, match="no earlier model"):
        undo.roll_back(fleet.store)

    undo.roll_back(fleet.store, 3)
    third = learn(fleet, 5003)
    assert held(fleet) == gateway.suppression.standing == {first, second, third}


def test_a_rollback_does_not_revive_a_revoked_label(fleet):
    fleet.add()
    first, second = learn(fleet, 5001), learn(fleet, 5002)
    undo.revoke(fleet.store, first)
    undo.roll_back(fleet.store, 3)
    assert held(fleet) == {second} and fleet.state(first) == "revoked"


def test_a_rollback_leaves_confirmations_alone(fleet):
    gateway = fleet.add()
    learn(fleet, 5001)
    confirmed = fleet.label("right", *gateway.play(calling_home()))
    fleet.settle()
    undo.roll_back(fleet.store)
    fleet.settle()
    assert fleet.state(confirmed) == "learnt"


def test_a_model_published_by_hand_keeps_the_standing_labels_and_revives_no_other(fleet):
    fleet.add()
    first, second = learn(fleet, 5001), learn(fleet, 5002)
    exported = fleet.folder / "exported.bundle"
    exported.write_bytes(versions.current(fleet.store).bundle.to_bytes())
    undo.revoke(fleet.store, first)
    for path in ("builtin", str(exported)):
        imports.publish(fleet.store, path)
        assert held(fleet) == {second}


def test_pruning_keeps_the_models_and_labels_that_are_needed(fleet, monkeypatch):
    monkeypatch.setattr(labels, "MAX_ENDED", 0)
    fleet.add()
    label_id = learn(fleet, 5001)
    for _ in range(versions.MAX_KEPT + 5):
        versions.refuse(fleet.store, "corrections", "it crashed", {}, {})
        undo.roll_back(fleet.store, fleet.version)
    versions.prune(fleet.store)
    labels.prune(fleet.store)
    assert len(versions.listing(fleet.store)) == 2 * versions.MAX_KEPT + 1
    assert [label["id"] for label in label_progress.listing(fleet.store)] == [label_id]
    undo.roll_back(fleet.store)
    assert held(fleet) == set()


def test_a_label_whose_answer_was_lost_is_answered_again(fleet):
    gateway = fleet.add()
    (alert,) = gateway.play(calling_home())
    gateway.online = False
    label_id = fleet.label("benign", alert)
    gateway.online = True
    fleet.exchange(lose="answers")
    assert fleet.state(label_id) == "waiting"
    fleet.wait(30)
    assert fleet.state(label_id) == "taken"
