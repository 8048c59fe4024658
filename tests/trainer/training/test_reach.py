"""How far a label reaches in the fleet, from the agent's answer to the model that the agents run."""

import numpy as np
import pytest

from edgeids_trainer.store import undo, versions
from tests.builders import BOT, SCANNER, START, calling_home, flows, ordinary, sweep, together, unanswered

OTHER = "192.168.1.88"
SENSOR = "192.168.1.30"
C2 = "command-and-control"


def mqtt(host):
    return flows(120, gap=60, src=host, dst="198.51.100.7", dport=1883, src_bytes=700, dst_bytes=900)


def beacon(host=SENSOR, port=443, dst="203.0.113.99"):
    """So slow, and so like a sensor's uploads, that the flow model lets it pass."""
    rng = np.random.default_rng(0)
    sizes = {"src_packets": 21, "dst_packets": 7, "src_bytes": rng.integers(20_000, 22_000, 60), "dst_bytes": 700}
    return flows(60, gap=200, start=START + 3000 + 20 * rng.random(60), src=host, dst=dst, dport=port, **sizes)


def test_a_false_alarm_cures_other_devices_for_the_same_behaviour_and_service_only(fleet):
    gateway = fleet.add()
    label_id = fleet.label("benign", *gateway.play(calling_home()))
    fleet.settle()
    assert (fleet.state(label_id), gateway.version) == ("learnt", 2)
    assert gateway.offenders(calling_home(OTHER)) == set()
    assert gateway.offenders(calling_home(OTHER, port=4445)) == {OTHER}
    assert gateway.offenders(calling_home(OTHER, dst="203.0.113.67")) == {OTHER}
    assert gateway.offenders(unanswered(3000, gap=0.003, src=OTHER, dst="203.0.113.66", dport=4444)) == {OTHER}


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_sweep_carries_over_only_with_everywhere(fleet, everywhere):
    gateway = fleet.add()
    fleet.label("benign", *gateway.play(sweep()), everywhere=everywhere)
    fleet.settle()
    assert gateway.offenders(together(sweep(), sweep(OTHER))) == (set() if everywhere else {OTHER})
    assert gateway.offenders(sweep(SCANNER, port=445)) == {SCANNER}


def test_two_hundred_labels_take_one_retraining_and_blind_no_other_port(fleet):
    def habits(network, first_port):
        return together(
            *(calling_home(f"10.{network}.0.{n + 1}", port=first_port + 7 * n, dst=f"52.{n}.0.7") for n in range(200))
        )

    gateway = fleet.add(quieting=False)
    bots = gateway.offenders(habits(1, 30000))
    gateway.online = False
    label_ids = [fleet.label("benign", alert) for alert in gateway.play(habits(2, 2000))]
    gateway.online = True
    fleet.settle()
    assert len(bots) > 190 and len(label_ids) > 190 and len(versions.listing(fleet.store)) == 2
    assert {fleet.state(label_id) for label_id in label_ids} == {"learnt"}
    assert gateway.offenders(habits(2, 2000)) == set()
    assert len(gateway.offenders(habits(3, 30000))) == len(bots)


def test_a_beacon_on_a_shared_port_is_learnt_for_its_own_server(fleet):
    gateway = fleet.add()
    assert gateway.offenders(together(mqtt(SENSOR), beacon())) == set()
    fleet.label(C2, agent="gw", host=SENSOR)
    fleet.settle()
    assert gateway.offenders(together(beacon(OTHER), mqtt(SENSOR), beacon(BOT, dst="203.0.113.98"))) == {OTHER}


def test_a_missed_attack_trains_the_network_and_a_revocation_takes_it_out(fleet):
    gateway = fleet.add()
    assert gateway.offenders(together(mqtt(SENSOR), beacon(port=8443), ordinary(600))) == set()
    label_id = fleet.label(C2, agent="gw", host=SENSOR)
    fleet.settle()
    assert versions.current(fleet.store).labels[label_id].role == "network", fleet.progress(label_id)
    elsewhere = together(beacon(OTHER, 8443, "198.51.100.200"), mqtt(SENSOR), mqtt(BOT), ordinary(seed=1))
    assert gateway.offenders(elsewhere) == {OTHER}
    undo.revoke(fleet.store, label_id)
    fleet.exchange()
    assert gateway.offenders(beacon("192.168.1.89", 8443, "198.51.100.200")) == set()


@pytest.mark.parametrize("elsewhere", [False, True])
def test_reporting_what_the_fleet_ordinarily_does_is_rejected(fleet, elsewhere):
    gateway = fleet.add()
    others = together(*(mqtt(f"192.168.1.{40 + number}") for number in range(3)))
    gateway.play(mqtt(SENSOR) if elsewhere else together(mqtt(SENSOR), others))
    if elsewhere:
        other_site = fleet.add("other")
        other_site.play(others)
        other_site.learner.send_samples(now=True)
    label_id = fleet.label(C2, agent="gw", host=SENSOR, port=1883)
    fleet.settle()
    assert (fleet.state(label_id), fleet.version) == ("rejected", 1)
    assert "--everywhere" in fleet.progress(label_id)["note"]


def test_a_false_alarm_cannot_hide_a_confirmed_attack_until_that_is_revoked(fleet):
    gateway = fleet.add()
    first, second = gateway.play(together(calling_home(), calling_home(OTHER)))
    confirmed = fleet.label("right", first)
    false_alarm = fleet.label("benign", second)
    fleet.settle()
    assert fleet.state(false_alarm) == "rejected" and confirmed in fleet.progress(false_alarm)["note"]
    assert gateway.offenders(together(calling_home(), calling_home(OTHER))) == {first.host}
    undo.revoke(fleet.store, confirmed)
    fleet.settle()
    assert fleet.state(false_alarm) == "learnt"
