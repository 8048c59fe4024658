"""Setting up a fleet as docs/deploy.md says, with the files in edge_config/."""

import os
import re
import shutil
import signal
import sys
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from packaging.requirements import Requirement

from edgeids_streams.brokers.access import check_agent_access, check_connection
from edgeids_streams.brokers.interface import BrokerSettings, Subscription
from edgeids_streams.runtime.errors import UserError
from tests.builders import SCANNER, sweep, zeek_json
from tests.services.brokers import PASSWORD, Bus, Mosquitto, certificates
from tests.services.deployment import kafka_script
from tests.services.processes import EDGEIDS, ROOT, edgeids, free_port, lacking, need, run, until

CONFIG = ROOT / "edge_config"


def installed(folder, config):
    """The configuration that `enroll` wrote, as if its folder were /etc/edgeids."""
    (folder / config).write_text((folder / config).read_text().replace("/etc/edgeids", str(folder)))
    return folder / config


def login(config, suffix=""):
    keys = tomllib.loads(config.read_text())
    return BrokerSettings(
        url=keys["broker"] + suffix,
        username=keys["broker_username"],
        password=Path(keys["broker_password_file"]).read_text(),
        ca_file=keys["ca_file"],
        sasl_mechanism=keys.get("sasl_mechanism", "PLAIN"),
    )


def start_agent(spawn, config, folder):
    (folder / "conn.log").write_bytes(zeek_json(sweep()))
    options = ["--source", folder / "conn.log", "--state-dir", folder / "state", "--metrics", "off"]
    return spawn(*EDGEIDS, "agent", "--config", config, *options)


class Centre:
    def __init__(self, server, folder):
        self.server = server
        self.folder = folder
        self.access = ["--broker", server.secure_url, "--ca-file", server.folder / "ca.pem"]

    def command(self, *words, check=True):
        where = ["--state-dir", self.folder / "centre", "--mosquitto-dir", self.folder]
        done = edgeids(*words, *self.access, *where, cwd=self.folder, check=check)
        if isinstance(self.server, Mosquitto):
            reloads = self.server.log.count("Reloading config")
            self.server.child.send_signal(signal.SIGHUP)
            until(lambda: self.server.log.count("Reloading config") > reloads)
        return done


@pytest.fixture
def centre(tmp_path):
    server = Mosquitto(tmp_path, guarded=True)
    yield Centre(server, tmp_path)
    server.kill()


def test_a_name_is_enrolled_again_or_removed_only_on_purpose(centre, tmp_path):
    shipped_acl = (tmp_path / "acl").read_text()
    centre.command("enroll", "office")
    first = login(installed(tmp_path / "office", "agent.toml"))
    assert "already enrolled" in centre.command("enroll", "office", "-o", "again", check=False).stderr
    check_agent_access(first, "office", "default", [])

    centre.command("enroll", "office", "--replace")
    second = login(installed(tmp_path / "office", "agent.toml"))
    with closing(Bus(centre.server)) as bus:
        connected = bus.client(settings=second).ready()
        centre.command("unenroll", "office")
        for client in (connected, bus.client(settings=first)):
            until(lambda client=client: "Not authorized" in client.broker.last_error)
    assert (tmp_path / "acl").read_text() == shipped_acl
    assert "no account office" in centre.command("unenroll", "office", check=False).stderr


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_check_finds_a_name_that_the_acl_refuses(centre, version, tmp_path):
    centre.command("enroll", "office")
    settings = login(installed(tmp_path / "office", "agent.toml"), f"?version={version}")
    check_agent_access(settings, "office", "default", [])
    with pytest.raises(UserError, match="ACL must let this account act as shop"):
        check_agent_access(settings, "shop", "default", [])


