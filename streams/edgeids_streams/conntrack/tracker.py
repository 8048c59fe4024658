"""Decides when each of the kernel's connections is reported, and turns what is new in it into a record.

The kernel forgets an unanswered attempt only after two minutes, and an open connection after days. So the table is
listed every few seconds, and a connection is reported as the flow meter would: when it closes or goes quiet, and
every minute while it lasts. An unanswered attempt is reported as soon as an answer is overdue.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from edgeids_streams.conntrack.entries import Entries
from edgeids_streams.packets.frames import Columns
from edgeids_streams.packets.meter import ACTIVE_TIMEOUT, IDLE_TIMEOUT
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.exported import ACK, FIN, RST, SYN, Records
from edgeids_streams.records.flows import TCP, UNLABELLED

ANSWER_TIMEOUT = 3.0
MAX_WAIT = ACTIVE_TIMEOUT - 10  # Leaves room for the time until the next listing.
_LOOPBACK = Networks(["127.0.0.0/8", "::1"])


class TcpState(IntEnum):
    NONE = 0
    SYN_SENT = 1
    SYN_RECV = 2
    ESTABLISHED = 3
    FIN_WAIT = 4
    CLOSE_WAIT = 5
    LAST_ACK = 6
    TIME_WAIT = 7
    CLOSE = 8


@dataclass
class _Progress(Columns):
    """How far each connection has been seen and reported. Its unreported packets began at `pending_since`."""

    key: np.ndarray
    seen_packets: np.ndarray
    reported_counts: np.ndarray
    was_reported: np.ndarray
    pending_since: np.ndarray
    last_packet: np.ndarray
    listed: np.ndarray


class ConnectionTracker:
    """What connections did before `since` is not reported: an earlier run did that, or nobody was watching."""

    def __init__(self, since: float, timeouts: dict[int, np.ndarray]) -> None:
        self.uncounted = 0  # Connections in the last listing that began before the kernel kept counts.
        self._since = since
        self._timeouts = timeouts
        self._last_listing = since
        self._uncounted_so_far = 0
        self._known: _Progress | None = None  # In the order of their keys.
        self._listing: list[_Progress] = []

    def listed(self, entries: Entries, now: float, flush: bool = False) -> Records | None:
        """Takes a part of a listing of the table. With `flush`, nothing waits for a later one."""
        self._uncounted_so_far += int(np.count_nonzero(~entries.has_counts))
        entries = _watched(entries)
        progress = self._recall(entries, now)
        records = self._advance(entries, progress, now, flush)
        self._listing.append(progress)
        return records

    def destroyed(self, entries: Entries, now: float) -> Records | None:
        """Takes connections that have left the table, but not in the middle of a listing."""
        entries = _watched(entries)
        return self._advance(entries, self._recall(entries, now), now, flush=True)

    def end_listing(self, began: float) -> None:
        """A connection that it lacked is remembered until the next one, since its event may still be on the way."""
        parts = self._listing
        if self._known:
            parts.append(self._known[self._known.listed])
            parts[-1].listed[:] = False
        self._known = None
        if parts:
            joined = _Progress.join(parts)
            parts.clear()
            self._known = joined[np.unique(joined.key, return_index=True)[1]]  # The first of each key is the newest.
        self._last_listing = began
        self.uncounted = self._uncounted_so_far
        self._uncounted_so_far = 0

    def _recall(self, entries: Entries, now: float) -> _Progress:
        has_start = entries.start > 0
        start = np.where(has_start, entries.start, now)
        in_first_listing = (entries.expires_in > 0) & (self._last_listing == self._since)
        is_old = np.where(has_start, entries.start < self._since, in_first_listing)
        reported = entries.counts * is_old[:, None]
        progress = _Progress(
            key=entries.key.copy(),
            seen_packets=reported[:, 0] + reported[:, 1],
            reported_counts=reported,
            was_reported=np.zeros(len(entries), bool),
            pending_since=start,
            last_packet=start.copy(),
            listed=np.ones(len(entries), bool),
        )
        if self._known:
            rows = np.minimum(self._known.key.searchsorted(entries.key), len(self._known) - 1)
            is_known = self._known.key[rows] == entries.key
            for name, column in vars(self._known[rows[is_known]]).items():
                getattr(progress, name)[is_known] = column
            progress.listed[:] = True
        return progress

    def _advance(self, entries: Entries, progress: _Progress, now: float, flush: bool) -> Records | None:
        """Brings the progress up to date, and returns the records that are due."""
        packets = entries.counts[:, 0] + entries.counts[:, 1]
        has_grown = packets != progress.seen_packets
        all_reported = progress.seen_packets == progress.reported_counts[:, 0] + progress.reported_counts[:, 1]
        resumes = has_grown & all_reported & (progress.seen_packets > 0)
        last_packet = self._last_packet(entries, progress, now)
        progress.last_packet[has_grown] = last_packet[has_grown]
        progress.pending_since[resumes] = last_packet[resumes]
        progress.seen_packets = packets

        # A tool that zeroes the kernel's counters makes them run backwards.
        progress.reported_counts[(entries.counts < progress.reported_counts).any(axis=1)] = 0
        is_due = (entries.counts != progress.reported_counts).any(axis=1) & (flush | _is_due(entries, progress, now))
        if not is_due.any():
            return None
        records = _records(entries[is_due], progress[is_due])
        progress.reported_counts[is_due] = entries.counts[is_due]
        progress.was_reported |= is_due
        return records

    def _last_packet(self, entries: Entries, progress: _Progress, now: float) -> np.ndarray:
        """The kernel keeps no such time, but each packet resets a timeout, which shows it to within a second."""
        time = np.where(entries.stop > 0, entries.stop, now)
        for proto, timeouts in self._timeouts.items():
            rows = np.flatnonzero((entries.proto == proto) & (entries.stop == 0) & (entries.expires_in > 0))
            if len(rows) and len(timeouts):
                remaining = entries.expires_in[rows]
                time[rows] -= timeouts.take(timeouts.searchsorted(remaining), mode="clip") - remaining
        is_one_exchange = entries.counts[:, :2].max(axis=1) <= 1
        earliest = np.where(is_one_exchange, progress.last_packet, np.maximum(progress.last_packet, self._last_listing))
        return np.where(is_one_exchange, earliest, np.maximum(np.minimum(time, now), earliest))


def _watched(entries: Entries) -> Entries:
    entries = entries[entries.has_counts & ~_LOOPBACK.holds(entries.src)]
    return entries[np.unique(entries.key, return_index=True)[1]]  # A listing may repeat an entry.


def _is_due(entries: Entries, progress: _Progress, now: float) -> np.ndarray:
    waited = np.abs(now - progress.pending_since)  # The clock may have been set back.
    is_unanswered = ~entries.seen_reply & ~progress.was_reported & (waited >= ANSWER_TIMEOUT)
    is_closed = (entries.tcp_state == TcpState.TIME_WAIT) | (entries.tcp_state == TcpState.CLOSE)
    return is_unanswered | is_closed | (now - progress.last_packet >= IDLE_TIMEOUT) | (waited >= MAX_WAIT)


def _records(entries: Entries, progress: _Progress) -> Records:
    src_packets, dst_packets, src_bytes, dst_bytes = (entries.counts - progress.reported_counts).T.astype(np.float64)
    flags, dst_flags = _tcp_flags(entries, progress.was_reported)
    records = Records(
        start=np.round(progress.pending_since, 6),
        duration=np.round(np.maximum(progress.last_packet - progress.pending_since, 0), 6),
        src=entries.src,
        dst=entries.dst,
        sport=entries.sport,
        dport=entries.dport,
        proto=entries.proto,
        src_packets=src_packets,
        dst_packets=dst_packets,
        src_bytes=src_bytes,
        dst_bytes=dst_bytes,
        state=np.zeros(len(entries), np.uint8),
        continued=np.zeros(len(entries), bool),
        label=np.full(len(entries), UNLABELLED, np.int8),
        flags=flags,
        dst_flags=dst_flags * (dst_packets > 0),
    )
    return records[records.end.argsort(kind="stable")]


def _tcp_flags(entries: Entries, was_reported: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flags that each side must have sent for the connection to be in its state. SYN marks the first record."""
    state = entries.tcp_state
    opening = np.where(was_reported | entries.picked_up, 0, SYN)
    is_accepted = entries.seen_reply & (state != TcpState.SYN_RECV) | entries.picked_up
    is_finished = (state >= TcpState.FIN_WAIT) & (state <= TcpState.TIME_WAIT)
    closing = FIN * is_finished + RST * (state == TcpState.CLOSE)
    flags = np.where(is_accepted, opening | ACK | closing, opening)
    dst_flags = np.where(entries.seen_reply, opening | ACK | closing & FIN, RST | ACK)  # A reset counts as no reply.
    is_tcp = entries.proto == TCP
    return (flags * is_tcp).astype(np.int16), (dst_flags * is_tcp).astype(np.int16)
