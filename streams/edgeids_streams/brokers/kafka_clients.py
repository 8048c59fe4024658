"""What kafka-python's clients lack: a producer that notices an outage, and commits that wait for the run loop."""

import time
from collections.abc import Callable
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError
from kafka.partitioner import DefaultPartitioner

from edgeids_streams.brokers.interface import BrokerSettings

PROBE_SECONDS = 30  # Its owner asks for one sooner, at any sign of an outage.
ANSWER_SECONDS = 1  # Until it looks for the answer to a probe.
MAX_FAILED_PROBES = 3  # One may fail because a single broker of the cluster is down.
UNANSWERED_SECONDS = 15


def client_options(settings: BrokerSettings, client_id: str) -> dict[str, Any]:
    user, password = settings.login
    context = settings.tls()
    protocol = "SSL" if context else "PLAINTEXT"
    options = {
        "bootstrap_servers": [
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in settings.servers
        ],
        "client_id": client_id,
        "security_protocol": f"SASL_{protocol}" if user else protocol,
        "ssl_context": context,
        "bootstrap_timeout_ms": 5000,
        "reconnect_backoff_max_ms": 5000,
        "metadata_max_age_ms": 60_000,
        "metrics_enabled": False,
    }
    if user:
        options |= {
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": user,
            "sasl_plain_password": password or "",
        }
    return options


class NamePartitioner(DefaultPartitioner):
    """Puts the parts of a message, keyed NAME/NUMBER, in the partition of NAME.

    Kafka keeps the order only within a partition. Spread over several, an older message could be completed last.
    """

    def partition(self, topic: str, key: Any, serialized_key: bytes, *rest: Any) -> int:
        return super().partition(topic, key, serialized_key.partition(b"/")[0], *rest)


class Producer(KafkaProducer):
    """kafka-python retries in silence and has no public state for its connection, so this probes with metadata."""

    def __init__(self, options: dict[str, Any]) -> None:
        # An idempotent producer fails every later message once one is refused. One request at a time keeps the order.
        super().__init__(
            enable_idempotence=False,
            acks="all",
            max_in_flight_requests_per_connection=1,
            partitioner=NamePartitioner(),
            max_block_ms=10_000,
            delivery_timeout_ms=60_000,
            **options,
        )
        self._probe: Any = None
        self._probed_at = time.monotonic()
        self._failed_probes = 0

    @property
    def seconds_to_next_check(self) -> float:
        if self._probe is not None:
            return ANSWER_SECONDS
        return max(self._probed_at + PROBE_SECONDS - time.monotonic(), 0)

    @property
    def last_probe_failed(self) -> bool:
        return self._failed_probes > 0

    def cluster_answers(self) -> bool:
        """Never blocks. Call it again within `seconds_to_next_check`."""
        waited = time.monotonic() - self._probed_at
        if self._probe is not None:
            if not self._probe.is_done:
                return waited < UNANSWERED_SECONDS
            self._failed_probes = self._failed_probes + 1 if self._probe.failed() else 0
            self._probe = None
        if self._failed_probes or waited >= PROBE_SECONDS:
            self.probe()
        return self._failed_probes < MAX_FAILED_PROBES

    def probe(self) -> None:
        if self._probe is None:
            self._probe = self._metadata.request_update()
            self._probed_at = time.monotonic()

    def shut_down(self) -> None:
        try:
            self.close(timeout=2)
        except KafkaError:  # `close` gives up at messages that it cannot send, and leaves its thread running.
            self._sender.force_close()
            self._closed = True


class Offsets(ConsumerRebalanceListener):
    """Commits only what the run loop has marked as safe."""

    def __init__(
        self, consumer: Any, on_assigned: Callable[[set[TopicPartition]], None], report: Callable[[object], None]
    ) -> None:
        self._consumer = consumer
        self._on_assigned = on_assigned
        self._report = report
        self._safe: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._committed_at = 0.0

    def mark(self, partition: TopicPartition, offset: int) -> None:
        self._safe[partition] = offset + 1

    def uncommitted(self) -> dict[TopicPartition, int]:
        assigned = self._consumer.assignment()
        return {
            partition: offset
            for partition, offset in self._safe.copy().items()
            if partition in assigned and offset != self._committed.get(partition)
        }

    def commit(self, interval: float) -> None:
        if time.monotonic() - self._committed_at < interval:
            return
        self._committed_at = time.monotonic()
        due = self.uncommitted()
        if not due:
            return
        try:
            commits = {partition: OffsetAndMetadata(offset) for partition, offset in due.items()}
            self._consumer.commit(commits, timeout_ms=3000)
            self._committed |= due
        except KafkaError as error:  # The records come again, here or to another member.
            self._report(f"offsets were not committed: {error}")

    def on_partitions_revoked(self, revoked: Any) -> None:
        pass

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._safe.clear()
        self._on_assigned(set(assigned))
