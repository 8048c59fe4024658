"""Joins the interim records of one long flow."""

import numpy as np

from edgeids_streams.records.exported import FIN, NO_FLAGS, RST, SYN, VOLUMES, Records, implied_state
from edgeids_streams.records.flows import TCP, State
from edgeids_streams.records.hash_table import BatchUpdate, HashTable

IDLE_TCP = 3600.0
IDLE_OTHER = 60.0  # As long as Zeek waits, so that UDP is cut into flows alike.
LATE_REPLY = 10.0


class FlowStitcher:
    """Each record leaves at once. One that goes on with an earlier flow is `continued`, with the totals so far.

    A flow keeps the direction of its first record. It counts as new in the first record with packets from its source.
    """

    def __init__(self) -> None:
        self.table = HashTable(14)

    def add(self, records: Records) -> Records:
        src_key, dst_key = records.endpoint_keys()
        update = BatchUpdate(self.table, src_key + dst_key)
        rows = records[update.sort(np.arange(len(records)))]
        side = update.sort(src_key > dst_key)  # Which of the two endpoints is the record's source.
        tcp = rows.proto == TCP
        start = rows.start
        end = rows.end
        last_end = update.previous("last_end", end)
        pause = np.maximum(start - last_end, update.previous("last_start", start) - end)

        one_sided = (rows.src_packets == 0) | (rows.dst_packets == 0)
        sender = side ^ (rows.src_packets == 0)
        other_half = one_sided & update.previous("last_one_sided", one_sided) & (pause <= LATE_REPLY)
        other_half &= update.previous("last_sender", sender) != sender
        flags = np.maximum(np.where(rows.src_packets == 0, rows.dst_flags, rows.flags), 0)
        opens = tcp & (flags & SYN != 0) & ~other_half
        had_ended = update.previous("last_ended", flags & (FIN | RST) != 0)
        # Without flags, only time tells a reused port from a quiet connection.
        timeout = np.where(tcp & (flags > 0) & ~had_ended, IDLE_TCP, IDLE_OTHER)
        begins = update.fresh | opens | (pause > timeout)

        rows = rows.swapped(update.held("side", side, begins) != side)
        sent_now = rows.src_packets
        volumes = np.array([getattr(rows, name) for name in VOLUMES], np.int64)
        for name, total in zip(VOLUMES, update.totals("volumes", volumes, begins), strict=True):
            setattr(rows, name, total.clip(0).astype(np.float64))
        rows.start = np.minimum(update.held("start", start, begins), start)
        rows.duration = np.where(begins, rows.duration, np.round(np.maximum(end, last_end) - rows.start, 6))
        only_replies = (rows.src_packets == 0) & (rows.dst_packets > 0)
        rows.continued = only_replies | ~begins & (rows.src_packets > np.floor(sent_now))

        rows.flags = np.where(rows.continued & (rows.flags > 0), rows.flags | SYN, rows.flags)
        rows.flags[only_replies] = NO_FLAGS
        rows.state = implied_state(rows)
        rows.state[~begins & ~other_half & (rows.state == State.REFUSED.value)] = State.OPEN
        return rows[update.unsort(np.arange(len(rows)))]
