"""Picks out the few packets that carry names, a column at a time, and hands each to its parser."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from cachetools import FIFOCache

from edgeids_streams.packets.decoder import ArpFrames
from edgeids_streams.packets.frames import Buffer
from edgeids_streams.packets.headers import Packets
from edgeids_streams.packets.names.client_messages import ClientMessages, begins_message
from edgeids_streams.packets.names.dns_messages import read_messages
from edgeids_streams.packets.names.identity import ArpReader, DhcpReader, FrameClaims
from edgeids_streams.packets.names.lookups import LookupTracker
from edgeids_streams.packets.names.payloads import (
    MAX_UNFINISHED,
    Spans,
    StreamPosition,
    payload_spans,
    payloads,
    position_after,
    stream_positions,
)
from edgeids_streams.records.flows import TCP, UDP
from edgeids_streams.records.hash_table import address_key
from edgeids_streams.records.names import Names
from edgeids_streams.records.ports import DNS_PORT

DHCP_SERVER_PORT = 67
DHCP_CLIENT_PORT = 68
MAX_RATE = 5000  # Packets a second, of each of DNS, DHCP and server names.
MAX_CLIENT_RATE = 1000
MIN_ALLOWANCE = 200  # Packets of one batch that are read however close together they came.

_SIZE_PREFIX = 2  # Over TCP, each DNS message follows its size.


class NameReader:
    """With `limit_rate`, a flood of names costs a bounded time, and one host's flood hides no other host's names."""

    def __init__(self, limit_rate: bool = False) -> None:
        self.over_limit = 0  # Packets that were passed over for that reason.
        self._limit_rate = limit_rate
        self._lookups = LookupTracker()
        self._dhcp = DhcpReader()
        self._arp = ArpReader()
        self._frames = FrameClaims()
        self._client_messages = ClientMessages()
        # What has come of the size of each DNS message over TCP, by the position of its next byte.
        self._unfinished_dns: FIFOCache[StreamPosition, bytes] = FIFOCache(MAX_UNFINISHED)

    def read(self, buffer: Buffer, packets: Packets, arp: ArpFrames) -> Names:
        """All but the look-ups, which `lookups` gives once they are complete."""
        names = Names(arp=self._arp.messages(buffer, arp), claims=self._frames.claims(buffer, packets))
        has_payload = packets.payload < packets.end
        is_udp = has_payload & (packets.proto == UDP)
        is_tcp = has_payload & (packets.proto == TCP)

        is_dhcp = is_udp & ((packets.dport == DHCP_SERVER_PORT) | (packets.dport == DHCP_CLIENT_PORT))
        rows = self._within_limits(packets, np.flatnonzero(is_dhcp))
        for time, message in zip(packets.time[rows].tolist(), payloads(buffer, packets, rows), strict=True):
            if claim := self._dhcp.claim(time, message):
                names.claims.append(claim)
        names.claims.sort(key=attrgetter("time"))

        is_dns = (is_udp | is_tcp) & ((packets.sport == DNS_PORT) | (packets.dport == DNS_PORT))
        rows = self._within_limits(packets, np.flatnonzero(is_dns))
        if len(rows):
            self._lookups.add(packets, read_messages(buffer, self._dns_spans(buffer, packets, rows)))

        rows = np.flatnonzero(is_tcp & ~is_dns)
        is_first = begins_message(buffer, packets.payload.take(rows))
        first_rows = self._within_limits(packets, rows[is_first])
        names.server_names = self._client_messages.server_names(buffer, packets, first_rows, rows[~is_first])
        return names

    def lookups(self, now: float) -> Names:
        return Names(lookups=self._lookups.take(now))

    def _within_limits(self, packets: Packets, rows: np.ndarray) -> np.ndarray:
        if not self._limit_rate or len(rows) <= MIN_ALLOWANCE:
            return rows
        chosen = packets[rows]
        seconds = float(np.ptp(chosen.time))
        client = np.where(chosen.sport == DNS_PORT, address_key("", chosen.dst), address_key("", chosen.src))
        order = client.argsort(kind="stable")
        rank = np.empty(len(chosen), np.intp)  # How many of the same client's packets came earlier.
        rank[order] = np.arange(len(chosen)) - client[order].searchsorted(client[order])
        admitted = rank.argsort(kind="stable")[: MIN_ALLOWANCE + int(seconds * MAX_RATE)]
        admitted = admitted[rank[admitted] < MIN_ALLOWANCE + seconds * MAX_CLIENT_RATE]
        self.over_limit += len(chosen) - len(admitted)
        return np.sort(rows[admitted])

    def _dns_spans(self, buffer: Buffer, packets: Packets, rows: np.ndarray) -> Spans:
        is_tcp = packets.proto[rows] == TCP
        datagrams = payload_spans(packets, rows[~is_tcp])
        if not is_tcp.any():
            return datagrams
        in_segments = list(self._dns_over_tcp(buffer, packets, rows[is_tcp]))
        spans = Spans.join([datagrams, Spans(*np.array(in_segments, np.intp).reshape(-1, 3).T)])
        return spans[spans.row.argsort(kind="stable")]

    def _dns_over_tcp(self, buffer: Buffer, packets: Packets, rows: np.ndarray) -> Iterator[tuple[int, int, int]]:
        """The row, start and end of each message. A long one is read as far as its first segment goes."""
        segments = zip(rows.tolist(), stream_positions(packets, rows), payloads(buffer, packets, rows), strict=True)
        for row, stream_position, payload in segments:
            earlier = self._unfinished_dns.pop(stream_position, b"")
            stream = earlier + payload
            offset = int(packets.payload[row]) - len(earlier)
            position = 0
            while (start := position + _SIZE_PREFIX) < len(stream):
                position = start + int.from_bytes(stream[position:start])
                yield row, offset + start, offset + min(position, len(stream))
            if position < len(stream):  # Some programs send the size by itself.
                self._unfinished_dns[position_after(packets, row)] = stream[position:]
