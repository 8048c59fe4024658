"""An agent that is killed loses nothing that it has acknowledged."""

import time

from tests.builders import SCANNER, sweep, zeek_json
from tests.services.processes import until

TOO_FEW_FLOWS = 5


def test_an_attack_is_counted_from_its_first_flow_through_a_crash(bus, agent):
    attack = sweep(count=40)
    watcher = bus.watch("alerts", "status")
    process = agent("--quiet-after", "3", bus=bus)
    watcher.send("flows", bus.name, zeek_json(attack[:TOO_FEW_FLOWS]))
    until(lambda: watcher.status().get("flows") == TOO_FEW_FLOWS)
    time.sleep(1.5)  # For the acknowledgement to reach the broker.
    process.kill()

    process.start().says("is running")
    watcher.send("flows", bus.name, zeek_json(attack[TOO_FEW_FLOWS:]))
    (closed,) = until(lambda: watcher.alerts(state="closed", src_ip=SCANNER))
    assert closed["reason"].startswith("40 hosts")