def test_the_accounts_work_with_the_documented_subscriber_and_a_model_in_parts(centre, spawn, tmp_path):
    shipped_acl = (tmp_path / "acl").read_text()
    centre.command("enroll", "trainer", "--replace")
    centre.command("enroll", "responder")
    assert (tmp_path / "acl").read_text() == shipped_acl
    centre.command("enroll", "siem", "--subscriber")
    centre.command("enroll", "office")

    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/alerts.md").read_text(), re.S)[1]
    example = example.replace("broker.example.net", "127.0.0.1").replace("8883", str(centre.server.secure_port))
    subscriber = spawn(sys.executable, "-c", example, cwd=tmp_path / "siem")
    centre.server.says("u'siem'")
    with closing(Bus(centre.server)) as bus:
        responder = bus.client(
            Subscription("alerts"), settings=login(installed(tmp_path / "responder", "responder.toml"))
        )
        responder.ready()
        config = installed(tmp_path / "office", "agent.toml")
        start_agent(spawn, config, tmp_path)
        subscriber.says(f"{SCANNER} scan")
        until(lambda: responder.alerts(src_ip=SCANNER))
        with pytest.raises(UserError, match="Not authorized"):
            responder.send("alerts", "office", b"{}")

        password = (tmp_path / "trainer/trainer-password").read_text()
        small = BrokerSettings(f"{centre.server.secure_url}?max_message=4096", "trainer", password, tmp_path / "ca.pem")
        bus.client(settings=small).ready().send("models", "default", bytes(10_000), retain=True)
        gateway = bus.client(Subscription("models", "default"), settings=login(config))
        assert until(lambda: gateway.deliveries("models"))[0].content == bytes(10_000)


def test_a_responder_reports_and_takes_settings_with_its_own_account_or_a_gateways(centre, spawn, tmp_path):
    for name in ("office", "responder"):
        centre.command("enroll", name)
    state = ["--state-dir", tmp_path / "centre"]
    account = ["--broker-username", "trainer"]
    environment = os.environ | {"EDGEIDS_BROKER_PASSWORD": PASSWORD}
    spawn(*EDGEIDS, "trainer", *centre.access, *account, *state, "--console", "off", env=environment).says("connected")
    (tmp_path / "settings.toml").write_text('allow = "10.0.0.3"')
    edgeids("settings", "publish", tmp_path / "settings.toml", *state)
    for name, config in (("office", "agent.toml"), ("responder", "responder.toml")):
        own = ["--name", name, "--state-dir", tmp_path / f"{name}-state"]
        spawn(*EDGEIDS, "respond", "nftables", "--config", installed(tmp_path / name, config), *own)
    until(lambda: edgeids("settings", "show", *state).stdout.count(": applied") == 2)


def test_the_documented_upgrade_gives_an_old_acl_the_shipped_rights(tmp_path):
    def rights(acl):
        return [set(entry.strip().splitlines()) for entry in acl.split("\nuser ")[1:]]

    shipped = (CONFIG / "mosquitto/acl").read_text()
    added = ("blocks/+", "read edgeids/labels/+")
    old = [line.removesuffix("/#") for line in shipped.splitlines() if not line.endswith(added)]
    (tmp_path / "acl").write_text("\n".join(old) + "\n")
    command = re.search(r"^sed .*?(?=/etc/mosquitto/acl)", (ROOT / "docs/upgrading.md").read_text(), re.S | re.M)[0]
    run("sh", "-c", f"{command} acl", cwd=tmp_path)
    assert rights((tmp_path / "acl").read_text()) == rights(shipped)


