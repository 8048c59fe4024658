"""Corrections in and signed models out, with real brokers and separate processes."""

import time

import msgspec

from edgeids_models import signing
from edgeids_models.bundle import Bundle
from edgeids_streams.formats.writer import json_lines
from edgeids_streams.protocol.messages import Feedback, Label
from edgeids_trainer.keys import signing_key
from edgeids_trainer.store import commands, labels, versions
from edgeids_trainer.store.database import Store
from tests.builders import BOT, METER, START, calling_home, flows, ordinary, sweep, together, zeek_json, zeek_tsv
from tests.conftest import on_mqtt
from tests.services.processes import ROOT, edgeids, until


def meter(**given):
    """It retries a dead server, as a bot would."""
    return calling_home(METER, count=60, port=7070, dst="198.51.100.40", **given)


def runs(watcher, version, seconds=60):
    until(lambda: watcher.status().get("model_version") == version, seconds, watcher.status)


def false_alarm(watcher, bus):
    watcher.send("flows", bus.name, zeek_json(together(meter(), ordinary())))
    return until(lambda: watcher.alerts(src_ip=METER))[0]["alert_id"]


def test_one_correction_becomes_a_model_on_every_agent(bus, trainer, agent):
    centre, watcher = trainer(bus), bus.watch("alerts", "status")
    away = agent(*centre.trust, "--source", centre.folder / "none", bus=bus, name=f"away-{bus.tag}")
    assert away.stop() == 0
    gateway = agent(*centre.trust, "--no-quieting", bus=bus)
    alert, sent = false_alarm(watcher, bus), 260
    assert "took label" in edgeids("feedback", "wrong", "--alert", alert, *centre.flags).stdout
    until(lambda: watcher.alerts(alert_id=alert, state="retracted"))

    def traffic_goes_on():
        nonlocal sent
        watcher.send(
            "flows",
            bus.name,
            zeek_json(flows(start=START + 640 + sent, src="192.168.1.11", dst=f"203.0.113.{sent % 200}")),
        )
        sent += 1
        time.sleep(0.2)
        return watcher.status().get("model_version") == 2

    until(traffic_goes_on, 180, lambda: centre.log + gateway.log)
    before, later = len(watcher.alerts()), START + 2000
    watcher.send("flows", bus.name, zeek_json(together(meter(start=later), calling_home(start=later + 900))))
    until(lambda: watcher.alerts(src_ip=BOT, model_version="2"))
    assert METER not in [one["src_ip"] for one in watcher.alerts()[before:]]
    assert gateway.stop() == 0 and f"stopped after {sent + 90} flows" in gateway.log
    gateway.start().says("is running model version 2")
    away.start().says("now running model version 2")

    assert "learnt" in edgeids("labels", "list", *centre.flags[:2]).stdout
    edgeids("models", "rollback", *centre.flags)
    gateway.says("now running model version 3")
    assert "rollback to version 1" in edgeids("models", "list", *centre.flags[:2]).stdout


@on_mqtt
def test_labels_wait_quiet_narrowly_outlast_a_restart_and_can_be_revoked(bus, trainer, agent):
    centre, watcher = trainer(bus, "--retrain-after", "99"), bus.watch("alerts", "status")
    gateway = agent(*centre.trust, bus=bus)
    alert = false_alarm(watcher, bus)
    assert gateway.stop() == 0
    said = edgeids("feedback", "benign", "--alert", alert, "--wait", "0.3", *centre.flags).stdout
    assert "waits for" in said
    gateway.start()
    until(lambda: watcher.alerts(alert_id=alert, state="retracted"))
    assert gateway.stop() == 0
    gateway.start()

    watcher.send(
        "flows", bus.name, zeek_json(together(meter(start=START + 900), calling_home(METER, start=START + 1700)))
    )
    assert until(lambda: watcher.alerts(src_ip=METER, state="open")[1:])[0]["dest_port"] == 4444
    edgeids("labels", "revoke", said.split()[1], *centre.flags)
    until(lambda: not commands.any_unanswered(Store(centre.folder), bus.name))
    watcher.send("flows", bus.name, zeek_json(meter(start=START + 9000)))
    until(lambda: watcher.alerts(state="open", dest_port=7070)[1:])

    missed = [
        "--agent",
        bus.name,
        "--host",
        "192.168.1.10",
        "--since",
        "2023-11-14T22:13:00Z",
        "--until",
        str(START + 100),
    ]
    assert 30 < int(edgeids("feedback", "scan", *missed, *centre.flags).stdout.split()[-2]) <= 50
    assert (
        "no alert nonesuch" in edgeids("feedback", "benign", "--alert", "nonesuch", *centre.flags, check=False).stderr
    )
    assert "no label here" in edgeids("feedback", "evil", "--alert", alert, *centre.flags, check=False).stderr


