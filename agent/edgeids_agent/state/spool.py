"""The bounded spool: messages stay on the disk until their destination has them. Alerts leave first."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from edgeids_agent.state.database import Store
from edgeids_streams.protocol.topics import ALERTS, FEEDBACK, SAMPLES
from edgeids_streams.runtime.problems import Problems

RANKS = {ALERTS: 0, FEEDBACK: 1, SAMPLES: 2}
RETRY_SECONDS = 5
BROKER = "broker"


@dataclass
class Destination:
    label: str
    send: Callable[[str, str, bytes], Future[None]]
    ready: Callable[[], bool] = lambda: True
    window: int = 1  # How many messages may be under way.
    under_way: dict[int, tuple[Future[None], int]] = field(default_factory=dict)
    paused_until: float = 0
    waiting: bool = True


class Spool:
    def __init__(
        self,
        store: Store,
        destinations: list[Destination],
        limit: int,
        problems: Problems,
        wake: Callable[[], None],
    ) -> None:
        self._store, self._limit, self._problems, self._wake = store, limit, problems, wake
        self._destinations = {one.label: one for one in destinations}
        self.size = self._measure()

    def _measure(self) -> int:
        return int(self._store.read("SELECT total(length(payload)) FROM spool")[0][0])

    def add(self, destination: str, channel: str, name: str, payload: bytes) -> None:
        if destination in self._destinations:
            self._store.write(
                "INSERT INTO spool VALUES (NULL, ?, ?, ?, ?, ?)",
                destination,
                RANKS[channel],
                channel,
                name,
                payload,
            )
            self._destinations[destination].waiting = True
            self.size += len(payload)

    @property
    def owes_broker_alerts(self) -> bool:
        return bool(self._store.read("SELECT 1 FROM spool WHERE destination = ? AND rank = 0 LIMIT 1", BROKER))

    @property
    def busy(self) -> bool:
        """Whether a message is under way, or could be."""
        return any(one.under_way or (one.waiting and self._open(one)) for one in self._destinations.values())

    def send(self) -> None:
        """Call after a commit, so that nothing is announced before it is on the disk."""
        for destination in self._destinations.values():
            self._settle(destination)
            while destination.waiting and self._open(destination) and self._launch(destination):
                self._settle(destination)
        self._store.commit()
        if self.size > self._limit:
            self._trim()

    @staticmethod
    def _open(destination: Destination) -> bool:
        return destination.ready() and time.monotonic() >= destination.paused_until

    def _launch(self, destination: Destination) -> bool:
        room = destination.window - len(destination.under_way)
        if room <= 0:
            return False
        self._store.commit()
        query = "SELECT id, channel, name, payload FROM spool WHERE destination = ? ORDER BY rank, id LIMIT ?"
        rows = self._store.read(query, destination.label, 64 + len(destination.under_way))
        rows = [row for row in rows if row[0] not in destination.under_way]
        destination.waiting = bool(rows)
        for number, channel, name, payload in rows:
            if len(destination.under_way) >= destination.window or not self._open(destination):
                break
            receipt = destination.send(channel, name, payload)
            destination.under_way[number] = receipt, len(payload)
            if receipt.done():
                self._settle(destination)
            else:
                receipt.add_done_callback(lambda _: self._wake())
        return bool(rows)

    def _settle(self, destination: Destination) -> None:
        for number, (receipt, size) in list(destination.under_way.items()):
            if not receipt.done():
                continue
            del destination.under_way[number]
            if error := receipt.exception():
                destination.paused_until, destination.waiting = time.monotonic() + RETRY_SECONDS, True
                self._problems.report("delivery_errors", f"{destination.label} did not take a message: {error}")
            else:
                self._store.write("DELETE FROM spool WHERE id = ?", number)
                self.size -= size

    def _trim(self) -> None:
        """Samples go first, then feedback, and only then the oldest alerts."""
        self.size = self._measure()
        for number, channel, size in self._store.read(
            "SELECT id, channel, length(payload) FROM spool ORDER BY rank DESC, id"
        ):
            if self.size <= 0.9 * self._limit:
                break
            self._store.write("DELETE FROM spool WHERE id = ?", number)
            self._problems.report(f"dropped_{channel}", f"the spool is full at {self._limit >> 20} MB")
            self.size -= size
        self._store.commit()
