"""A hash table that grows with the site, and in which no source or gateway can push out another's keys."""

from typing import NamedTuple

import numpy as np

from edgeids_streams.records.hash_table import HashTable, stable_order
from edgeids_streams.records.key_index import MISSING

LIVE_SECONDS = 2 * 3600
INHERITED_SECONDS = 7 * 86_400
_SHARES = 8  # A source may have an eighth of 2**bits keys that came once,
_REPEATED_SHARES = 2  # and half of 2**bits that came again.
_HARMLESS_RANK = 32  # To lose keys that came once does no harm while a source keeps so many of its latest.
_BATCH_ROWS = 10_000
_AGE_BITS = np.uint64(23)
_INHERITED = "inherited/"


class Eviction(NamedTuple):
    """The rows that a table is to drop."""

    rows: np.ndarray
    live: int  # How many of them are live,
    harmful: int  # and how many of those go only because the table has reached its cap.


class FairTable(HashTable):
    """Use it through a `WindowUpdate`, and call `trim` between batches.

    A key is live if it was seen within `live_seconds`, and otherwise holds only history. Nothing is dropped until
    there are 2**bits keys. Then it drops, and grows if that leaves too little room:

    - what a source has beyond its share;
    - the keys of one-off sources, which spoofed ones are, beyond half of 2**bits;
    - keys that came once, beyond each source's latest few, where there are over 2**bits of those in all;
    - history beyond half of that size, or half of the number of live keys that came again;
    - live keys, only at the cap of `growth` times 2**bits.

    Gateways get equal room, as do the sources within one. A source's keys that came once go first, oldest first.
    """

    def __init__(self, bits: int, growth: int = 4, live_seconds: int = LIVE_SECONDS) -> None:
        super().__init__(bits)
        self._cap = growth << bits
        self._limit = 1 << bits
        self._live_seconds = live_seconds
        self._inherited: HashTable | None = None
        self._inherited_mask = np.uint64(0)

    def visit(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._find_or_add(keys)

    def inherit(self, keys: np.ndarray, former_keys: np.ndarray) -> None:
        """Before an update, gives each unknown key the inherited row that its former key had, if there is one."""
        if self._inherited is None:
            return
        old_rows = self._inherited.find(former_keys & self._inherited_mask)
        taken = self._inherited.column("taken", bool)
        heirs = np.flatnonzero((old_rows != MISSING) & ~taken[old_rows] & (self.find(keys) == MISSING))
        heir_keys, first = np.unique(keys[heirs], return_index=True)
        old_rows = old_rows[heirs[first]]
        rows, _ = self._find_or_add(heir_keys)
        for name, column in self._inherited.save().items():
            if name not in ("key", "taken"):
                self.column(name, column.dtype, *column.shape[1:])[rows] = column[old_rows]
        taken[old_rows] = True

    def trim(self) -> Eviction | None:
        eviction = self.plan_eviction()
        if eviction:
            self.evict(eviction)
        return eviction

    def plan_eviction(self) -> Eviction | None:
        """None while there is room."""
        if len(self) <= self._limit:
            return None
        gateway = _numbered(self["gateway"])
        age = self._ages(gateway)
        live = age <= self._live_seconds
        repeated = self["repeated"]
        one_off_source = self["one_off_source"]
        rank = _rank_for_owner(self["owner"], repeated, age)
        size = 1 << self.bits
        within_share = rank < np.where(repeated, size // _REPEATED_SHARES, size // _SHARES)

        def fairest(candidates: np.ndarray, room: int) -> np.ndarray:
            rows = np.flatnonzero(candidates & within_share)
            if len(rows) <= room:
                return rows
            # A source keeps four keys that came again for each that came once.
            cost = np.where(repeated[rows], rank[rows] // 4, rank[rows]).astype(np.uint64)
            order = stable_order(cost << _AGE_BITS | age[rows])
            return rows[order[_equal_turns(gateway[rows[order]])[:room]]]

        kept = np.zeros(len(self), bool)
        room = self._cap if len(self) <= self._cap else self._cap * 3 // 4
        kept[fairest(live & one_off_source, size // 2)] = True
        is_surplus = ~repeated & (rank >= _HARMLESS_RANK)
        wanted = live & ~one_off_source & ~is_surplus
        wanted[fairest(live & ~one_off_source & is_surplus, size)] = True
        kept[fairest(wanted, room - int(kept.sum()))] = True
        live_count = int(kept.sum())
        kept[fairest(~live, min(max(size, int((kept & repeated).sum())) // 2, room - live_count))] = True
        harmful = wanted & within_share & ~kept & ~is_surplus
        return Eviction(np.flatnonzero(~kept), int((live & ~kept).sum()), int(harmful.sum()))

    def evict(self, eviction: Eviction) -> None:
        kept = np.delete(np.arange(len(self)), eviction.rows)
        self._limit = min(len(kept) + max(len(kept) // 4, 3 << self.bits >> 2), self._cap)
        self.keep(kept, self._limit + _BATCH_ROWS)

    def save(self) -> dict[str, np.ndarray]:
        saved = super().save() | {"limit": np.array([self._limit])}
        if self._inherited is not None and not self._has_outlived(self._inherited):
            inherited = self._inherited.save() | {"mask": np.array([self._inherited_mask])}
            saved |= {_INHERITED + name: column for name, column in inherited.items()}
        return saved

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        """Under "inherited/" there may be rows of which only the key bits in a "mask" are known."""
        own = {name: column for name, column in saved.items() if not name.startswith(_INHERITED)}
        inherited = {name.removeprefix(_INHERITED): saved[name] for name in saved if name not in own}
        self._limit = min(int(own.pop("limit", [self._limit])[0]), self._cap)
        super().restore(own)
        if len(inherited.get("key", ())):
            self._inherited_mask = inherited.pop("mask")[0]
            self._inherited = HashTable(self.bits)
            self._inherited.restore(inherited)

    def _capacity_for(self, count: int) -> int:
        return max(min(2 * count, self._limit + _BATCH_ROWS), count + count // 16)

    def _ages(self, gateway: np.ndarray) -> np.ndarray:
        """Seconds from each key's last visit to its gateway's last."""
        seen = self["seen"]
        latest = np.zeros(int(gateway.max()) + 1, seen.dtype)
        np.maximum.at(latest, gateway, seen)
        return np.minimum(latest[gateway] - seen, (1 << int(_AGE_BITS)) - 1).astype(np.uint64)

    def _has_outlived(self, inherited: HashTable) -> bool:
        return bool(len(self)) and int(self["seen"].max()) > int(inherited["seen"].max()) + INHERITED_SECONDS


def owner_ids(source_keys: np.ndarray) -> np.ndarray:
    return (source_keys >> np.uint64(32)).astype(np.uint32)


def _numbered(values: np.ndarray) -> np.ndarray:
    """Numbers the distinct values from 0."""
    if (values == values[0]).all():
        return np.zeros(len(values), np.uint8)
    return np.unique(values, return_inverse=True)[1].astype(np.uint32)


def positions_in_runs(ordered: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones stand right before it."""
    positions = np.arange(len(ordered), dtype=np.int32)
    starts_run = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    return positions - np.maximum.accumulate(positions * starts_run)


def _rank_for_owner(owner: np.ndarray, repeated: np.ndarray, age: np.ndarray) -> np.ndarray:
    """0 for an owner's latest key, 1 for the one before, and so on. Repeated keys are ranked apart."""
    group = owner.astype(np.uint64) << np.uint64(1) | repeated
    latest_first = np.arange(len(owner), dtype=np.uint64)[::-1] * np.uint64(255) // np.uint64(len(owner))
    order = stable_order(age << np.uint64(8) | latest_first)
    order = order.take(stable_order(group.take(order)))
    rank = np.empty(len(owner), np.int32)
    rank[order] = positions_in_runs(group.take(order))
    return rank


def _equal_turns(gateway: np.ndarray) -> np.ndarray:
    """An order in which the gateways take turns, and each one's rows stay in order."""
    if not gateway.any():
        return np.arange(len(gateway))
    order = stable_order(gateway)
    return order[stable_order(positions_in_runs(gateway[order]))]
