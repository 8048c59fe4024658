"""Numbers 64-bit keys in the order in which they are added, and looks up whole columns of them."""

import secrets
from itertools import count

import numpy as np

from edgeids_streams.runtime.allocator import mapped_zeros, may_reuse

MISSING = -1
_MIN_SLOTS_PER_KEY = 2


class KeyIndex:
    """An open-addressing hash table with quadratic probing. Each probe is made for all pending keys at once."""

    def __init__(self, keys: np.ndarray, capacity: int) -> None:
        self._keys = np.empty(0, np.uint64)
        self._slots = np.empty(0, np.int32)
        # It is secret, so that nobody can choose addresses that all probe the same slots. No result depends on it.
        self._multiplier = np.uint64(secrets.randbits(64) | 1)
        self.refill(keys, capacity)

    def refill(self, keys: np.ndarray, capacity: int) -> None:
        """Forgets all others. `keys` are distinct, and get the first numbers."""
        bits = (_MIN_SLOTS_PER_KEY * capacity - 1).bit_length()
        self.capacity = capacity
        self._count = 0
        if not may_reuse(self._keys, capacity):
            self._keys = mapped_zeros((capacity,), np.uint64)
        if len(self._slots) != 1 << bits:
            self._slots = mapped_zeros((1 << bits,), np.int32)
        self._slots.fill(MISSING)
        self._shift = np.uint64(64 - bits)
        self.add(keys)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self._count]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number, or MISSING."""
        slots = self._first_slots(keys)
        found = self._slots.take(slots)
        numbers = found.astype(np.intp)
        pending = np.arange(len(keys))
        for step in count(1):
            other_key = ((self._keys.take(found) != keys) & (found != MISSING)).nonzero()[0]
            if not len(other_key):
                break
            pending = pending.take(other_key)
            keys = keys.take(other_key)
            slots = self._next_slots(slots.take(other_key), step)
            found = self._slots.take(slots)
            numbers[pending] = found
        return numbers

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Takes distinct keys that it does not have, and that fit in its capacity. Returns their numbers."""
        numbers = np.arange(self._count, self._count + len(keys))
        pending = numbers
        self._keys[self._count : self._count + len(keys)] = keys
        self._count += len(keys)
        slots = self._first_slots(keys)
        for step in count(1):
            occupants = self._slots.take(slots)
            self._slots[slots] = np.where(occupants == MISSING, pending, occupants)
            unplaced = (self._slots.take(slots) != pending).nonzero()[0]
            if not len(unplaced):
                break
            pending = pending.take(unplaced)
            slots = self._next_slots(slots.take(unplaced), step)
        return numbers

    def _first_slots(self, keys: np.ndarray) -> np.ndarray:
        return (keys * self._multiplier >> self._shift).astype(np.intp)

    def _next_slots(self, slots: np.ndarray, step: int) -> np.ndarray:
        return (slots + step) & (len(self._slots) - 1)
