"""The bounded queue between the threads that receive and the one loop that works."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

MAX_BYTES = 1 << 20
MAX_ITEMS = 8192
MIN_WINDOW = 10  # No broker in common use waits for acknowledgements sooner.
REMEMBERED_BATCHES = 32
PAUSE_IN_GAPS = 4
MIN_PAUSE_SECONDS = 0.002


class Delivery(NamedTuple):
    """A message's bytes or a decoded batch. `done` acknowledges it, once what it caused is safe."""

    channel: str
    name: str
    content: Any
    done: Callable[[], object] | None = None
    source: str = ""  # The URL of the source that decoded it.


class Inbox:
    """A batch of any size costs milliseconds, so with `gather_seconds` a trickle of records is taken in few batches.

    Sources gather for that long themselves. A broker's messages gather here.
    """

    def __init__(self, gather_seconds: float = 0) -> None:
        self.gather_seconds = gather_seconds
        self._items: deque[Delivery] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._filled = threading.Condition(self._lock)
        self._room = threading.Condition(self._lock)
        self._woken = False
        self._failure: BaseException | None = None
        self.closed = False
        self._is_urgent = False
        self._first_arrival = 0.0
        self._last_arrival = 0.0
        self._recent_counts = deque([MIN_WINDOW], maxlen=REMEMBERED_BATCHES)
        self._window = MIN_WINDOW
        self._gathered_in_full = False

    @property
    def is_in_no_hurry(self) -> bool:
        """Whether messages only trickle in, so that the next few would wait here anyway."""
        return self._gathered_in_full and 0 < len(self._items) < self._window

    def put(self, delivery: Delivery, size: int, wait: bool = True, may_gather: bool = False) -> bool:
        """Waits for room, which slows the sender down. Without `wait`, says whether there was any."""
        with self._lock:
            while self._full():
                if not wait:
                    return False
                self._room.wait()
            self._last_arrival = time.monotonic()
            if not self._items:
                self._first_arrival = self._last_arrival
            self._items.append(delivery)
            self._bytes += size
            if not self._is_urgent and (not may_gather or self._full()):
                self._is_urgent = True
                self._filled.notify()
            elif len(self._items) in (1, self._window):
                self._filled.notify()
        return True

    def flush(self) -> None:
        """Ends the gathering, for a sender that has gathered already."""
        with self._lock:
            if self._items:
                self._is_urgent = True
                self._filled.notify()

    def _full(self) -> bool:
        return (self._bytes >= MAX_BYTES or len(self._items) >= MAX_ITEMS) and not self.closed

    def _due(self) -> float:
        """When the items are to be taken.

        A broker sends only a window of messages that are not acknowledged, and does not say how large it is. So a
        pause after as many as any recent batch had may be the broker waiting for us.
        """
        if not self._items:
            return math.inf
        if self._is_urgent or self.closed:
            return -math.inf
        due = self._first_arrival + self.gather_seconds
        if len(self._items) < self._window:
            return due
        usual_gap = (self._last_arrival - self._first_arrival) / len(self._items)
        return min(due, self._last_arrival + max(PAUSE_IN_GAPS * usual_gap, MIN_PAUSE_SECONDS))

    def take(self, timeout: float) -> list[Delivery]:
        """All that has arrived, once it is due. Nothing, if the timeout or `wake` comes first."""
        deadline = time.monotonic() + timeout
        with self._lock:
            while not self._woken and (wait := min(self._due(), deadline) - time.monotonic()) > 0:
                self._filled.wait(wait)
            self._woken = False
            if failure := self._failure:
                self._failure = None
                raise failure
            if self._due() > time.monotonic():
                return []
            items = list(self._items)
            self._gathered_in_full = 0 < self.gather_seconds <= time.monotonic() - self._first_arrival
            if not self._is_urgent:
                self._recent_counts.append(max(len(items), MIN_WINDOW))
                self._window = max(self._recent_counts)
            self._items.clear()
            self._bytes = 0
            self._is_urgent = False
            self._room.notify_all()
        return items

    def wake(self, failure: BaseException | None = None) -> None:
        """Ends the wait in `take`, which raises the failure if there is one."""
        with self._lock:
            self._woken = True
            self._failure = self._failure or failure
            self._filled.notify()

    def close(self) -> None:
        """Lets every sender through, so that each can stop."""
        with self._lock:
            self.closed = True
            self._room.notify_all()
