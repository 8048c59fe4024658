"""Exact state for each key, kept in columns and updated a batch at a time.

A key is a 64-bit hash, and has a row to itself until it is evicted. Every operation gives what visiting a batch's
rows one by one would give, so results do not depend on where batches are cut, as long as nothing is evicted.
"""

import zlib
from typing import Any, Final

import numpy as np

from edgeids_streams.records.key_index import MISSING, KeyIndex
from edgeids_streams.runtime.allocator import mapped_zeros, may_reuse

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_MIN_CAPACITY = 256
_MIN_PACKED_ROWS = 256
_UNCHECKED: Final = "clip"  # The fastest mode of `take`, for indexes that are known to be in range.


def mix(key: np.ndarray | np.uint64, *values: np.ndarray) -> np.ndarray:
    """Folds columns of unsigned integers into a 64-bit hash. Hashes are stored, so this never changes."""
    for value in values:
        key = (value ^ key) * _MULTIPLIER
        key = (key ^ (key >> _HALF)) * _MULTIPLIER
    return np.asarray(key)


def address_key(salt: str, addresses: np.ndarray) -> np.ndarray:
    return mix(np.uint64(zlib.crc32(salt.encode())), addresses[:, 0], addresses[:, 1])


def stable_order(keys: np.ndarray) -> np.ndarray:
    """The order of a stable sort of hashes, or of small numbers that are not negative. It is several times faster."""
    if len(keys) < _MIN_PACKED_ROWS:
        return keys.argsort(kind="stable")
    row_bits = len(keys).bit_length()
    lost_bits = max(int(keys.max()).bit_length() + row_bits - 64, 0)
    packed = keys.astype(np.uint64, copy=False) >> np.uint64(lost_bits)
    packed <<= np.uint64(row_bits)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= np.uint64((1 << row_bits) - 1)
    order = packed.view(np.int64).astype(np.intp, copy=False)
    if lost_bits:
        ordered = keys.take(order, mode=_UNCHECKED)
        if (ordered[1:] < ordered[:-1]).any():  # Two keys differ only in the bits that made room for the row numbers.
            return order.take(ordered.argsort(kind="stable"))
    return order


