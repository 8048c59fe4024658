"""Tells an exporter whose clock is wrong from a backlog of old records. It does no I/O and reads no clock."""

from collections import deque
from statistics import median_low

MIN_OFFSET_SECONDS = 120  # Exporters hold flows back for about this long anyway.
SAMPLES = 15  # The offset is the median lag of so many batches, so that a few wild records change nothing.
SAMPLE_SECONDS = 4  # At most one batch is sampled in this time.
STEADY_SECONDS = 30  # The lag must have stood for this long before records that could be a backlog count as live.
MAX_DRIFT = 0.5  # A lag that shrinks by more than this share of the time that passes is a backlog being read.


class ClockOffset:
    """Follows one gateway's lag: our time, less the end of its latest record."""

    def __init__(self, is_live: bool) -> None:
        """`is_live` says that its source cannot have a backlog, as a socket cannot."""
        self._is_live = is_live
        self._times: deque[float] = deque(maxlen=SAMPLES)
        self._lags: deque[float] = deque(maxlen=SAMPLES)
        self.seconds = 0  # How far the records' clock is behind ours. It is 0 if that is little, or not yet known.

    def observe(self, record_time: float, now: float) -> None:
        if self._times and 0 <= now - self._times[-1] < SAMPLE_SECONDS:
            return
        self._times.append(now)
        self._lags.append(now - record_time)
        lag = round(median_low(self._lags))
        self.seconds = lag if abs(lag) >= MIN_OFFSET_SECONDS and (self._is_live or self._keeps_pace()) else 0

    def _keeps_pace(self) -> bool:
        """Whether the records' time advances as ours does, from the older half of the samples to the newer."""
        if self._times[-1] - self._times[0] < STEADY_SECONDS:
            return False
        times = list(self._times)
        lags = list(self._lags)
        half = len(times) // 2
        elapsed = median_low(times[half:]) - median_low(times[:half])
        return abs(median_low(lags[half:]) - median_low(lags[:half])) <= MAX_DRIFT * elapsed
