"""One contract, on Mosquitto and on Apache Kafka."""

import random
import time
from dataclasses import replace

import pytest

from edgeids_streams.brokers.interface import BrokerSettings, Subscription
from edgeids_streams.runtime.errors import PermanentRefusal, UserError
from tests.services.brokers import PASSWORD
from tests.services.processes import until


def contents(client, channel="flows"):
    return [(one.name, one.content) for one in client.deliveries(channel)]


def test_messages_arrive_in_order_and_only_for_the_name_asked(bus):
    reader, writer = bus.client(Subscription("flows", "a")).ready(), bus.client().ready()
    writer.send("flows", "b", b"another's")
    for receipt in [writer.broker.publish("flows", "a", b"%d" % at) for at in range(200)]:
        writer.broker.confirm(receipt)
    until(lambda: len(contents(reader)) >= 200)
    assert contents(reader) == [("a", b"%d" % at) for at in range(200)]


def test_what_was_not_acknowledged_or_came_meanwhile_is_delivered_later(bus):
    first, writer = bus.client(Subscription("flows"), name=bus.tag).ready(), bus.client().ready()
    writer.send("flows", "a", b"safe")
    writer.send("flows", "a", b"unsafe")
    until(lambda: len(contents(first)) == 2)
    first.deliveries("flows")[0].done()
    first.close()
    writer.send("flows", "a", b"meanwhile")
    second = bus.client(Subscription("flows"), name=bus.tag)
    until(lambda: ("a", b"meanwhile") in contents(second))
    assert contents(second) == [("a", b"unsafe"), ("a", b"meanwhile")]


def test_a_newcomer_gets_the_retained_message(bus):
    bus.client().ready().send("models", "group", b"model", retain=True)
    newcomer = bus.client(Subscription("models", "group"))
    assert until(lambda: newcomer.deliveries("models"))[0].content == b"model"


def test_a_message_over_the_limit_arrives_whole_and_is_retained_whole(bus):
    older, model = random.Random(0).randbytes(700_000), random.Random(1).randbytes(500_000)
    writer = bus.client(settings=replace(bus.settings, max_message=128 << 10)).ready()
    early = bus.client(Subscription("models", "group"), Subscription("feedback")).ready()
    writer.send("models", "group", older, retain=True)
    until(lambda: early.deliveries("models"))
    writer.send("models", "group", model, retain=True)
    writer.send("feedback", "a", model)
    newcomer = bus.client(Subscription("models", "group"))
    for client in (early, newcomer):
        until(lambda client=client: [model] == [found.content for found in client.deliveries("models")][-1:])
    assert [(found.name, found.content) for found in until(lambda: early.deliveries("feedback"))] == [("a", model)]


def test_an_older_message_in_parts_never_reaches_a_newcomer_after_a_newer_one(bus):
    groups = [f"group-{number}" for number in range(8)]  # Some have each of Kafka's partitions.
    writer = bus.client(settings=replace(bus.settings, max_message=4096)).ready()
    for group in groups:
        writer.send("models", group, random.Random(0).randbytes(60_000), retain=True)
        writer.send("models", group, b"newer", retain=True)
    newcomer = bus.client(Subscription("models"))
    until(lambda: len(dict(contents(newcomer, "models"))) == len(groups))
    time.sleep(1)  # For any message that would come too late.
    assert dict(contents(newcomer, "models")) == dict.fromkeys(groups, b"newer")


def test_a_message_that_cannot_be_split_is_refused_for_good_and_holds_up_no_other(bus):
    reader = bus.client(Subscription("flows")).ready()
    writer = bus.client(settings=replace(bus.settings, max_message=4096)).ready()
    refused = writer.broker.publish("flows", "a", bytes(5000))
    writer.send("flows", "a", b"next")
    assert isinstance(refused.exception(), PermanentRefusal)
    assert until(lambda: contents(reader)) == [("a", b"next")]


def secure(bus, **changes):
    access = {
        "url": bus.server.secure_url,
        "username": bus.server.account,
        "password": PASSWORD,
        "ca_file": str(bus.server.folder / "ca.pem"),
    }
    return replace(bus.settings, **access | changes)


def test_tls_and_a_password(bus):
    client = bus.client(Subscription("flows"), settings=secure(bus)).ready()
    client.send("flows", "a", b"secret")
    assert until(lambda: contents(client)) == [("a", b"secret")]


@pytest.mark.parametrize("wrong", [{"password": "wrong-horse"}, {"ca_file": None}], ids=str)
def test_a_wrong_password_or_an_unknown_authority_is_reported(bus, wrong):
    client = bus.client(settings=secure(bus, **wrong))
    until(lambda: client.problems.counts["broker_errors"])
    assert not client.broker.connected and "horse" not in client.broker.last_error


def test_a_password_in_the_url_is_never_shown():
    assert str(BrokerSettings("mqtts://me:p%40ss@host:1")) == "mqtts://host:1"
    assert BrokerSettings("mqtts://me:p%40ss@host:1").login == ("me", "p@ss")
    with pytest.raises(UserError) as raised:
        BrokerSettings("http://me:hunter2@host")
    assert "hunter2" not in str(raised.value)


def test_an_idle_reader_gets_the_next_message_and_keeps_a_late_acknowledgement(bus):
    first = bus.client(Subscription("flows"), name=bus.tag).ready()
    writer = bus.client().ready()
    time.sleep(4)  # On Kafka, it is then idle.
    writer.send("flows", "a", b"after a pause")
    (delivery,) = until(lambda: first.deliveries("flows"))
    time.sleep(4)
    delivery.done()
    first.close()
    writer.send("flows", "a", b"meanwhile")
    second = bus.client(Subscription("flows"), name=bus.tag)
    assert until(lambda: contents(second)) == [("a", b"meanwhile")]
