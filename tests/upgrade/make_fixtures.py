"""Has release 0.1.0 write an example of everything that it stores: `python -m tests.upgrade.make_fixtures`.

The archive stands for what users have on their disks, so it is never made again to let a test pass. Its signing key
protects nothing. The responder only logs, and changes no firewall.
"""

import json
import shutil
import sqlite3
import tarfile
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.builders import csv_text, table
from tests.services.brokers import Bus, Mosquitto
from tests.services.processes import EDGEIDS, Process, run, until
from tests.upgrade import release
from tests.upgrade.release import START

TRAINER = ["--state-dir", "trainer"]


class Site:
    """A broker and the release's programs, whose state folders are in `folder`."""

    def __init__(self, scratch, cleanup):
        self.scratch = scratch
        self.cleanup = cleanup
        self.folder = scratch / "site"
        self.folder.mkdir()
        self.options = {"env": release.release_environment(scratch / "code"), "cwd": self.folder}
        self.broker = Mosquitto(scratch)
        cleanup.callback(self.broker.kill)
        self.bus = Bus(self.broker)
        self.watcher = self.bus.watch("alerts", "status")
        self.labels = {}

    def command(self, *words, check=True):
        return run(*EDGEIDS, *words, check=check, **self.options)

    def start(self, *words):
        process = Process([*EDGEIDS, *words], self.scratch / f"{words[0]}.log", **self.options)
        self.cleanup.callback(process.kill)
        return process

    def trainer(self, *words):
        settings = ["--model=flows.bundle", "--console=off", "--retrain-hours=0"]
        process = self.start("trainer", *TRAINER, *settings, *self.bus.flags, *words)
        return process.says("connected to")

    def agent(self, *words):
        settings = ["--name=gw", "--state-dir=agent", "--metrics=off", "--trust=trainer/signing-key.pub"]
        return self.start("agent", *settings, *self.bus.flags, *words).says("is running")

    def query(self, database, statement, *values):
        with closing(sqlite3.connect(self.folder / database)) as connection:
            return connection.execute(statement, values).fetchone()[0]

    def alert_for(self, host, flows):
        self.watcher.send("flows", "gw", flows)
        return until(lambda: self.watcher.alerts(src_ip=host))[0]["alert_id"]

    def label(self, state, *words):
        self.command("feedback", *words, *TRAINER, check=False)
        self.labels[state] = self.query("trainer/trainer.db", "SELECT id FROM labels ORDER BY rowid DESC")
        return self.labels[state]

    def wait_for_label(self, label_id, state):
        until(lambda: self.query("trainer/trainer.db", "SELECT state FROM labels WHERE id = ?", label_id) == state, 400)


def write_models(site):
    shutil.copy(next(site.scratch.glob("code/**/builtin.bundle")), site.folder / "flows.bundle")
    shutil.copy(next(site.scratch.glob("code/**/builtin.kit")), site.folder / "flows.bundle.kit")
    (site.folder / "table.csv").write_text(csv_text(table(600)))
    site.command("train", "table.csv", "--recipe=mdpca-dbn", "--epochs=15", "-o", "table.bundle")


def retrain_and_roll_back(site, agent):
    trainer = site.trainer()
    site.watcher.send("flows", "gw", release.browsing("192.168.1.10", START))
    alert = site.alert_for("192.168.1.21", release.meter("192.168.1.21", 7070, START + 200))
    site.wait_for_label(site.label("rolled back", "benign", "--alert", alert), "learnt")
    agent.says("now running model version 3")
    trainer.stop()
    site.command("models", "rollback", *TRAINER)
    trainer = site.trainer()
    agent.says("now running model version 4")

    alert = site.alert_for("192.168.1.22", release.meter("192.168.1.22", 7171, START + 800))
    site.wait_for_label(site.label("learnt", "benign", "--alert", alert), "learnt")
    agent.says("now running model version 5")
    site.wait_for_label(site.label("rejected", "scan", "--agent=gw", "--host=192.168.1.10"), "rejected")
    trainer.stop()


