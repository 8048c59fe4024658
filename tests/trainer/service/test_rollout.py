"""A candidate runs in shadow on a few gateways before the rest get it."""

import pytest

from edgeids_models.bundle import Bundle
from edgeids_streams.protocol.messages import Status
from edgeids_trainer.service import duplicates
from edgeids_trainer.service.job import Job
from edgeids_trainer.store import agents, trials, undo, versions
from tests.builders import calling_home, ordinary, together

BUILTIN = Bundle.load("builtin")
BAD_MODELS = {
    "ordinary rows": BUILTIN.changed(novelty_threshold=0.0),
    "simulated attack flows": BUILTIN.changed(threshold=1.1, novelty_threshold=None),
}


def busy_gateways(fleet, count):
    gateways = [fleet.add(f"gw{number}") for number in range(count)]
    for gateway in gateways:
        gateway.play(ordinary())
    fleet.exchange()
    return gateways


def in_shadow(gateways):
    return [gateway for gateway in gateways if gateway.learner.status().trial]


@pytest.mark.parametrize("reason", BAD_MODELS)
def test_a_bad_model_published_by_hand_is_withdrawn_and_runs_nowhere(fleet, reason):
    gateways = busy_gateways(fleet, 10)
    fleet.publish_by_hand(BAD_MODELS[reason])
    fleet.settle()
    model = versions.listing(fleet.store)[0]
    assert model["stage"] == "withdrawn" and reason in model["refusal"]
    assert len(trials.load(fleet.store, 2).gateways) <= 2
    assert {gateway.version for gateway in gateways} == {1} and not in_shadow(gateways)


def test_a_good_candidate_goes_to_all_after_its_trial_and_a_newcomer_gets_the_stable_model(fleet):
    gateways = busy_gateways(fleet, 3)
    fleet.publish_by_hand(BUILTIN, skip_trial=True)
    label_id = fleet.label("benign", *gateways[0].play(calling_home()))
    Job(fleet.store, "corrections").run()
    fleet.exchange()
    gateways.append(fleet.add("newcomer"))
    assert fleet.state(label_id) == "on trial"
    assert len(in_shadow(gateways)) == 1 and {gateway.version for gateway in gateways} == {2}
    fleet.wait(trials.DEFAULT_SECONDS + 1)
    assert {gateway.version for gateway in gateways} == {3} and not in_shadow(gateways)
    assert fleet.state(label_id) == "learnt"


def test_the_flows_that_a_label_cures_on_other_gateways_do_not_count_as_missed(fleet):
    gateways = busy_gateways(fleet, 2)
    alerts = [gateway.play(together(calling_home(count=200), ordinary())) for gateway in gateways]
    gateways[1].play(ordinary())
    fleet.label("benign", *alerts[0])
    fleet.settle()
    assert trials.load(fleet.store, 2).gateways == ["gw1"]
    assert gateways[1].version == 2 and gateways[1].offenders(calling_home()) == set()


def test_with_one_gateway_nothing_waits(fleet):
    (gateway,) = busy_gateways(fleet, 1)
    assert fleet.publish_by_hand(BUILTIN) == gateway.version == 2


def test_a_trial_waits_for_a_report_and_moves_on_from_a_gateway_that_gives_none(fleet):
    gateways = busy_gateways(fleet, 2)
    gateways[0].online = False
    fleet.publish_by_hand(BUILTIN)
    fleet.wait(trials.DEFAULT_SECONDS + 1)
    assert trials.load(fleet.store, 2).gateways == ["gw0"] and fleet.version == 1
    fleet.settle()
    assert trials.load(fleet.store, 2).gateways == ["gw1"] and gateways[1].version == 2


@pytest.mark.parametrize("take_back", [undo.revoke, lambda store, _: undo.roll_back(store)])
def test_a_label_taken_back_during_its_trial_is_never_published(fleet, take_back):
    gateways = busy_gateways(fleet, 2)
    label_id = fleet.label("benign", *gateways[0].play(calling_home()))
    Job(fleet.store, "corrections").run()
    fleet.exchange()
    take_back(fleet.store, label_id)
    fleet.settle()
    assert versions.find(fleet.store, 2).stage == "withdrawn" and not in_shadow(gateways)
    assert all(gateway.offenders(calling_home()) for gateway in gateways)


def test_two_agents_with_one_name_are_named_and_a_restart_is_not(fleet):
    def report(instance, time):
        agents.record_status(fleet.store, "pi", Status(model_version=1, instance=instance, time=time))
        return duplicates.check(fleet.store)

    assert report("first", 1) == report("restarted", 2) == report("first", 1) == report("restarted", 3) == []
    (alert,) = report("first", 4)
    assert "two agents have the name pi" in alert.reason
    assert agents.listing(fleet.store, 1)[0]["duplicate"]
    fleet.store.run("UPDATE agents SET duplicate_seen = 0")
    assert [(later.alert_id, later.state) for later in duplicates.check(fleet.store)] == [(alert.alert_id, "closed")]
