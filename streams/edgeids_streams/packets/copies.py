"""Counts once a packet that was captured on several interfaces, as `tcpdump -i any` does on a bridge or router."""

from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer, Columns
from edgeids_streams.packets.headers import Packets
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import TCP
from edgeids_streams.records.hash_table import mix

MAX_DELAY = 0.05  # Seconds that a host takes to forward a packet. TCP waits longer before it sends one again.
MAX_COPIES = 4  # A port and a bridge on either side. Identical packets past these are a flood's, and do count.
MAX_REMEMBERED = 4096


@dataclass
class _Sightings(Columns):
    """`content` hashes what forwarding and address translation leave as it was; `packet` adds addresses and ports."""

    time: np.ndarray
    content: np.ndarray
    packet: np.ndarray
    outgoing: np.ndarray
    src: np.ndarray
    dst: np.ndarray
    dport: np.ndarray


class CopyFilter:
    def __init__(self) -> None:
        self._recent: list[_Sightings] = []

    def remove_copies(self, buffer: Buffer, packets: Packets) -> Packets:
        """A translated packet keeps its source from before NAT and takes its destination from after it."""
        rows = np.flatnonzero(packets.may_repeat)
        if not len(rows):
            return packets
        seen = _Sightings.join([*self._recent, _sightings(buffer, packets[rows])])
        recent = seen[-MAX_REMEMBERED:]
        self._recent = [recent[np.abs(recent.time - recent.time[-1]) <= MAX_DELAY]]
        earlier = len(seen) - len(rows)

        is_copy = _repeats(seen)
        originals = np.flatnonzero(~is_copy)
        before, after = (originals[side] for side in _translations(seen[originals]))
        is_copy[after] = True
        in_batch = before >= earlier
        packets.dst[rows[before[in_batch] - earlier]] = seen.dst[after[in_batch]]
        packets.dport[rows[before[in_batch] - earlier]] = seen.dport[after[in_batch]]
        kept = np.ones(len(packets), bool)
        kept[rows] = ~is_copy[earlier:]
        return packets[kept]


def _sightings(buffer: Buffer, packets: Packets) -> _Sightings:
    # TCP's sequence and acknowledgement numbers, or the first bytes of any other payload.
    offset = np.where(packets.proto == TCP, np.minimum(packets.transport + 4, packets.end), packets.payload)
    sample = buffer.read("<u8", offset)
    absent_bits = (8 * (offset + 8 - packets.end)).clip(0, 64).astype(np.uint64)
    sample = np.where(absent_bits < 64, sample << absent_bits % np.uint64(64), np.uint64(0))
    content = mix(sample, packets.ip_id, packets.length.astype(np.uint64), packets.proto, packets.flags)
    return _Sightings(
        time=packets.time,
        content=content,
        packet=mix(content, *packets.src.T, *packets.dst.T, packets.sport, packets.dport),
        outgoing=packets.outgoing,
        src=packets.src,
        dst=packets.dst,
        dport=packets.dport,
    )


def _follows_its_like(keys: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order that groups equal keys, and in that order, which rows come soon after one with the same key."""
    order = keys.argsort(kind="stable")
    follows = np.zeros(len(keys), bool)
    follows[1:] = (np.diff(keys[order]) == 0) & (np.abs(np.diff(time[order])) <= MAX_DELAY)
    return order, follows


def _repeats(seen: _Sightings) -> np.ndarray:
    order, follows = _follows_its_like(seen.packet, seen.time)
    position = np.arange(len(seen))
    rank = position - np.maximum.accumulate(position * ~follows)
    repeats = np.empty(len(seen), bool)
    repeats[order] = follows & (rank < MAX_COPIES)
    return repeats


def _translations(seen: _Sightings) -> tuple[np.ndarray, np.ndarray]:
    """The rows of packets that came in, and the rows in which they left with one address changed."""
    order, follows = _follows_its_like(seen.content, seen.time)
    after = order[follows]
    before = order[np.flatnonzero(follows) - 1]
    same_src = addresses.equal(seen.src[before], seen.src[after])
    same_dst = addresses.equal(seen.dst[before], seen.dst[after])
    translated = ~seen.outgoing[before] & seen.outgoing[after] & (same_src != same_dst)
    return before[translated], after[translated]
