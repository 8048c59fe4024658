"""A whole site in a lab: a broker, a switch, a trainer, an agent and responders."""

import json
import os
from datetime import UTC, datetime

from tests.services.network import ATTACKER, HOSTS, VICTIM
from tests.services.processes import EDGEIDS, need, run, until

BROKER = ["--broker", "mqtt://127.0.0.1"]


class Site:
    """Everything but the three hosts runs in the hub's namespace."""

    def __init__(self, lab, spawn, folder):
        need("mosquitto", "mosquitto_pub")
        self.lab, self.folder, self._spawn = lab, folder, spawn
        self.environment = os.environ | {f"OVS_{kind}DIR": str(folder) for kind in ("RUN", "LOG", "DB", "SYSCONF")}
        self.start("mosquitto").says(" running")

    def start(self, *command, host="hub", **variables):
        return self._spawn(*self.lab.inside(host), *command, env=self.environment | variables)

    def run(self, *command, host="hub"):
        return run(*self.lab.inside(host), *command, env=self.environment).stdout

    def edgeids(self, role, *words, host="hub"):
        return self.start(*EDGEIDS, *role.split(), "--state-dir", self.folder / role.split()[0], *words, host=host)

    def command(self, *words, state="respond", host="hub"):
        return self.run(*EDGEIDS, *words, "--state-dir", self.folder / state, host=host)

    def fleet(self):
        self.edgeids("trainer", *BROKER, "--console", "off", "--retrain-after", "99").says("connected to")
        trust = ["--trust", self.folder / "trainer/signing-key.pub", "--output", self.folder / "eve.json"]
        self.edgeids("agent", *BROKER, "--name", "gw", "--source", "netflow://127.0.0.1:2055", *trust).says(
            "connected to"
        )

    def call_it_benign(self):
        alert = json.loads((self.folder / "eve.json").read_text().splitlines()[0])
        assert alert["src_ip"] == ATTACKER
        self.command(
            "feedback", "benign", "--alert", alert["alert"]["metadata"]["alert_id"][0], *BROKER, state="trainer"
        )

    def alert(self, name, src=ATTACKER, dst=VICTIM, gateway="gw", proto="TCP"):
        metadata = {
            "alert_id": name,
            "class": "scan",
            "score": "1",
            "targets": "one",
            "ports": "many",
            "agent": gateway,
        }
        body = {"severity": 1, "metadata": {key: [value] for key, value in metadata.items()}}
        record = {
            "timestamp": datetime.now(UTC).isoformat(),
            "src_ip": src,
            "dest_ip": dst,
            "proto": proto,
            "alert": body,
        }
        return json.dumps(record)

    def publish(self, name, gateway="gw", **given):
        self.run("mosquitto_pub", "-q", "1", "-t", f"edgeids/alerts/{gateway}", "-m", self.alert(name, **given))

    def blocked(self, wanted=True, address=VICTIM):
        until(lambda: self.lab.reaches("attacker", address) != wanted, 40)
        assert self.lab.reaches("bystander", address, seconds=10)  # One packet, which a busy switch may delay.

    def switch(self, *controllers, fail_mode=None):
        """An Open vSwitch bridge that forwards in its default mode, and is then given its controllers."""
        need("ovsdb-tool", "ovsdb-server", "ovs-vswitchd", "ovs-vsctl", "ovs-ofctl")
        self.run("ovsdb-tool", "create", self.folder / "conf.db")
        self.start("ovsdb-server", self.folder / "conf.db", f"--remote=punix:{self.folder}/db.sock")
        until((self.folder / "db.sock").exists)
        self.start("ovs-vswitchd")
        steps = [
            "add-br lan",
            "set bridge lan datapath_type=netdev",
            *(f"add-port lan {name}" for name in HOSTS),
        ]
        steps += [
            '--id=@flows create NetFlow targets="127.0.0.1:2055" active_timeout=5',
            "set bridge lan netflow=@flows",
        ]
        steps += [f"set bridge lan fail_mode={fail_mode}"] if fail_mode else []
        self.run("ovs-vsctl", *" -- ".join([*steps, "set open_vswitch . other_config:max-idle=1000"]).split())
        until(lambda: fail_mode or self.lab.reaches("bystander"))
        self.run("ovs-vsctl", "set-controller", "lan", "tcp:127.0.0.1:6653", *controllers)

    def ofctl(self, command, *words):
        return self.run("ovs-ofctl", "-O", "OpenFlow13", command, "lan", *words)
