"""The agent as a process."""

import json
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import ProxyHandler, build_opener

from tests.builders import BOT, SCANNER, calling_home, json_text, ordinary, sweep, table, together, zeek_json, zeek_tsv
from tests.conftest import on_kafka, on_mqtt
from tests.formats import netflow5
from tests.services.processes import EDGEIDS, edgeids, free_port, run, until

TRAFFIC = together(sweep(), ordinary())


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def test_mosquitto_pub_in_and_mosquitto_sub_out(mosquitto, spawn, agent):
    where = ["-h", "127.0.0.1", "-p", mosquitto.port, "-q", "1"]
    watcher = spawn("stdbuf", "-oL", "mosquitto_sub", *where, "-d", "-C", "1", "-t", "edgeids/alerts/gw").says(
        "Subscribed"
    )
    agent("--broker", mosquitto.url).says("connected to")
    run("mosquitto_pub", *where, "-l", "-t", "edgeids/flows/gw", input=zeek_json(TRAFFIC).decode())
    watcher.says(f'"src_ip":"{SCANNER}"')


def test_replay_to_alert_to_close_with_bad_records_and_a_clean_stop(bus, agent, tmp_path):
    watcher, process = bus.watch("alerts", "status", "samples"), agent("--quiet-after", "30", bus=bus)
    for payload in (b"\xff rubbish", json_text(table(3)).encode()):
        watcher.send("flows", bus.name, payload)
    (tmp_path / "conn.log").write_bytes(zeek_tsv(together(sweep(), ordinary(22))))
    edgeids("replay", tmp_path / "conn.log", "--name", bus.name, *bus.flags)
    (opened,) = until(lambda: watcher.alerts(state="open"))
    assert (opened["src_ip"], opened["class"], opened["model_version"]) == (SCANNER, "scan", "1")
    until(lambda: watcher.alerts(state="closed", alert_id=opened["alert_id"]))
    assert process.stop() == 0
    until(lambda: watcher.status().get("state") == "stopped")
    assert (watcher.status()["flows"], watcher.status()["problems"]) == (142, {"bad_records": 4})
    sample = until(lambda: watcher.deliveries("samples"))[0].content
    assert b"192.168" not in sample and {"alerted", "ordinary"} <= set(json.loads(sample)["reasons"])


@on_mqtt
def test_a_killed_agent_leaves_a_last_will(bus, agent):
    watcher, process = bus.watch("status"), agent(bus=bus)
    until(watcher.status)
    process.kill()
    until(lambda: watcher.status()["state"] == "lost")


@on_kafka
def test_two_agents_share_the_gateways_and_a_rebalance_loses_no_alert(bus, agent):
    watcher, gateways = bus.watch("alerts"), [f"site-{at}" for at in range(12)]
    first, _ = agent(bus=bus, name=f"one-{bus.tag}"), agent(bus=bus, name=f"two-{bus.tag}")
    time.sleep(1)
    for part in (slice(0, 60), slice(60, None)):
        for gateway in gateways:
            watcher.send("flows", gateway, zeek_json(sweep()[part]))
    until(lambda: len(watcher.alerts(state="open")) == len(gateways))
    assert sorted(one["host"] for one in watcher.alerts(state="open")) == sorted(gateways)
    assert len({one["agent"] for one in watcher.alerts()}) == 2
    first.kill()
    for gateway in gateways:
        watcher.send("flows", gateway, zeek_json(calling_home()))
    until(lambda: {one["host"] for one in watcher.alerts(src_ip=BOT)} == set(gateways), 90)


