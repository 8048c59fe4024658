"""A kafka-python consumer that costs almost nothing while no records come.

Each request takes a millisecond or two of CPU, so an idle consumer makes few. It leaves one long fetch waiting at
the broker, which answers as soon as it has a record.
"""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaTimeoutError

from edgeids_streams.brokers.kafka_clients import Offsets

FETCH_BYTES = 1 << 20
GATHERED_BYTES = 1 << 19
MAX_POLL_RECORDS = 4096
SESSION_SECONDS = 15  # The partitions of a member that has crashed go to the others after so long.
HEARTBEAT_SECONDS = 5
QUIET_SECONDS = 2  # With no record for so long, it is idle.
RETRY_SECONDS = 0.5  # When no fetch could be sent.
POSITION_SECONDS = 15
NEW_TOPIC_SECONDS = 3  # For the broker to create a topic that is asked for.


class Pace(NamedTuple):
    """The broker answers a fetch once it has `min_bytes`, or after `wait_ms`."""

    min_bytes: int
    wait_ms: int


PROMPT = Pace(min_bytes=1, wait_ms=500)
# A partition that the waiting fetch left out, such as one that a rebalance has just added, is not read until it ends.
IDLE_IN_GROUP = Pace(min_bytes=1, wait_ms=10_000)
IDLE_ALONE = Pace(min_bytes=1, wait_ms=20_000)  # Well within the 30 s after which a request has failed.


class Consumer(KafkaConsumer):
    """With `gather_seconds`, the broker holds each answer back for that long, unless it has much to send.

    Setting `wakeup` ends an idle wait. `on_assigned` is called once it is reading, and after each rebalance.
    """

    def __init__(
        self,
        options: dict[str, Any],
        gather_seconds: float,
        wakeup: threading.Event,
        on_assigned: Callable[[set[TopicPartition]], None],
        on_failed_fetch: Callable[[], None],
        report: Callable[[object], None],
    ) -> None:
        super().__init__(
            enable_auto_commit=False,
            fetch_max_bytes=FETCH_BYTES,
            max_poll_records=MAX_POLL_RECORDS,
            session_timeout_ms=1000 * SESSION_SECONDS,
            heartbeat_interval_ms=1000 * HEARTBEAT_SECONDS,
            **options,
        )
        self.offsets = Offsets(self, on_assigned, report)
        self._on_assigned = on_assigned
        self._on_failed_fetch = on_failed_fetch
        self._wakeup = wakeup
        self._busy_pace = Pace(GATHERED_BYTES, round(1000 * gather_seconds)) if gather_seconds else PROMPT
        self._whole_topics: Sequence[str] = ()
        self._is_quiet = False

    def share(self, topics: Sequence[str]) -> None:
        """Joins its group, whose members split the partitions between them."""
        self.subscribe(list(topics), listener=self.offsets)

    def read_alone(self, topics: Sequence[str]) -> None:
        """Takes every partition. Its group only keeps the offsets, so there is no joining and no heartbeat."""
        self._whole_topics = topics
        self._cluster.set_topics(topics)
        deadline = time.monotonic() + NEW_TOPIC_SECONDS
        while not all(map(self._cluster.partitions_for_topic, topics)) and time.monotonic() < deadline:
            time.sleep(0.02)
        self._take_new_partitions()
        for partition in self.assignment():
            if self.position(partition, timeout_ms=1000 * POSITION_SECONDS) is None:
                raise KafkaTimeoutError(f"it did not say where to read {partition.topic} from")
        self._on_assigned(self.assignment())

    def next_records(self) -> dict[TopicPartition, list[Any]]:
        """Waits for records, but may return none."""
        self._take_new_partitions()
        if self._is_quiet and self._is_settled():
            self._set_pace(IDLE_ALONE if self._whole_topics else IDLE_IN_GROUP)
            self._await_fetch()
            records = self.poll(timeout_ms=0)  # It also sends the next fetch.
        else:
            self._set_pace(self._busy_pace)
            records = self.poll(timeout_ms=1000 * QUIET_SECONDS)
        self._is_quiet = not records
        return records

    def _take_new_partitions(self) -> None:
        """A topic may be created late, or be given more partitions."""
        known = {
            TopicPartition(topic, number)
            for topic in self._whole_topics
            for number in self._cluster.partitions_for_topic(topic) or ()
        }
        if known - self.assignment():
            self.assign(list(known | self.assignment()))

    def _is_settled(self) -> bool:
        """Whether it has nothing to do but fetch."""
        if self._coordinator.need_rejoin() or self.offsets.uncommitted():
            return False
        return bool(self._subscription.has_all_fetch_positions())

    def _set_pace(self, pace: Pace) -> None:
        self._fetcher.config.update(fetch_min_bytes=pace.min_bytes, fetch_max_wait_ms=pace.wait_ms)

    def _await_fetch(self) -> None:
        """`poll` could wait too, but no other thread could end that wait, and it works hard after each heartbeat."""
        fetches = list(self._fetcher._fetch_futures)
        for fetch in fetches:
            fetch.add_both(lambda _: self._wakeup.set())
        while not self._wakeup.wait(HEARTBEAT_SECONDS if fetches else RETRY_SECONDS):
            if not fetches or not self._is_settled():
                break
        self._wakeup.clear()
        if any(fetch.failed() for fetch in fetches):
            self._on_failed_fetch()