def label_without_retraining(site):
    alert = site.alert_for(release.QUIETED_METER, release.meter(release.QUIETED_METER, 9300, START + 1400))
    site.wait_for_label(site.label("taken", "benign", "--alert", alert), "taken")
    alert = site.alert_for("192.168.1.24", release.meter("192.168.1.24", 9400, START + 2000))
    site.command("labels", "revoke", site.label("revoked", "benign", "--alert", alert), *TRAINER)
    until(lambda: not site.query("trainer/trainer.db", "SELECT count(*) FROM labels WHERE state = 'waiting'"))
    site.wait_for_label(site.label("unanswered", "scan", "--agent=gw", "--host=192.168.1.200"), "unanswered")


def hosts_to_open_a_scan(site):
    (site.scratch / "sweep.log").write_bytes(release.sweep(release.HALF_COUNTED_SCANNER, START, range(200)))
    opening = json.loads(site.command("scan", "--model=flows.bundle", site.scratch / "sweep.log").stdout.split("\n")[0])
    return int(opening["dest_ip"].rpartition(".")[2])


def run_with_the_broker_down(site, swept_hosts):
    site.bus.close()
    site.broker.stop()
    (site.folder / "conn.log").touch()
    agent = site.agent("--source=conn.log")
    half_a_scan = release.sweep(release.HALF_COUNTED_SCANNER, START + 3600, range(swept_hosts))
    whole_scan = release.sweep(release.SPOOLED_SCANNER, START + 3605, range(120))
    with (site.folder / "conn.log").open("ab") as log:
        log.write(half_a_scan + whole_scan)
    until(lambda: site.query("agent/agent.db", "SELECT count(*) FROM spool WHERE channel = 'alerts'"))
    assert agent.stop() == 0
    (site.folder / "conn.log").unlink()


def block_a_scanner(site):
    (site.scratch / "now.log").write_bytes(release.sweep(release.SPOOLED_SCANNER, time.time() - 20, range(120)))
    alert = json.loads(site.command("scan", site.scratch / "now.log").stdout.splitlines()[0])
    alert["host"] = "gw"
    alert["alert"]["metadata"]["agent"] = ["gw"]
    (site.folder / "eve.json").touch()
    responder = site.start("respond", "nftables", "--source=eve.json", "--state-dir=responder", "--name=gw")

    def blocked():
        with (site.folder / "eve.json").open("a") as file:
            file.write(json.dumps(alert) + "\n")
        return release.SPOOLED_SCANNER in site.command("respond", "list", "--state-dir=responder", check=False).stdout

    until(blocked, explain=lambda: responder.log)
    responder.stop()
    (site.folder / "eve.json").unlink()


def without_owner(member):
    member.uname = member.gname = ""
    member.uid = member.gid = 0
    return member


def main():
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
        site = Site(Path(scratch), cleanup)
        write_models(site)
        site.trainer().stop()  # Its first start makes the keys.
        agent = site.agent().says("connected to")
        retrain_and_roll_back(site, agent)
        trainer = site.trainer("--retrain-after=99")
        label_without_retraining(site)
        waiting_alert = site.alert_for(release.WAITING_METER, release.meter(release.WAITING_METER, 9500, START + 2600))
        open_alert = site.alert_for(release.OPEN_BOT, release.bot(release.OPEN_BOT, START + 3200))
        agent.stop()
        until(lambda: site.query("trainer/trainer.db", "SELECT count(*) FROM incidents WHERE id = ?", open_alert))
        trainer.stop()
        site.label("waiting", "benign", "--alert", waiting_alert, "--wait=0")
        swept_hosts = hosts_to_open_a_scan(site) - 2
        run_with_the_broker_down(site, swept_hosts)
        block_a_scanner(site)

        facts = {"made": time.time(), "labels": site.labels, "swept_hosts": swept_hosts}
        facts |= {"open_alert": open_alert, "waiting_alert": waiting_alert}
        (site.folder / "facts.json").write_text(json.dumps(facts, indent=2))
        with tarfile.open(release.FIXTURES, "w:xz") as archive:
            archive.add(site.folder, ".", filter=without_owner)


if __name__ == "__main__":
    main()
