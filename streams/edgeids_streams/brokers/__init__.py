"""The MQTT and Kafka transports, behind one interface."""

from edgeids_streams.brokers.interface import Broker, BrokerSettings, Session
from edgeids_streams.runtime.imports import without_module
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems


def connect(settings: BrokerSettings, session: Session, inbox: Inbox, problems: Problems) -> Broker:
    """Starts a client that connects, and connects again, in the background."""
    if settings.is_kafka:
        from edgeids_streams.brokers.kafka import KafkaBroker

        return KafkaBroker(settings, session, inbox, problems)
    with without_module("dns.resolver"):  # paho would load its 2.8 MB only to find a broker by an SRV record.
        from edgeids_streams.brokers.mqtt import MqttBroker

    return MqttBroker(settings, session, inbox, problems)
