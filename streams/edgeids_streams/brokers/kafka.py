"""Kafka through kafka-python. Each client lives in a thread of its own, since all of them block."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from cachetools import LRUCache
from kafka import TopicPartition
from kafka.errors import KafkaError, MessageSizeTooLargeError, RecordListTooLargeError

from edgeids_streams.brokers.interface import Broker, BrokerSettings, Session, Subscription
from edgeids_streams.brokers.kafka_clients import Offsets, Producer, client_options
from edgeids_streams.brokers.kafka_consumer import Consumer
from edgeids_streams.brokers.outgoing import Packet
from edgeids_streams.protocol import parts
from edgeids_streams.protocol.topics import FLOWS
from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems

MAX_PACKET_BYTES = 1 << 20  # The default of both the broker and the producer.
COMMIT_SECONDS = 1.0
RETRY_SECONDS = 2.0
CONFIRM_SECONDS = 1  # A message that is not confirmed by then may be the first sign of an outage.
CLOSE_SECONDS = 4
MAX_SHARED_NAMES = 10_000
_PRODUCER = ""  # Stands beside the consumer groups among the clients that must be ready.

logging.getLogger("kafka").setLevel(logging.CRITICAL)  # It logs each retry; failures are reported here.


class KafkaBroker(Broker):
    """The producer watches the cluster. When it finds an outage, every client is made anew."""

    def __init__(self, settings: BrokerSettings, session: Session, inbox: Inbox, problems: Problems) -> None:
        super().__init__(settings, session, inbox, problems, MAX_PACKET_BYTES)
        self._options = client_options(settings, session.client)
        self._has_work = threading.Event()
        self._probe_is_wanted = False
        self._groups: dict[str, list[Subscription]] = {}
        for subscription in session.subscriptions:
            self._groups.setdefault(subscription.shared or session.client, []).append(subscription)
        self._consumer_wakeups = {group: threading.Event() for group in self._groups}
        self._state_lock = threading.Lock()
        self._essential = {wanted.shared or session.client for wanted in session.subscriptions if wanted.essential}
        self._not_ready = {_PRODUCER, *self._essential}
        self._shared_partitions: set[int] | None = None
        self._partition_of: LRUCache[str, int] = LRUCache(MAX_SHARED_NAMES)
        jobs: list[Callable[[], None]] = [self._produce, *(partial(self._consume, group) for group in self._groups)]
        self._threads = [self._start_thread(partial(self._keep_running, job)) for job in jobs]

    def _wake_sender(self) -> None:
        self._has_work.set()

    def _ask_for_probe(self) -> None:
        self._probe_is_wanted = True
        self._wake_sender()

    def _wake_consumers(self) -> None:
        for wakeup in self._consumer_wakeups.values():
            wakeup.set()

    def close(self) -> None:
        self._closing.set()
        self._wake_sender()
        self._wake_consumers()
        deadline = time.monotonic() + CLOSE_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def partition_of(self, name: str) -> int | None:
        with self._state_lock:
            return self._partition_of.get(name)

    def reads_partition(self, partition: int) -> bool:
        return self._shared_partitions is None or partition in self._shared_partitions

    def _keep_running(self, job: Callable[[], None]) -> None:
        while not self._closing.is_set():
            try:
                job()
            except (KafkaError, OSError) as error:
                self._report(f"{error}; check the address, the certificate and the account")
                self._ask_for_probe()
                self._closing.wait(RETRY_SECONDS)

    def _mark_ready(self, client: str) -> None:
        with self._state_lock:
            self._not_ready.discard(client)
            if not self._not_ready and not self.connected:
                self._announce_connection()

    def _produce(self) -> None:
        producer = Producer(self._options)
        try:
            self._mark_ready(_PRODUCER)
            while producer.cluster_answers():
                closing = self._closing.is_set()
                self._has_work.clear()
                if self._probe_is_wanted:
                    self._probe_is_wanted = False
                    producer.probe()
                # During an outage each send may block for seconds, which would hold up the next probe.
                packet = None if producer.last_probe_failed else self._outgoing.take(self.max_payload)
                if packet:
                    self._send(producer, packet)
                elif closing:
                    return
                elif not self._outgoing:
                    self._has_work.wait(producer.seconds_to_next_check)
                elif not self._has_work.wait(CONFIRM_SECONDS) and self._outgoing:
                    producer.probe()
            self._report("the connection was lost")
            with self._state_lock:
                self.connected = False
                self.connections += 1
                self._not_ready = {_PRODUCER, *self._essential}
            self._outgoing.rewind()
            self._wake_consumers()
        finally:
            producer.shut_down()

    def _send(self, producer: Producer, packet: Packet) -> None:
        message = packet.message
        topic = self.settings.topic(message.channel, message.name)
        try:
            sent = producer.send(topic, packet.payload, (message.name + packet.suffix).encode())
        except KafkaError as error:
            self._on_refusal(packet, error)
        except ValueError as error:
            self._outgoing.settle(packet, PermanentRefusal(f"cannot publish to {topic}: {error}"))
        else:
            sent.add_callback(lambda _: self._outgoing.settle(packet))
            sent.add_errback(partial(self._on_refusal, packet))

    def _on_refusal(self, packet: Packet, error: Exception) -> None:
        if not isinstance(error, MessageSizeTooLargeError | RecordListTooLargeError):
            self._outgoing.settle(packet, DeliveryError(str(error)))
            self._ask_for_probe()
        elif self._lower_limit_below(packet):
            self._outgoing.rewind()
            self._wake_sender()
        else:
            self._outgoing.settle(packet, PermanentRefusal(str(error)))

    def _consume(self, group: str) -> None:
        subscriptions = self._groups[group]
        routes = {self.settings.topic(wanted.channel, wanted.name or ""): wanted for wanted in subscriptions}
        takes_flows = any(wanted.channel == FLOWS for wanted in subscriptions)
        connection = self.connections
        consumer = Consumer(
            self._options | {"group_id": group, "auto_offset_reset": "earliest" if self._session.durable else "latest"},
            gather_seconds=self._inbox.gather_seconds if takes_flows else 0,
            wakeup=self._consumer_wakeups[group],
            on_assigned=partial(self._on_assigned, group, connection),
            on_failed_fetch=self._ask_for_probe,
            report=self._report,
        )
        offsets = consumer.offsets
        try:
            if subscriptions[0].shared:
                consumer.share(list(routes))
            else:
                consumer.read_alone(list(routes))
            while not self._closing.is_set() and connection == self.connections:
                if self._inbox.closed:
                    self._closing.wait()
                    break
                for partition, records in consumer.next_records().items():
                    self._deliver(routes[partition.topic], partition, records, offsets)
                self._inbox.flush()
                offsets.commit(COMMIT_SECONDS)
            offsets.commit(0)
        finally:
            consumer.close(autocommit=False, timeout_ms=2000)

    def _on_assigned(self, group: str, connection: int, partitions: set[TopicPartition]) -> None:
        if self._groups[group][0].shared:
            self._shared_partitions = {assigned.partition for assigned in partitions}
        if connection == self.connections:
            self._mark_ready(group)

    def _deliver(self, route: Subscription, partition: TopicPartition, records: list[Any], offsets: Offsets) -> None:
        for record in records:
            name = record.key.decode(errors="replace") if record.key else route.name or ""
            payload = record.value or b""
            if parts.is_part(payload):
                name = name.partition("/")[0]
            if route.shared:
                with self._state_lock:
                    self._partition_of[name] = partition.partition
            wanted = route.shared or route.name in (None, name)
            self._receive(
                route.channel if wanted else "", name, payload, partial(offsets.mark, partition, record.offset)
            )
