"""A site's time, and when each device was there: when its learning starts, and when it has fallen silent."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_agent.devices.columns import Groups
from edgeids_agent.devices.device import HOUR, DeviceTable, Limits

MAX_RECORD_GAP = 600  # A longer wait for the site's next record means that the source or the agent was down.
MAX_LEARNING_GAP = 6 * HOUR  # Beyond this, a device's absence does not count as learning time.
STEP_BACK_FLOWS = 100  # So many in a row from the distant past mean that the clock was wrong, and not they.
SILENCE_FACTOR = 4  # Times its longest gap.


class SiteClock(msgspec.Struct):
    now: float = -math.inf  # The latest end of a flow.
    uptime: float = 0.0
    learnt_for: float = 0.0
    flows_behind: int = 0


class Silence(NamedTuple):
    device_row: int
    since: float
    seconds: float
    longest_gap: float


class Presence:
    def __init__(self, devices: DeviceTable, limits: Limits) -> None:
        self._devices = devices
        self._limits = limits
        self.clock = SiteClock()

    def advance(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each flow, the site's time, its uptime and the time that it has learnt for. None of them goes back."""
        clock = self.clock
        latest = float(ends.max())
        clock.flows_behind = clock.flows_behind + len(ends) if latest < clock.now - MAX_LEARNING_GAP else 0
        if clock.flows_behind >= STEP_BACK_FLOWS:
            self._step_back(float(ends[0]))
        before = clock.now if clock.now > -math.inf else ends[0]
        times = np.maximum(np.maximum.accumulate(ends), before)
        steps = np.diff(times, prepend=before)
        uptimes = clock.uptime + np.minimum(steps, MAX_RECORD_GAP).cumsum()
        learnt_for = clock.learnt_for + np.minimum(steps, MAX_LEARNING_GAP).cumsum()
        clock.now = float(times[-1])
        clock.uptime = float(uptimes[-1])
        clock.learnt_for = float(learnt_for[-1])
        return times, uptimes, learnt_for

    def _step_back(self, now: float) -> None:
        devices = self._devices
        later = np.isfinite(devices.settles_at) & (devices.settles_at > now)
        has_settled = devices.settles_at <= devices.last_seen
        devices.settles_at[later] = np.where(has_settled[later], now, now + self._limits.learn_seconds)
        devices.first_seen[np.isfinite(devices.first_seen) & (devices.first_seen > now)] = now
        np.minimum(devices.last_seen, now, out=devices.last_seen)
        self.clock.now = now
        self.clock.flows_behind = 0

    def update(self, seen: Groups, times: np.ndarray, uptimes: np.ndarray, learnt_for: np.ndarray) -> list[Silence]:
        """`seen` groups sightings by device, and the other columns are in its order."""
        devices = self._devices
        arrivals = seen.firsts[devices.first_seen[seen.distinct] == math.inf]
        if len(arrivals):
            rows = seen.numbers[arrivals]
            devices.first_seen[rows] = devices.last_seen[rows] = times[arrivals]
            devices.last_uptime[rows] = uptimes[arrivals]
            devices.settles_at[rows] = times[arrivals] + self._limits.learn_seconds
            devices.is_newcomer[rows] = learnt_for[arrivals] > self._limits.learn_seconds

        before = seen.previous(times, devices.last_seen)
        for place in np.flatnonzero(times - before > MAX_LEARNING_GAP).tolist():
            if before[place] < devices.settles_at[seen.numbers[place]]:
                devices.settles_at[seen.numbers[place]] += times[place] - before[place] - MAX_LEARNING_GAP

        silences = []
        gaps = uptimes - seen.previous(uptimes, devices.last_uptime)
        for place in np.flatnonzero(gaps > np.maximum(devices.longest_gap[seen.numbers], self.harmless_gap)).tolist():
            row = int(seen.numbers[place])
            longest = float(devices.longest_gap[row])
            already_reported = seen.is_first[place] and devices.is_silent[row]
            if self._is_silence(row, gaps[place], times[place]) and not already_reported:
                silences.append(Silence(row, float(before[place]), float(gaps[place]), longest))
            devices.longest_gap[row] = max(longest, gaps[place])

        devices.last_seen[seen.distinct] = times[seen.lasts]
        devices.last_uptime[seen.distinct] = uptimes[seen.lasts]
        devices.is_silent[seen.distinct] = False
        devices.unsaved[seen.distinct] = True
        return silences + self._still_silent()

    @property
    def _min_silence(self) -> float:
        return max(self._limits.learning_hour / 2, 60)

    @property
    def harmless_gap(self) -> float:
        """Shorter gaps make no difference to what counts as silence, and are not recorded."""
        return self._min_silence / SILENCE_FACTOR

    def _is_silence(self, rows: int | np.ndarray, gaps: np.ndarray, now: float | np.ndarray) -> np.ndarray:
        devices = self._devices
        allowed = np.maximum(SILENCE_FACTOR * devices.longest_gap[rows], self._min_silence)
        # A device that left early in its learning time never had a rhythm to break.
        was_settled = now - gaps >= devices.settles_at[rows] - self._limits.learning_hour
        return np.asarray((gaps > allowed) & was_settled)

    def _still_silent(self) -> list[Silence]:
        devices = self._devices
        gaps = self.clock.uptime - devices.last_uptime
        rows = np.flatnonzero((gaps > self._min_silence) & ~devices.is_silent)
        if not len(rows):
            return []
        rows = rows[self._is_silence(rows, gaps[rows], devices.last_seen[rows] + gaps[rows])]
        devices.is_silent[rows] = devices.unsaved[rows] = True
        return [
            Silence(row, float(devices.last_seen[row]), float(gaps[row]), float(devices.longest_gap[row]))
            for row in rows.tolist()
        ]
