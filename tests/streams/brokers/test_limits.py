"""Brokers' limits, our own, and what is said when a connection fails."""

import random
import socket
import threading
import tracemalloc
from contextlib import closing
from dataclasses import replace

import pytest
from kafka import KafkaAdminClient

from edgeids_streams.brokers import addresses, outgoing
from edgeids_streams.brokers.interface import BrokerSettings, Subscription
from edgeids_streams.protocol.topics import CHANNELS
from edgeids_streams.runtime.errors import DeliveryError
from tests.conftest import on_kafka, on_mqtt
from tests.services.brokers import Bus, Client, HiveMq, PlainMosquitto
from tests.services.processes import free_port, need, run, until

BUNDLE = random.Random(0).randbytes(512 << 10)
VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])


@pytest.fixture(scope="module")
def hivemq(tmp_path_factory):
    server = HiveMq(tmp_path_factory.mktemp("hivemq"))
    yield server
    server.kill()


def speaking(bus, version):
    return replace(bus.settings, url=f"{bus.settings.url}?version={version}")


def send_a_bundle_between_alerts(bus, version):
    reader = bus.client(Subscription("alerts"), Subscription("feedback")).ready()
    writer = bus.client(settings=speaking(bus, version)).ready()
    messages = [("alerts", b"before", False), ("models", BUNDLE, True), ("feedback", BUNDLE, False)]
    messages.append(("alerts", b"after", False))
    for receipt in [writer.broker.publish(channel, "a", payload, retain) for channel, payload, retain in messages]:
        writer.broker.confirm(receipt, 90)
    newcomer = bus.client(Subscription("models", "a"), settings=speaking(bus, version))
    assert until(lambda: newcomer.deliveries("models"))[0].content == BUNDLE
    assert until(lambda: reader.deliveries("feedback"))[0].content == BUNDLE
    until(lambda: {found.content for found in reader.deliveries("alerts")} == {b"before", b"after"})
    return writer


@VERSIONS
def test_hivemq_takes_a_burst_with_no_disconnection(hivemq, version):
    with closing(Bus(hivemq)) as bus:
        reader = bus.watch("alerts")
        writer = bus.client(settings=speaking(bus, version)).ready()
        burst = [b"%d" % number + bytes(1300) for number in range(500)]
        for receipt in [writer.broker.publish("alerts", "a", alert) for alert in burst]:
            writer.broker.confirm(receipt)
        assert not writer.problems.counts
        until(lambda: [found.content for found in reader.deliveries("alerts")] == burst)


def test_hivemq_takes_a_bundle_within_its_stated_limit(hivemq):
    with closing(Bus(hivemq)) as bus:
        assert not send_a_bundle_between_alerts(bus, "5").problems.counts


@pytest.mark.parametrize(
    ("limit", "version"), [("max_packet_size", "5"), ("max_packet_size", "3.1.1"), ("message_size_limit", "5")]
)
def test_mosquitto_takes_a_bundle_whether_or_not_it_states_its_limit(limit, version, tmp_path):
    server = PlainMosquitto(tmp_path, f"{limit} 140000")
    try:
        with closing(Bus(server)) as bus:
            send_a_bundle_between_alerts(bus, version)
    finally:
        server.kill()


@VERSIONS
def test_a_huge_message_is_not_held_in_memory(version, tmp_path):
    need("mosquitto_pub")
    server = PlainMosquitto(tmp_path)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(70_000_000)
    try:
        with closing(Bus(server)) as bus:
            reader = bus.client(Subscription("flows"), settings=speaking(bus, version)).ready()
            publish = ["mosquitto_pub", "-p", server.port, "-q", "1", "-t", bus.settings.topic("flows", "a")]
            tracemalloc.start()
            run(*publish, "-f", tmp_path / "huge")
            run(*publish, "-m", "small")
            assert [found.content for found in until(lambda: reader.deliveries("flows"))] == [b"small"]
            assert tracemalloc.get_traced_memory()[1] < 10_000_000
            # On MQTT 5 the broker knows our limit, and never sends it.
            assert reader.problems.counts == ({"bad_records": 1} if version == "3.1.1" else {})
    finally:
        tracemalloc.stop()
        server.kill()


@pytest.mark.parametrize("scheme", ["mqtt", "kafka"])
def test_the_queue_for_an_absent_broker_is_bounded(scheme):
    with closing(Client(BrokerSettings(f"{scheme}://127.0.0.1:{free_port()}"), "a", [])) as client:
        receipts = [client.broker.publish("samples", "a", BUNDLE) for _ in range(100)]
        waiting = [receipt for receipt in receipts if not receipt.done()]
        assert len(waiting) * len(BUNDLE) == outgoing.MAX_QUEUED_BYTES
        assert isinstance(receipts[-1].exception(), DeliveryError)


@on_mqtt
def test_plain_mqtt_to_a_tls_port_is_reported_with_the_cure(bus):
    client = bus.client(settings=BrokerSettings(bus.server.secure_url.replace("mqtts", "mqtt")))
    until(lambda: client.problems.counts["broker_errors"])
    assert "mqtts://" in client.broker.last_error


def test_a_brokers_name_is_resolved_once_dns_is_up_and_again_when_it_changes(monkeypatch):
    answers = []
    asked = threading.Event()

    def getaddrinfo(host, port, **_):
        asked.set()
        if not answers:
            raise socket.gaierror("Temporary failure in name resolution")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (answers[-1], port))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(addresses, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(addresses, "REFRESH_SECONDS", 0.01)
    with closing(addresses.BrokerAddresses([("broker.test", 8883)])) as found:
        assert asked.is_set() and not found.current
        answers.append("192.0.2.1")
        until(lambda: found.current == {("192.0.2.1", 8883)})
        answers.append("192.0.2.2")
        until(lambda: found.current == {("192.0.2.1", 8883), ("192.0.2.2", 8883)})


@on_kafka
def test_kafka_takes_a_bundle_on_a_topic_with_a_low_limit(bus):
    topics = {bus.settings.topic(channel): {"configs": {"max.message.bytes": "140000"}} for channel in CHANNELS}
    with closing(KafkaAdminClient(bootstrap_servers=f"127.0.0.1:{bus.server.port}")) as admin:
        admin.create_topics(topics)
    send_a_bundle_between_alerts(bus, "5")