def test_a_file_source_and_every_output_need_no_broker(agent, tmp_path):
    posted = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(posted) == 1 else 204)
            self.end_headers()

    log, eve, port = tmp_path / "conn.log", tmp_path / "eve.json", free_port()
    (tmp_path / "leases").write_text(f"0 aa:bb:cc:00:00:01 {SCANNER} camera *\n")
    with HTTPServer(("127.0.0.1", 0), Hook) as hook, socket.socket(type=socket.SOCK_DGRAM) as syslog:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        syslog.bind(("127.0.0.1", 0))
        syslog.settimeout(30)
        outputs = [
            eve,
            "-",
            f"syslog://127.0.0.1:{syslog.getsockname()[1]}",
            f"http://127.0.0.1:{hook.server_port}/secret",
        ]
        options = ["--metrics", f"127.0.0.1:{port}", "--leases", tmp_path / "leases", "--silence", "2"]
        process = agent("--source", log, *(f"--output={one}" for one in outputs), "--webhook-severity", "1", *options)
        log.write_bytes(zeek_json(TRAFFIC))
        assert syslog.recv(9999).startswith(b'<130>edgeids: {"timestamp"')
        assert until(lambda: lines(eve))[0]["alert"]["metadata"]["hostname"] == ["camera"]
        eve.rename(tmp_path / "eve.1")
        until(lambda: ["health"] in [one["alert"]["metadata"]["class"] for one in lines(eve)])
        until(lambda: len(posted) >= 2)
        hook.shutdown()
    assert posted[0] == posted[1] and SCANNER in process.log and "secret" not in process.log
    (tmp_path / "leases").write_text(f"0 aa:bb:cc:00:00:02 {SCANNER} phone *\n")
    until(lambda: "reassigned" in eve.read_text())
    metrics = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert f"edgeids_flows_total {len(TRAFFIC)}.0" in metrics and "edgeids_model_version 1.0" in metrics


@on_mqtt
def test_its_own_retries_to_the_broker_never_alert(bus, agent):
    watcher, _ = bus.watch("alerts"), agent(bus=bus)
    retries = calling_home("127.0.0.1", dst="127.0.0.1", port=bus.server.port, gap=0.001, count=900)
    watcher.send("flows", bus.name, zeek_json(together(retries, sweep(start=retries.end[-1]))))
    assert {one["src_ip"] for one in until(watcher.alerts)} == {SCANNER}


def test_netflow_is_heard_only_from_listed_exporters(agent, tmp_path):
    port = free_port()
    process = agent(
        "--source", f"netflow://127.0.0.1:{port}", "--exporter", "127.0.0.2", "--output", tmp_path / "eve.json"
    )
    for sender, traffic in (("127.0.0.3", calling_home()), ("127.0.0.2", TRAFFIC)):
        with socket.socket(type=socket.SOCK_DGRAM) as exporter:
            exporter.bind((sender, 0))
            for datagram in netflow5(traffic):
                exporter.sendto(datagram, ("127.0.0.1", port))
    assert {one["src_ip"] for one in until(lambda: lines(tmp_path / "eve.json"))} == {SCANNER}
    process.says("127.0.0.3 is not listed")


def test_an_idle_agent_writes_nothing_and_feeds_the_watchdog(spawn, tmp_path):
    (tmp_path / "conn.log").touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(30)
        words = ["--source", tmp_path / "conn.log", "--state-dir", tmp_path / "state", "--metrics", "off"]
        spawn(*EDGEIDS, "agent", *words, env=os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify")})
        assert b"READY=1" in systemd.recv(99)
        before = {path: path.stat().st_mtime_ns for path in (tmp_path / "state").iterdir()}
        assert [systemd.recv(99) for _ in range(6)] == [b"WATCHDOG=1"] * 6
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "state").iterdir()} == before


def test_check_says_what_is_wrong(mosquitto, tmp_path):
    (config := tmp_path / "agent.toml").write_text(f'broker = "{mosquitto.url}"\nstate-dir = "{tmp_path}"\n')
    assert "WRONG" not in edgeids("agent", "--check", "--config", config).stdout
    failed = edgeids(
        "agent", "--check", "--config", config, "--broker", mosquitto.secure_url, "--model", config, check=False
    )
    assert failed.returncode == 1 and "certificate verify failed" in failed.stdout and "no bundle" in failed.stdout
    config.write_text('brokr = "mqtt://x"\n')
    assert (
        "unknown key 'brokr'; did you mean 'broker'"
        in edgeids("agent", "--check", "--config", config, check=False).stderr
    )
