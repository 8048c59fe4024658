"""One contract, on Mosquitto and on Apache Kafka."""

from dataclasses import replace

import pytest

from edgeids_streams.brokers.interface import BrokerSettings, Subscription
from edgeids_streams.runtime.errors import UserError
from tests.services.brokers import PASSWORD
from tests.services.processes import until


def contents(client):
    return [(one.name, one.content) for one in client.deliveries("flows")]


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


def secure(bus, **changes):
    access = {
        "url": bus.server.secure_url,
        "username": "trainer",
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
    assert not client.broker.connected and "horse" not in client.broker.trouble


def test_a_password_in_the_url_is_never_shown():
    assert str(BrokerSettings("mqtts://me:p%40ss@host:1")) == "mqtts://host:1"
    assert BrokerSettings("mqtts://me:p%40ss@host:1").login == ("me", "p@ss")
    with pytest.raises(UserError) as raised:
        BrokerSettings("http://me:hunter2@host")
    assert "hunter2" not in str(raised.value)
