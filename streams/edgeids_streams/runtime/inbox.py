"""The bounded queue between the threads that receive and the one loop that works."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

MAX_BYTES = 1 << 20
MAX_ITEMS = 8192


class Delivery(NamedTuple):
    """A message's bytes or a decoded batch. `done` acknowledges it, once what it caused is safe."""

    channel: str
    name: str
    content: Any
    done: Callable[[], object] | None = None
    source: str = ""  # The URL of the source that decoded it.


class Inbox:
    def __init__(self) -> None:
        self._items: deque[Delivery] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._filled, self._room = threading.Condition(self._lock), threading.Condition(self._lock)
        self._woken = False
        self._failure: BaseException | None = None
        self.closed = False

    def put(self, delivery: Delivery, size: int, wait: bool = True) -> bool:
        """Waits for room, which slows the sender down. Without `wait`, says whether there was any."""
        with self._lock:
            while self._full():
                self._filled.notify()
                if not wait:
                    return False
                self._room.wait()
            self._items.append(delivery)
            self._bytes += size
            if len(self._items) == 1:
                self._filled.notify()
        return True

    def _full(self) -> bool:
        return (self._bytes >= MAX_BYTES or len(self._items) >= MAX_ITEMS) and not self.closed

    def linger(self, seconds: float) -> None:
        """Lets more arrive for that long, unless there is no room for it."""
        with self._lock:
            self._filled.wait_for(self._full, seconds)

    def take(self, timeout: float) -> list[Delivery]:
        """All that has arrived, after waiting at most that long for the first."""
        with self._lock:
            self._filled.wait_for(lambda: self._items or self._woken, timeout)
            if self._failure:
                failure, self._failure = self._failure, None
                raise failure
            items, self._bytes, self._woken = list(self._items), 0, False
            self._items.clear()
            self._room.notify_all()
        return items

    def wake(self, failure: BaseException | None = None) -> None:
        """Ends the wait in `take`, which raises the failure if there is one."""
        with self._lock:
            self._woken, self._failure = True, self._failure or failure
            self._filled.notify()

    def close(self) -> None:
        """Lets every sender through, so that each can stop."""
        with self._lock:
            self.closed = True
            self._room.notify_all()
