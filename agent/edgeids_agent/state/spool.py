"""The bounded spool: messages stay on the disk until their destination has them. Alerts leave first."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec

from edgeids_streams.brokers.interface import Broker
from edgeids_streams.protocol.eve import timestamp
from edgeids_streams.protocol.topics import ALERTS, FEEDBACK, SAMPLES
from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.runtime.storage import PRIVATE
from edgeids_streams.sinks.interface import Output

RANKS = {ALERTS: 0, FEEDBACK: 1, SAMPLES: 2}  # The lowest is sent first and dropped last.
RETRY_SECONDS = 5
MAX_RETRY_SECONDS = 3600
TRIMMED_SHARE = 0.9  # Of the limit: what is left after dropping messages to make room.
BROKER = "broker"
BROKER_WINDOW = 32
REFUSED_FILE = "refused.json"
MAX_REFUSED_BYTES = 1 << 20
_UNSTORED = 0  # In place of a message's id.


class SpoolStore(Protocol):
    """A database with the spool's table: the agent's, or the trainer's."""

    path: Path

    @property
    def durable(self) -> bool: ...
    def read(self, query: str, *values: Any) -> list[Any]: ...
    def write(self, statement: str, *values: Any) -> None: ...
    def commit(self) -> None: ...


class _Message(NamedTuple):
    id: int
    channel: str
    name: str
    payload: bytes


@dataclass
class Destination:
    label: str
    send: Callable[[str, str, bytes], Future[None]]  # Takes a channel, a name and a payload.
    ready: Callable[[], bool] = lambda: True
    window: int = 1  # How many sends may be under way.
    batch: int = 1  # How many messages one send may carry, a line for each.
    under_way: dict[Future[None], list[_Message]] = field(default_factory=dict)
    # By rank, so that a channel that the destination refuses holds up no other.
    paused_until: dict[int, float] = field(default_factory=dict)
    may_have_messages: bool = True

    @classmethod
    def for_output(cls, output: Output) -> "Destination":
        return cls(output.label, lambda _channel, _name, lines: output.send(lines), output.ready, batch=output.batch)

    @classmethod
    def for_broker(cls, broker: Broker) -> "Destination":
        return cls(BROKER, broker.publish, lambda: broker.connected, window=BROKER_WINDOW)


