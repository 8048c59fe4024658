"""Alerts reach the trainer and people, whatever the broker acknowledges; and `--check` finds what is wrong."""

import json
import signal
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from edgeids_trainer.store.database import Store
from tests.builders import SCANNER, ordinary, sweep, zeek_json
from tests.conftest import on_kafka, on_mqtt
from tests.services.brokers import Bus, HiveMq, PlainMosquitto
from tests.services.processes import edgeids, free_port, until
from tests.services.receivers import WebServer


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def hosts_known_to(centre):
    with closing(Store(centre.folder)) as store:
        return {row["host"] for row in store.rows("SELECT host FROM incidents")}


@on_mqtt
def test_a_trainer_that_was_not_subscribed_gets_the_alerts_and_tells_a_person(bus, agent, trainer, tmp_path):
    watcher = bus.watch("status")
    (tmp_path / "conn.log").write_bytes(zeek_json(sweep()))
    gateway = agent("--source", tmp_path / "conn.log", bus=bus)
    until(lambda: (watcher.status().get("journal") or {}).get("sent"))
    with WebServer() as chat:
        outputs = ["--output", f"mmost://{chat.address}/hunter2", "--output", tmp_path / "fleet.json"]
        centre = trainer(bus, *outputs, "--console-url", "https://ids.example.net", "--silence", "8")

        def told(text):
            return [request.json["text"] for request in chat.requests if text in request.json["text"]]

        (notice,) = until(lambda: told(SCANNER), explain=lambda: centre.log)
        centre.says("missed alerts so far: 1")
        gateway.kill()
        until(lambda: told(f"health at {bus.name}: nothing from the agent"))
    alert = json.loads((tmp_path / "fleet.json").read_text().splitlines()[0])
    assert notice.endswith(f"https://ids.example.net/incidents/{alert['alert']['metadata']['alert_id'][0]}")
    assert "hunter2" not in centre.log


def lose_ten_alerts(bus, agent, trainer, folder, forget):
    """The broker acknowledges them while the trainer is away, and then `forget` makes it lose them."""
    watcher = bus.watch("alerts")
    hosts = {f"192.168.7.{number}" for number in range(1, 11)}
    (folder / "conn.log").write_bytes(b"".join(zeek_json(sweep(host)) for host in hosts))
    statuses = bus.watch("status")
    agent("--source", folder / "conn.log", bus=bus)
    until(lambda: {alert.get("src_ip") for alert in watcher.alerts()} >= hosts)
    until(lambda: (statuses.status().get("journal") or {}).get("sent", 0) >= len(hosts))
    forget()
    centre = trainer(bus)
    centre.says("the broker lost alerts", 120)
    until(lambda: hosts <= hosts_known_to(centre), explain=lambda: centre.log)


@pytest.mark.parametrize("kind", [PlainMosquitto, HiveMq])
def test_alerts_arrive_after_a_broker_restarts_with_no_state(kind, agent, trainer, tmp_path):
    broker = kind(tmp_path)

    def restart():
        broker.kill()
        broker.start()

    try:
        with closing(Bus(broker)) as bus:
            lose_ten_alerts(bus, agent, trainer, tmp_path, restart)
    finally:
        broker.kill()


@on_kafka
def test_alerts_arrive_after_kafka_has_deleted_them(bus, agent, trainer, tmp_path):
    def delete_records():
        address = f"127.0.0.1:{bus.server.port}"
        topic = bus.settings.topic("alerts")
        with closing(KafkaConsumer(bootstrap_servers=address)) as consumer:
            ends = consumer.end_offsets([TopicPartition(topic, part) for part in consumer.partitions_for_topic(topic)])
        with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
            admin.delete_records(ends)

    lose_ten_alerts(bus, agent, trainer, tmp_path, delete_records)


def test_alerts_that_an_acl_dropped_on_mqtt_311_arrive_once_it_is_mended(agent, trainer, tmp_path):
    (tmp_path / "acl").write_text("topic +/status/+\ntopic +/labels/+\ntopic read +/alerts/+\n")
    bus = Bus(broker := PlainMosquitto(tmp_path, f"acl_file {tmp_path}/acl"))
    try:
        centre = trainer(bus)
        (tmp_path / "conn.log").write_bytes(zeek_json(sweep()))
        agent("--source", tmp_path / "conn.log", "--broker", f"{broker.url}?version=3.1.1", bus=bus)
        centre.says("the broker lost alerts")
        assert not hosts_known_to(centre)
        (tmp_path / "acl").write_text("topic #\n")
        broker.child.send_signal(signal.SIGHUP)
        until(lambda: SCANNER in hosts_known_to(centre), explain=lambda: centre.log)
    finally:
        broker.kill()


def test_a_webhook_that_refuses_one_alert_gets_the_next_when_it_asked_for_it(agent, tmp_path):
    (tmp_path / "conn.log").write_bytes(zeek_json(sweep()) + zeek_json(sweep("192.168.1.77")))
    with WebServer((400, {}), (429, {"Retry-After": "1"})) as hook:
        process = agent("--source", tmp_path / "conn.log", "--output", f"http://{hook.address}/hunter2")
        until(lambda: len(hook.requests) >= 3)
    refused, limited, taken = hook.requests[:3]
    assert refused.body != limited.body == taken.body
    assert taken.time - limited.time >= 1
    assert json.loads((tmp_path / "gw/refused.json").read_text())["message"] == refused.json
    assert "hunter2" not in process.log


@on_mqtt
def test_a_gateway_that_falls_silent_beside_another_has_a_health_alert(bus, agent):
    watcher = bus.watch("alerts")
    pattern = bus.settings.topic("flows", "+")
    agent(f"--topic=flows={pattern}", "--silence", "2", bus=bus)
    watcher.send("flows", "silent", zeek_json(ordinary(1)))

    def alerted():
        watcher.send("flows", "busy", zeek_json(ordinary(1)))
        return watcher.alerts(host="silent", **{"class": "health"})

    until(alerted)
    assert not watcher.alerts(host="busy", **{"class": "health"})


def test_check_tries_each_output_and_a_test_alert_reaches_those_that_work(tmp_path):
    dead = f"127.0.0.1:{free_port()}"
    wrong = [f"http://{dead}/hunter2", "mailto:hunter2@example.org", f"mmost://{dead}/hunter2", f"syslog+tcp://{dead}"]
    with WebServer() as server:
        right = [f"http://{server.address}/hook", f"mmost://{server.address}/chat", str(tmp_path / "eve.json")]
        config = tmp_path / "agent.toml"
        config.write_text(f'source = "{tmp_path}/conn.log"\noutput = {json.dumps(wrong + right)}\n')
        checked = edgeids("agent", "--check", "--config", config, "--state-dir", tmp_path, check=False)
        assert not server.requests
        tested = edgeids("test-alert", "--config", config, check=False)
    for done, word in ((checked, "ok"), (tested, "sent")):
        assert [line.split()[0] for line in done.stdout.splitlines()[-7:]] == ["WRONG"] * 4 + [word] * 3
        assert done.returncode == 1
        assert "hunter2" not in done.stdout + done.stderr
    assert [b"this is a test" in request.body for request in server.requests] == [True, True]
