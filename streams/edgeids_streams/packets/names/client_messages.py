"""Follows each TLS hello and HTTP request through its TCP segments, as far as the server's name."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from cachetools import FIFOCache

from edgeids_streams.packets.frames import Buffer
from edgeids_streams.packets.headers import Packets
from edgeids_streams.packets.names.payloads import (
    MAX_MESSAGE_BYTES,
    MAX_UNFINISHED,
    StreamPosition,
    payloads,
    position_after,
    stream_positions,
)
from edgeids_streams.packets.names.server_names import (
    CLIENT_HELLO,
    HTTP_METHODS,
    TLS_HANDSHAKE,
    Incomplete,
    server_name,
)
from edgeids_streams.records import addresses
from edgeids_streams.records.names import ServerName

MAX_BEGUN_AT_ONCE = MAX_UNFINISHED // 2
MAX_SEGMENTS = 8

_HTTP_METHOD_WORDS = [int.from_bytes(method) for method in HTTP_METHODS]


class ClientMessages:
    def __init__(self) -> None:
        # What has come of each message so far, by the position of its next byte.
        self._unfinished: FIFOCache[StreamPosition, bytes] = FIFOCache(MAX_UNFINISHED)

    def server_names(
        self, buffer: Buffer, packets: Packets, first_rows: np.ndarray, other_rows: np.ndarray
    ) -> list[ServerName]:
        """The segments at `first_rows` begin a message, and those at `other_rows` may continue one."""
        # A part at a time, so that a message is not pushed out by later ones before its next segment is read.
        cuts = first_rows[MAX_BEGUN_AT_ONCE::MAX_BEGUN_AT_ONCE]
        first_parts = np.split(first_rows, first_rows.searchsorted(cuts))
        other_parts = np.split(other_rows, other_rows.searchsorted(cuts))
        found = []
        for firsts, others in zip(first_parts, other_parts, strict=True):
            found += self._read_streams(packets, firsts, payloads(buffer, packets, firsts))
            found += self._finish_streams(buffer, packets, others)
        return sorted(found, key=attrgetter("time"))

    def _finish_streams(self, buffer: Buffer, packets: Packets, unread: np.ndarray) -> list[ServerName]:
        found = []
        for _ in range(MAX_SEGMENTS if self._unfinished else 0):
            awaited = np.array([sequence for _, _, sequence in self._unfinished], np.uint32)
            continues = np.isin(packets.sequence.take(unread), awaited)
            if not continues.any():
                break
            later_rows = unread[continues]
            unread = unread[~continues]
            found += self._read_streams(packets, later_rows, self._continued_streams(buffer, packets, later_rows))
        return found

    def _continued_streams(self, buffer: Buffer, packets: Packets, rows: np.ndarray) -> Iterator[bytes]:
        """Each segment with what came before it. Empty for one that continues no message."""
        for position, payload in zip(stream_positions(packets, rows), payloads(buffer, packets, rows), strict=True):
            earlier = self._unfinished.pop(position, None)
            yield earlier + payload if earlier else b""

    def _read_streams(self, packets: Packets, rows: np.ndarray, streams: Iterator[bytes]) -> list[ServerName]:
        columns = zip(
            rows.tolist(),
            streams,
            packets.time.take(rows).tolist(),
            addresses.packed(packets.src.take(rows, axis=0)),
            addresses.packed(packets.dst.take(rows, axis=0)),
            packets.dport.take(rows).tolist(),
            strict=True,
        )
        found = []
        for row, stream, time, client, server, port in columns:
            if not stream:
                continue
            try:
                found.append(ServerName(time=time, client=client, server=server, port=port, name=server_name(stream)))
            except Incomplete:
                if len(stream) < MAX_MESSAGE_BYTES:
                    self._unfinished[position_after(packets, row)] = stream
        return found


def begins_message(buffer: Buffer, offsets: np.ndarray) -> np.ndarray:
    """Whether a TLS hello or an HTTP request begins at each offset."""
    first_word = buffer.read(">u4", offsets).astype(np.uint32)
    is_hello = first_word >> 16 == int.from_bytes(TLS_HANDSHAKE)
    is_hello &= buffer.read("u1", offsets + 5) == CLIENT_HELLO
    return np.logical_or.reduce([is_hello, *(first_word == word for word in _HTTP_METHOD_WORDS)])
