"""The product as users get it: installed elsewhere, on ARM, and with the files in edge_config/."""

import ast
import json
import os
import pty
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from edgeids_streams.brokers.interface import BrokerSettings, Subscription
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.datasets import simulator
from tests import packets
from tests.builders import SCANNER, csv_text, ordinary, sweep, table, together, zeek_json
from tests.services.brokers import PASSWORD, Bus, Mosquitto
from tests.services.processes import DATA, EDGEIDS, ROOT, edgeids, lacking, need, run, until

LAYERS = ["streams", "models", "agent", "trainer"]
CONFIG = ROOT / "edge_config"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "conn.log").write_bytes(zeek_json(together(sweep(), ordinary())))
    return tmp_path / "conn.log"


def test_imports_go_one_way_and_the_agent_needs_no_heavy_library():
    for at, layer in enumerate(LAYERS):
        barred = {f"edgeids_{above}" for above in LAYERS[at + 1 :]} | (
            {"tensorflow", "sklearn", "pandas", "scipy"} if at < 3 else set()
        )
        for path in (ROOT / layer).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
            assert not barred & {name.partition(".")[0] for name in names}, path


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_plain_install_scans_and_names_the_extras_that_it_lacks(way, log, tmp_path):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    if way == "wheel":
        run(*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    run(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    source = next(tmp_path.glob("*.whl")) if way == "wheel" else f"git+{ROOT.as_uri()}"
    run(*uv, "pip", "install", "--python", tmp_path / "venv", "--constraint", ROOT / "requirements.lock", source)
    assert not list((tmp_path / "venv").glob("lib/*/site-packages/tensorflow"))

    def installed(*words):
        return run(tmp_path / "venv/bin/edgeids", *words, cwd=tmp_path, check=False)

    assert json.loads(installed("scan", log).stdout.splitlines()[0])["src_ip"] == SCANNER
    assert "1 of 1" in installed("evaluate", log, "--benign", "--offender", SCANNER).stdout
    assert "`trainer` extra" in installed("train", log, "-o", "bundle").stderr
    probes = [packets.tcp(SCANNER, 40000, f"198.18.0.{host}", 23, "S") for host in range(1, 121)]
    (tmp_path / "packets").write_bytes(packets.ethernet_pcap(packets.timed(probes, gap=0.125)))
    assert json.loads(installed("scan", "packets").stdout.splitlines()[0])["src_ip"] == SCANNER
    assert "`sdn` extra" in installed("respond", "openflow").stderr


def test_scan_reads_a_pipe_prints_a_table_on_a_terminal_and_explains_mistakes(log, table_bundle, tmp_path):
    verdicts = [
        json.loads(line) for line in edgeids("scan", "-", "--verdicts", input=log.read_text()).stdout.splitlines()
    ]
    assert len(verdicts) == 320 and 100 < [one["label"] for one in verdicts].count("scan") <= 120
    assert edgeids("scan", log, env=os.environ | {"EDGEIDS_ALLOW": f"{SCANNER} class=scan;port=1"}).stdout == ""
    screen, terminal = pty.openpty()
    subprocess.run([*EDGEIDS, "scan", log], stdout=terminal, check=True)
    assert b"Severity" in os.read(screen, 9999)

    (rows := tmp_path / "rows.csv").write_text(csv_text(table(50)))
    assert {
        json.loads(line)["alert"]["metadata"]["class"][0]
        for line in edgeids("scan", rows, "--model", table_bundle).stdout.splitlines()
    } == {"dos", "probe"}
    for words, cause in [
        ([rows], "takes flows"),
        ([log, "--model", table_bundle], "takes table"),
        (["nowhere"], "No such file"),
    ]:
        failed = edgeids("scan", *words, check=False)
        assert failed.returncode == 1 and cause in failed.stderr


def test_the_demo_goes_through_the_loop():
    shown = edgeids("demo").stdout
    assert all(part in shown for part in ("scan", "brute-force", "flood", "retracted", "version 2", "still caught"))
    assert "dns-tunnel" in shown and "raises nothing. The camera" in shown


@pytest.mark.parametrize(("arch", "qemu"), [("arm64", "qemu-aarch64-static"), ("armhf", "qemu-arm-static")])
def test_arm_gives_the_same_labels_and_incidents(arch, qemu, tmp_path):
    root, capture = ROOT / ".cache" / arch, DATA / "captures/attacks/iot23-34-1.conn.log.gz"
    if not (root / "ready").exists():
        lacking(f"there is no {arch} root; scripts/make-arm-root {arch} makes one")
    need(qemu)
    if not capture.exists():
        (capture := tmp_path / "conn.log").write_bytes(zeek_json(simulator.site(3, 0)))
    libraries = ":".join(str(path) for name in ("blas", "lapack") for path in root.glob(f"usr/lib/*/{name}"))
    variables = {
        "PYTHONPATH": ":".join(map(str, [root / "site", *(ROOT / layer for layer in LAYERS)])),
        "PYTHONHOME": str(root / "usr"),
    }
    emulated = [
        shutil.which(qemu),
        "-L",
        root,
        "-E",
        f"LD_LIBRARY_PATH={libraries}",
        root / "usr/bin/python3.11",
        *EDGEIDS[1:],
    ]
    ours, theirs = (
        np.array(
            [
                json.loads(line)["label"]
                for line in run(*command, "scan", capture, "--verdicts", env=env).stdout.splitlines()
            ]
        )
        for command, env in ((EDGEIDS, None), (emulated, variables))
    )
    print(f"{arch}: {(ours == theirs).mean():.4%} of {len(ours)} labels agree")
    assert (ours == theirs).mean() >= 0.999

    ours, theirs = (
        {
            (alert["src_ip"], alert["alert"]["signature"])
            for alert in map(json.loads, run(*command, "scan", capture, env=env).stdout.splitlines())
        }
        for command, env in ((EDGEIDS, None), (emulated, variables))
    )
    assert ours and ours == theirs


def test_systemd_accepts_the_units(tmp_path):
    need("systemd-analyze")
    shutil.copytree(
        CONFIG / "systemd", tmp_path / "edgeids-agent.service.d", ignore=shutil.ignore_patterns("*.service")
    )
    for unit in (CONFIG / "systemd").glob("*.service"):
        (tmp_path / unit.name).write_text(
            unit.read_text().replace("/opt/edgeids", str(Path(sys.executable).parents[1]))
        )
        checked = run("systemd-analyze", "verify", tmp_path / unit.name)
        assert unit.name not in checked.stderr + checked.stdout


@pytest.mark.parametrize("path", sorted(CONFIG.glob("*.toml")), ids=lambda path: path.name)
def test_the_shipped_settings_are_known_ones(path):
    from edgeids_agent.cli import gateway, respond
    from edgeids_trainer.cli import trainer

    command = {"agent": gateway.agent, "trainer": trainer.trainer, "responder": respond.nftables}[
        path.stem.partition("-")[0]
    ]
    uncommented = [
        line[2:].partition(" = ")[0]
        for line in path.read_text().splitlines()
        if line.startswith("# ") and " = " in line
    ]
    assert {*tomllib.loads(path.read_text()), *uncommented} <= {parameter.name for parameter in command.params}


def test_an_enrolled_gateway_works_and_can_neither_forge_nor_read_anothers_alerts(spawn, log, tmp_path):
    bus = Bus(server := Mosquitto(tmp_path, guarded=True))
    try:
        for name in ("one", "two"):
            where = ["--state-dir", tmp_path / "centre", "--mosquitto-dir", tmp_path, "-o", tmp_path / name]
            edgeids("enroll", name, "--broker", server.secure_url, "--ca-file", tmp_path / "ca.pem", *where)
        server.stop()
        server.start()

        def client(name, password, *subscriptions):
            return bus.client(
                *subscriptions, settings=BrokerSettings(server.secure_url, name, password, str(tmp_path / "ca.pem"))
            ).ready()

        centre = client("trainer", PASSWORD, Subscription("alerts"))
        neighbour = client("two", (tmp_path / "two/broker-password").read_text(), Subscription("alerts"))
        for channel, name in (("alerts", "one"), ("labels", "one"), ("models", "default")):
            with pytest.raises(UserError, match="Not authorized"):
                neighbour.send(channel, name, b"{}")
        config = tmp_path / "one/agent.toml"
        config.write_text(config.read_text().replace("/etc/edgeids", str(tmp_path / "one")))
        spawn(
            *EDGEIDS,
            "agent",
            "--config",
            config,
            "--source",
            log,
            "--state-dir",
            tmp_path / "state",
            "--metrics",
            "off",
        )
        until(lambda: centre.alerts(src_ip=SCANNER, host="one"))
        neighbour.send("alerts", "two", b"own")
        assert [one.content for one in until(lambda: neighbour.deliveries("alerts"))] == [b"own"]
    finally:
        bus.close()
        server.kill()
