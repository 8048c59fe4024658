"""Pairs one-way records into two-way ones, in bounded memory and time."""

import numpy as np

from edgeids_streams.records.exported import Records
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, mix

MAX_WAITING = 8192  # A record waits for its reply while this many others pass.
MAX_APART = 10.0  # Seconds between the two directions of one flow.
SAME_START = 0.1  # Seconds between two sightings of one record.


class BiflowMatcher:
    """Records leave in the order in which they came, a pair in the place of its first half."""

    def __init__(self) -> None:
        self._sightings = HashTable(14)
        self._waiting: Records | None = None
        self._arrived = np.empty(0)
        self._numbers = np.empty(0, np.int64)
        self._keys = np.empty((2, 0), np.uint64)
        self._count = 0

    def __len__(self) -> int:
        return len(self._arrived)

    def add(self, records: Records, now: float) -> None:
        if not len(records):
            return
        keys = np.array(records.ends())
        once = ~self._repeats(records, keys)
        records, count = records[once], int(once.sum())
        self._waiting = Records.join([self._waiting, records]) if self._waiting else records
        self._keys = np.concatenate([self._keys, keys[:, once]], axis=1)
        self._arrived = np.concatenate([self._arrived, np.full(count, now)])
        self._numbers = np.concatenate([self._numbers, self._count + np.arange(count)])
        self._count += count
        self._pair(self._waiting)

    def _repeats(self, records: Records, keys: np.ndarray) -> np.ndarray:
        """The records that another interface has already reported."""
        sizes = records.src_packets.astype(np.uint64), records.src_bytes.astype(np.uint64)
        visit = BatchUpdate(self._sightings, mix(keys[0], keys[1] >> np.uint64(1), *sizes))
        start = visit.sort(records.start)
        return visit.unsort((np.abs(start - visit.previous("start", start)) <= SAME_START) & ~visit.fresh)

    def _pair(self, waiting: Records) -> None:
        single = np.flatnonzero((waiting.dst_packets == 0) & (waiting.src_packets > 0))
        conversation = self._keys[0].take(single) + self._keys[1].take(single)
        # With the row in its low bits, a plain sort is a stable one, and several times faster.
        ranked = np.sort(conversation >> np.uint64(20) << np.uint64(20) | single.astype(np.uint64))
        order = (ranked & np.uint64(0xFFFFF)).astype(np.intp)
        same = np.flatnonzero((ranked[1:] ^ ranked[:-1]) >> np.uint64(20) == 0)
        one, other = order.take(same), order.take(same + 1)
        end = waiting.end
        fits = (self._keys[0, one] == self._keys[1, other]) & (self._keys[0, one] != self._keys[0, other])
        fits &= self._numbers[other] - self._numbers[one] <= MAX_WAITING
        fits &= (waiting.start[other] <= end[one] + MAX_APART) & (waiting.start[one] <= end[other] + MAX_APART)
        links = same[fits]
        # In a chain of possible pairs, the first takes its partner and the next link is lost.
        chain_start = np.maximum.accumulate(links * (np.diff(links, prepend=-2) > 1))
        links = links[(links - chain_start) % 2 == 0]
        if len(links):
            one, other = order.take(links), order.take(links + 1)
            for name, values in vars(_merged(waiting[one], waiting[other])).items():
                vars(waiting)[name][one] = values
            kept = np.ones(len(waiting), bool)
            kept[other] = False
            self._keep(np.flatnonzero(kept))

    def release(self, arrived_by: float) -> Records | None:
        """What no longer waits: pairs, and records that arrived by that time or too many records ago."""
        if not self._waiting:
            return None
        waits = (self._waiting.dst_packets == 0) & (self._arrived > arrived_by)
        waits &= self._numbers >= self._count - MAX_WAITING
        count = int(waits.argmax()) if waits.any() else len(waits)
        ready = self._waiting[:count]
        self._keep(slice(count, None))
        return ready

    def _keep(self, rows: np.ndarray | slice) -> None:
        assert self._waiting is not None
        self._waiting = self._waiting[rows]
        self._keys, self._arrived, self._numbers = (
            self._keys[:, rows],
            self._arrived[rows],
            self._numbers[rows],
        )


def _merged(one: Records, other: Records) -> Records:
    """Two-way records, with the side that began each as its source."""
    end = np.maximum(one.end, other.end)
    by_icmp = other.initiative().astype(np.int8) - one.initiative()
    later = one.start - other.start
    one.dst_packets, one.dst_bytes, one.dst_flags = other.src_packets, other.src_bytes, other.flags
    one.start = np.minimum(one.start, other.start)
    one.duration = np.round(end - one.start, 6)
    one.label = np.maximum(one.label, other.label)
    hint = np.where(one.is_icmp, -by_icmp, one.initiative())
    by_order = np.where(later != 0, later > 0, one.has_ports & (one.sport < one.dport))
    turn = np.where(hint != 0, hint < 0, by_order)
    request = turn & one.is_icmp
    one.sport[request], one.dport[request] = other.sport[request], other.dport[request]
    return one.turned(turn)
