"""The flow meter: sums packets into two-way records, as an exporter would.

A record ends after IDLE_TIMEOUT of quiet, at a new TCP connection on the same ports, or every ACTIVE_TIMEOUT while
packets keep coming. Assembly then joins the records of one long flow, and decides which side began it.
"""

from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Columns
from edgeids_streams.packets.headers import Packets
from edgeids_streams.records.exported import ACK, SYN, Records
from edgeids_streams.records.flows import ICMP, ICMPV6, UNLABELLED
from edgeids_streams.records.hash_table import mix

IDLE_TIMEOUT = 15.0
ACTIVE_TIMEOUT = 60.0
MAX_OPEN_RECORDS = 1 << 15  # Past this, the records that have been quiet the longest end early.

# An ICMP reply belongs to the conversation of its request: echo, timestamp, information and address mask.
_REQUEST_TYPES = {ICMP: {0: 8, 14: 13, 16: 15, 18: 17}, ICMPV6: {129: 128}}
_ROW_BITS = np.uint64(20)


@dataclass
class _Sums(Columns):
    """Sums over one or more packets of a conversation. `src` sent the first of them.

    `side` tells the conversation's two ends apart, and the counts and flags are those `sent` and `received` by the
    end whose side is true. The `tick`s are times on the meter's own clock: of the first and last packet, and of the
    first since the conversation was last idle.
    """

    conversation: np.ndarray
    side: np.ndarray
    src: np.ndarray
    dst: np.ndarray
    sport: np.ndarray
    dport: np.ndarray
    proto: np.ndarray
    start: np.ndarray
    end: np.ndarray
    first_tick: np.ndarray
    last_tick: np.ndarray
    active_tick: np.ndarray
    first_flags: np.ndarray
    last_flags: np.ndarray
    sent_packets: np.ndarray
    received_packets: np.ndarray
    sent_bytes: np.ndarray
    received_bytes: np.ndarray
    sent_flags: np.ndarray
    received_flags: np.ndarray


_OF_FIRST_PACKET = ("conversation", "side", "src", "dst", "sport", "dport", "proto", "first_tick", "first_flags")
_REDUCTIONS: dict[str, np.ufunc] = {
    "start": np.minimum,
    "end": np.maximum,
    **dict.fromkeys(["sent_packets", "received_packets", "sent_bytes", "received_bytes"], np.add),
    **dict.fromkeys(["sent_flags", "received_flags"], np.bitwise_or),
}


class _Clock:
    """Follows the packets' times, and never runs backwards. When they are set back, every open record ends."""

    def __init__(self) -> None:
        self.now = 0.0
        self._last_time = 0.0
        self._offset = 0.0

    def advance(self, times: np.ndarray) -> np.ndarray:
        steps = np.diff(times, prepend=self._last_time)
        if steps.min() >= 0:  # As in nearly every batch.
            ticks = times + self._offset
        else:
            offsets = self._offset + np.where(steps < -IDLE_TIMEOUT, 2 * IDLE_TIMEOUT - steps, 0).cumsum()
            self._offset = float(offsets[-1])
            ticks = np.maximum.accumulate(times + offsets)
        ticks = np.maximum(ticks, self.now)
        self.now = float(ticks[-1])
        self._last_time = float(times[-1])
        return ticks


class FlowMeter:
    """Records leave in the order of their last packets, wherever the batches were cut."""

    def __init__(self) -> None:
        self._clock = _Clock()
        self._open: _Sums | None = None  # In the order of their last packets.

    def add(self, packets: Packets) -> None:
        if not len(packets):
            return
        sums = _single_packets(packets, self._clock.advance(packets.time))
        if not self._open:
            self._open = _merge(sums)
            return
        # A rough test is enough, since merging leaves the records of other conversations as they are.
        in_batch = np.zeros(1 << 18, bool)
        in_batch[_top_bits(sums.conversation)] = True
        touched = in_batch.take(_top_bits(self._open.conversation))
        self._open = _Sums.join([self._open[~touched], _merge(_Sums.join([self._open[touched], sums]))])

    def expire(self, now: float | None = None) -> Records | None:
        """The records that have ended by the last packet, or on a live link, by the time `now`."""
        if now is not None:
            self._clock.advance(np.array([now]))
        return self._release(self._clock.now - IDLE_TIMEOUT)

    def flush(self) -> Records | None:
        return self._release(np.inf)

    def _release(self, quiet_since: float) -> Records | None:
        if not self._open:
            return None
        excess = len(self._open) - MAX_OPEN_RECORDS
        if excess <= 0 and self._open.last_tick.min() >= quiet_since:
            return None
        order = np.lexsort([self._open.conversation, self._open.last_tick])
        count = max(np.count_nonzero(self._open.last_tick < quiet_since), excess)
        ended = self._open[order[:count]]
        self._open = self._open[order[count:]]
        return _records(ended)


