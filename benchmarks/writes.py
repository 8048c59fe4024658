"""What an agent writes to its disk in a day, for 500 devices on MQTT: `python -m benchmarks.writes DATA/captures`.

The agent is real, and so is its broker. Its clocks run fast, and its files are synced every simulated 30 s, as the
kernel would. With --own-source, the same flows come as from NetFlow or conntrack, and only alerts go to MQTT.
The first hour, in which every device is new, is left out.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import paho.mqtt.client  # noqa: F401 (so that it keeps the real clock)

from benchmarks.busy_site import Site
from benchmarks.live import serving
from benchmarks.measuring import row, written_mb
from edgeids_agent.cli import root
from edgeids_agent.devices.store import DeviceStore
from edgeids_agent.loop import Loop
from edgeids_agent.state import checkpoint
from edgeids_agent.state.database import Store
from edgeids_agent.state.input_log import InputLog
from edgeids_streams.protocol.topics import FLOWS
from edgeids_streams.runtime.inbox import Delivery
from edgeids_trainer.keys import signing_key
from tests.builders import START, zeek_json
from tests.services.brokers import Bus, Mosquitto
from tests.services.processes import free_port, until

HOUR = 3600
DAY = 86_400
WRITEBACK_SECONDS = 30
WRITERS = {
    "input.log": (InputLog, "append"),
    "windows.zip": (checkpoint, "save"),
    "agent.db": (Store, "commit"),
    "devices.db": (DeviceStore, "save"),
    "in all": (Loop, "_step"),
}


def sync(folder):
    for path in folder.iterdir():
        if path.is_file() and not path.name.endswith(
            (".lock", "-shm", ".db")
        ):  # Closing a database would release its locks.
            with path.open("rb") as file:
                os.fdatasync(file.fileno())


@contextmanager
def metered(totals):
    """Adds what each part writes to `totals`."""

    def counting(name, method):
        def call(*arguments, **keywords):
            before = written_mb(os.getpid())
            result = method(*arguments, **keywords)
            totals[name] += written_mb(os.getpid()) - before
            return result

        return call

    with ExitStack() as patches:
        for name, (owner, method) in WRITERS.items():
            patches.enter_context(patch.object(owner, method, counting(name, getattr(owner, method))))
        yield


def play(loop, folder, options):
    site = Site(options.captures, options.devices)
    until(lambda: loop.connections.broker.connected)
    real_monotonic = time.monotonic
    source = loop.connections.sources[0].url if options.own_source else ""
    totals = Counter()
    elapsed = 0
    with (
        patch("time.monotonic", lambda: real_monotonic() + elapsed),
        patch("time.time", lambda: START + elapsed),
        metered(totals),
    ):
        while elapsed < (options.hours + 1) * HOUR:
            flows = site.between(elapsed, elapsed + options.step)
            elapsed += options.step
            content = flows if options.own_source else zeek_json(flows)
            loop._step([Delivery(FLOWS, "", content, source=source)])
            totals["flows"] += len(flows)
            if elapsed % WRITEBACK_SECONDS < options.step:
                sync(folder)
            if elapsed <= HOUR:
                totals.clear()
    seconds = options.hours * HOUR
    row("Devices", "Flows a second", *(f"{name}, MB a day" for name in WRITERS))
    daily = (f"{totals[name] * DAY / seconds:.0f}" for name in WRITERS)
    row(options.devices, f"{totals['flows'] / seconds:.0f}", *daily)
    loop.connections.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path)
    parser.add_argument("--devices", type=int, default=500)
    parser.add_argument("--hours", type=int, default=8)
    parser.add_argument("--step", type=int, default=1, help="Seconds of flows in each batch.")
    parser.add_argument("--own-source", action="store_true", help="The flows do not come from the broker.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, serving(Mosquitto, Path(name)) as server:
        folder = Path(name) / "state"
        signing_key(Path(name))
        words = ["agent", *Bus(server).flags, "--state-dir", folder, "--metrics", "off"]
        words += ["--trust", Path(name) / "signing-key.pub"]
        if options.own_source:
            words += ["--source", f"netflow://127.0.0.1:{free_port()}"]
        with patch.object(Loop, "run", lambda loop, _: play(loop, folder, options)):
            root(list(map(str, words)), standalone_mode=False)


if __name__ == "__main__":
    main()
