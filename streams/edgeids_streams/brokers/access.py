"""Finds out whether a broker's ACL lets an account act as a named agent, with nothing that a subscriber would mind."""

import secrets
import time
from contextlib import closing

import msgspec

from edgeids_streams import brokers
from edgeids_streams.brokers.interface import Broker, BrokerSettings, Session, Subscription
from edgeids_streams.protocol.messages import FeatureRows, Samples
from edgeids_streams.protocol.topics import FLOWS, SAMPLES
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems

CONNECT_SECONDS = 7
ANSWER_SECONDS = 15
ECHO_SECONDS = 3


def check_connection(settings: BrokerSettings) -> None:
    with closing(_connect(settings, [], Inbox())) as broker:
        broker.wait_until_connected(CONNECT_SECONDS)


def check_agent_access(settings: BrokerSettings, name: str, group: str, consumer_groups: list[str]) -> None:
    """Publishes samples with no rows. Raises UserError with the cause."""
    # On MQTT 3.1.1 a broker acknowledges what its ACL drops, so the only proof is a message that comes back.
    needs_echo = settings.options.get("version") == "3.1.1" and not {"+", "#"} & set(settings.topic(FLOWS, name))
    inbox = Inbox()
    no_samples = Samples(group=group, model_version=0, rows=FeatureRows(), reasons=[])
    with closing(_connect(settings, [Subscription(FLOWS, name)] if needs_echo else [], inbox)) as broker:
        broker.wait_until_connected(CONNECT_SECONDS)
        try:
            broker.confirm(broker.publish(SAMPLES, name, msgspec.json.encode(no_samples)), ANSWER_SECONDS)
            if needs_echo:
                _await_echo(broker, name, inbox)
            if settings.is_kafka:
                _check_consumer_groups(settings, consumer_groups)
        except UserError as error:
            raise UserError(f"{error}; the ACL must let this account act as {name}") from None
        finally:
            inbox.close()


def _connect(settings: BrokerSettings, subscriptions: list[Subscription], inbox: Inbox) -> Broker:
    session = Session(f"edgeids-check-{secrets.token_hex(4)}", subscriptions, durable=False)
    return brokers.connect(settings, session, inbox, Problems())


def _await_echo(broker: Broker, name: str, inbox: Inbox) -> None:
    broker.confirm(broker.publish(FLOWS, name, b""), ANSWER_SECONDS)
    deadline = time.monotonic() + ECHO_SECONDS
    while not inbox.take(timeout=0.1):
        if time.monotonic() > deadline:
            raise UserError(f"an empty message on {broker.settings.topic(FLOWS, name)} did not come back")


def _check_consumer_groups(settings: BrokerSettings, groups: list[str]) -> None:
    """Asks for each group's offsets. Joining one would disturb a running agent."""
    from kafka import KafkaConsumer, TopicPartition
    from kafka.errors import KafkaError

    from edgeids_streams.brokers.kafka_clients import client_options

    for group in groups:
        try:
            with closing(KafkaConsumer(group_id=group, **client_options(settings, "edgeids-check"))) as consumer:
                consumer.committed(TopicPartition(settings.topic(SAMPLES), 0), timeout_ms=ANSWER_SECONDS * 1000)
        except KafkaError as error:
            raise UserError(f"cannot use the consumer group {group}: {error}") from None