def _top_bits(conversation: np.ndarray) -> np.ndarray:
    return (conversation >> np.uint64(46)).astype(np.intp)


def _single_packets(packets: Packets, ticks: np.ndarray) -> _Sums:
    proto = packets.proto.astype(np.uint64) << np.uint64(16)
    src_port = packets.sport.copy()
    dst_port = packets.dport.copy()
    for icmp, requests in _REQUEST_TYPES.items():
        rows = np.flatnonzero(packets.proto == icmp)
        if len(rows):
            request_type = np.array([requests.get(number, number) for number in range(256)], np.uint16)
            src_port[rows] = dst_port[rows] = request_type[packets.sport[rows]]
    sender = mix(mix(proto | src_port, packets.src[:, 0]), packets.src[:, 1])
    receiver = mix(mix(proto | dst_port, packets.dst[:, 0]), packets.dst[:, 1])
    side = sender > receiver
    length = packets.length.astype(np.int64)
    return _Sums(
        conversation=sender + receiver,
        side=side,
        src=packets.src,
        dst=packets.dst,
        sport=packets.sport,
        dport=packets.dport,
        proto=packets.proto,
        start=packets.time,
        end=packets.time,
        first_tick=ticks,
        last_tick=ticks,
        active_tick=ticks,
        first_flags=packets.flags,
        last_flags=packets.flags,
        sent_packets=side.astype(np.int64),
        received_packets=(~side).astype(np.int64),
        sent_bytes=length * side,
        received_bytes=length * ~side,
        sent_flags=packets.flags * side,
        received_flags=packets.flags * ~side,
    )


def _merge(sums: _Sums) -> _Sums:
    """Adds up the rows that belong to one record. Each conversation's rows must be in time order."""
    position = np.arange(len(sums))
    # With the row in its low bits, a plain sort is a stable one, and several times faster.
    ranked = np.sort(sums.conversation >> _ROW_BITS << _ROW_BITS | position.astype(np.uint64))
    order = (ranked ^ (ranked >> _ROW_BITS << _ROW_BITS)).astype(np.intp)
    conversation = sums.conversation.take(order)
    first_tick = sums.first_tick.take(order)
    last_tick = sums.last_tick.take(order)
    last_flags = sums.last_flags.take(order)

    becomes_active = np.ones(len(sums), bool)
    becomes_active[1:] = (conversation[1:] != conversation[:-1]) | (first_tick[1:] - last_tick[:-1] > IDLE_TIMEOUT)
    asks_to_connect = sums.first_flags.take(order) & (SYN | ACK) == SYN
    becomes_active[1:] |= asks_to_connect[1:] & (last_flags[:-1] & SYN == 0)
    active_tick = sums.active_tick.take(order.take(np.maximum.accumulate(position * becomes_active)))
    period = ((first_tick - active_tick) / ACTIVE_TIMEOUT).astype(np.int32)
    begins = becomes_active
    begins[1:] |= period[1:] != period[:-1]

    first = np.flatnonzero(begins)
    last = np.append(first[1:], len(sums)) - 1
    first_row = order.take(first)
    return _Sums(
        **{name: getattr(sums, name).take(first_row, axis=0) for name in _OF_FIRST_PACKET},
        **{name: reduce.reduceat(getattr(sums, name).take(order), first) for name, reduce in _REDUCTIONS.items()},
        last_tick=last_tick.take(last),
        last_flags=last_flags.take(last),
        active_tick=active_tick.take(first),
    )


def _records(sums: _Sums) -> Records:
    records = Records(
        start=sums.start,
        duration=np.round(sums.end - sums.start, 6),
        src=sums.src,
        dst=sums.dst,
        sport=sums.sport,
        dport=sums.dport,
        proto=sums.proto,
        src_packets=np.where(sums.side, sums.sent_packets, sums.received_packets).astype(np.float64),
        dst_packets=np.where(sums.side, sums.received_packets, sums.sent_packets).astype(np.float64),
        src_bytes=np.where(sums.side, sums.sent_bytes, sums.received_bytes).astype(np.float64),
        dst_bytes=np.where(sums.side, sums.received_bytes, sums.sent_bytes).astype(np.float64),
        state=np.zeros(len(sums), np.uint8),
        continued=np.zeros(len(sums), bool),
        label=np.full(len(sums), UNLABELLED, np.int8),
        flags=np.where(sums.side, sums.sent_flags, sums.received_flags).astype(np.int16),
        dst_flags=np.where(sums.side, sums.received_flags, sums.sent_flags).astype(np.int16),
    )
    # The capture missed the SYN. Once the packets are summed, nothing else would show which side accepted.
    accepted_first = (sums.first_flags & (SYN | ACK) == SYN | ACK) & (records.dst_packets > 0)
    records.dst_flags[accepted_first] |= SYN
    return records.swapped(accepted_first)
