"""How fast labels take hold and are undone, and what many of them cost: python -m benchmarks.corrections [PART...]"""

import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.measuring import row
from edgeids_models.bundle import Bundle
from edgeids_trainer.service.job import Job
from edgeids_trainer.store import retraining, trials, versions
from tests.builders import BOT, SCANNER, START, calling_home, flows, ordinary, sweep, together
from tests.fleet import Fleet
from tests.services.brokers import Bus, Kafka, Mosquitto
from tests.services.deployment import Deployment, OpenAccess
from tests.services.processes import Process

SENSOR = "192.168.1.30"
BOTS = 200


def _callers(network, count, ports, rng):
    """Each host calls its own server on its own port. Every other server is dead."""
    parts = []
    for number, port in enumerate(rng.choice(np.arange(*ports), count, replace=False)):
        host = f"10.{network}.0.{number + 1}"
        usual = {"gap": rng.choice([10, 30, 60]), "start": START + 60 * rng.random(), "dst": f"52.{network}.{number}.7"}
        if number % 2:
            parts.append(calling_home(host, 50, port, **usual))
        else:
            sizes = {"src_packets": 5, "dst_packets": 4, "src_bytes": rng.integers(300, 900), "dst_bytes": 260}
            parts.append(flows(50, src=host, dport=port, **usual, **sizes))
    return together(*parts)


def many_labels(folder):
    """The labelled habits are played again by other devices, which only the model can cure."""
    row("Habits", "Labels", "Retrainings", "CPU s", "Habits that alert again", "Bots caught before", "After")
    for count in (60, 200):
        (folder / str(count)).mkdir()
        with closing(Fleet(folder / str(count))) as fleet:
            gateway = fleet.add(detectors="all", quieting=False)
            habits = _callers(1, count, (1025, 30000), np.random.default_rng(0))
            bots = _callers(2, BOTS, (30000, 65000), np.random.default_rng(1))
            alerts = gateway.play(habits)
            gateway.online = False
            labels = [fleet.label("benign", alert) for alert in alerts]
            gateway.online = True
            fleet.exchange()
            began = time.process_time()
            Job(fleet.store, retraining.CORRECTIONS).run()
            seconds = time.process_time() - began
            fleet.settle()
            retrainings = len(versions.listing(fleet.store)) - 1
            again = fleet.add("habits", detectors="all").offenders(habits)
            before = fleet.add("before", detectors="all", pin=1).offenders(bots)
            after = fleet.add("after", detectors="all").offenders(bots)
            row(count, len(labels), retrainings, f"{seconds:.1f}", len(again), len(before), len(after))


@contextmanager
def _deployed(server, folder, gateways):
    folder = Path(tempfile.mkdtemp(dir=folder))
    started = []

    def spawn(*command):
        started.append(Process(command, folder / f"{len(started)}.log"))
        return started[-1]

    try:
        fleet = Deployment(OpenAccess(Bus(server)), folder, spawn, gateways)
        for gateway in fleet.gateways:
            gateway.alert_on(SCANNER, together(ordinary(), sweep(start=START + 500)))
        yield fleet
    finally:
        for process in started:
            process.kill()


@contextmanager
def _timed(server, what):
    began = time.monotonic()
    yield
    row(type(server).__name__, what, f"{time.monotonic() - began:.1f}")


def _one_gateway(server, fleet):
    (gateway,) = fleet.gateways
    for undo in ("revocation", "rollback"):
        alert = gateway.alert_on(BOT, calling_home())
        with _timed(server, "a false alarm, until the agent runs the new model"):
            label_id = fleet.label("benign", "--alert", alert)
            fleet.wait_until_learnt(label_id)
        gateway.alert_on(SCANNER, together(calling_home(count=3000), sweep(start=START + 40_000)))
        with _timed(server, f"a {undo}, until the hidden attack alerts"):
            fleet.command(*(["labels", "revoke", label_id] if undo == "revocation" else ["models", "rollback"]))
            fleet.wait_for_version(versions.current_version(fleet.store))
            gateway.alert_on(BOT, calling_home())

    rng = np.random.default_rng(0)
    sizes = {"src_packets": 21, "dst_packets": 7, "src_bytes": rng.integers(20_000, 22_000, 60), "dst_bytes": 700}
    beacon = flows(60, gap=200, start=START + 20 * rng.random(60), src=SENSOR, dst="203.0.113.99", dport=8443, **sizes)
    gateway.alert_on(SCANNER, together(beacon, sweep(start=START + 13_000)))
    with _timed(server, "a missed attack, until the agent runs the trained network"):
        fleet.wait_until_learnt(fleet.label("command-and-control", "--agent", gateway.name, "--host", SENSOR))


def _ten_gateways(server, fleet, folder):
    (folder / "noisy.bundle").write_bytes(Bundle.load("builtin").changed(novelty_threshold=0.0).to_bytes())
    with _timed(server, "ten agents: a bad model, until it is withdrawn"):
        fleet.command("models", "publish", folder / "noisy.bundle")
        fleet.trainer.says("version 2 is withdrawn", 300)
    print("It ran in shadow on", trials.load(fleet.store, 2).gateways, "and agents run", fleet.running_versions())
    alert = fleet.gateways[0].alert_on(BOT, calling_home())
    with _timed(server, "ten agents: a false alarm, until all run the new model"):
        fleet.wait_until_learnt(fleet.label("benign", "--alert", alert))


def delays(folder):
    """Separate processes with their default settings, from before the operator's command starts."""
    row("Broker", "From", "Seconds")
    for kind in (Mosquitto, Kafka):
        server = kind(Path(tempfile.mkdtemp(dir=folder)))
        try:
            with _deployed(server, folder, gateways=1) as fleet:
                _one_gateway(server, fleet)
            with _deployed(server, folder, gateways=10) as fleet:
                _ten_gateways(server, fleet, folder)
        finally:
            server.kill()


def main(*chosen):
    for part in (many_labels, delays):
        if not chosen or part.__name__ in chosen:
            print(f"\n## {part.__name__}")
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
