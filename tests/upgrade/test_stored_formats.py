"""Everything that release 0.1.0 stored opens whole. These tests stay for good, and look only at what users see."""

import json
import re
import time

import pytest
from click.testing import CliRunner

from edgeids_agent.cli import root
from tests.conftest import on_mqtt
from tests.services.processes import edgeids, until
from tests.upgrade import release
from tests.upgrade.release import START

LATER = START + 3625
KEEP_EVERYTHING = ["--incident-days=36500", "--retrain-hours=0"]


@pytest.fixture
def default_group(bus):
    bus.group = "default"
    return bus


def listing(stored, command):
    return edgeids(command, "list", "--state-dir", stored.folder / "trainer").stdout


def label_line(stored, state):
    return next(line for line in listing(stored, "labels").splitlines() if stored.labels[state] in line)


def test_bundles_still_detect(stored):
    log = stored.folder / "conn.log"
    log.write_bytes(release.sweep(release.SPOOLED_SCANNER, START, range(120)))
    alerts = edgeids("scan", "--model", stored.folder / "flows.bundle", log).stdout.splitlines()
    assert json.loads(alerts[0])["src_ip"] == release.SPOOLED_SCANNER

    alerts = edgeids("scan", "--model", stored.folder / "table.bundle", stored.folder / "table.csv").stdout.splitlines()
    assert {json.loads(line)["alert"]["metadata"]["class"][0] for line in alerts} == {"dos", "probe"}


def test_a_kit_still_trains(stored):
    fitted = stored.folder / "fitted.bundle"
    edgeids("train", stored.folder / "table.csv", "--from", stored.folder / "table.bundle", "-o", fitted)
    assert "probe" in edgeids("scan", "--model", fitted, stored.folder / "table.csv").stdout


@on_mqtt
def test_the_agent_goes_on_where_it_stopped(stored, default_group, agent):
    watcher = default_group.watch("alerts", "status")
    gateway = agent("--trust", stored.folder / "trainer/signing-key.pub", bus=default_group, name="gw")
    until(lambda: watcher.status().get("model_version") == 5, explain=lambda: gateway.log)
    until(lambda: watcher.alerts(src_ip=release.SPOOLED_SCANNER, state="open"))

    last_hosts = range(stored.swept_hosts, stored.swept_hosts + 4)
    new_scanner = "192.168.1.68"
    new_meter = "192.168.1.26"
    for flows in (
        release.sweep(new_scanner, LATER, last_hosts),
        release.sweep(release.HALF_COUNTED_SCANNER, LATER, last_hosts),
        release.bot(release.OPEN_BOT, LATER + 30),
        release.meter(release.QUIETED_METER, 9300, LATER + 400),
        release.meter(new_meter, 9400, LATER + 1000),
    ):
        watcher.send("flows", "gw", flows)
    until(lambda: watcher.alerts(src_ip=new_meter))
    until(lambda: watcher.alerts(alert_id=stored.open_alert, state="update"))

    assert watcher.alerts(src_ip=release.HALF_COUNTED_SCANNER, state="open")
    assert not watcher.alerts(src_ip=new_scanner), "the last flows alone must not be enough"
    assert not watcher.alerts(src_ip=release.QUIETED_METER)
    assert not watcher.alerts(src_ip=release.OPEN_BOT, state="open")
    assert "damaged" not in gateway.log


def test_the_trainer_lists_every_label_and_model(stored):
    assert len(stored.labels) == 7
    for state in stored.labels:
        assert state in label_line(stored, state)
    models = listing(stored, "models")
    assert re.findall(r"^\W*(\d|refused)\s", models, re.MULTILINE) == ["refused", "5", "4", "3", "2"]
    assert "rollback to version 2" in models


def test_the_console_shows_every_incident_and_finds_it_by_its_target(stored):
    from edgeids_trainer.console import access, create_app

    folder = stored.folder / "trainer"
    client = create_app(folder).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {access.token(folder)}"
    listed = [f"/incidents/{incident['id']}" for incident in client.get("/api/incidents").json]
    for path in ("/?state=all", "/incidents.csv?state=all", "/fleet", "/labels", "/models", *listed):
        assert client.get(path).status_code == 200, path
    target = client.get(f"/api/incidents/{stored.open_alert}").json["alert"]["dest_ip"]
    assert stored.open_alert in [incident["id"] for incident in client.get(f"/api/incidents?host={target}").json]


@on_mqtt
def test_the_trainer_sends_its_waiting_label_under_the_same_key(stored, default_group, trainer, agent):
    trusted = stored.folder / "trusted.pub"
    trusted.write_bytes((stored.folder / "trainer/signing-key.pub").read_bytes())
    watcher = default_group.watch("alerts")
    agent("--trust", trusted, bus=default_group, name="gw")
    service = trainer(default_group, "--retrain-after=99", *KEEP_EVERYTHING)

    until(lambda: watcher.alerts(alert_id=stored.waiting_alert, state="retracted"))
    until(lambda: "taken" in label_line(stored, "waiting"))
    assert "took label" in edgeids("feedback", "right", "--alert", stored.open_alert, *service.flags).stdout


def test_blocks_are_listed_and_lifted(stored, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: stored.made)

    def respond(*words):
        result = CliRunner().invoke(root, ["respond", *words, "--state-dir", str(stored.folder / "responder")])
        assert result.exit_code == 0, result.output
        return result.output

    assert release.SPOOLED_SCANNER in respond("list")
    respond("lift", release.SPOOLED_SCANNER)
    assert release.SPOOLED_SCANNER not in respond("list")
