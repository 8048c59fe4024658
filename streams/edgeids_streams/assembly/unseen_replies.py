"""Keeps a flow from looking unanswered when the exporter could not have shown its answer.

A TCP client that finished a handshake and sent data was answered, whatever the record says. If most such connections
show one side only, the exporter misses a direction, and its other flows' missing replies are no evidence either.
"""

import numpy as np

from edgeids_streams.records import addresses
from edgeids_streams.records.exported import ACK, FIN, PSH, SYN, Records
from edgeids_streams.records.flows import TCP, State
from edgeids_streams.records.hash_table import address_key, mix

MIN_ONE_SIDED = 8  # Connections, before the exporter is judged to miss a direction.
HALF_LIFE = 100  # The connections after which earlier ones count half.
RECOVERY_RATIO = 3  # Two-sided connections for each one-sided, to be judged complete again.
REPEAT_SECONDS = 10  # One pair of hosts counts once in this time, so that a flood cannot tip the balance.
MIN_SAMPLES = 10  # With fewer sampled packets, the replies may all have been missed by chance.

MIN_CONNECTION_PACKETS = 3
MAX_SYN_BYTES = 72  # With every usual option, over IPv4.
LONGER_V6_HEADER = 20
ACK_BYTES = 52
BULK_PACKET_BYTES = 600  # A side with packets of this mean size is the one that sends the data.
USUAL_REPLY_BYTES = 500


class UnseenReplies:
    def __init__(self) -> None:
        self.one_direction = False
        self._one_sided = 0.0
        self._two_sided = 0.0

    def observe(self, records: Records) -> None:
        """Counts the established connections that show one side, and those that show both."""
        tcp = (records.proto == TCP) & (records.sampling == 1)
        two_sided = np.count_nonzero(tcp & (records.src_packets > 0) & (records.dst_packets > 1))
        rows = np.flatnonzero(tcp & (records.dst_packets == 0) & (records.src_packets >= MIN_CONNECTION_PACKETS))
        one_sided = 0
        if len(rows):
            lone = records[rows]
            lone = lone[np.where(lone.flags > SYN, _has_handshake_and_data(lone), _has_payload(lone))]
            period = (lone.start.clip(0) // REPEAT_SECONDS).astype(np.uint64)
            one_sided = len(set(mix(address_key("", lone.src) + address_key("", lone.dst), period).tolist()))
        kept = 0.5 ** ((one_sided + two_sided) / HALF_LIFE)
        self._one_sided = self._one_sided * kept + one_sided
        self._two_sided = self._two_sided * kept + two_sided
        if self._one_sided >= max(MIN_ONE_SIDED, self._two_sided):
            self.one_direction = True
        elif self._two_sided > RECOVERY_RATIO * self._one_sided:
            self.one_direction = False

    def estimate(self, records: Records, exempt: np.ndarray) -> None:
        """Gives the flows whose reply went unseen a usual one, in place."""
        lone = (records.dst_packets == 0) & ~exempt
        tcp = records.proto == TCP
        unseen = lone & tcp & ~records.continued & _has_handshake_and_data(records)
        unknown = (records.sampling > 1) & (records.src_packets < MIN_SAMPLES) | self.one_direction
        if (unknown := unknown & lone).any():
            # An attempt that was never accepted shows by itself, since its sender never acknowledged anything.
            accepted = np.where(records.flags > SYN, records.flags & ACK != 0, ~_sized_as_syns(records))
            unseen |= unknown & (~tcp | accepted) & ~addresses.is_group(records.dst)
        rows = np.flatnonzero(unseen)
        if not len(rows):
            return
        packets = records.src_packets[rows]
        records.dst_packets = records.dst_packets.copy()
        records.dst_bytes = records.dst_bytes.copy()
        records.state = records.state.copy()
        records.dst_packets[rows] = packets
        records.dst_bytes[rows] = usual_reply_bytes(packets, records.src_bytes[rows], tcp[rows])
        still_open = tcp[rows] & (records.flags[rows] > SYN) & (records.flags[rows] & FIN == 0)
        records.state[rows] = np.where(still_open, State.OPEN, State.CLOSED)


def usual_reply_bytes(packets: np.ndarray, sent_bytes: np.ndarray, tcp: np.ndarray) -> np.ndarray:
    """An estimate of what came back, in as many packets as were sent."""
    size = sent_bytes / np.maximum(packets, 1)
    tcp_reply_size = np.where(size >= BULK_PACKET_BYTES, ACK_BYTES, USUAL_REPLY_BYTES)
    return np.rint(packets * np.where(tcp, tcp_reply_size, size))


def _has_handshake_and_data(records: Records) -> np.ndarray:
    flags = np.maximum(records.flags, 0)
    established = (flags & (SYN | ACK) == SYN | ACK) & (flags & (PSH | FIN) != 0)
    return established & (records.src_packets >= MIN_CONNECTION_PACKETS)


def _sized_as_syns(records: Records) -> np.ndarray:
    """Repeated SYNs are small, and all of one size unless they are few."""
    same_size = records.src_bytes % np.maximum(records.src_packets, 1) == 0
    return ~_has_payload(records) & (same_size | (records.src_packets <= MIN_CONNECTION_PACKETS))


def _has_payload(records: Records) -> np.ndarray:
    largest_syn = MAX_SYN_BYTES + LONGER_V6_HEADER * ~addresses.is_v4(records.src)
    return records.src_bytes > largest_syn * np.maximum(records.src_packets, 1)
