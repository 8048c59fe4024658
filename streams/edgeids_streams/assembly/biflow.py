"""Pairs one-way records into two-way ones, in bounded memory and time."""

import numpy as np

from edgeids_streams.assembly.initiator import is_icmp_reply, source_began
from edgeids_streams.records.exported import Records
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, mix

MAX_WAITING = 8192  # A record waits for its reply while this many others pass.
MAX_APART = 10.0  # Seconds between the two directions of one flow.
SAME_TIME = 0.1  # Seconds between two sightings of one record.

_ROW_BITS = np.uint64(20)
_ROW_MASK = np.uint64((1 << 20) - 1)


class BiflowMatcher:
    """Records leave in the order in which they came, a pair in the place of its first half."""

    def __init__(self) -> None:
        self._sightings = HashTable(14)
        self._waiting: Records | None = None
        # For each waiting record: when it came, its place in the stream, and the keys of its two endpoints.
        self._arrived = np.empty(0)
        self._numbers = np.empty(0, np.int64)
        self._keys = np.empty((2, 0), np.uint64)
        self._count = 0

    def __len__(self) -> int:
        return len(self._arrived)

    @property
    def waiting(self) -> Records | None:
        return self._waiting

    def add(self, records: Records, now: float, drop_duplicates: bool) -> None:
        if not len(records):
            return
        keys = np.array(records.endpoint_keys())
        kept = ~self._is_duplicate(records, keys) if drop_duplicates else np.ones(len(records), bool)
        records = records[kept]  # A copy, which pairing may write to.
        keys = keys[:, kept]
        self._waiting = Records.join([self._waiting, records]) if self._waiting else records
        self._keys = np.concatenate([self._keys, keys], axis=1)
        self._arrived = np.concatenate([self._arrived, np.full(len(records), now)])
        self._numbers = np.concatenate([self._numbers, self._count + np.arange(len(records))])
        self._count += len(records)
        self._pair(self._waiting)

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

    def _is_duplicate(self, records: Records, keys: np.ndarray) -> np.ndarray:
        """The records that another interface has already reported. Equal samples are different packets."""
        sizes = [column.astype(np.uint64) for column in (records.src_packets, records.src_bytes, records.dst_bytes)]
        update = BatchUpdate(self._sightings, mix(keys[0], keys[1] >> np.uint64(1), *sizes))
        duplicate = ~update.fresh & update.sort(records.sampling == 1)
        for name, times in (("start", update.sort(records.start)), ("end", update.sort(records.end))):
            duplicate &= np.abs(times - update.previous(name, times)) <= SAME_TIME
        return update.unsort(duplicate)

    def _pair(self, waiting: Records) -> None:
        single = np.flatnonzero((waiting.dst_packets == 0) & (waiting.src_packets > 0))
        src_keys, dst_keys = self._keys
        conversation = src_keys.take(single) + dst_keys.take(single)
        # With the row in its low bits, a plain sort is a stable one, and several times faster.
        ranked = np.sort(conversation >> _ROW_BITS << _ROW_BITS | single.astype(np.uint64))
        order = (ranked & _ROW_MASK).astype(np.intp)
        neighbours = np.flatnonzero((ranked[1:] ^ ranked[:-1]) >> _ROW_BITS == 0)
        first = order.take(neighbours)
        second = order.take(neighbours + 1)
        end = waiting.end
        fits = (src_keys[first] == dst_keys[second]) & (src_keys[first] != src_keys[second])
        fits &= self._numbers[second] - self._numbers[first] <= MAX_WAITING
        fits &= (waiting.start[second] <= end[first] + MAX_APART) & (waiting.start[first] <= end[second] + MAX_APART)
        links = neighbours[fits]
        # In a chain of possible pairs, the first takes its partner and the next link is lost.
        chain_start = np.maximum.accumulate(links * (np.diff(links, prepend=-2) > 1))
        links = links[(links - chain_start) % 2 == 0]
        if not len(links):
            return
        first = order.take(links)
        second = order.take(links + 1)
        for name, values in vars(_merged(waiting[first], waiting[second])).items():
            vars(waiting)[name][first] = values
        kept = np.ones(len(waiting), bool)
        kept[second] = False
        self._keep(np.flatnonzero(kept))

    def _keep(self, rows: np.ndarray | slice) -> None:
        assert self._waiting is not None
        self._waiting = self._waiting[rows]
        self._keys = self._keys[:, rows]
        self._arrived = self._arrived[rows]
        self._numbers = self._numbers[rows]


def _merged(first: Records, second: Records) -> Records:
    """Two-way records, with the side that began each as its source."""
    end = np.maximum(first.end, second.end)
    head_start = second.start - first.start
    first.dst_packets = second.src_packets
    first.dst_bytes = second.src_bytes
    first.dst_flags = second.flags
    first.start = np.minimum(first.start, second.start)
    first.duration = np.round(end - first.start, 6)
    first.label = np.maximum(first.label, second.label)

    by_icmp_type = is_icmp_reply(second).view(np.int8) - is_icmp_reply(first).view(np.int8)
    first_began = np.where(first.is_icmp, by_icmp_type, source_began(first))
    second_came_first = np.where(head_start != 0, head_start < 0, first.has_ports & (first.sport < first.dport))
    swap = np.where(first_began != 0, first_began < 0, second_came_first)
    icmp_request = swap & first.is_icmp
    first.sport[icmp_request] = second.sport[icmp_request]
    first.dport[icmp_request] = second.dport[icmp_request]
    return first.swapped(swap)
