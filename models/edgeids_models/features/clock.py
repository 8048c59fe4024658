"""The clocks that windows and incidents run on. They follow the records' end times, and never run backwards."""

import msgspec
import numpy as np

MAX_LONE_STEP_MS = 60_000  # One record can move a clock so far.
AGREEING_RECORDS = 4  # A longer step takes so many records, with none on time between them.
MAX_STEP_MS = 6 * 3_600_000  # A longer step expires every window just the same.
REPORTED_STEP_MS = 24 * 3_600_000
LATE_MS = 5 * 60_000
# A source's clock was set back if only late records come, and they move on as time does: so many of them are each
# the newest yet, and the second half of those spans so long.
SET_BACK_RECORDS = 16
SET_BACK_SPAN_MS = 2 * 60_000
MAX_SOURCE_LAG_MS = 15 * 60_000
_MIN_STRETCH = 48  # Fewer records are taken faster one by one than in columns.


class LateRun(msgspec.Struct):
    """Late records that came in a row."""

    newest: int
    advances: int = 1  # How many of them were the newest yet.
    halfway: int = 0  # What `newest` was at half of SET_BACK_RECORDS.


class Clock(msgspec.Struct):
    """One source's time, in milliseconds from its first record, so that a time zone or a wrong date changes nothing."""

    now: int = 0
    latest: int | None = None  # The record time that `now` stands for.
    ahead: list[int] = []  # Record times that wait for others to agree.
    late: LateRun | None = None
    before_set_back: tuple[int, int] | None = None  # `now` and `latest` as they were then.
    steps: int = 0  # How often the records' time jumped.

    def advance(self, ends: np.ndarray) -> np.ndarray:
        """The time at which each of these records arrives."""
        return self.advance_with_leads(ends)[0]

    def advance_with_leads(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Also how far ahead of that time each record claims to be, where too few others have agreed with it yet."""
        stamps = np.rint(ends * 1e6).astype(np.int64) // 1000
        if self.latest is None:
            self.latest = int(stamps[0])
        times = np.empty(len(stamps), np.int64)
        latest = stamps.copy()  # What `self.latest` was after each record, where that may be behind the record.
        done = 0
        for first, stop in [*_steady_stretches(stamps, self.latest), (len(stamps), len(stamps))]:
            for row, stamp in enumerate(stamps[done:first].tolist(), done):
                times[row] = self._take(stamp)
                latest[row] = self.latest
            steady = self._advance_steadily(stamps[first:stop], self.latest) if first < stop else stamps[:0]
            done = first + len(steady)
            times[first:done] = steady
        return times, np.minimum(np.maximum(stamps - latest, 0), MAX_STEP_MS)

    def _advance_steadily(self, stamps: np.ndarray, latest: int) -> np.ndarray:
        """Does in columns what `_take` would, up to the last record on time. It declines a batch with a jump."""
        reached = np.maximum.accumulate(np.append(latest, stamps))
        lead = stamps - reached[:-1]
        on_time = np.flatnonzero(lead >= -LATE_MS)
        late_runs = np.diff(on_time, prepend=-1 - (self.late.advances if self.late else 0)) - 1
        if not len(on_time) or lead.max() > MAX_LONE_STEP_MS or late_runs.max() >= SET_BACK_RECORDS:
            return stamps[:0]
        times = reached[1 : on_time[-1] + 2] + (self.now - latest)
        self._take_on_time(int(reached[-1]), latest)
        return times

    def _take(self, stamp: int) -> int:
        latest = self.latest or 0
        if stamp > latest + MAX_LONE_STEP_MS:
            self._take_ahead(stamp, latest)
        elif stamp < latest - LATE_MS:
            self._take_late(stamp, latest)
        else:
            self._take_on_time(stamp, latest)
        return self.now

    def _take_on_time(self, stamp: int, latest: int) -> None:
        self.ahead.clear()
        self.late = None
        if stamp > latest:
            self.now += stamp - latest
            self.latest = stamp

    def _take_ahead(self, stamp: int, latest: int) -> None:
        self.late = None
        self.ahead.append(stamp)
        if len(self.ahead) < AGREEING_RECORDS:
            return
        self.ahead.sort()
        reached = self.ahead.pop(0)
        while self.ahead and self.ahead[0] <= reached + MAX_LONE_STEP_MS:
            reached = self.ahead.pop(0)
        step = reached - latest
        if self.before_set_back and reached >= self.before_set_back[1] - LATE_MS:
            # The records are back on the earlier time, so the set-back was only a backlog.
            former_now, former_latest = self.before_set_back
            step = former_now + reached - former_latest - self.now
            if step < 0:  # The clock waits for the records to catch up with it.
                reached += min(-step, LATE_MS - MAX_LONE_STEP_MS)
                step = 0
            self.before_set_back = None
        if step > REPORTED_STEP_MS:
            self.steps += 1
        self.now += min(step, MAX_STEP_MS)
        self.latest = reached

    def _take_late(self, stamp: int, latest: int) -> None:
        if self.late is None:
            self.late = LateRun(newest=stamp)
        run = self.late
        if stamp <= run.newest:
            return
        run.newest = stamp
        run.advances += 1
        if run.advances == SET_BACK_RECORDS // 2:
            run.halfway = stamp
        if run.advances >= SET_BACK_RECORDS and stamp - run.halfway >= SET_BACK_SPAN_MS:
            self.before_set_back = (self.now, latest)
            self.latest = stamp
            self.ahead.clear()
            self.late = None
            self.steps += 1


def _steady_stretches(stamps: np.ndarray, latest: int) -> list[tuple[int, int]]:
    """The bounds of the long runs of records with no jump. A run begins once enough have agreed on the last jump."""
    reached = np.maximum.accumulate(np.append(latest, stamps))
    jumps = np.flatnonzero(stamps - reached[:-1] > MAX_LONE_STEP_MS)
    firsts = [0, *(jumps + AGREEING_RECORDS).tolist()]
    stops = [*jumps.tolist(), len(stamps)]
    return [(first, stop) for first, stop in zip(firsts, stops, strict=True) if stop - first >= _MIN_STRETCH]


class GatewayClock(msgspec.Struct):
    """A clock for each of a gateway's sources, and the gateway's own time, which follows whichever is ahead."""

    now: int = 0
    sources: dict[str, Clock] = {}
    offsets: dict[str, int] = {}  # From each source's time to the gateway's.

    def take_steps(self) -> int:
        """How often a source's time has jumped since the last call."""
        steps = 0
        for clock in self.sources.values():
            steps += clock.steps
            clock.steps = 0
        return steps

    def advance(self, ends: np.ndarray, source: str = "") -> tuple[np.ndarray, np.ndarray]:
        """Each record's time on its source's clock, and on the gateway's.

        The second includes a record's lead, so that the first flows after a long pause join no incident from before it.
        """
        clock = self.sources.setdefault(source, Clock(now=self.now))
        # A source that was silent must not hold the gateway's time up for long, once it is the only one left.
        offset = max(self.offsets.get(source, 0), self.now - clock.now - MAX_SOURCE_LAG_MS)
        self.offsets[source] = offset
        source_times, leads = clock.advance_with_leads(ends)
        gateway_times = np.maximum(source_times + offset, self.now)
        self.now = int(gateway_times[-1])
        return source_times, gateway_times + leads
