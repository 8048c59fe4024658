"""Fleet alerts and thinned samples, with real brokers and separate workers."""

import json
import time
from dataclasses import replace
from itertools import count, product

import msgspec

from edgeids_streams.brokers.interface import Subscription
from edgeids_streams.protocol.messages import Samples
from edgeids_trainer.datasets.replay import flow_features
from tests.builders import flows
from tests.conftest import on_kafka, on_mqtt
from tests.services.processes import EDGEIDS, until


def outsider_alert(name, address="198.51.100.66"):
    metadata = {"alert_id": [name], "class": ["brute-force"], "state": ["open"]}
    return json.dumps(
        {"timestamp": "2024-01-01T00:00:00Z", "src_ip": address, "alert": {"severity": 2, "metadata": metadata}}
    ).encode()


@on_mqtt
def test_on_mqtt_the_trainer_raises_one_fleet_alert(bus, trainer):
    trainer(bus, "--group", "default")
    watcher = bus.watch("alerts")
    for gateway in "abcde":
        watcher.send("alerts", gateway, outsider_alert(gateway))
    until(lambda: len(watcher.alerts()) == 7)
    assert [one["alert"]["metadata"]["gateways"] for one in watcher.alerts(scope="fleet", src_ip="198.51.100.66")] == [
        list("abc")
    ]


@on_kafka
def test_on_a_first_start_aggregate_reads_topics_that_are_made_after_it(bus, spawn):
    worker = spawn(*EDGEIDS, "aggregate", *bus.flags, "--app-id", f"t{bus.tag}", "--partitions", "4")
    worker.says("this worker has", 120)
    watcher = bus.watch("alerts")
    for gateway in "abc":
        watcher.send("alerts", gateway, outsider_alert(gateway))
    until(lambda: watcher.alerts(scope="fleet"), 90, lambda: worker.log)


class Workers:
    """Two workers that share the partitions, and the addresses that they owe an alert for."""

    def __init__(self, bus, spawn):
        self.watcher, self.owed = bus.watch("alerts"), {""}  # The empty address is the alert for the class.
        self.watcher.send("samples", "a", b"{}")  # Makes the topic.
        command = [*EDGEIDS, "aggregate", *bus.flags, "--app-id", f"t{bus.tag}", "--partitions", "4"]
        self.first, self.second = spawn(*command), spawn(*command)
        for worker in (self.first, self.second):
            worker.says("this worker has 8 partitions", 120)

    def sight(self, gateways, addresses):
        for gateway, address in product(gateways, addresses):
            self.watcher.send("alerts", gateway, outsider_alert(gateway + address, address))
        self.owed.update(addresses)

    def alerted(self):
        return [one.get("src_ip", "") for one in self.watcher.alerts(scope="fleet")]

    def settle(self):
        until(lambda: self.owed <= set(self.alerted()), 90, lambda: f"{self.owed - set(self.alerted())}")


@on_kafka
def test_an_aggregate_worker_takes_over_the_partitions_and_state_of_a_killed_one(bus, spawn):
    thinned = replace(bus.settings, topics={"samples": bus.settings.topic("samples") + ".thinned"})
    reader = bus.client(Subscription("samples"), settings=thinned).ready()
    workers, addresses = Workers(bus, spawn), [f"198.51.100.{at}" for at in range(1, 13)]
    rows = flow_features(flows(gap=0)).to_message(["benign"])
    sample = msgspec.json.encode(Samples(group="default", model_version=1, rows=rows, reasons=["ordinary"]))
    for _ in range(3):
        workers.watcher.send("samples", "a", sample)
    workers.sight("ab", addresses)
    until(lambda: reader.deliveries("samples"))
    time.sleep(5)  # Until their offsets are committed, so that only the changelog holds these sightings.
    workers.first.kill()
    for at, address in enumerate(addresses):
        workers.sight("cdf"[at % 3], [address])  # Each has a partition that has had no record, and so no commit.
    workers.settle()
    assert sorted(workers.alerted()) == sorted(workers.owed)
    assert len(reader.deliveries("samples")) == 1


@on_kafka
def test_no_sighting_is_lost_while_aggregate_workers_leave_and_join(bus, spawn):
    workers, numbers = Workers(bus, spawn), count()

    def busy_until(partitions):
        """Each address is seen on just enough gateways, so that one lost sighting shows."""
        text = f"has {partitions} partitions"
        before = workers.second.log.count(text)

        def rebalanced():
            workers.sight("acd", [f"2001:db8::1:{next(numbers):x}"])
            return workers.second.log.count(text) > before

        until(rebalanced, 120, lambda: workers.second.log)

    workers.first.kill()
    busy_until(16)
    workers.first.start()
    busy_until(8)
    workers.settle()
    assert len(workers.owed) > 10