def test_what_is_not_to_be_trusted_is_refused_and_the_old_model_runs_on(bus, trainer, agent, table_bundle):
    centre, watcher = trainer(bus), bus.watch("alerts", "status")
    gateway, key, builtin = agent(*centre.trust, bus=bus), signing_key(centre.folder), Bundle.load("builtin")
    alert = false_alarm(watcher, bus)

    def signed(bundle, **changes):
        return signing.sign(key, f"model/{bus.group}", bundle.changed(**changes).to_bytes())

    watcher.send("models", bus.group, signed(builtin, version=5))
    runs(watcher, 5)
    good = signed(builtin, version=6)
    for cause, message in [
        ("not signed", builtin.changed(version=6).to_bytes()),
        ("altered", good[:999] + b"?" + good[1000:]),
        ("not above 5", signed(builtin, version=4)),
        ("cut short", good[:-99]),
        ("takes table", signed(Bundle.load(table_bundle), version=6)),
        ("would flag", signed(builtin, version=6, novelty_threshold=0.0)),
    ]:
        watcher.send("models", bus.group, message)
        until(lambda cause=cause: cause in (watcher.status()["declined"] or ""), 30, watcher.status)
        assert watcher.status()["model_version"] == 5

    label = msgspec.json.encode(Label(format=1, id="x", issued=time.time(), label="right", alert_id=alert))
    for message in (label, *[signing.sign(key, f"label/{bus.name}", label)] * 2):
        watcher.send("labels", bus.name, message)
    gateway.says("label was refused: it is not signed").says("label was refused: it was already taken")
    watcher.send("feedback", bus.name, msgspec.json.encode(Feedback(group=bus.group, model_version=5)))
    centre.says("it answers no label, and --replayed-labels is off").says("no label that was sent to this agent")


@on_mqtt
def test_publishing_respects_a_pin_the_trust_key_and_the_message_limit(bus, trainer, agent, tmp_path):
    centre = trainer(bus, "--silence", "1")
    watcher = bus.watch("alerts")
    pinned, wary, willing = (
        agent(*words, bus=bus, name=name + bus.tag)
        for name, words in {"a": [*centre.trust, "--pin", "1"], "b": [], "c": centre.trust}.items()
    )
    edgeids("models", "publish", "builtin", *centre.flags)
    willing.says("now running model version 2")
    pinned.says("to which this agent is pinned")
    assert "version 2" not in wary.log
    until(lambda: watcher.alerts(host="b" + bus.tag, **{"class": "health"}))

    edgeids("models", "export", "-o", tmp_path / "out", *centre.flags[:2])
    assert {"network.tflite", "centres.npz"} <= {path.name for path in (tmp_path / "out").iterdir()}


@on_mqtt
def test_dt_pca_dnn_is_retrained_periodically_from_the_shipped_configuration(bus, trainer, agent, tmp_path):
    (tmp_path / "conn.log").write_bytes(b"\n".join(json_lines(together(sweep(label=1), ordinary(label=0)))))
    edgeids(
        "train", tmp_path / "conn.log", "--recipe", "dt-pca-dnn", "--simulate", "100", "-o", tmp_path / "tree.bundle"
    )
    (tmp_path / "password").touch()
    shipped = [
        "--config",
        ROOT / "edge_config/trainer-dt-pca-dnn.toml",
        "--broker-password-file",
        tmp_path / "password",
        "--broker-username",
        "",
    ]
    centre, watcher = (
        trainer(bus, *shipped, "--model", tmp_path / "tree.bundle", "--retrain-hours", "0.001"),
        bus.watch("alerts", "status"),
    )
    agent(*centre.trust, bus=bus)
    runs(watcher, 2)
    edgeids("feedback", "benign", "--alert", false_alarm(watcher, bus), *centre.flags)
    runs(watcher, 3, 180)
    assert {"recipe": "dt-pca-dnn", "cause": "the period"}.items() <= versions.listing(Store(centre.folder))[0].items()


@on_mqtt
def test_replayed_labels_are_feedback_only_where_both_ends_agree(bus, trainer, agent, tmp_path):
    centre = trainer(bus, "--replayed-labels", "--retrain-after", "999")
    agent("--replayed-labels", bus=bus)
    (tmp_path / "conn.log").write_bytes(
        zeek_tsv(meter()).replace(b"\n", b"\tBenign\n").replace(b"bytes\tBenign", b"bytes\tlabel")
    )
    edgeids("replay", tmp_path / "conn.log", "--name", bus.name, *bus.flags)
    assert 40 < until(lambda: labels.pending(Store(centre.folder), 1)) <= 60
