"""While a fleet is being upgraded, release 0.1.0 and this one work together, whichever runs the trainer."""

import os

import pytest

from tests.conftest import on_mqtt
from tests.services.processes import EDGEIDS, run, until
from tests.upgrade import release
from tests.upgrade.release import START

METER = "192.168.1.21"


def test_the_old_release_is_not_the_working_tree(old_release):
    where = run(EDGEIDS[0], "-c", "import edgeids_agent; print(edgeids_agent.__file__)", env=old_release).stdout
    assert where.startswith(old_release["PYTHONPATH"].split(os.pathsep)[2])


@on_mqtt
@pytest.mark.parametrize("old", ["agent", "trainer"])
def test_alerts_labels_and_models_pass_between_releases(old, old_release, stored, bus, spawn):
    agent_environment = old_release if old == "agent" else None
    trainer_environment = old_release if old == "trainer" else None
    flags = [flag for flag in bus.flags if not flag.startswith("--topic=blocks")]  # 0.1.0 has no such topic.
    shared = [*flags, "--group", bus.group, "--model", stored.folder / "flows.bundle"]
    state = ["--state-dir", stored.folder / "new-trainer"]

    def command(*words):
        return run(*EDGEIDS, *words, *state, env=trainer_environment).stdout

    watcher = bus.watch("alerts", "status")
    trainer = spawn(
        *EDGEIDS, "trainer", *state, *shared, "--console=off", "--retrain-after=99", env=trainer_environment
    )
    trainer.says("connected to")
    settings = ["--name", bus.name, "--state-dir", stored.folder / "new-agent", "--metrics=off"]
    trust = ["--trust", stored.folder / "new-trainer/signing-key.pub"]
    agent = spawn(*EDGEIDS, "agent", *settings, *trust, *shared, env=agent_environment).says("connected to")
    until(lambda: watcher.status().get("model_version") == 2)  # The trainer publishes its --model.

    watcher.send("flows", bus.name, release.meter(METER, 7070, START))
    alert = until(lambda: watcher.alerts(src_ip=METER))[0]["alert_id"]
    assert "took label" in command("feedback", "benign", "--alert", alert, "--wait=60")
    until(lambda: watcher.alerts(alert_id=alert, state="retracted"))
    assert METER in command("labels", "list"), "the trainer knows the host only from the alert"

    command("models", "publish", stored.folder / "flows.bundle")
    until(lambda: watcher.status()["model_version"] == 3, explain=lambda: agent.log + trainer.log)
