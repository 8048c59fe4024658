"""Decides when the kernel's table is listed. The kernel walks all of its buckets each time, even if they are empty."""

import math

from edgeids_streams.packets.meter import IDLE_TIMEOUT

MIN_INTERVAL = 5.0
MAX_INTERVAL = 15.0
UNCHANGED_INTERVAL = 25.0  # While no connection begins or ends, a listing only finds more packets in the known ones.
CPU_SHARE = 0.01  # A large table is listed less often, to stay near this share of a core.


class ListingSchedule:
    """Times are seconds on any one clock."""

    def __init__(self) -> None:
        self._listed_at = -math.inf
        self._changed_at = -math.inf
        self._interval = MIN_INTERVAL

    def note_change(self, now: float) -> None:
        """A connection has begun or ended."""
        self._changed_at = now

    def note_listing(self, now: float, cpu_seconds: float) -> None:
        self._listed_at = now
        self._interval = min(max(cpu_seconds / CPU_SHARE, MIN_INTERVAL), MAX_INTERVAL)

    def is_due(self, now: float) -> bool:
        # A new connection is followed until it would count as quiet.
        has_changed = self._changed_at + IDLE_TIMEOUT > self._listed_at
        return now - self._listed_at >= (self._interval if has_changed else UNCHANGED_INTERVAL)
