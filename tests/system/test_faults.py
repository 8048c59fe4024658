"""Faults, with real processes. EDGEIDS_LONG_TESTS=1 runs the long forms."""

import json
import os
import random
import socket
import subprocess
import time
from pathlib import Path

import pytest

from edgeids_agent.state import input_log
from edgeids_models import signing
from edgeids_models.bundle import Bundle
from edgeids_trainer.keys import signing_key
from edgeids_trainer.store import label_progress, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.label_requests import LabelRequest, give
from tests.builders import (
    BOT,
    METER,
    SCANNER,
    START,
    calling_home,
    meter,
    ordinary,
    sweep,
    together,
    unanswered,
    zeek_json,
)
from tests.conftest import on_mqtt
from tests.formats import netflow5
from tests.services.brokers import Bus, Mosquitto, PlainMosquitto
from tests.services.processes import free_port, lacking, run, until

LONG = bool(os.environ.get("EDGEIDS_LONG_TESTS"))


def alerts(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def ids(path, host):
    return {one["alert"]["metadata"]["alert_id"][0] for one in alerts(path) if one.get("src_ip") == host}


def append(path, traffic):
    with path.open("ab") as file:
        file.write(zeek_json(traffic))


@on_mqtt
def test_kills_at_random_moments_lose_no_offender_and_no_correction(bus, trainer, agent):
    centre, watcher, rng = trainer(bus, "--retrain-after", "999"), bus.watch("alerts"), random.Random(0)
    gateway, store, hosts, given = agent(*centre.trust, bus=bus), Store(centre.folder), [], []
    for turn in range(50 if LONG else 4):
        hosts.append(f"192.168.9.{turn + 1}")
        for process in (gateway, centre) if turn % 4 != 3 else ():  # In the other turns they die as they start.
            process.says("connected to")
        watcher.send(
            "flows",
            bus.name,
            zeek_json(together(sweep(hosts[-1], start=START + turn), ordinary(9, start=START + turn))),
        )
        if turn == 1:  # However the kills fall, there is then a correction to lose.
            until(lambda: store.value("SELECT count(*) FROM incidents"))
        unlabelled = store.rows("SELECT id FROM incidents WHERE verdict IS NULL")
        given += [give(store, LabelRequest(label="right", alert=row["id"])) for row in unlabelled]
        for process in rng.sample([gateway, centre], 2):
            time.sleep(rng.choice([0.003, 0.02, 0.5, 1.2]) * rng.random())
            assert "damaged" not in process.log and "Traceback" not in process.log
            process.kill()
            process.start()
    until(lambda: {one["src_ip"] for one in watcher.alerts()} == set(hosts), 90)
    assert len({one["alert_id"] for one in watcher.alerts()}) == len(hosts)
    until(
        lambda: all(label_progress.find(store, label)["state"] == "taken" for label in given),
        150,
        lambda: label_progress.listing(store),
    )
    assert given


@on_mqtt
def test_a_trainer_killed_during_training_loses_no_correction(bus, trainer, agent):
    centre, watcher = trainer(bus), bus.watch("alerts")
    gateway, store = agent(*centre.trust, bus=bus), Store(centre.folder)
    watcher.send("flows", bus.name, zeek_json(meter()))
    alert = until(lambda: store.value("SELECT id FROM incidents WHERE host = ?", METER))
    give(store, LabelRequest(label="benign", alert=alert))
    centre.says("retraining")
    centre.kill()
    centre.start()
    gateway.says("now running model version 2", 180)
    assert versions.listing(store)[0]["data"]["new labels"] == 1


def test_an_incident_keeps_its_id_and_a_slow_attack_is_caught_across_restarts(agent, tmp_path):
    log, eve, slow = tmp_path / "conn.log", tmp_path / "eve.json", sweep(BOT, count=30, gap=60)
    append(log, sweep())
    process = agent("--source", log, "--output", eve)
    until(lambda: ids(eve, SCANNER))
    process.kill()
    for at in range(0, len(slow), 5):  # Five of its flows are no evidence by themselves.
        append(log, together(slow[at : at + 5], sweep(start=slow.start[at + 4])))
        process.start().says("is running")
        time.sleep(0.4)
        assert process.stop() == 0
    assert len(ids(eve, SCANNER)) == len(ids(eve, BOT)) == 1


def test_while_the_broker_is_down_it_detects_and_then_drains_in_order(agent, tmp_path):
    (tmp_path / "broker").mkdir()
    bus = Bus(server := Mosquitto(tmp_path / "broker"))
    try:
        watcher, log, eve, hosts = bus.watch("alerts"), tmp_path / "conn.log", tmp_path / "eve.json", []
        server.stop()
        process = agent("--source", log, "--output", eve, bus=bus, ready=False)
        for outage in range(2):
            for at in range(20):
                hosts.append(f"192.168.{outage}.{at + 1}")
                append(log, sweep(hosts[-1]))
            until(lambda: ids(eve, hosts[-1]))
            time.sleep(120 * LONG)
            server.start()
            until(lambda: hosts[-1] in [one["src_ip"] for one in watcher.alerts()])
            server.stop()
        assert list(dict.fromkeys(one["src_ip"] for one in watcher.alerts())) == hosts
        assert "cannot connect" in process.log
    finally:
        bus.close()
        server.kill()


def test_a_kafka_outage_is_noticed_and_nothing_is_lost_to_it(kafka, agent):
    bus = Bus(kafka)
    watcher = bus.watch("alerts", "samples")
    process = agent(bus=bus)
    watcher.send("samples", "a", b"sent before")
    kafka.kill()
    try:
        receipt = watcher.broker.publish("samples", "a", b"sent meanwhile")
        until(lambda: not watcher.broker.connected, 30)
        process.says("the connection was lost")
        time.sleep(120 * LONG)
    finally:
        kafka.start()
    bus.client().ready().send("flows", bus.name, zeek_json(sweep()))
    until(lambda: watcher.alerts(src_ip=SCANNER), 150)
    watcher.broker.confirm(receipt)
    until(lambda: b"sent meanwhile" in [delivery.content for delivery in watcher.deliveries("samples")])
    bus.close()


def test_kills_of_agent_broker_and_trainer_leave_the_trainer_with_every_incident(agent, trainer, tmp_path):
    """The broker has no persistence, so each kill of it loses its sessions and all that they held."""
    log, eve, rng = tmp_path / "conn.log", tmp_path / "eve.json", random.Random(0)
    bus = Bus(broker := PlainMosquitto(tmp_path))
    try:
        centre = trainer(bus, "--retrain-after", "999")
        gateway = agent("--source", log, "--output", eve, bus=bus)
        victims = [rng.choice([gateway, broker, centre]) for _ in range(100)] if LONG else [broker, gateway, centre] * 2
        hosts = []
        for turn, victim in enumerate(victims):
            for when in ("before", "during"):
                hosts.append(f"10.{when == 'during':d}.9.{turn + 1}")
                append(log, sweep(hosts[-1], start=START + turn))
                time.sleep(rng.choice([0.02, 0.3, 1.5]) * rng.random())
                assert "Traceback" not in victim.log
                victim.kill()
            victim.start()
        until(lambda: all(ids(eve, host) for host in hosts), 90, lambda: gateway.log)
        raised = {alert["alert"]["metadata"]["alert_id"][0] for alert in alerts(eve)}
        store = Store(centre.folder)

        def missing():
            return raised - {row["id"] for row in store.rows("SELECT id FROM incidents")}

        until(lambda: not missing(), 90, lambda: f"{missing()}\n{centre.log}\n{gateway.log}")
        print(f"{len(victims)} kills, {len(raised)} incidents")
    finally:
        broker.kill()


@on_mqtt
def test_on_a_full_disk_it_keeps_detecting_and_says_so(bus, agent, tmp_path):
    (disk := tmp_path / bus.name).mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk, check=False).returncode:
        lacking("mounting a small disk needs root")
    try:
        watcher, process = bus.watch("alerts", "status"), agent(bus=bus)
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2 << 20))
        for traffic, host in ((sweep(), SCANNER), (calling_home(), BOT)):
            watcher.send("flows", bus.name, zeek_json(traffic))
            until(lambda host=host: watcher.alerts(src_ip=host), 30, lambda: process.log)
        until(lambda: watcher.status()["problems"].get("disk_errors"))
        (disk / "filler").unlink()
        assert process.stop() == 0 and "can be written again" in process.log
    finally:
        run("umount", "--lazy", disk)


