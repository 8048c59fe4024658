"""Timers and signals for run loops. They go by the monotonic clock, so a stepped date changes nothing."""

import signal
import time
from collections.abc import Callable

LONGEST_REST = 0.1
BUSY = 2500  # Messages a second.


class Every:
    """Due once in each period. With `first`, the waits start that short and double up to the period."""

    def __init__(self, period: float, first: float | None = None) -> None:
        self._period, self._wait = period, first or period
        self._last = time.monotonic()
        self.elapsed = 0.0

    def due(self) -> bool:
        now = time.monotonic()
        if now - self._last < self._wait:
            return False
        self.elapsed, self._last, self._wait = now - self._last, now, min(2 * self._wait, self._period)
        return True


class Pace:
    """How long the loop lets input gather after a batch.

    A batch of any size costs milliseconds, so with no rest a steady trickle would take a whole core.
    """

    def __init__(self) -> None:
        self._usual = self._began = 0.0

    def rest(self, messages: int, overhead: float, began: float) -> float:
        """About the `overhead` of its lighter turns, whatever the machine; longer when messages pour in."""
        busy = messages > max(BUSY * (began - self._began), 40)
        self._usual, self._began = min(overhead, 1.1 * self._usual + 0.0002, LONGEST_REST), began
        return LONGEST_REST if busy else self._usual


def stop_signals() -> Callable[[], bool]:
    """Says whether SIGTERM or SIGINT has come."""
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: received.append(number))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Log rotation sends it; files are reopened anyway.
    return lambda: bool(received)
