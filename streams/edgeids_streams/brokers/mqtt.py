"""MQTT: QoS 1, a persistent session, acknowledgements that wait for the run loop, and the broker's stated limits.

Each connection has a new paho client, since paho would send its old queue again whatever the broker's limits.
"""

import socket
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from paho.mqtt import client as paho

from edgeids_streams.brokers.interface import PACKET_OVERHEAD_BYTES, Broker, BrokerSettings, Session
from edgeids_streams.brokers.mqtt_client import MAX_INCOMING_BYTES, Client
from edgeids_streams.brokers.outgoing import Packet
from edgeids_streams.protocol import parts
from edgeids_streams.protocol.topics import MODELS
from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

MAX_PACKET_BYTES = (1 << 28) - 1  # The protocol's own limit.
MAX_IN_FLIGHT = 20
MAX_IN_FLIGHT_MQTT3 = 10  # There a broker cannot state its limit, so this is the lowest in common use.
ANSWER_SECONDS = 15
MAX_RETRY_SECONDS = 4
CLOSE_SECONDS = 1
IDLE_SECONDS = 5  # Often enough for the keep-alive. Any message, in or out, ends the wait.
REST_SECONDS = 0.08  # Waking for each message of a trickle costs more than reading it.

# Reason codes, from section 2.4 of the MQTT 5 specification.
SESSION_TAKEN_OVER = 0x8E
TOPIC_NAME_INVALID = 0x90
PACKET_TOO_LARGE = 0x95
PAYLOAD_FORMAT_INVALID = 0x99