def test_compose_gives_each_program_private_files_that_it_can_read(spawn):
    """Runs the `files` service's script, and then each program as the user that its container has."""
    need("mosquitto", "setpriv")
    if os.geteuid():
        lacking("acting as other users needs root")
    services = yaml.safe_load((CONFIG / "compose.yaml").read_text())["services"]
    trainer_uid = re.search(r"--uid (\d+)", services["trainer"]["build"]["dockerfile_inline"])[1]
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        host = shutil.copytree(CONFIG, root / "host")
        (host / "mosquitto/certs").mkdir()
        certificates(host / "mosquitto/certs")
        edgeids("enroll", "trainer", "--mosquitto-dir", "mosquitto", "--ca-file", "mosquitto/certs/ca.pem", cwd=host)
        shutil.copytree(host / "trainer", host, dirs_exist_ok=True)
        port = free_port()
        config = host / "mosquitto/mosquitto.conf"
        config.write_text(
            config.read_text().replace("/etc/mosquitto", f"{root}/for-broker").replace("8883", f"{port} 127.0.0.1")
        )
        run("chmod", "-R", "go=", host)
        for volume in ("for-broker", "for-trainer"):
            (root / volume).mkdir()
        run(*services["files"]["entrypoint"], re.sub(r" /(host|for-)", rf" {root}/\1", services["files"]["command"][0]))

        def as_user(uid):
            return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]

        spawn(*as_user(1883), "mosquitto", "-c", root / "for-broker/mosquitto.conf", cwd=root).says(" running")
        password = run(*as_user(trainer_uid), "cat", root / "for-trainer/trainer-password").stdout
        check_connection(BrokerSettings(f"mqtts://127.0.0.1:{port}", "trainer", password, root / "for-trainer/ca.pem"))
        assert run(*as_user(trainer_uid), "cat", root / "for-broker/certs/broker.key", check=False).returncode


@pytest.fixture
def kafka_sh(kafka, tmp_path):
    return kafka_script(kafka, tmp_path)


def test_kafka_sh_makes_a_centre_and_a_gateway_that_work_and_removes_the_gateway(kafka, kafka_sh, spawn, tmp_path):
    centre = Centre(kafka, tmp_path)
    kafka_sh("centre")
    centre.command("enroll", "office")
    kafka_sh("gateway", "office", "default", "office")
    config = installed(tmp_path / "office", "agent.toml")
    assert "already enrolled" in centre.command("enroll", "office", "-o", "again", check=False).stderr
    check_agent_access(login(config), "office", "default", ["edgeids-agent-office", "edgeids-agents-default"])
    with pytest.raises(UserError, match="consumer group edgeids-agent-shop"):
        check_agent_access(login(config), "shop", "default", ["edgeids-agent-shop"])

    def account(name):
        login = ["--broker-username", name, "--broker-password-file", tmp_path / f"{name}-password"]
        return [*centre.access, *login, "--sasl-mechanism", "SCRAM-SHA-512"]

    state = ["--state-dir", tmp_path / "centre"]
    trainer = spawn(*EDGEIDS, "trainer", *account("trainer"), *state, "--console", "off", "--output", "-")
    responder = spawn(
        *EDGEIDS,
        "respond",
        "nftables",
        *account("responder"),
        "--name",
        "office",
        "--state-dir",
        tmp_path / "responder",
        "--trust",
        tmp_path / "centre/signing-key.pub",
    )
    agent = start_agent(spawn, config, tmp_path)
    trainer.says(SCANNER, 120)
    responder.says("connected to", 120)
    edgeids("models", "publish", "builtin", *state)
    agent.says("now running model version 2", 120)
    (tmp_path / "settings.toml").write_text('allow = "10.0.0.3"')
    edgeids("settings", "publish", tmp_path / "settings.toml", *state)
    until(lambda: edgeids("settings", "show", *state).stdout.count(": applied") == 2, 120)
    assert "broker errors" not in trainer.log + responder.log + agent.log

    kafka_sh("remove", "office")
    listing = run(tmp_path / "bin/kafka-acls.sh", "--bootstrap-server", f"127.0.0.1:{kafka.port}", "--list").stdout
    assert "User:trainer" in listing and "User:office" not in listing
    with pytest.raises(UserError, match="cannot use the broker"):
        check_connection(login(config))


@pytest.mark.parametrize(("maxsize", "runtime"), [(2**31 - 1, "tflite-runtime"), (2**63 - 1, "ai-edge-litert")])
def test_under_a_64_bit_arm_kernel_the_runtime_goes_by_pythons_word_size(maxsize, runtime, monkeypatch):
    monkeypatch.setattr(sys, "maxsize", maxsize)
    requirements = map(Requirement, ProjectMetadata(str(ROOT), PluginManager()).core.dependencies)
    machine = {"platform_machine": "aarch64"}
    chosen = {wanted.name for wanted in requirements if not wanted.marker or wanted.marker.evaluate(machine)}
    assert chosen & {"tflite-runtime", "ai-edge-litert"} == {runtime}
