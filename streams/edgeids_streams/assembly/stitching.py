"""Joins the interim records of one long flow, and puts the side that began it first."""

import numpy as np

from edgeids_streams.records.exported import FIN, NO_FLAGS, RST, SYN, Records, implied_state
from edgeids_streams.records.flows import TCP, Flows, State
from edgeids_streams.records.hash_table import BatchUpdate, HashTable

IDLE_TCP = 3600.0
IDLE_OTHER = 60.0  # As long as Zeek waits, so that UDP is cut into flows alike.
LATE_REPLY = 10.0


class FlowStitcher:
    """Each record leaves at once. One that goes on with an earlier flow is `continued`, with the totals."""

    def __init__(self) -> None:
        self.table = HashTable(14)

    def add(self, records: Records, one_way: bool) -> Flows:
        if not len(records):
            return records.flows()
        near, far = records.ends()
        visit = BatchUpdate(self.table, near + far)
        rows = records[visit.sort(np.arange(len(records)))]
        near, far = visit.sort(near), visit.sort(far)

        tcp, flagged = rows.proto == TCP, rows.flags > 0
        start, end = rows.start, rows.end
        last_start, last_end = visit.previous("last_start", start), visit.previous("last_end", end)
        other_side = visit.previous("last_side", near > far) != (near > far)
        was_single = visit.previous("last_single", rows.dst_packets == 0)
        ended = visit.previous("last_ended", flagged & (rows.flags & (FIN | RST) != 0))
        pause = np.maximum(start - last_end, last_start - end)
        answers = other_side & was_single & (rows.dst_packets == 0) & (pause <= LATE_REPLY)
        opens = tcp & flagged & (rows.flags & SYN != 0) & ~answers
        # Without flags, only time tells a reused port from a quiet connection.
        patience = np.where(tcp & flagged & ~ended, IDLE_TCP, IDLE_OTHER)
        begins = visit.fresh | opens | (pause > patience)

        # A record that has both sides of a handshake shows who began, and so does a two-way exporter's
        # lone datagram. Otherwise ports and flags must tell.
        shown = rows.is_icmp | tcp & flagged & (rows.flags & SYN != 0)
        trusted = np.where(rows.dst_packets > 0, shown, ~tcp & (not one_way))
        backwards = (rows.initiative() < 0) & ~trusted
        first_side = visit.held("side", (near > far) ^ backwards, begins)
        rows = rows.turned(first_side != (near > far))
        volumes = np.array([rows.src_packets, rows.dst_packets, rows.src_bytes, rows.dst_bytes], np.int64)
        totals = visit.totals("volumes", volumes, begins).clip(0).astype(np.float64)
        rows.src_packets, rows.dst_packets, rows.src_bytes, rows.dst_bytes = totals
        first_start = visit.held("start", start, begins)
        rows.start = np.minimum(first_start, start)
        rows.duration = np.where(begins, rows.duration, np.round(np.maximum(end, last_end) - rows.start, 6))
        rows.continued = ~begins
        rows.flags = np.where(~begins & flagged, rows.flags | SYN, rows.flags)
        rows.flags[(rows.src_packets == 0) & tcp] = NO_FLAGS
        rows.state = implied_state(rows)
        rows.state[~begins & ~answers & (rows.state == State.REFUSED.value)] = State.OPEN
        return rows.flows()[visit.unsort(np.arange(len(rows)))]
