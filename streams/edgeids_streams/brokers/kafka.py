"""Kafka through kafka-python. Each client lives in a thread of its own, since all of them block."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from edgeids_streams.brokers.interface import Broker, BrokerError, BrokerSettings, Session, Subscription
from edgeids_streams.protocol.topics import LABELS, MODELS
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import Problems, log

COMMIT_SECONDS = 1.0
RETRY_SECONDS = 2.0
FETCH_BYTES = 1 << 20

logging.getLogger("kafka").setLevel(logging.CRITICAL)  # It logs each retry; failures are reported here.


class KafkaBroker(Broker):
    def __init__(self, settings: BrokerSettings, session: Session, inbox: Inbox, problems: Problems) -> None:
        super().__init__(settings, session, inbox, problems)
        self._common = _client_options(settings, session)
        self._outgoing: queue.SimpleQueue[tuple[str, bytes, bytes, Future[None]] | None] = queue.SimpleQueue()
        self._stop = threading.Event()
        groups: dict[str, list[Subscription]] = {}
        for one in session.subscriptions:
            groups.setdefault(one.shared or session.client, []).append(one)
        self._awaited = {"", *groups}
        jobs = [self._produce, *(partial(self._consume, *group) for group in groups.items())]
        self._threads = [threading.Thread(target=self._keep_up, args=[job], daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()

    def publish(self, channel: str, name: str, payload: bytes, retain: bool = False) -> Future[None]:
        receipt: Future[None] = Future()
        self._outgoing.put((self.settings.topic(channel, name), name.encode(), payload, receipt))
        return receipt

    def close(self) -> None:
        self._stop.set()
        self._outgoing.put(None)
        deadline = time.monotonic() + 4
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _keep_up(self, job: Callable[[], None]) -> None:
        while not self._stop.is_set():
            try:
                job()
            except (KafkaError, OSError) as error:
                self._report(f"{error}; check the address, the certificate and the account")
                self._stop.wait(RETRY_SECONDS)
            except Exception as error:
                self._inbox.wake(error)
                return

    def _ready(self, part: str) -> None:
        self._awaited.discard(part)
        if not self._awaited and not self.connected:
            log.info("connected to %s", self.settings)
            self.connected = True
            self._inbox.wake()

    def _produce(self) -> None:
        producer = KafkaProducer(max_block_ms=10_000, delivery_timeout_ms=60_000, **self._common)
        try:
            self._ready("")
            for topic, key, payload, receipt in iter(self._outgoing.get, None):
                try:
                    sent = producer.send(topic, payload, key)
                except KafkaError as error:
                    receipt.set_exception(BrokerError(str(error)))
                    raise
                sent.add_callback(lambda _, receipt=receipt: receipt.set_result(None))
                sent.add_errback(lambda error, receipt=receipt: receipt.set_exception(BrokerError(str(error))))
        finally:
            producer.close(timeout=2)

    def _consume(self, group: str, subscriptions: list[Subscription]) -> None:
        routes = {self.settings.topic(one.channel, one.name or ""): one for one in subscriptions}
        # A partition that a waiting fetch left out is not read for this long, and each fetch costs an idle agent.
        wait = 2000 if all(one.channel in (MODELS, LABELS) for one in subscriptions) else 500
        consumer = KafkaConsumer(
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="earliest" if self._session.durable else "latest",
            fetch_max_bytes=FETCH_BYTES,
            fetch_max_wait_ms=wait,
            max_poll_records=4096,
            session_timeout_ms=10_000,
            **self._common,
        )
        offsets = _Offsets(consumer, partial(self._ready, group), self._report)
        try:
            consumer.subscribe(list(routes), listener=offsets)
            while not self._stop.is_set():
                if self._inbox.closed:
                    self._stop.wait()
                    break
                for partition, records in consumer.poll(timeout_ms=1000 + wait).items():
                    self._deliver(routes[partition.topic], records, partial(offsets.mark, partition))
                offsets.commit(COMMIT_SECONDS)
            offsets.commit(0)
        finally:
            consumer.close(autocommit=False, timeout_ms=2000)

    def _deliver(self, route: Subscription, records: list[Any], mark: Callable[[int], None]) -> None:
        for record in records:
            name = record.key.decode(errors="replace") if record.key else route.name or ""
            wanted = route.shared or route.name in (None, name)
            payload = record.value or b""
            delivery = Delivery(route.channel if wanted else "", name, payload, partial(mark, record.offset))
            self._inbox.put(delivery, len(payload))


class _Offsets(ConsumerRebalanceListener):
    """Commits only what the loop has marked as safe."""

    def __init__(self, consumer: Any, on_assigned: Callable[[], None], report: Callable[[object], None]):
        self._consumer, self._on_assigned, self._report = consumer, on_assigned, report
        self._safe: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._last = 0.0

    def mark(self, partition: TopicPartition, offset: int) -> None:
        self._safe[partition] = offset + 1

    def commit(self, interval: float) -> None:
        if time.monotonic() - self._last < interval:
            return
        self._last, ours = time.monotonic(), self._consumer.assignment()
        due = {part: at for part, at in self._safe.copy().items() if part in ours and at != self._committed.get(part)}
        try:
            if due:
                self._consumer.commit({part: OffsetAndMetadata(at) for part, at in due.items()}, timeout_ms=3000)
                self._committed |= due
        except KafkaError as error:  # The records come again, here or to another member.
            self._report(f"offsets were not committed: {error}")

    def on_partitions_revoked(self, revoked: Any) -> None:
        pass

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._safe.clear()
        self._on_assigned()


def _client_options(settings: BrokerSettings, session: Session) -> dict[str, Any]:
    (user, password), context = settings.login, settings.tls()
    options = {
        "bootstrap_servers": [
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in settings.servers
        ],
        "client_id": session.client,
        "security_protocol": ("SASL_" if user else "") + ("SSL" if context else "PLAINTEXT"),
        "ssl_context": context,
        "bootstrap_timeout_ms": 5000,
        "reconnect_backoff_max_ms": 5000,
        "metadata_max_age_ms": 30_000,
        "metrics_enabled": False,
    }
    if user:
        options |= {
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": user,
            "sasl_plain_password": password or "",
        }
    return options
