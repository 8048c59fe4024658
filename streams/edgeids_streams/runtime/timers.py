"""Timers and signals for run loops. They go by the monotonic clock, so a stepped date changes nothing."""

import signal
import time
from collections.abc import Callable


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


def stop_signals() -> Callable[[], bool]:
    """Says whether SIGTERM or SIGINT has come."""
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: received.append(number))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Log rotation sends it; files are reopened anyway.
    return lambda: bool(received)
