"""The payloads of chosen packets, and the places of TCP segments in their streams."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer, Columns
from edgeids_streams.packets.headers import Packets
from edgeids_streams.records import addresses

MAX_MESSAGE_BYTES = 8192
MAX_UNFINISHED = 256  # Messages of each kind that wait for their next TCP segment.

StreamPosition = tuple[bytes, int, int]  # The sender's address and port, and a sequence number.


@dataclass
class Spans(Columns):
    """Each message lies from `start` to `end` in a buffer, and came in the packet at `row`."""

    row: np.ndarray
    start: np.ndarray
    end: np.ndarray


def payload_spans(packets: Packets, rows: np.ndarray) -> Spans:
    start = packets.payload.take(rows)
    return Spans(row=rows, start=start, end=np.minimum(packets.end.take(rows), start + MAX_MESSAGE_BYTES))


def payloads(buffer: Buffer, packets: Packets, rows: np.ndarray) -> Iterator[bytes]:
    spans = payload_spans(packets, rows)
    return buffer.slices(spans.start, spans.end)


def stream_positions(packets: Packets, rows: np.ndarray) -> Iterator[StreamPosition]:
    """Where each segment begins."""
    senders = addresses.packed(packets.src.take(rows, axis=0))
    return zip(senders, packets.sport.take(rows).tolist(), packets.sequence.take(rows).tolist(), strict=True)


def position_after(packets: Packets, row: int) -> StreamPosition:
    """Where the segment that follows this one begins."""
    size = int(packets.end[row] - packets.payload[row])
    return packets.src[row].tobytes(), int(packets.sport[row]), (int(packets.sequence[row]) + size) % 2**32
