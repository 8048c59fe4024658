"""The two containers that let whole batches of flows be matched to devices and services without Python loops."""

from typing import Any

import numpy as np

NO_ROW = -1


class Table:
    """Columns that grow as rows are added. A subclass lists them in `DEFAULTS`, and each becomes an attribute.

    The last row is never given out, so a column indexed by NO_ROW gives its default.
    """

    DEFAULTS: dict[str, Any]
    _FIRST_SIZE = 16

    def __init__(self) -> None:
        self._size = 0
        self._free: list[int] = []
        for name, default in self.DEFAULTS.items():
            setattr(self, name, np.full(self._FIRST_SIZE, default))

    def add_row(self) -> int:
        if self._free:
            return self._free.pop()
        self._size += 1
        for name, default in self.DEFAULTS.items():
            column = getattr(self, name)
            if self._size < len(column):
                break
            setattr(self, name, np.concatenate([column, np.full(len(column) // 2, default)]))
        return self._size - 1

    def free_rows(self, rows: list[int]) -> None:
        for name, default in self.DEFAULTS.items():
            getattr(self, name)[rows] = default
        self._free += rows


class Index:
    """From 64-bit hashes to rows. Changes gather until the next look-up."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.uint64)
        self._rows = np.empty(0, np.int32)
        self._changes: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def __setitem__(self, key: int, row: int) -> None:
        """NO_ROW removes the key."""
        self._changes[key] = row

    def find(self, keys: np.ndarray) -> np.ndarray:
        self._apply_changes()
        if not len(self._keys):
            return np.full(len(keys), NO_ROW, np.int32)
        order = keys.argsort()  # A search for keys in their order is several times faster.
        places = np.empty_like(order)
        places[order] = self._keys.searchsorted(keys.take(order))
        return np.where(self._keys.take(places, mode="clip") == keys, self._rows.take(places, mode="clip"), NO_ROW)

    def remove_rows(self, rows: list[int]) -> None:
        self._apply_changes()
        self._keep(~np.isin(self._rows, rows))

    def remove_ranges(self, lowest: np.ndarray, highest: np.ndarray) -> None:
        self._apply_changes()
        starts = self._keys.searchsorted(lowest)
        stops = self._keys.searchsorted(highest, side="right")
        if (starts < stops).any():
            size = len(self._keys) + 1
            depth = (np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size)).cumsum()
            self._keep(depth[:-1] == 0)

    def _keep(self, wanted: np.ndarray) -> None:
        self._keys = self._keys[wanted]
        self._rows = self._rows[wanted]

    def _apply_changes(self) -> None:
        if not self._changes:
            return
        keys = np.fromiter(self._changes, np.uint64)
        rows = np.fromiter(self._changes.values(), np.int32)
        self._changes = {}
        order = keys.argsort()
        keys = keys[order]
        places = self._keys.searchsorted(keys)
        self._keys = np.insert(self._keys, places, keys)
        self._rows = np.insert(self._rows, places, rows[order])
        wanted = self._rows != NO_ROW
        wanted[1:] &= self._keys[1:] != self._keys[:-1]  # A new entry stands before the one that it replaces.
        self._keep(wanted)


class Groups:
    """Rows grouped by a number below 65,536, each group in its rows' own order."""

    def __init__(self, numbers: np.ndarray) -> None:
        rows = np.flatnonzero(numbers != NO_ROW)
        self.rows = rows[numbers[rows].astype(np.uint16).argsort(kind="stable")]
        self.numbers = numbers[self.rows]
        self.is_first = np.ones(len(rows), bool)
        self.is_first[1:] = self.numbers[1:] != self.numbers[:-1]
        self.firsts = np.flatnonzero(self.is_first)
        self.lasts = np.append(self.firsts[1:], len(rows))[: len(self.firsts)] - 1
        self.distinct = self.numbers[self.firsts]

    def __len__(self) -> int:
        return len(self.rows)

    def previous(self, values: np.ndarray, stored: np.ndarray) -> np.ndarray:
        """The value in the group's row before each, or for its first row the one in the `stored` column."""
        shifted = np.empty_like(values)
        shifted[1:] = values[:-1]
        shifted[self.firsts] = stored[self.distinct]
        return shifted


def running_sums(values: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """Cumulative sums that start again at each row in `restarts`, of which the first row must be one."""
    totals = values.cumsum()
    starts = np.maximum.accumulate(np.where(restarts, np.arange(len(values)), 0))
    return totals - totals[starts] + values[starts]


def occurrences(wanted: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How often each wanted value is among the values."""
    ordered = np.sort(values)
    return np.asarray(ordered.searchsorted(wanted, side="right") - ordered.searchsorted(wanted))