class Spool:
    def __init__(
        self,
        store: SpoolStore,
        destinations: list[Destination],
        limit: int,
        problems: Problems,
        wake: Callable[[], None],
    ) -> None:
        self._store = store
        self._destinations = {destination.label: destination for destination in destinations}
        self._limit = limit
        self._problems = problems
        self._wake = wake
        self._was_durable = store.durable
        self.size = self._measure()

    def add(self, destination: str, channel: str, name: str, payload: bytes, expendable: bool = False) -> None:
        """An `expendable` message, as samples are, is written to the disk only if it cannot leave at once."""
        if destination not in self._destinations:
            return
        target = self._destinations[destination]
        is_clear = self._has_room(target) and not (target.may_have_messages or target.paused_until)
        if (expendable or channel == SAMPLES) and is_clear:
            self._hand_over(target, [_Message(_UNSTORED, channel, name, payload)])
            return
        statement = "INSERT INTO spool VALUES (NULL, ?, ?, ?, ?, ?)"
        self._store.write(statement, destination, RANKS[channel], channel, name, payload)
        self._destinations[destination].may_have_messages = True
        self.size += len(payload)

    @property
    def owes_broker_alerts(self) -> bool:
        query = "SELECT 1 FROM spool WHERE destination = ? AND rank = ? LIMIT 1"
        return bool(self._store.read(query, BROKER, RANKS[ALERTS]))

    @property
    def busy(self) -> bool:
        """Whether a message is under way, or could be."""
        return any(
            destination.under_way or (destination.may_have_messages and destination.ready())
            for destination in self._destinations.values()
        )

    def send(self) -> None:
        """Call after a commit, so that nothing is announced before it is on the disk."""
        if self._store.durable != self._was_durable:  # A file that could not be read may have messages of its own.
            self._was_durable = self._store.durable
            self._store.commit()
            self.size = self._measure()
            for destination in self._destinations.values():
                destination.may_have_messages = True
        for destination in self._destinations.values():
            self._settle(destination)
            self._resume(destination)
            while destination.may_have_messages and self._has_room(destination):
                self._launch(destination)
        self._store.commit()
        if self.size > self._limit:
            self._trim()

    def drain(self, seconds: float) -> None:
        """Sends what can be sent in that time, before a stop."""
        deadline = time.monotonic() + seconds
        while self.busy and time.monotonic() < deadline:
            self.send()
            time.sleep(0.01)

    def _measure(self) -> int:
        return int(self._store.read("SELECT total(length(payload)) FROM spool")[0][0])

    @staticmethod
    def _has_room(destination: Destination) -> bool:
        return len(destination.under_way) < destination.window and destination.ready()

    @staticmethod
    def _resume(destination: Destination) -> None:
        for rank, until in list(destination.paused_until.items()):
            if time.monotonic() >= until:
                del destination.paused_until[rank]
                destination.may_have_messages = True

    def _launch(self, destination: Destination) -> None:
        messages = self._next_messages(destination)
        destination.may_have_messages = bool(messages)
        for start in range(0, len(messages), destination.batch):
            batch = messages[start : start + destination.batch]
            if RANKS[batch[0].channel] in destination.paused_until or not self._has_room(destination):
                return
            self._hand_over(destination, batch)

    def _hand_over(self, destination: Destination, batch: list[_Message]) -> None:
        payload = b"\n".join(message.payload for message in batch)
        receipt = destination.send(batch[0].channel, batch[0].name, payload)
        destination.under_way[receipt] = batch
        if receipt.done():
            self._settle(destination)
        else:
            receipt.add_done_callback(lambda _: self._wake())

    def _next_messages(self, destination: Destination) -> list[_Message]:
        self._store.commit()
        under_way = [message.id for batch in destination.under_way.values() for message in batch]
        ranks = set(RANKS.values()) - destination.paused_until.keys()
        query = (
            "SELECT id, channel, name, payload FROM spool WHERE destination = ? "
            f"AND rank IN ({','.join(map(str, ranks))}) AND id NOT IN ({','.join(map(str, under_way))}) "
            "ORDER BY rank, id LIMIT ?"
        )
        room = (destination.window - len(destination.under_way)) * destination.batch
        return [_Message(*row) for row in self._store.read(query, destination.label, room)]

    def _settle(self, destination: Destination) -> None:
        for receipt in [receipt for receipt in destination.under_way if receipt.done()]:
            batch = destination.under_way.pop(receipt)
            error = receipt.exception()
            is_stored = batch[0].id != _UNSTORED
            if isinstance(error, PermanentRefusal):
                self._set_aside(destination, batch, error)
            elif error:
                self._retry_later(destination, batch[0].channel, error)
                if not is_stored:
                    self.add(destination.label, batch[0].channel, batch[0].name, batch[0].payload)
                continue
            for message in batch if is_stored else ():
                self._store.write("DELETE FROM spool WHERE id = ?", message.id)
                self.size -= len(message.payload)

    def _retry_later(self, destination: Destination, channel: str, error: BaseException) -> None:
        asked = error.retry_after if isinstance(error, DeliveryError) else None
        wait = RETRY_SECONDS if asked is None else min(max(asked, 1), MAX_RETRY_SECONDS)
        destination.paused_until[RANKS[channel]] = time.monotonic() + wait
        self._problems.report("delivery_errors", f"{destination.label} did not take a message: {error}")

    def _set_aside(self, destination: Destination, batch: list[_Message], error: PermanentRefusal) -> None:
        """Notes each refusal in a file, with the message itself if it is an alert."""
        path = self._store.path.with_name(REFUSED_FILE)
        report = f"{destination.label} refused a message for good: {error}; it is set aside in {path}"
        self._problems.report("refused_messages", report, len(batch))
        facts = {"timestamp": timestamp(time.time()), "destination": destination.label, "reason": str(error)}
        with suppress(OSError):  # A full disk is reported by the store.
            if path.exists() and path.stat().st_size > MAX_REFUSED_BYTES:
                path.replace(f"{path}.1")
            path.touch(PRIVATE)
            with path.open("ab") as file:
                for message in batch:
                    kept = msgspec.Raw(message.payload) if message.channel == ALERTS else None
                    file.write(msgspec.json.encode(facts | {"channel": message.channel, "message": kept}) + b"\n")

    def _trim(self) -> None:
        """Samples go first, then feedback, and only then the oldest alerts."""
        self.size = self._measure()
        query = "SELECT id, channel, length(payload) FROM spool ORDER BY rank DESC, id"
        for message_id, channel, size in self._store.read(query):
            if self.size <= TRIMMED_SHARE * self._limit:
                break
            self._store.write("DELETE FROM spool WHERE id = ?", message_id)
            self._problems.report(f"dropped_{channel}", f"the spool is full at {self._limit >> 20} MB")
            self.size -= size
        self._store.commit()