class MqttBroker(Broker):
    def __init__(self, settings: BrokerSettings, session: Session, inbox: Inbox, problems: Problems) -> None:
        super().__init__(settings, session, inbox, problems, MAX_PACKET_BYTES)
        self._tls = settings.tls()
        self._own_max_payload = self.max_payload
        self._topics = [settings.topic(wanted.channel, wanted.name or "+") for wanted in session.subscriptions]
        self._route = lru_cache(maxsize=4096)(self._find_route)
        self._acknowledgements: deque[tuple[Client, int]] = deque()
        self._in_flight: dict[int, Packet] = {}
        self._max_in_flight = MAX_IN_FLIGHT
        self._lost_payload: bytes | None = None  # The first that was unacknowledged when the last connection ended.
        self._failure: str | None = None  # Why the current connection must end.
        self._wakeup, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._thread = self._start_thread(self._stay_connected)

    def _wake_sender(self) -> None:
        with suppress(OSError):  # It is full of wake-ups already, or closed.
            self._waker.send(b"\0")

    def close(self) -> None:
        self._closing.set()
        self._wake_sender()
        self._thread.join(CLOSE_SECONDS + 1)

    def _stay_connected(self) -> None:
        wait = 0.5
        with self._wakeup, self._waker:
            while not self._closing.is_set():
                client = self._new_client()
                try:
                    client.open()
                    self._serve(client)
                except (OSError, UnicodeError) as error:
                    self._failure = f"cannot connect: {error}"
                wait = 1 if self.connected else min(2 * wait, MAX_RETRY_SECONDS)
                self._end_connection(client)
                self._closing.wait(wait)

    def _new_client(self) -> Client:
        self._failure = None
        client = Client(self.settings, self._session, self._tls)
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_publish = self._on_publish
        return client

    def _serve(self, client: Client) -> None:
        answer_deadline = time.monotonic() + ANSWER_SECONDS
        while not self._closing.is_set() and self._failure is None:
            self._exchange(client, timeout=IDLE_SECONDS)
            # The clock runs on while the inbox is full, so it applies only until CONNACK.
            if not client.is_connected() and time.monotonic() > answer_deadline:
                self._failure = self._failure or "it did not answer; check the port"
        close_deadline = time.monotonic() + CLOSE_SECONDS
        while self.connected and self._failure is None and time.monotonic() < close_deadline:
            if not (self._outgoing or self._acknowledgements or client.want_write()):
                break
            self._exchange(client, timeout=0.01)

    def _exchange(self, client: Client, timeout: float) -> None:
        while self._acknowledgements:
            receiver, packet_id = self._acknowledgements.popleft()
            if receiver is client:  # On a later connection, the number may mean another message.
                client.ack(packet_id, 1)
        while self.connected and len(self._in_flight) < self._max_in_flight:
            packet = self._outgoing.take(self.max_payload)
            if packet is None:
                break
            self._send(client, packet)
        client.poll(self._wakeup, timeout, REST_SECONDS if self._inbox.is_in_no_hurry else 0)

    def _send(self, client: Client, packet: Packet) -> None:
        message = packet.message
        topic = self.settings.topic(message.channel, message.name) + packet.suffix
        try:
            self._in_flight[client.publish(topic, packet.payload, qos=1, retain=message.retain).mid] = packet
        except ValueError as error:
            self._outgoing.settle(packet, PermanentRefusal(f"cannot publish to {topic}: {error}"))

    def _end_connection(self, client: Client) -> None:
        if self._failure and not self._closing.is_set():
            self._report(self._failure)
        if self.connected:
            # A broker that states no size limit may just disconnect, each time that it gets the same message.
            oldest = next(iter(self._in_flight.values()), None)
            if oldest and oldest.payload == self._lost_payload:
                self._lower_limit_below(oldest)
            self._lost_payload = oldest.payload if oldest else None
        self.connected = False
        self.connections += 1
        client.disconnect()
        client.drop()
        self._in_flight.clear()
        self._outgoing.rewind()

    def _lower_limit_below(self, packet: Packet) -> bool:
        lowered = super()._lower_limit_below(packet)
        if lowered:
            self._own_max_payload = self.max_payload
        return lowered

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            hint = "; add ?version=3.1.1 to the URL" if "protocol version" in str(reason) else ""
            self._failure = f"it refused the connection: {reason}{hint}"
            return
        stated_window = getattr(properties, "ReceiveMaximum", MAX_IN_FLIGHT if client.is_mqtt5 else MAX_IN_FLIGHT_MQTT3)
        self._max_in_flight = min(stated_window, MAX_IN_FLIGHT)
        stated_size = getattr(properties, "MaximumPacketSize", MAX_PACKET_BYTES)
        self.max_payload = min(self._own_max_payload, stated_size - PACKET_OVERHEAD_BYTES)
        if self._topics:
            client.subscribe([(topic, 1) for topic in self._topics])
        else:
            self._announce_connection()

    def _on_subscribe(self, client: Any, _: Any, packet_id: int, reasons: list[Any], properties: Any) -> None:
        topics = ["the parts of a model"] if self.connected else self._topics
        for topic, reason in zip(topics, reasons, strict=False):
            if reason.is_failure:
                self._report(f"it refused the subscription to {topic}: {reason}")
        if not self.connected:
            self._announce_connection()

    def _on_disconnect(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if self._failure:
            return
        if reason.value == SESSION_TAKEN_OVER:
            self._failure = f"another client connected as {self._session.client}; give each its own --name"
        elif self.connected:
            self._failure = f"the connection was lost: {reason}"
        elif self._tls:
            self._failure = "it closed the connection before it answered; it may want a client certificate"
        else:
            self._failure = "it closed the connection before it answered; if that port has TLS, write mqtts://"

    def _on_publish(self, client: Any, _: Any, packet_id: int, reason: Any, properties: Any) -> None:
        packet = self._in_flight.pop(packet_id)
        if not reason.is_failure:
            self._outgoing.settle(packet)
        elif reason.value == PACKET_TOO_LARGE and self._lower_limit_below(packet):
            self._outgoing.rewind()
        elif reason.value in (PACKET_TOO_LARGE, TOPIC_NAME_INVALID, PAYLOAD_FORMAT_INVALID):
            self._outgoing.settle(packet, PermanentRefusal(str(reason)))
        else:
            topic = self.settings.topic(packet.message.channel, packet.message.name) + packet.suffix
            self._outgoing.settle(packet, DeliveryError(f"{reason}, on {topic}"))

    def _on_message(self, client: Any, _: Any, message: paho.MQTTMessage) -> None:
        if self._inbox.closed:
            return
        topic = message.topic
        payload = bytes(message.payload)
        done = partial(self._acknowledge, client, message.mid) if message.qos else None
        channel, name = self._route(topic)
        if client.packet_is_oversized:
            self._problems.report(BAD_RECORDS, f"a message on {topic!r} is over {MAX_INCOMING_BYTES >> 20} MB")
            self._receive("", name, b"", done)
        elif channel:
            complete = self._receive(channel, name, payload, done)
            if channel == MODELS and not complete:
                _subscribe_to_later_parts(client, topic, parts.parse(payload))
        elif parts.is_part(payload):
            self._receive(*self._route(topic.rpartition("/")[0]), payload, done)
        else:  # A session may hold a subscription from an earlier configuration.
            self._receive("", name, b"", done)

    def _acknowledge(self, client: Client, packet_id: int) -> None:
        self._acknowledgements.append((client, packet_id))
        if len(self._acknowledgements) == 1:
            self._wake_sender()

    def _find_route(self, topic: str) -> tuple[str, str]:
        """A topic's channel and name, or empty ones. The levels that a `+` matches make the name."""
        for subscription, pattern in zip(self._session.subscriptions, self._topics, strict=True):
            if paho.topic_matches_sub(pattern, topic):
                levels = zip(pattern.split("/"), topic.split("/"), strict=False)
                name = ".".join(level for wanted, level in levels if wanted == "+")
                return subscription.channel, name or subscription.name or ""
        return "", ""


def _subscribe_to_later_parts(client: Client, topic: str, part: parts.Part) -> None:
    """Each by its own name, since some brokers send no retained message to a wildcard."""
    if part.number == 0:
        for number in range(1, part.total):
            client.subscribe(f"{topic}/{number}", 1)