def test_damaged_state_is_reported_and_detection_goes_on(agent, tmp_path):
    log, eve, key = tmp_path / "conn.log", tmp_path / "eve.json", signing_key(tmp_path)
    append(log, sweep())
    process = agent("--source", log, "--output", eve, "--trust", tmp_path / "signing-key.pub")
    until(lambda: ids(eve, SCANNER))
    process.stop()
    for name, version in (("previous-model.signed", 7), ("model.signed", 8)):
        (tmp_path / "gw" / name).write_bytes(
            signing.sign(key, "model/default", Bundle.load("builtin").changed(version=version).to_bytes())
        )
    for name in ("agent.db", "windows.zip", "model.signed"):
        data = (tmp_path / "gw" / name).read_bytes()
        (tmp_path / "gw" / name).write_bytes(data[:4000] + bytes(range(256)) * 40 + data[14240:])
    append(log, calling_home())
    process.start().says("is running model version 7")
    until(lambda: ids(eve, BOT))
    assert "damaged files so far: 3" in process.log


@pytest.mark.parametrize("step", [-1.69e9, 3e8])
def test_a_stepped_clock_hides_no_attack(step, agent, tmp_path):
    for traffic in (ordinary(), together(sweep(start=START + step), calling_home(start=START + step))):
        append(tmp_path / "conn.log", traffic)
    process = agent("--source", tmp_path / "conn.log", "--output", tmp_path / "eve.json")
    until(lambda: ids(tmp_path / "eve.json", SCANNER) and ids(tmp_path / "eve.json", BOT))
    assert "clock stepped" in process.log


