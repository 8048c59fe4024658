"""Labels on what the companion models flag or miss, from the agent's answer to the bundle that agents run."""

import base64
import random

import pytest

from edgeids_agent.detectors.beacons import BeaconDetector
from edgeids_agent.detectors.dns import DnsTunnelDetector
from edgeids_models.bundle import Bundle
from edgeids_models.companions import BEACONS, DNS_TUNNELS
from edgeids_trainer.fleet import staging
from edgeids_trainer.store import samples, undo, versions
from tests.agent.detectors.quiet_traffic import CAMERA, TXT, check_ins, encoded_names, lookups, pieces

OTHER = "192.168.1.88"
BUILTIN = Bundle.load("builtin")
NO_FLOW_MODEL = BUILTIN.changed(threshold=1.1, novelty_threshold=None)


@pytest.fixture
def gateway(fleet):
    added = fleet.add(detectors=(BeaconDetector, DnsTunnelDetector))
    fleet.publish_by_hand(NO_FLOW_MODEL)
    added.take(lookups(["api.cameramaker.com"], answers=["198.51.100.1"]))
    return added


def beacon(host=CAMERA, **given):
    return check_ins(**{"src": host, "dport": 7443} | given)


def tunnel(host=CAMERA, domain="t.quietpipe.net", count=60):
    return lookups(encoded_names(count, 100, domain), client=host, query_type=TXT)


def hashes(host, domain, seed=0):
    """What a CDN's names look like, so no tunnel to the built-in model."""
    rng = random.Random(seed)
    return lookups([f"{rng.randbytes(16).hex()}.img.{domain}" for _ in range(100)], gap=20, client=host)


def words(host, domain):
    """A tunnel that spells its data in words, which the built-in model has never seen."""
    rng = random.Random(domain)
    vocabulary = "river stone window garden yellow market silver animal bridge winter letter forest".split()
    names = [f"{'-'.join(rng.choices(vocabulary, k=5))}.{domain}" for _ in range(100)]
    return lookups(names, gap=0.2, client=host)


def test_a_false_beacon_is_cured_on_other_devices_for_its_own_server_only(fleet, gateway):
    label_id = fleet.label("benign", gateway.take(beacon())[0])
    fleet.settle()
    assert fleet.state(label_id) == "learnt"
    assert not gateway.take(beacon(OTHER))
    assert gateway.take(beacon("192.168.1.89", dst="203.0.113.78"))


def test_a_false_tunnel_is_cured_for_its_own_domain_only(fleet, gateway):
    fleet.label("benign", gateway.take(tunnel())[0])
    assert gateway.take(tunnel(domain="t.otherpipe.net"))
    fleet.settle()
    assert not gateway.take(tunnel(OTHER))
    assert gateway.take(tunnel(OTHER, "t.otherpipe.net"))


@pytest.mark.parametrize("attack", [beacon(count=300), tunnel(count=300)], ids=["beacon", "tunnel"])
def test_after_a_revocation_the_very_next_record_alerts_again(fleet, gateway, attack):
    begins, goes_on, *_ = pieces(attack, 280)
    first, second, *_ = pieces(goes_on, 1)
    alert = gateway.take(begins)[0]
    label_id = fleet.label("benign", alert)
    fleet.settle()
    assert not gateway.take(first)
    undo.revoke(fleet.store, label_id)
    fleet.exchange()
    assert [(again.class_name, again.host) for again in gateway.take(second)] == [(alert.class_name, CAMERA)]


def test_a_false_alarm_cannot_hide_a_confirmed_tunnel(fleet, gateway):
    confirmed = fleet.label("right", gateway.take(tunnel())[0])
    false_alarm = fleet.label("benign", gateway.take(tunnel(OTHER))[0])
    fleet.settle()
    assert fleet.state(false_alarm) == "rejected" and confirmed in fleet.progress(false_alarm)["note"]


def test_with_everywhere_a_false_tunnel_goes_through_the_gate_and_other_tunnels_are_still_found(fleet, gateway):
    label_id = fleet.label("benign", gateway.take(tunnel())[0], everywhere=True)
    fleet.settle()
    label = fleet.progress(label_id)
    assert label["state"] == "learnt"
    assert versions.current(fleet.store).labels[label_id].role == "network" or "the gate refused" in label["note"]
    assert not gateway.take(tunnel(OTHER))
    assert gateway.take(lookups(encoded_names(60, 50, "t.otherpipe.net", base64.b16encode), gap=0.2))


def test_a_missed_tunnel_is_about_one_domain(fleet, gateway):
    gateway.take(hashes(CAMERA, "slowpipe.net"))
    gateway.take(hashes(CAMERA, "mediacdn.com"))
    assert "--to" in fleet.preview("dns-tunnel", agent="gw", host=CAMERA).reach
    preview = fleet.preview("dns-tunnel", agent="gw", host=CAMERA, to="img.slowpipe.net")
    assert [it.destination for it in preview.conversations if it.chosen] == ["slowpipe.net"]
    assert preview.rows and "the dns-tunnels model learns" in preview.reach.lower()


def test_samples_of_a_companion_reach_the_trainer_under_its_name(fleet, gateway):
    gateway.take(hashes(CAMERA, "slowpipe.net"))
    gateway.learner.send_samples(now=True)
    fleet.exchange()
    assert samples.ordinary_by_agent(fleet.store, DNS_TUNNELS.name)["gw"].names == DNS_TUNNELS.features


def test_an_agent_declines_a_companion_that_would_flag_its_ordinary_rows(fleet, gateway):
    for number in range(10):
        gateway.take(hashes(f"192.168.1.{100 + number}", "slowpipe.net"))
    noisy = BUILTIN.companion(DNS_TUNNELS).changed(threshold=0.0)
    fleet.publish_by_hand(NO_FLOW_MODEL.with_companion(DNS_TUNNELS, noisy))
    assert gateway.version == 2 and "its dns-tunnels model would flag" in gateway.updates.declined


def test_a_blind_companion_fails_its_trial():
    blind = BUILTIN.with_companion(BEACONS, BUILTIN.companion(BEACONS).changed(threshold=1.1))
    assert "its beacons model detects 0%" in staging.objection_from_simulation(blind, BUILTIN)


def test_a_missed_tunnel_trains_its_companion_and_a_revocation_takes_it_out(fleet, gateway):
    assert not gateway.take(words(CAMERA, "slowpipe.net"))
    label_id = fleet.label("dns-tunnel", agent="gw", host=CAMERA)
    fleet.settle()
    assert fleet.state(label_id) == "learnt", fleet.progress(label_id)["note"]
    assert gateway.take(words(OTHER, "secondpipe.net")) and not gateway.take(hashes(OTHER, "mediacdn.com"))
    undo.revoke(fleet.store, label_id)
    fleet.exchange()
    assert not gateway.take(words(OTHER, "thirdpipe.net"))
