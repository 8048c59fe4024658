"""A gateway's clock for windows: it follows the records' end times, and never runs backwards."""

import msgspec
import numpy as np

AGREE = 4  # So many records in a row must show a time before the clock goes by it.
LATE_MS = 15 * 60_000  # Records later than this mean that the gateway's clock was set back.
MAX_STEP_MS = 6 * 3_600_000  # A longer step expires every window just the same.


class Clock(msgspec.Struct):
    """Counts milliseconds from the first record, so that a time zone or a wrong date changes nothing."""

    now: int = 0
    latest: int = 0
    recent: list[int] = []
    steps: int = 0  # How often the records' time jumped.

    def advance(self, ends: np.ndarray) -> np.ndarray:
        """The time at which each of these records arrives."""
        stamps = np.rint(ends * 1e6).astype(np.int64) // 1000
        if not self.recent:
            self.latest, self.recent = int(stamps[0]), [int(stamps[0])] * (AGREE - 1)
        stamps = np.concatenate([self.recent, stamps])
        self.recent = stamps[1 - AGREE :].tolist()
        shifted = np.array([stamps[at : at + len(ends)] for at in range(AGREE)])
        reached, newest = shifted.min(axis=0), shifted.max(axis=0)

        steps, at, reach = np.zeros(len(ends), np.int64), 0, len(ends)
        while at < len(ends):
            latest = np.maximum.accumulate(np.concatenate([[self.latest], reached[at : at + reach]]))
            set_back = newest[at : at + reach] < latest[1:] - LATE_MS
            count = int(set_back.argmax()) if set_back.any() else len(set_back)
            steps[at : at + count] = latest[1 : count + 1] - latest[:count]
            at += count
            self.latest = int(newest[at] if count < len(set_back) else latest[-1])
            self.steps += count < len(set_back)
            reach = 2 * count + 64  # Keeps the work linear when the clock is set back again and again.
        self.steps += int((steps > 4 * MAX_STEP_MS).sum())
        times = self.now + np.minimum(steps, MAX_STEP_MS).cumsum()
        self.now = int(times[-1])
        return times
