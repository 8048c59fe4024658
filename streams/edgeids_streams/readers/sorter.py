"""An external sort by time: sorted runs go to a temporary file in blocks, and come back by their first times."""

import math
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from edgeids_streams.runtime.errors import UserError

BLOCK_ROWS = 512  # The merge holds at most about one block of each run.
MIN_RUN_ROWS = 1 << 14
MAX_RUN_ROWS = 1 << 18
MIN_MERGED_ROWS = 1 << 12
RUN_GROWTH = 128  # A run may hold one row for so many that came late, so that runs which overlap stay few.
MAX_TIED_ROWS = 1 << 18  # Beyond so many rows with the very same time, their order is the input's.


class Codec(Protocol):
    """What the sorter must know of its rows, which are the items of a one-dimensional array."""

    def times(self, rows: np.ndarray) -> np.ndarray: ...

    def tie_keys(self, rows: np.ndarray) -> Sequence[np.ndarray]:
        """They order rows of the same time, the last key first. The first is equal only for equal rows."""

    def encode(self, rows: np.ndarray) -> bytes | memoryview: ...

    def decode(self, blocks: list[bytes]) -> np.ndarray: ...


class _Pool(NamedTuple):
    rows: np.ndarray
    files: np.ndarray  # The number of the file that each row is from.


class Sorter:
    """The output depends only on which rows went in. A row that several files hold comes out once."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._run: list[np.ndarray] = []
        self._run_rows = 0
        self._file_number = 0
        self._latest = -math.inf
        self._late_rows = 0  # Those from before the end of an earlier run.
        self._spill = tempfile.SpooledTemporaryFile(max_size=2 << 20)  # noqa: SIM115 (`sorted` closes it)
        self._first_times = array("d")
        self._blocks = array("q")  # Four numbers for each: its offset, its size, its rows and its file's number.
        self.count = 0
        self.duplicates = 0

    def add(self, rows: np.ndarray, file_number: int = 0) -> None:
        if file_number != self._file_number:
            self._end_run()
            self._file_number = file_number
        self._run.append(rows)
        self._run_rows += len(rows)
        self.count += len(rows)
        if self._run_rows >= min(max(self._late_rows // RUN_GROWTH, MIN_RUN_ROWS), MAX_RUN_ROWS):
            self._end_run()

    def sorted(self) -> Iterator[np.ndarray]:
        """All rows, in pieces. It can be called once."""
        self._end_run()
        first_times = np.array(self._first_times)
        order = first_times.argsort(kind="stable")
        blocks = np.array(self._blocks).reshape(-1, 4)[order]
        limits = np.append(first_times[order], np.inf)
        rows_through = blocks[:, 2].cumsum()
        waiting: list[_Pool] = []
        start = 0
        with self._spill:
            while start < len(blocks):
                # Reading as much again as is waiting keeps the work linear.
                wanted = max(MIN_MERGED_ROWS, *(len(pool.rows) for pool in waiting), 0)
                stop = min(int(rows_through.searchsorted(rows_through[start] + wanted)) + 1, len(blocks))
                ready, later = self._split(_joined([*waiting, self._read(blocks[start:stop])]), limits[stop])
                waiting = [later] if len(later.rows) else []
                start = stop
                if len(ready):
                    yield ready

    def _end_run(self) -> None:
        if not self._run_rows:
            return
        rows = np.concatenate(self._run)
        self._run = []
        self._run_rows = 0
        times = self._codec.times(rows)
        if (times[1:] < times[:-1]).any():
            order = times.argsort(kind="stable")
            rows = rows.take(order)
            times = times.take(order)
        late = int(times.searchsorted(self._latest))
        self._late_rows += late
        self._latest = max(self._latest, times[-1])
        # Late rows have blocks of their own, or one stale record would keep its whole block waiting in memory.
        bounds = [*range(0, late, BLOCK_ROWS), *range(late, len(rows), BLOCK_ROWS), len(rows)]
        try:
            for first, stop in pairwise(bounds):
                block = rows[first:stop]
                offset = self._spill.tell()
                self._blocks.extend(
                    [offset, self._spill.write(self._codec.encode(block)), len(block), self._file_number]
                )
                self._first_times.append(times[first])
            self._spill.flush()
        except OSError as error:
            raise UserError(
                f"cannot sort the input by time in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a folder with more room"
            ) from None

    def _read(self, blocks: np.ndarray) -> _Pool:
        contents = []
        for offset, size in blocks[:, :2].tolist():
            self._spill.seek(offset)
            contents.append(self._spill.read(size))
        files = blocks[:, 3].astype(np.int32).repeat(blocks[:, 2].astype(np.intp))
        return _Pool(self._codec.decode(contents), files)

    def _split(self, pool: _Pool, limit: float) -> tuple[np.ndarray, _Pool]:
        """The rows before that time, in order, and the others. No block that is still unread begins before it."""
        times = self._codec.times(pool.rows)
        order = times.argsort(kind="stable")
        times = times.take(order)
        count = int(times.searchsorted(limit))
        if (through_limit := int(times.searchsorted(limit, side="right"))) - count > MAX_TIED_ROWS:
            count = through_limit
        ready = self._break_ties(pool, order[:count], times[:count])
        return pool.rows.take(ready), _Pool(pool.rows.take(order[count:]), pool.files.take(order[count:]))

    def _break_ties(self, pool: _Pool, order: np.ndarray, times: np.ndarray) -> np.ndarray:
        same = times[1:] == times[:-1]
        if not same.any():
            return order
        places = np.flatnonzero(np.append(same, False) | np.append(False, same))
        tied = order.take(places)
        identity, *other_keys = self._codec.tie_keys(pool.rows.take(tied))
        within = identity.argsort()
        for key in (*other_keys, times.take(places)):
            within = within.take(key.take(within).argsort(kind="stable"))
        order[places] = tied.take(within)
        files = pool.files.take(tied.take(within))
        if (files == files[0]).all():
            return order
        copies = places[_copies(identity.take(within), times.take(places), files)]
        self.duplicates += len(copies)
        return np.delete(order, copies)


def _joined(pools: list[_Pool]) -> _Pool:
    return pools[0] if len(pools) == 1 else _Pool(*map(np.concatenate, zip(*pools, strict=True)))


def _copies(identity: np.ndarray, times: np.ndarray, files: np.ndarray) -> np.ndarray:
    """Marks equal rows, which stand together, but for those of the one file that has most of them."""
    begins = np.append(True, (identity[1:] != identity[:-1]) | (times[1:] != times[:-1]))
    group = begins.cumsum() - 1
    _, share_of_row, shares = np.unique(group << 32 | files, return_inverse=True, return_counts=True)
    rank = shares[share_of_row] << 32 | files
    return rank != np.maximum.reduceat(rank, np.flatnonzero(begins))[group]
