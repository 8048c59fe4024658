"""Keeps the latest answered TCP connections of each client to each service, and says when one is due a score."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from edgeids_agent.detectors.companion import Host
from edgeids_agent.detectors.fair_cache import FairCache
from edgeids_agent.devices.site import Usage
from edgeids_models.features.beacons import CHECKPOINTS, MIN_HELD_SECONDS, WINDOW, Connections, ports_in
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import TCP, Flows, State
from edgeids_streams.records.hash_table import address_key, mix, stable_order

MAX_CONVERSATIONS = 10_000
_COUNTED_HOSTS = 64
_TCP_HEADERS = 52  # With timestamps, over IPv4.
_IPV6_EXTRA = 20
_HELD_STEP = 4  # A held connection is scored again when it has lasted so many times as long.
_CONNECTION = np.dtype([("start", "<f8"), ("duration", "<f4"), ("sent", "<f4"), ("received", "<f4")])
_NO_CONNECTION = np.full(1, np.nan, _CONNECTION).tobytes()
_HISTORY_BYTES = WINDOW * _CONNECTION.itemsize

# Polling is what a LAN is for, and most devices hold a connection to the web. Neither says anything by itself.
_WATCHED_NEARBY = ports_in("port_http", "port_https", "port_other_web", "port_attack_tool")
_NEVER_HELD = ports_in("port_http", "port_https", "port_service")


class Conversation(Struct, array_like=True, gc=False):
    first_start: float
    connections: int = 0
    history: bytes = b""  # The latest connections, packed.
    next_held_seconds: float = MIN_HELD_SECONDS
    name: str = ""  # Kept here too, since a busy device's names are soon replaced.
    score: float = 0.0  # At its last checkpoint.
    incident_key: int = 0  # While it is flagged.
    reported: int = 0  # How many of its connections that incident has counted.


class Checkpoint(NamedTuple):
    """A conversation as it stood after one row of the batch."""

    row: int
    conversation: Conversation
    connections: int
    history: bytes
    is_held: bool = False


class Progress(NamedTuple):
    checkpoints: list[Checkpoint]  # In the order of their rows.
    last_rows: list[tuple[Conversation, int]]  # Of those that were flagged, or reached a checkpoint.


def in_same_range(flows: Flows) -> np.ndarray:
    """Both ends are in one /8, as in each private range; for IPv6, in one /48."""
    src = addresses.octets(flows.src)
    dst = addresses.octets(flows.dst)
    same_site = (flows.src[:, 0] ^ flows.dst[:, 0]) << np.uint64(16) == 0
    return np.where(addresses.is_v4(flows.src), src[:, 12] == dst[:, 12], same_site)


def is_watched(flows: Flows, usage: Usage) -> np.ndarray:
    """Whether each flow could be a local host's call home."""
    answered = (flows.proto == TCP) & (flows.dst_packets > 0) & (flows.state != State.REFUSED.value)
    return np.asarray(answered & (~usage.dst_local | usage.src_local & _WATCHED_NEARBY.holds(flows.dport)))


def service_keys(flows: Flows) -> np.ndarray:
    return mix(address_key("", flows.dst), flows.dport.astype(np.uint64))


def unpack(checkpoints: list[Checkpoint]) -> Connections:
    padding = _NO_CONNECTION * WINDOW
    packed = b"".join((padding + checkpoint.history)[-_HISTORY_BYTES:] for checkpoint in checkpoints)
    records = np.frombuffer(packed, _CONNECTION).reshape(len(checkpoints), WINDOW)
    return Connections(*(records[name] for name in Connections._fields))


def _packed(flows: Flows) -> np.ndarray:
    headers = _TCP_HEADERS + _IPV6_EXTRA * ~addresses.is_v4(flows.src)
    records = np.empty(len(flows), _CONNECTION)
    records["start"] = flows.start
    records["duration"] = flows.duration
    records["sent"] = np.maximum(flows.src_bytes - headers * flows.src_packets, 0)
    records["received"] = np.maximum(flows.dst_bytes - headers * flows.dst_packets, 0)
    return records


