"""Each device's flows and bytes in each of the latest hours."""

import numpy as np

from edgeids_agent.devices.columns import NO_ROW
from edgeids_agent.devices.device import HOUR, Limits
from edgeids_streams.protocol.devices import TrafficHour

QUANTITIES = 3  # Flows, bytes sent and bytes received.


class HourlyTraffic:
    """A ring of hours for each device's row."""

    def __init__(self, limits: Limits) -> None:
        self._hours = limits.traffic_hours
        self._totals = np.zeros((0, self._hours, QUANTITIES), np.float32)
        self._latest_hour = 0

    def add(self, devices: np.ndarray, times: np.ndarray, quantities: list[np.ndarray]) -> None:
        """Each column has a row for each conversation. `times` never go back within a batch."""
        hours = (times // HOUR).astype(np.int64)
        self._move_to(int(hours[-1]))
        ages = self._latest_hour - hours
        span = min(int(ages[0]) + 1, self._hours)
        kept = (devices != NO_ROW) & (ages < span)
        count = int(devices.max()) + 1
        self._make_room(count)
        cells = (devices * span + ages)[kept].astype(np.intp)
        slots = (self._latest_hour - np.arange(span)) % self._hours
        for place, values in enumerate(quantities):
            self._totals[:count, slots, place] += np.bincount(cells, values[kept], count * span).reshape(count, span)

    def _move_to(self, hour: int) -> None:
        if hour < self._latest_hour:  # The clock was set back.
            self._totals[:] = 0
        elif hour > self._latest_hour:
            first = max(self._latest_hour, hour - self._hours) + 1
            self._totals[:, np.arange(first, hour + 1) % self._hours] = 0
        self._latest_hour = hour

    def _make_room(self, count: int) -> None:
        if count > len(self._totals):
            more = count - len(self._totals) + count // 4
            self._totals = np.pad(self._totals, ((0, more), (0, 0), (0, 0)))

    def of(self, row: int) -> list[TrafficHour]:
        """The hours in which the device had any traffic, the oldest first."""
        if row >= len(self._totals):
            return []
        hours = np.arange(self._latest_hour - self._hours, self._latest_hour) + 1
        totals = self._totals[row, hours % self._hours]
        used = totals.any(axis=1)
        rows = zip(hours[used].tolist(), totals[used].astype(np.int64).tolist(), strict=True)
        return [TrafficHour(hour * HOUR, *quantities) for hour, quantities in rows]

    def include(self, row: int, traffic: list[TrafficHour]) -> None:
        """Adds hours that were stored, or that were counted for another row."""
        self._make_room(row + 1)
        for entry in traffic:
            hour = int(entry.start // HOUR)
            self._move_to(max(hour, self._latest_hour))
            if hour > self._latest_hour - self._hours:
                self._totals[row, hour % self._hours] += (entry.flows, entry.bytes_sent, entry.bytes_received)

    def forget(self, row: int) -> None:
        self._totals[row : row + 1] = 0
