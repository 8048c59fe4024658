"""State for each key in fixed memory, updated a batch at a time.

A key hashes to one slot, and takes it over from any other key, which loses its state. Every operation
gives what visiting the rows one by one would give, so results do not depend on where batches are cut.
"""

import zlib
from typing import Any

import numpy as np

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def mix(key: np.ndarray | np.uint64, *values: np.ndarray) -> np.ndarray:
    """Folds columns of unsigned integers into a 64-bit hash that is the same on every machine."""
    for value in values:
        key = (value ^ key) * _MULTIPLIER
        key = (key ^ (key >> _HALF)) * _MULTIPLIER
    return np.asarray(key)


def address_key(salt: str, addresses: np.ndarray) -> np.ndarray:
    return mix(np.uint64(zlib.crc32(salt.encode())), addresses[:, 0], addresses[:, 1])


class HashTable:
    """A table of 2**bits slots. Its columns appear as visits first name them."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.columns: dict[str, np.ndarray] = {}

    def column(self, name: str, dtype: Any, *shape: int) -> np.ndarray:
        if name not in self.columns:
            self.columns[name] = np.zeros((1 << self.bits, *shape), dtype)
        return self.columns[name]

    def locate(self, keys: np.ndarray) -> np.ndarray:
        return (keys >> np.uint64(64 - self.bits)).astype(np.uint16 if self.bits <= 16 else np.uint32)


class BatchUpdate:
    """One batch's pass over a table.

    Methods take and give columns in slot order: `sort` puts a column in that order and `unsort` puts it back.
    """

    def __init__(self, table: HashTable, keys: np.ndarray) -> None:
        self._table = table
        slots = table.locate(keys)
        self._order = slots.argsort(kind="stable")
        self._back = np.empty_like(self._order)
        self._back[self._order] = np.arange(len(keys))
        slots = self._sorted_slots = slots.take(self._order)
        self._first = np.ones(len(keys), bool)
        np.not_equal(slots[1:], slots[:-1], out=self._first[1:])
        self._heads = self._first.nonzero()[0]
        self._tails = np.concatenate([self._heads[1:], [len(keys)]]) - 1
        self._slots = slots.take(self._heads).astype(np.intp)
        tags = self.sort((keys >> np.uint64(8)).astype(np.uint32) | 1)
        self.fresh = self.previous("tag", tags) != tags  # The table knows nothing of this key.

    def sort(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._order, axis=-1)

    def unsort(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._back, axis=-1)

    def previous(self, name: str, values: np.ndarray) -> np.ndarray:
        """The value that the slot's last row had. It means nothing where `fresh`."""
        stored = self._table.column(name, values.dtype)
        before = np.empty_like(values)
        before[1:] = values[:-1]
        before[self._heads] = stored.take(self._slots)
        stored[self._slots] = values.take(self._tails)
        return before

    def held(self, name: str, values: np.ndarray, renew: np.ndarray) -> np.ndarray:
        """The value that the slot's latest `renew` row had."""
        stored = self._table.column(name, values.dtype)
        values = values.copy()
        kept = ~renew.take(self._heads)
        values[self._heads[kept]] = stored.take(self._slots[kept])
        result = values.take(np.maximum.accumulate(np.arange(len(values)) * (renew | self._first)))
        stored[self._slots] = result.take(self._tails)
        return result

    def peak(self, name: str, quantized: np.ndarray) -> np.ndarray:
        """The highest of the key's levels (uint8) so far, this row's included."""
        stored = self._table.column(name, np.uint8)
        # Lifting each run above the last makes one running maximum serve them all.
        lifted = (self._first | self.fresh).cumsum() << 8
        quantized = quantized.copy()
        carried = stored.take(self._slots) * ~self.fresh.take(self._heads)
        quantized[self._heads] = np.maximum(quantized.take(self._heads), carried)
        result = np.maximum.accumulate(lifted + quantized).astype(np.uint8)
        stored[self._slots] = result.take(self._tails)
        return result

    def totals(self, name: str, weights: np.ndarray, restart: np.ndarray) -> np.ndarray:
        """Running sums of each row of `weights` (k, n), begun again at each `restart`."""
        stored = self._table.column(name, np.int64, len(weights))
        sums = weights.cumsum(axis=1, dtype=np.int64)
        offsets = weights - sums
        offsets[:, self._heads] += stored.take(self._slots, axis=0).T * ~restart.take(self._heads)
        sums += offsets.take(np.maximum.accumulate(np.arange(len(restart)) * (restart | self._first)), axis=1)
        stored[self._slots] = sums.take(self._tails, axis=1).T
        return sums

    def age(self, name: str, period: np.ndarray) -> np.ndarray:
        """How many periods ago the key was last seen; 2 stands for any more, or never."""
        before = self.previous(name, period)
        moved = (period != before) | self.fresh
        return moved.view(np.uint8) + (moved & ((period != before + 1) | self.fresh))

    def windowed_sum(self, name: str, weights: np.ndarray, age: np.ndarray, distinct: bool = False) -> np.ndarray:
        """Sums of each row of `weights` (k, n) over this period so far and the whole of the last.

        With `distinct`, the last two rows mark things first seen in this period, and those of them that the
        last period had too. They give one row: the number of different things over both periods.
        """
        k, n = weights.shape
        stored = self._table.column(name, np.int32, 2 * k)
        starts = (self._first | (age != 0)).nonzero()[0]
        ends = np.concatenate([starts[1:], [n]]) - 1
        sums = weights.cumsum(axis=1, dtype=np.int32)

        # A run is one key's rows in one period. The first run in a slot may go on from the table.
        at_end = sums.take(ends, axis=1)
        at_start = np.zeros_like(at_end)
        at_start[:, 1:] = at_end[:, :-1]
        ages, head, slots = age.take(starts), self._first.take(starts), self._sorted_slots.take(starts)
        old = np.ascontiguousarray(stored.take(slots, axis=0).T)
        at_start -= old[:k] * (ages == 0)
        state = np.empty_like(old)
        current, last = state[:k], state[k:]
        np.subtract(at_end, at_start, out=current)
        np.multiply(old[k:], ages == 0, out=last)
        last += old[:k] * (head & (ages == 1))
        last[:, 1:] += current[:, :-1] * (~head & (ages == 1))[1:]

        final = np.concatenate([head[1:], [True]]).nonzero()[0]
        row = f"V{8 * k}"  # Whole rows are stored several times faster than their cells.
        stored.view(row).put(self._slots, np.ascontiguousarray(state.T).view(row).take(final))
        if distinct:
            last[-1] = 0
        sums += (last - at_start).repeat(ends - starts + 1, axis=1)
        if distinct:
            sums[-2] -= sums[-1]
        return sums[:-1] if distinct else sums
