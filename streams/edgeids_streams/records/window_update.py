"""Sums for each key over time windows: the current period so far, and the whole of the one before."""

from typing import NamedTuple

import numpy as np

from edgeids_streams.records.fair_table import FairTable
from edgeids_streams.records.hash_table import BatchUpdate
from edgeids_streams.records.key_index import MISSING

# How long ago a key was last seen.
THIS_PERIOD = 0
LAST_PERIOD = 1
EARLIER = 2  # Or never.


class Visitors(NamedTuple):
    """Who each row of a batch is from, and when. A table shares its room by these."""

    seconds: np.ndarray  # uint32, on the gateway's clock, which never runs backwards.
    gateway: np.ndarray  # uint32: any id for that clock.
    owner: np.ndarray  # uint32, from `fair_table.owner_ids`.
    one_off_source: np.ndarray  # The row is the first from its source, which may be spoofed.


class WindowUpdate(BatchUpdate):
    """A pass over a FairTable. Give it the `visitors` at once, or through `record` before anything else."""

    def __init__(self, table: FairTable, keys: np.ndarray, visitors: Visitors | None = None) -> None:
        super().__init__(table, keys)
        if visitors:
            self.record(visitors)

    def record(self, visitors: Visitors) -> None:
        self.seconds = self.sort(visitors.seconds)
        self.seconds_before = self.previous("seen", self.seconds)
        self.store("gateway", visitors.gateway)
        self.store("owner", visitors.owner)
        self.store("one_off_source", visitors.one_off_source)
        self._table.column("repeated", bool)[self._rows] = ~self.fresh.take(self._tails)

    def age(self, period_seconds: int) -> np.ndarray:
        """For each row, when its key was last seen: THIS_PERIOD, LAST_PERIOD or EARLIER."""
        periods_ago = self.seconds // period_seconds - self.seconds_before // period_seconds
        age = np.minimum(periods_ago, EARLIER).astype(np.uint8)
        age[self.fresh] = EARLIER
        return age

    def windowed_sum(self, name: str, weights: np.ndarray, age: np.ndarray, distinct: bool = False) -> np.ndarray:
        """Sums of each row of `weights` (k, n) over this period so far and the whole of the last.

        With `distinct`, the last two rows mark things first seen in this period, and those of them that the
        last period had too. They give one row: the number of different things over both periods.
        """
        width, count = weights.shape
        stored = self._table.column(name, np.int32, 2 * width)
        sums = weights.cumsum(axis=1, dtype=np.int32)

        # A run is one key's rows in one period. A key's first run may go on from the table.
        starts = (self._first | (age != THIS_PERIOD)).nonzero()[0]
        ends = np.concatenate([starts[1:], [count]]) - 1
        run_age = age.take(starts)
        goes_on = run_age == THIS_PERIOD
        follows = run_age == LAST_PERIOD
        is_first_run = self._first.take(starts)
        old = np.ascontiguousarray(stored.take(self._rows.take(is_first_run.cumsum() - 1), axis=0).T)

        at_end = sums.take(ends, axis=1)
        at_start = np.zeros_like(at_end)
        at_start[:, 1:] = at_end[:, :-1]
        at_start -= old[:width] * goes_on
        state = np.empty_like(old)
        current = np.subtract(at_end, at_start, out=state[:width])
        last = np.multiply(old[width:], goes_on, out=state[width:])
        last += old[:width] * (is_first_run & follows)
        last[:, 1:] += current[:, :-1] * (~is_first_run & follows)[1:]

        last_runs = np.concatenate([is_first_run[1:], [True]]).nonzero()[0]
        whole_row = f"V{stored.itemsize * 2 * width}"  # Whole rows are stored several times faster than their cells.
        stored.view(whole_row).put(self._rows, np.ascontiguousarray(state.T).view(whole_row).take(last_runs))
        if distinct:
            last[-1] = 0
        sums += (last - at_start).repeat(ends - starts + 1, axis=1)
        if distinct:
            sums[-2] -= sums[-1]
            return sums[:-1]
        return sums


def uncount(table: FairTable, periods: dict[str, int], keys: np.ndarray, seen: np.ndarray) -> None:
    """Takes evicted things out of distinct counts, so that none counts twice if it comes back.

    `periods` has each column of sums with its period in seconds. The things were counted under these `keys`, and
    last seen at these times.
    """
    rows = table.find(keys)
    seen = seen[rows != MISSING]
    rows = rows[rows != MISSING]
    for name, period_seconds in periods.items():
        periods_ago = table["seen"].take(rows) // period_seconds - seen // period_seconds
        sums = table[name]
        width = sums.shape[1] // 2
        for period in (THIS_PERIOD, LAST_PERIOD):
            first_seen_counts = sums[:, period * width + width - 2]
            first_seen_counts -= np.bincount(rows[periods_ago == period], minlength=len(sums)).astype(np.int32)