class HashTable:
    """A row for each key. Columns appear as updates first name them, and a new key's row is all zeros.

    When it has twice 2**bits keys it keeps 2**bits: the latest, with up to half of the room for those that came
    in more than one batch.
    """

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self._index = KeyIndex(np.empty(0, np.uint64), _MIN_CAPACITY)
        self._columns: dict[str, np.ndarray] = {}
        self._batches = 0

    def __len__(self) -> int:
        return len(self._index)

    @property
    def keys(self) -> np.ndarray:
        return self._index.keys

    def column(self, name: str, dtype: Any, *shape: int) -> np.ndarray:
        """It is replaced when the table grows, so it must not be held from one batch to the next."""
        if name not in self._columns:
            self._columns[name] = mapped_zeros((self._index.capacity, *shape), dtype)
        return self._columns[name]

    def __getitem__(self, name: str) -> np.ndarray:
        """The rows of a column that are in use."""
        return self._columns[name][: len(self)]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's row, or MISSING."""
        return self._index.find(keys)

    def visit(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes a batch's distinct keys. Returns their rows, and whether each is new."""
        if len(self) >= 2 << self.bits:
            self._keep_latest(1 << self.bits)
        rows, is_new = self._find_or_add(keys)
        self._batches += 1
        self.column("last_batch", np.int64)[rows] = self._batches
        self.column("repeated", bool)[rows] = ~is_new
        return rows, is_new

    def keep(self, rows: np.ndarray, capacity: int) -> None:
        """Drops all other rows, and renumbers these."""
        count_before = len(self)
        self._index.refill(self.keys.take(rows), capacity)
        for name, column in self._columns.items():
            kept = column.take(rows, axis=0, mode=_UNCHECKED)
            if may_reuse(column, capacity):
                column[len(rows) : count_before] = 0
            else:
                column = self._columns[name] = mapped_zeros((capacity, *column.shape[1:]), column.dtype)
            column[: len(rows)] = kept

    def save(self) -> dict[str, np.ndarray]:
        return {"key": self.keys} | {name: self[name] for name in self._columns}

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        """Takes what `save` gave, or nothing."""
        if len(saved.get("key", ())):
            self._columns = dict(saved)
            keys = self._columns.pop("key")
            self._index = KeyIndex(keys, len(keys))
            self._batches = int(saved["last_batch"].max()) if "last_batch" in saved else 0

    def _find_or_add(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.find(keys)
        is_new = rows == MISSING
        new = is_new.nonzero()[0]
        if len(self) + len(new) > self._index.capacity:
            self.keep(np.arange(len(self)), self._capacity_for(len(self) + len(new)))
        if len(new):
            rows[new] = self._index.add(keys.take(new))
        return rows, is_new

    def _capacity_for(self, count: int) -> int:
        return count + count // 2

    def _keep_latest(self, count: int) -> None:
        latest_first = self["last_batch"].argsort(kind="stable")[::-1]
        repeated = self["repeated"].take(latest_first)
        favoured = repeated & (repeated.cumsum() <= count // 2)
        kept = np.concatenate([latest_first[favoured], latest_first[~favoured]])[:count]
        self.keep(np.sort(kept), self._index.capacity)


class BatchUpdate:
    """One batch's pass over a table.

    Methods take and return columns in key order, where each key's rows stand together as they came. `sort` puts
    a column in that order and `unsort` puts it back.
    """

    def __init__(self, table: HashTable, keys: np.ndarray) -> None:
        self._table = table
        self._order = stable_order(keys)
        self._back = np.empty_like(self._order)
        self._back[self._order] = np.arange(len(keys))
        keys = self.sort(keys)
        self._first = np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=self._first[1:])
        self._heads = self._first.nonzero()[0]
        self._tails = np.concatenate([self._heads[1:], [len(keys)]])[: len(self._heads)] - 1
        self._unsorted_tails = self._order.take(self._tails)
        self._rows, is_new = table.visit(keys.take(self._heads))
        self.fresh = np.zeros(len(keys), bool)  # The table knew nothing of this row's key.
        self.fresh[self._heads] = is_new

    @property
    def table_rows(self) -> np.ndarray:
        """Where each row's key is in the table's columns."""
        return self._rows.repeat(self._tails - self._heads + 1)

    @property
    def last_rows(self) -> np.ndarray:
        """The place of each key's last row."""
        return self._tails

    def sort(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._order, axis=-1, mode=_UNCHECKED)

    def unsort(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._back, axis=-1, mode=_UNCHECKED)

    def store(self, name: str, unsorted_values: np.ndarray) -> None:
        """Keeps the value of each key's last row."""
        self._table.column(name, unsorted_values.dtype)[self._rows] = unsorted_values.take(self._unsorted_tails)

    def previous(self, name: str, values: np.ndarray) -> np.ndarray:
        """The value that the key's last row had, or zero where `fresh`."""
        stored = self._table.column(name, values.dtype)
        before = np.empty_like(values)
        before[1:] = values[:-1]
        before[self._heads] = stored.take(self._rows)
        stored[self._rows] = values.take(self._tails)
        return before

    def held(self, name: str, values: np.ndarray, renew: np.ndarray) -> np.ndarray:
        """The value that the key's latest `renew` row had."""
        stored = self._table.column(name, values.dtype)
        values = values.copy()
        values[self._heads] = np.where(renew.take(self._heads), values.take(self._heads), stored.take(self._rows))
        result = values.take(self._run_starts(renew))
        stored[self._rows] = result.take(self._tails)
        return result

    def peak(self, name: str, values: np.ndarray) -> np.ndarray:
        """The highest of the key's values (uint8) so far, this row's included."""
        stored = self._table.column(name, np.uint8)
        values = values.copy()
        values[self._heads] = np.maximum(values.take(self._heads), stored.take(self._rows))
        # With each key's values lifted above those of the key before, one running maximum serves them all.
        lifted = (self._first.cumsum() << 8) + values
        result = np.maximum.accumulate(lifted).astype(np.uint8)
        stored[self._rows] = result.take(self._tails)
        return result

    def totals(self, name: str, weights: np.ndarray, restart: np.ndarray) -> np.ndarray:
        """Running sums of each row of `weights` (k, n), begun again at each `restart`."""
        stored = self._table.column(name, np.int64, len(weights))
        sums = weights.cumsum(axis=1, dtype=np.int64)
        offsets = weights - sums
        offsets[:, self._heads] += stored.take(self._rows, axis=0).T * ~restart.take(self._heads)
        sums += offsets.take(self._run_starts(restart), axis=1)
        stored[self._rows] = sums.take(self._tails, axis=1).T
        return sums

    def _run_starts(self, restart: np.ndarray) -> np.ndarray:
        """For each row, the latest row that is a `restart` or its key's first."""
        return np.maximum.accumulate(np.arange(len(restart)) * (restart | self._first))
