"""How long each of the gateways that one agent serves has been silent while others were heard."""

import math
import time
from collections.abc import Container

from edgeids_agent.state.database import Store
from edgeids_agent.telemetry.health import Subject
from edgeids_streams.brokers.interface import Broker

MAX_GATEWAYS = 10_000
FORGET_SECONDS = 7 * 86400
PART = "the gateway"


class GatewayWatch:
    """Its clock runs only while flows come. When all fall silent, the fault is the source's, and has one alert."""

    def __init__(self, limit_seconds: float, store: Store, kafka: Broker | None) -> None:
        self._limit_seconds = limit_seconds
        self._store = store
        self._kafka = kafka  # There a gateway moves with its partition, to another agent of the group.
        self._partitions = store.note("gateways", dict[str, int | None], {})
        self._saved = dict(self._partitions)
        self._last_heard: dict[str, float] = {}
        self._clock = 0.0
        self._clock_set_at = time.monotonic()

    def hear(self, gateway: str) -> None:
        now = time.monotonic()
        self._clock += min(now - self._clock_set_at, self._limit_seconds / 4)
        self._clock_set_at = now
        if gateway in self._partitions or len(self._partitions) < MAX_GATEWAYS:
            self._partitions[gateway] = self._kafka.partition_of(gateway) if self._kafka else None
            self._last_heard[gateway] = self._clock

    def silences(self, alerted: Container[Subject]) -> dict[Subject, float]:
        """One that was silent before a restart still is."""
        silent_for = {}
        for gateway, partition in list(self._partitions.items()):
            seconds = self._clock - self._last_heard.get(gateway, 0)
            if seconds > FORGET_SECONDS + self._limit_seconds or self._has_moved(partition):
                del self._partitions[gateway]
                self._last_heard.pop(gateway, None)
            elif gateway not in self._last_heard and (gateway, PART) in alerted:
                silent_for[gateway, PART] = math.inf
            else:
                silent_for[gateway, PART] = seconds
        if self._partitions != self._saved:
            self._saved = dict(self._partitions)
            self._store.set_note("gateways", self._saved)
        return silent_for

    def _has_moved(self, partition: int | None) -> bool:
        return partition is not None and self._kafka is not None and not self._kafka.reads_partition(partition)