@on_mqtt
def test_what_an_overload_drops_is_counted(bus, agent):
    port, watcher = free_port(), bus.watch("status")
    process = agent("--source", f"netflow://127.0.0.1:{port}", bus=bus)
    datagrams = list(
        netflow5(unanswered(30_000, gap=0.001, src=[f"11.0.{at >> 8}.{at & 255}" for at in range(30_000)]))
    )
    peaks = []
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        for _ in range(2):
            for datagram in datagrams * (1000 if LONG else 60):
                exporter.sendto(datagram, ("127.0.0.1", port))
            peaks.append(process.peak_mb())
    until(lambda: any(kind.startswith("dropped") for kind in watcher.status().get("problems", ())), 40)
    assert peaks[1] < peaks[0] + 12


@on_mqtt
def test_a_soak_with_model_swaps_leaves_memory_disk_and_files_flat(bus, agent, tmp_path):
    from edgeids_streams.formats.writer import json_lines
    from edgeids_trainer.datasets import simulator

    key, watcher, marks = signing_key(tmp_path), bus.watch("status"), []
    process = agent("--trust", tmp_path / "signing-key.pub", bus=bus)
    sites, sent = [simulator.site(7, at) for at in range(60 if LONG else 10)], 0
    for version in range(2, 102 if LONG else 6):
        while sent < (version - 1) * (500_000 if LONG else 60_000):
            traffic = sites[sent % len(sites)]
            traffic.start += 40_000
            lines = json_lines(traffic)
            for at in range(0, len(lines), 2000):
                watcher.send("flows", bus.name, b"\n".join(lines[at : at + 2000]))
            sent += len(lines) + 1
        watcher.send(
            "models",
            bus.group,
            signing.sign(key, f"model/{bus.group}", Bundle.load("builtin").changed(version=version).to_bytes()),
        )
        until(lambda version=version: watcher.status().get("model_version") == version, 120)
        # The input log grows until each checkpoint, so it has a limit of its own.
        assert (tmp_path / bus.name / "input.log").stat().st_size < 2 * input_log.FULL_BYTES
        disk = int(subprocess.check_output(["du", "-sm", "--exclude=input.log", tmp_path / bus.name]).split()[0])
        marks.append((process.peak_mb(), disk, len(list(Path(f"/proc/{process.child.pid}/fd").iterdir()))))
    print(
        f"{watcher.status()['flows']:,} flows; peak MB, disk MB and files "
        f"half way {marks[len(marks) // 2]}, at the end {marks[-1]}"
    )
    assert all(
        last <= half + slack for half, last, slack in zip(marks[len(marks) // 2], marks[-1], (8, 6, 2), strict=True)
    )
