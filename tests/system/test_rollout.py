"""Staged rollout, a label's reach and its undoing, with separate processes on real brokers."""

import os

import pytest

from edgeids_models.bundle import Bundle
from edgeids_trainer.store import trials, versions
from tests.builders import BOT, SCANNER, START, calling_home, ordinary, sweep, together
from tests.conftest import on_kafka
from tests.services.brokers import Kafka, Mosquitto
from tests.services.deployment import Deployment, OpenAccess, ShippedAcl

LONG = bool(os.environ.get("EDGEIDS_LONG_TESTS"))


def go_through_the_loop(access, folder, spawn, gateways):
    fleet = Deployment(access, folder, spawn, gateways, "--trial-seconds", "1")
    first, second = fleet.gateways[:2]
    for gateway in fleet.gateways:
        gateway.alert_on(SCANNER, together(ordinary(), sweep(start=START + 500)))

    (folder / "noisy.bundle").write_bytes(Bundle.load("builtin").changed(novelty_threshold=0.0).to_bytes())
    assert "on trial" in fleet.command("models", "publish", folder / "noisy.bundle")
    fleet.trainer.says("version 2 is withdrawn: on gw", 120)
    assert len(trials.load(fleet.store, 2).gateways) <= 2
    assert set(fleet.running_versions()) == {1}

    alert = first.alert_on(BOT, calling_home())
    assert "same destination and port" in fleet.command(
        "feedback", "benign", "--alert", alert, "--dry-run", "--wait=120"
    )
    label_id = fleet.label("benign", "--alert", alert)
    fleet.wait_until_learnt(label_id)
    assert versions.current_version(fleet.store) == 3

    hidden_host = "192.168.1.78"
    second.alert_on(BOT, together(calling_home(hidden_host, count=600), calling_home(start=START + 6000, port=4445)))
    assert not second.alert_ids(hidden_host)
    fleet.command("labels", "revoke", label_id)
    fleet.wait_for_version(4)
    second.alert_on(hidden_host, calling_home(hidden_host))
    first.alert_on(BOT, calling_home())
    assert all("now running model version 2" not in gateway.process.log for gateway in fleet.gateways)


@pytest.mark.parametrize("broker", ["mosquitto", "kafka"])
def test_under_the_shipped_acl(broker, tmp_path, spawn):
    if broker == "kafka" and not LONG:
        pytest.skip("Kafka's own tools take minutes to make the accounts; set EDGEIDS_LONG_TESTS")
    server = Kafka(tmp_path) if broker == "kafka" else Mosquitto(tmp_path, guarded=True)
    try:
        go_through_the_loop(ShippedAcl(server, tmp_path), tmp_path, spawn, 10 if LONG and broker != "kafka" else 2)
    finally:
        server.kill()


@on_kafka
def test_on_kafka(bus, tmp_path, spawn):
    go_through_the_loop(OpenAccess(bus), tmp_path, spawn, 10 if LONG else 2)