def _next_checkpoint(connections: int) -> int:
    if connections < CHECKPOINTS[-1]:
        return CHECKPOINTS[bisect_right(CHECKPOINTS, connections)]
    return connections - connections % CHECKPOINTS[-1] + CHECKPOINTS[-1]


class Conversations:
    def __init__(self) -> None:
        self.cache: FairCache[Host, int, Conversation] = FairCache(MAX_CONVERSATIONS)

    def add(self, flows: Flows, gateway: str) -> Progress:
        keys = service_keys(flows)
        records = _packed(flows)
        progress = Progress([], [])
        self._add_new(flows, gateway, keys, records, progress)
        self._add_held(flows, gateway, keys, records, progress)
        progress.checkpoints.sort(key=lambda checkpoint: checkpoint.row)
        return progress

    def clients_of(self, gateway: str, service_key: int) -> int:
        """How many of the hosts that were last active have a conversation with this service."""
        return sum(owner[0] == gateway for owner in self.cache.owners_of(service_key, _COUNTED_HOSTS))

    def _add_new(self, flows: Flows, gateway: str, keys: np.ndarray, records: np.ndarray, progress: Progress) -> None:
        """Takes one Python step for each conversation, however many connections it has in the batch."""
        # Zeek cuts a quiet connection into pieces with no handshake, whose rhythm is only that of keep-alives.
        rows = np.flatnonzero(~flows.continued & (flows.state != State.PARTIAL.value))
        if not len(rows):
            return
        conversation_keys = mix(keys, flows.src[:, 0], flows.src[:, 1])
        rows = rows[stable_order(conversation_keys[rows])]
        ordered_keys = conversation_keys[rows]
        begins = np.flatnonzero(np.concatenate([[True], ordered_keys[1:] != ordered_keys[:-1]]))
        first_rows = rows[begins]
        packed = records.take(rows).tobytes()
        size = _CONNECTION.itemsize
        groups = zip(
            addresses.packed(flows.src.take(first_rows, axis=0)),
            keys[first_rows].tolist(),
            flows.start[first_rows].tolist(),
            begins.tolist(),
            [*begins[1:].tolist(), len(rows)],
            strict=True,
        )
        for client, key, start, begin, end in groups:
            host = (gateway, client)
            conversation = self.cache.get(host, key) or self.cache.add(host, key, Conversation(start))
            before = conversation.connections
            history = conversation.history + packed[begin * size : end * size]
            conversation.connections += end - begin
            conversation.history = history[-_HISTORY_BYTES:]
            if conversation.connections < CHECKPOINTS[0] and not conversation.incident_key:
                continue
            due = _next_checkpoint(before)
            if conversation.incident_key or due <= conversation.connections:
                progress.last_rows.append((conversation, int(rows[end - 1])))
            while due <= conversation.connections:
                stop = len(history) - (conversation.connections - due) * size
                window = history[max(stop - _HISTORY_BYTES, 0) : stop]
                progress.checkpoints.append(Checkpoint(int(rows[begin + due - before - 1]), conversation, due, window))
                due = _next_checkpoint(due)

    def _add_held(self, flows: Flows, gateway: str, keys: np.ndarray, records: np.ndarray, progress: Progress) -> None:
        held = (flows.duration >= MIN_HELD_SECONDS) & ~_NEVER_HELD.holds(flows.dport)
        for row in np.flatnonzero(held).tolist():
            host = (gateway, flows.src[row].tobytes())
            key = int(keys[row])
            conversation = self.cache.get(host, key) or self.cache.add(host, key, Conversation(float(flows.start[row])))
            seconds = float(flows.duration[row])
            if seconds >= conversation.next_held_seconds:
                steps = math.floor(math.log(seconds / MIN_HELD_SECONDS, _HELD_STEP)) + 1
                conversation.next_held_seconds = MIN_HELD_SECONDS * _HELD_STEP**steps
                progress.checkpoints.append(Checkpoint(row, conversation, 1, records[row].tobytes(), is_held=True))
            elif conversation.incident_key:
                progress.last_rows.append((conversation, row))
