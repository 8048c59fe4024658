"""A trainer and its agents as separate processes on a real broker. Each agent follows a log and writes its alerts."""

import json
import os
import shlex
import signal

from edgeids_streams.protocol.alert import OPEN
from edgeids_trainer.store import agents, label_progress, versions
from edgeids_trainer.store.database import Store
from tests.builders import START, zeek_json
from tests.services.brokers import PASSWORD, Kafka, java
from tests.services.processes import EDGEIDS, ROOT, edgeids, run, until

PAUSE_SECONDS = 2 * 3600  # Of record time between two plays, so that incidents close.


def kafka_script(kafka, folder):
    """Runs edge_config/kafka.sh. Kafka's own scripts, which it calls, only start these classes."""
    tools = {"topics": "org.apache.kafka.tools.TopicCommand", "acls": "org.apache.kafka.tools.AclCommand"}
    tools["configs"] = "kafka.admin.ConfigCommand"
    (folder / "bin").mkdir()
    for tool, main in tools.items():
        script = folder / f"bin/kafka-{tool}.sh"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(java("kafka"))} {main} "$@"\n')
        script.chmod(0o755)
    (folder / "admin.properties").touch()
    variables = {"BOOTSTRAP": f"127.0.0.1:{kafka.port}", "ADMIN": "admin.properties"}
    variables["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
    return lambda *words: run("sh", ROOT / "edge_config/kafka.sh", *words, env=os.environ | variables, cwd=folder)


class OpenAccess:
    """Every program uses one bus, with no account."""

    def __init__(self, bus):
        self._flags = [*bus.flags, "--group", bus.group]

    def trainer_flags(self, state_dir):
        return self._flags

    def agent_flags(self, state_dir, name):
        return [*self._flags, "--name", name, "--trust", state_dir / "signing-key.pub"]


class ShippedAcl:
    """Each program has its own account, made as docs/deploy.md says. Mosquitto must be `guarded`."""

    def __init__(self, server, folder):
        self._server = server
        self._folder = folder
        self._broker = ["--broker", server.secure_url, "--ca-file", server.folder / "ca.pem"]
        self._kafka_script = kafka_script(server, folder) if isinstance(server, Kafka) else None

    def trainer_flags(self, state_dir):
        password = self._folder / "trainer-password"
        flags = [*self._broker, "--broker-username", "trainer", "--broker-password-file", password]
        if self._kafka_script:
            self._kafka_script("centre")
            return [*flags, "--sasl-mechanism", "SCRAM-SHA-512"]
        password.write_text(PASSWORD)
        return flags

    def agent_flags(self, state_dir, name):
        files = self._folder / f"{name}-files"
        where = ["--state-dir", state_dir, "--mosquitto-dir", self._server.folder, "-o", files]
        edgeids("enroll", name, *self._broker, *where)
        if self._kafka_script:
            self._kafka_script("gateway", name, "default", files)
        else:
            reloads = self._server.log.count("Reloading config")
            self._server.child.send_signal(signal.SIGHUP)
            until(lambda: self._server.log.count("Reloading config") > reloads)
        config = files / "agent.toml"
        config.write_text(config.read_text().replace("/etc/edgeids", str(files)))
        return ["--config", config]


class Gateway:
    def __init__(self, name, folder, spawn, flags):
        self.name = name
        self._log = folder / f"{name}.json"
        self._alerts = folder / f"{name}-eve.json"
        self._clock = START
        self._log.touch()
        self._alerts.touch()
        files = ["--source", self._log, "--output", self._alerts, "--state-dir", folder / name]
        self.process = spawn(*EDGEIDS, "agent", *flags, *files, "--metrics", "off")

    def play(self, flows):
        """Appends the flows to its log, timed after all earlier ones."""
        flows = flows[:]
        flows.start = flows.start + (self._clock - START)
        self._clock = float(flows.end.max()) + PAUSE_SECONDS
        with self._log.open("ab") as log:
            log.write(zeek_json(flows))

    def alert_ids(self, host):
        records = map(json.loads, self._alerts.read_text().split("\n")[:-1])
        metadata = [record["alert"]["metadata"] for record in records if record.get("src_ip") == host]
        return [fields["alert_id"][0] for fields in metadata if fields["state"] == [OPEN]]

    def alert_on(self, host, flows):
        """Plays the flows, and waits for the id of a new alert about the host."""
        before = len(self.alert_ids(host))
        self.play(flows)
        return until(lambda: self.alert_ids(host)[before:], explain=lambda: self.process.log)[0]


class Deployment:
    def __init__(self, access, folder, spawn, gateways, *trainer_options):
        self._state_dir = folder / "trainer"
        flags = [*access.trainer_flags(self._state_dir), "--state-dir", self._state_dir, "--console", "off"]
        self.trainer = spawn(*EDGEIDS, "trainer", *flags, *trainer_options).says("connected to", 120)
        self.store = Store(self._state_dir)
        names = [f"gw{number}" for number in range(gateways)]
        self.gateways = [Gateway(name, folder, spawn, access.agent_flags(self._state_dir, name)) for name in names]
        self.wait_for_version(1)

    def command(self, *words):
        return edgeids(*words, "--state-dir", self._state_dir).stdout

    def label(self, *words):
        """Gives the label's id."""
        said = self.command("feedback", *words, "--wait", "120")
        assert "took label" in said, said
        return said.split()[3].rstrip(",")

    def wait_for(self, test):
        return until(test, 300, lambda: self.trainer.log)

    def running_versions(self):
        return [agent.status.model_version for agent in agents.every(self.store)]

    def wait_for_version(self, number):
        self.wait_for(lambda: self.running_versions() == [number] * len(self.gateways))

    def wait_until_learnt(self, label_id):
        self.wait_for(lambda: label_progress.find(self.store, label_id)["state"] == "learnt")
        self.wait_for_version(versions.current_version(self.store))
