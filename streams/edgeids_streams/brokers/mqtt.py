"""MQTT through paho-mqtt: QoS 1, a persistent session, and acknowledgements that wait for the agent."""

import socket
import sys
import time
from concurrent.futures import Future
from functools import partial
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edgeids_streams.brokers.interface import Broker, BrokerError, BrokerSettings, Session
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import Problems, log

SESSION_SECONDS = 7 * 86400
UNACKNOWLEDGED = 20_000  # A wide window keeps messages out of the broker's own queue, which drops silently.
KEEPALIVE = 30


class MqttBroker(Broker):
    def __init__(self, settings: BrokerSettings, session: Session, inbox: Inbox, problems: Problems) -> None:
        super().__init__(settings, session, inbox, problems)
        self._receipts: dict[int, Future[None]] = {}
        self._routes: dict[str, tuple[str, str] | None] = {}
        self._closing = False
        modern = settings.options.get("version") != "3.1.1"
        client = self._client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id=session.client,
            clean_session=None if modern else not session.durable,
            protocol=paho.MQTTv5 if modern else paho.MQTTv311,
            manual_ack=True,
        )
        if settings.login[0]:
            client.username_pw_set(*settings.login)
        if context := settings.tls():
            client.tls_set_context(context)
        if session.will:
            channel, name, payload = session.will
            client.will_set(settings.topic(channel, name), payload, qos=1, retain=True)
        client.reconnect_delay_set(1, 8)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_disconnect, client.on_subscribe = self._on_disconnect, self._on_subscribe
        client.on_message, client.on_publish = self._on_message, self._on_publish
        client.on_socket_open = self._on_socket_open
        options: dict[str, Any] = {}
        if modern:
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval = SESSION_SECONDS * session.durable
            properties.ReceiveMaximum = UNACKNOWLEDGED
            options = {"clean_start": not session.durable, "properties": properties}
        client.connect_async(*settings.servers[0], keepalive=KEEPALIVE, **options)
        client.loop_start()

    def publish(self, channel: str, name: str, payload: bytes, retain: bool = False) -> Future[None]:
        sent = self._client.publish(self.settings.topic(channel, name), payload, qos=1, retain=retain)
        # The answer may come before this line does, so either side may make the future.
        receipt = self._receipts.setdefault(sent.mid, Future())
        receipt.add_done_callback(lambda _: self._receipts.pop(sent.mid, None))
        return receipt

    def close(self) -> None:
        self._closing = True
        # Closing a socket with unread data resets it, and the broker may then lose the last acknowledgements.
        deadline = time.monotonic() + 1
        while self.connected and self._client.want_write() and time.monotonic() < deadline:
            time.sleep(0.01)
        self._client.disconnect()
        self._client.loop_stop()

    def _on_socket_open(self, client: paho.Client, _: Any, connection: Any) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(self, client: paho.Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            hint = "; add ?version=3.1.1 to the URL" if "protocol version" in str(reason) else ""
            self._report(f"it refused the connection: {reason}{hint}")
            return
        log.info("connected to %s", self.settings)
        topics = [(self.settings.topic(one.channel, one.name or "+"), 1) for one in self._session.subscriptions]
        if topics:
            client.subscribe(topics)
        else:
            self.connected = True
        self._inbox.wake()

    def _on_subscribe(self, client: paho.Client, _: Any, mid: int, reasons: list[Any], properties: Any) -> None:
        for subscription, reason in zip(self._session.subscriptions, reasons, strict=False):
            if reason.is_failure:
                self._report(f"it refused the subscription to {subscription.channel}: {reason}")
        self.connected = True
        self._inbox.wake()

    def _on_connect_fail(self, client: paho.Client, _: Any) -> None:
        self._report(f"cannot connect: {sys.exception()}")  # paho calls this while it handles the error.

    def _on_disconnect(self, client: paho.Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        was_connected, self.connected = self.connected, False
        self.connections += 1
        if was_connected and not self._closing:
            self._report(f"the connection was lost: {reason}")

    def _on_publish(self, client: paho.Client, _: Any, mid: int, reason: Any, properties: Any) -> None:
        receipt = self._receipts.setdefault(mid, Future())
        if reason.is_failure:
            receipt.set_exception(BrokerError(str(reason)))
        else:
            receipt.set_result(None)

    def _on_message(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        topic = message.topic
        route = self._routes.get(topic) or self._route(topic)
        done = partial(self._acknowledge, self.connections, message.mid) if message.qos else None
        if not self._inbox.closed:
            # A session may hold a subscription from an earlier configuration; the loop passes those over.
            self._inbox.put(Delivery(*(route or ("", "")), message.payload, done), len(message.payload))

    def _acknowledge(self, connection: int, mid: int) -> None:
        if connection == self.connections:  # On a later connection, the number may mean another message.
            self._client.ack(mid, 1)

    def _route(self, topic: str) -> tuple[str, str] | None:
        """A topic's channel and name. A wildcard's levels make the name."""
        if len(self._routes) > 4096:
            self._routes.clear()
        for one in self._session.subscriptions:
            wanted = self.settings.topic(one.channel, one.name or "+")
            if paho.topic_matches_sub(wanted, topic):
                quantized = zip(wanted.split("/"), topic.split("/"), strict=False)
                name = ".".join(level for pattern, level in quantized if pattern == "+") or one.name or ""
                self._routes[topic] = one.channel, name
                return one.channel, name
        return None
