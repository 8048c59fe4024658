"""Picks out the few packets that carry names, a column at a time, and hands each to its parser."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import FIFOCache

from edgeids_streams.packets.decoder import ArpFrames
from edgeids_streams.packets.frames import Buffer
from edgeids_streams.packets.headers import Packets
from edgeids_streams.packets.names.identity import ArpReader, DhcpReader, FrameClaims
from edgeids_streams.packets.names.lookups import LookupTracker
from edgeids_streams.packets.names.server_names import (
    CLIENT_HELLO,
    HTTP_METHODS,
    TLS_HANDSHAKE,
    Incomplete,
    server_name,
)
from edgeids_streams.records.flows import TCP, UDP
from edgeids_streams.records.hash_table import address_key
from edgeids_streams.records.names import Names, ServerName

DNS_PORT = 53
DHCP_SERVER_PORT = 67
DHCP_CLIENT_PORT = 68
MAX_UNFINISHED = 256  # Messages that wait for their next TCP segment.
MAX_MESSAGE_BYTES = 8192
MAX_SEGMENTS = 8
MAX_RATE = 5000  # Packets a second, of each of DNS, DHCP and server names.
MAX_CLIENT_RATE = 1000
MIN_ALLOWANCE = 200  # Packets of one batch that are read however close together they came.

_HTTP_METHOD_WORDS = [int.from_bytes(method) for method in HTTP_METHODS]


class _Segment(NamedTuple):
    time: float
    src: bytes
    sport: int
    dst: bytes
    dport: int
    proto: int
    sequence: int
    payload: bytes


class NameReader:
    """With `limit_rate`, a flood of names costs a bounded time, and one host's flood hides no other host's names."""

    def __init__(self, limit_rate: bool = False) -> None:
        self.over_limit = 0  # Packets that were passed over for that reason.
        self._limit_rate = limit_rate
        self._lookups = LookupTracker()
        self._dhcp = DhcpReader()
        self._arp = ArpReader()
        self._frames = FrameClaims()
        # What has come of each message so far, by its sender and the sequence number of its next byte.
        self._unfinished: FIFOCache[tuple[bytes, int, int], bytes] = FIFOCache(MAX_UNFINISHED)

    def read(self, buffer: Buffer, packets: Packets, arp: ArpFrames) -> Names:
        """All but the look-ups, which `lookups` gives once they are complete."""
        names = Names(arp=self._arp.messages(buffer, arp), claims=self._frames.claims(buffer, packets))
        has_payload = packets.payload < packets.end
        is_udp = has_payload & (packets.proto == UDP)
        is_tcp = has_payload & (packets.proto == TCP)

        is_dhcp = is_udp & ((packets.dport == DHCP_SERVER_PORT) | (packets.dport == DHCP_CLIENT_PORT))
        for segment in _segments(buffer, packets, self._within_limits(packets, is_dhcp)):
            if claim := self._dhcp.claim(segment.time, segment.payload):
                names.claims.append(claim)
        names.claims.sort(key=lambda claim: claim.time)

        is_dns = (is_udp | is_tcp) & ((packets.sport == DNS_PORT) | (packets.dport == DNS_PORT))
        for segment in _segments(buffer, packets, self._within_limits(packets, is_dns)):
            for message in self._dns_messages(segment) if segment.proto == TCP else [segment.payload]:
                self._lookups.add(segment.time, segment.src, segment.sport, segment.dst, segment.dport, message)

        names.server_names = self._server_names(buffer, packets, is_tcp & ~is_dns)
        return names

    def lookups(self, now: float) -> Names:
        return Names(lookups=self._lookups.take(now))

    def _within_limits(self, packets: Packets, selected: np.ndarray) -> np.ndarray:
        if not self._limit_rate or np.count_nonzero(selected) <= MIN_ALLOWANCE:
            return selected
        chosen = packets[selected]
        seconds = float(np.ptp(chosen.time))
        client = np.where(chosen.sport == DNS_PORT, address_key("", chosen.dst), address_key("", chosen.src))
        order = client.argsort(kind="stable")
        rank = np.empty(len(chosen), np.intp)  # How many of the same client's packets came earlier.
        rank[order] = np.arange(len(chosen)) - client[order].searchsorted(client[order])
        admitted = rank.argsort(kind="stable")[: MIN_ALLOWANCE + int(seconds * MAX_RATE)]
        admitted = admitted[rank[admitted] < MIN_ALLOWANCE + seconds * MAX_CLIENT_RATE]
        self.over_limit += len(chosen) - len(admitted)
        within = np.zeros(len(packets), bool)
        within[np.flatnonzero(selected)[admitted]] = True
        return within

    def _dns_messages(self, segment: _Segment) -> Iterator[bytes]:
        """Over TCP, each message follows its size. A long one is read as far as its first segment goes."""
        stream = self._unfinished.pop((segment.src, segment.sport, segment.sequence), b"") + segment.payload
        position = 0
        while position + 2 < len(stream):
            end = position + 2 + int.from_bytes(stream[position : position + 2])
            yield stream[position + 2 : end]
            position = end
        if position < len(stream):  # Some programs send the size by itself.
            self._await_rest(segment, stream[position:])

    def _server_names(self, buffer: Buffer, packets: Packets, is_tcp: np.ndarray) -> list[ServerName]:
        first_word = buffer.read(">u4", packets.payload).astype(np.uint32)
        is_hello = first_word >> 16 == int.from_bytes(TLS_HANDSHAKE)
        is_hello[is_hello] = buffer.read("u1", packets.payload[is_hello] + 5) == CLIENT_HELLO
        is_request = np.logical_or.reduce([first_word == word for word in _HTTP_METHOD_WORDS])
        begins_message = is_tcp & (is_hello | is_request)
        first_segments = _segments(buffer, packets, self._within_limits(packets, begins_message))
        found = [self._server_name(segment, b"") for segment in first_segments]

        unread = is_tcp & ~begins_message
        for _ in range(MAX_SEGMENTS if self._unfinished else 0):
            awaited = np.array([sequence for _, _, sequence in self._unfinished], np.uint32)
            continues = unread & np.isin(packets.sequence, awaited)
            if not continues.any():
                break
            unread &= ~continues
            for segment in _segments(buffer, packets, continues):
                if earlier := self._unfinished.pop((segment.src, segment.sport, segment.sequence), None):
                    found.append(self._server_name(segment, earlier))
        return sorted(filter(None, found), key=lambda name: name.time)

    def _server_name(self, segment: _Segment, earlier: bytes) -> ServerName | None:
        stream = earlier + segment.payload
        try:
            name = server_name(stream) or ""
        except Incomplete:
            self._await_rest(segment, stream)
            return None
        return ServerName(time=segment.time, client=segment.src, server=segment.dst, port=segment.dport, name=name)

    def _await_rest(self, segment: _Segment, stream: bytes) -> None:
        if len(stream) < MAX_MESSAGE_BYTES:
            next_sequence = (segment.sequence + len(segment.payload)) % 2**32
            self._unfinished[segment.src, segment.sport, next_sequence] = stream


def _segments(buffer: Buffer, packets: Packets, selected: np.ndarray) -> Iterator[_Segment]:
    if not selected.any():
        return iter(())
    chosen = packets[selected]
    ends = np.minimum(chosen.end, chosen.payload + MAX_MESSAGE_BYTES)
    fields = zip(
        chosen.time.tolist(),
        chosen.src.view("V16").ravel().tolist(),
        chosen.sport.tolist(),
        chosen.dst.view("V16").ravel().tolist(),
        chosen.dport.tolist(),
        chosen.proto.tolist(),
        chosen.sequence.tolist(),
        (buffer.data[start:end] for start, end in zip(chosen.payload.tolist(), ends.tolist(), strict=True)),
        strict=True,
    )
    return map(partial(tuple.__new__, _Segment), fields)  # Faster than calling the class.
