"""Brings every exporter's counters to one meaning: the packets and IP bytes since the flow's last record."""

from dataclasses import dataclass

import numpy as np

from edgeids_streams.records import addresses
from edgeids_streams.records.exported import VOLUMES, Records
from edgeids_streams.records.flows import TCP
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, mix

SAME_START = 1.0  # Seconds
MAX_UNTIMED_GAP = 600.0  # Seconds between two reports of a flow, where the records have no duration.

TCP_HEADERS = 52  # With IPv4's header and the usual timestamp option.
OTHER_HEADERS = 28
LONGER_V6_HEADER = 20
SEGMENT_BYTES = 1400
HANDSHAKE_AND_CLOSE = 3  # The packets with no data that each side of a connection sends.
MAX_UNACCEPTED_PAYLOAD = 100  # A client that sent more must have been answered.


@dataclass(kw_only=True)
class CountedRecords(Records):
    """Records with their counters as written."""

    is_total: np.ndarray  # It counts from the flow's start.
    is_payload: np.ndarray  # Its bytes leave the headers out.
    is_attempt: np.ndarray  # A firewall saw at least one packet, whatever the counters say.


class Counters:
    def __init__(self) -> None:
        self._table = HashTable(14)

    def normalise(self, counted: CountedRecords) -> Records:
        """Records that report nothing new are left out."""
        if counted.is_total.any() or counted.is_payload.any():
            self._subtract_reported(counted)
        has_counts = np.logical_or.reduce([getattr(counted, name) > 0 for name in VOLUMES])
        if not has_counts.all():
            counted = counted[has_counts | counted.is_attempt]
        if not counted.src_packets.all():
            _estimate_packets(counted)
        counted.dst_packets = np.maximum(counted.dst_packets, counted.dst_bytes > 0)
        _add_headers(counted)
        return Records(**{name: value for name, value in vars(counted).items() if not name.startswith("is_")})

    def _subtract_reported(self, records: CountedRecords) -> None:
        """A total may follow earlier totals, or, on a Cisco ASA, the deltas of update events."""
        src_key, dst_key = records.endpoint_keys()
        update = BatchUpdate(self._table, mix(src_key, dst_key >> np.uint64(1)))
        is_total = update.sort(records.is_total)
        start = update.sort(records.start)
        end = update.sort(records.end)
        counts = update.sort(np.array([getattr(records, name) for name in VOLUMES], np.int64))
        last_counts = np.array([update.previous(name, column) for name, column in zip(VOLUMES, counts, strict=True)])
        after_total = update.previous("is_total", is_total)

        # Most exporters repeat the flow's start. Some move it on with each report, and some give no times.
        same_start = np.abs(start - update.previous("start", start)) < SAME_START
        gap = start - update.previous("end", end)
        goes_on = (gap <= np.where(end == start, MAX_UNTIMED_GAP, SAME_START)) & (counts > last_counts).any(axis=0)
        same_flow = ~update.fresh & (same_start | is_total & after_total & goes_on & ~update.sort(records.is_payload))
        same_flow &= ~after_total | (counts >= last_counts).all(axis=0)

        sum_of_deltas = update.totals("deltas", counts * ~is_total, ~same_flow)
        reported = np.maximum(sum_of_deltas, last_counts * (same_flow & after_total))
        new_counts = np.where(is_total, np.maximum(counts - reported, 0), counts)
        for name, column in zip(VOLUMES, update.unsort(new_counts), strict=True):
            setattr(records, name, column.astype(np.float64))
        records.is_attempt = records.is_attempt & ~update.unsort(reported.any(axis=0))


def _estimate_packets(records: CountedRecords) -> None:
    """Some firewalls count bytes alone."""
    uncounted = (records.src_packets == 0) & (records.dst_packets == 0)
    sent = np.ceil(records.src_bytes / SEGMENT_BYTES)
    received = np.ceil(records.dst_bytes / SEGMENT_BYTES)
    established = (records.proto == TCP) & ((received > 0) | (records.src_bytes > MAX_UNACCEPTED_PAYLOAD))
    established &= records.is_payload
    # Each side also acknowledges every second segment of the other's.
    src_packets = np.where(established, sent + received // 2 + HANDSHAKE_AND_CLOSE + 1, np.maximum(sent, received == 0))
    dst_packets = np.where(established, received + sent // 2 + HANDSHAKE_AND_CLOSE, received)
    records.src_packets = np.where(uncounted, src_packets, records.src_packets)
    records.dst_packets = np.where(uncounted, dst_packets, records.dst_packets)


def _add_headers(records: CountedRecords) -> None:
    lacks_headers = records.is_payload | records.is_attempt & (records.src_bytes == 0)
    if lacks_headers.any():
        headers = np.where(records.proto == TCP, TCP_HEADERS, OTHER_HEADERS)
        headers = (headers + LONGER_V6_HEADER * ~addresses.is_v4(records.src)) * lacks_headers
        records.src_bytes = records.src_bytes + headers * records.src_packets
        records.dst_bytes = records.dst_bytes + headers * records.dst_packets
