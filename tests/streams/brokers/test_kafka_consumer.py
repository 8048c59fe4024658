"""An idle consumer makes few requests, and must still notice what changes in the cluster."""

import time
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from edgeids_streams.brokers import kafka as transport
from edgeids_streams.brokers.interface import Subscription
from edgeids_streams.brokers.kafka_clients import client_options
from tests.services.brokers import Bus
from tests.services.processes import until

UNTIL_IDLE_SECONDS = 4


@pytest.fixture
def bus(kafka):
    with closing(Bus(kafka)) as made:
        yield made


def test_an_idle_member_shares_its_partitions_and_takes_them_back(bus):
    shared = Subscription("flows", shared=bus.group)
    first = bus.client(shared).ready()
    time.sleep(UNTIL_IDLE_SECONDS)
    second = bus.client(shared).ready()
    until(lambda: sum(map(first.broker.reads_partition, range(4))) == 2)
    time.sleep(UNTIL_IDLE_SECONDS)
    second.close()
    names = {f"site-{number}" for number in range(16)}
    for name in names:
        first.send("flows", name, b"flow")
    until(lambda: {delivery.name for delivery in first.deliveries("flows")} == names)


def test_a_lone_reader_takes_up_a_new_partition_and_repeats_nothing(bus, monkeypatch):
    monkeypatch.setattr(
        transport, "client_options", lambda *given: client_options(*given) | {"metadata_max_age_ms": 1000}
    )
    reader = bus.client(Subscription("flows")).ready()
    reader.send("flows", "a", b"before")
    until(lambda: reader.deliveries("flows"))
    topic = bus.settings.topic("flows")
    with closing(KafkaAdminClient(bootstrap_servers=f"127.0.0.1:{bus.server.port}")) as admin:
        admin.create_partitions({topic: 5})
    with closing(KafkaProducer(**client_options(bus.settings, "writer"))) as writer:
        writer.send(topic, b"after", b"a", partition=4).get(30)
    until(lambda: len(reader.deliveries("flows")) > 1)
    assert [delivery.content for delivery in reader.deliveries("flows")] == [b"before", b"after"]
