"""What an incident's flows add up to, in bounded memory: whom they went to, on which ports, and how many."""

from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_agent.incidents.snapshots import read_snapshot
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.records.hash_table import mix

MAX_EXACT_VALUES = 64
VALUES_KEPT = 16  # The commonest, once there are more than that.
SKETCH_SIZE = 256  # The estimate's standard error is about 6%.
_HASH_RANGE = 1 << 32


class Tally(msgspec.Struct):
    """How often each value came. Values are big-endian bytes, in whole 64-bit words."""

    counts: dict[bytes, int] = {}
    # Of all values that came before the last compression: the smallest hashes, and the lowest and highest value.
    sketch: bytes = b""
    bounds: tuple[bytes, ...] = ()

    def __post_init__(self) -> None:
        self.counts = Counter(self.counts)

    def add(self, values: list[bytes]) -> None:
        self.counts.update(values)  # type: ignore[arg-type]

    def compress_if_large(self) -> None:
        if len(self.counts) > MAX_EXACT_VALUES:
            self.sketch = self._smallest_hashes().tobytes()
            self.bounds = (min(*self.counts, *self.bounds), max(*self.counts, *self.bounds))
            self.counts = Counter({value: self.counts[value] for value in self.commonest(VALUES_KEPT)})

    def commonest(self, count: int) -> list[bytes]:
        return sorted(self.counts, key=self.counts.__getitem__, reverse=True)[:count]

    @property
    def is_complete(self) -> bool:
        return not self.sketch

    def distinct(self) -> tuple[int, bool]:
        """How many different values came, and whether that is exact. The sketch is "k minimum values"."""
        if self.is_complete:
            return len(self.counts), True
        hashes = self._smallest_hashes()
        if len(hashes) < SKETCH_SIZE:
            return len(hashes), True
        return round((SKETCH_SIZE - 1) * _HASH_RANGE / (int(hashes[-1]) + 1)), False

    def known_values(self) -> list[bytes]:
        return [*self.counts, *self.bounds]

    def _smallest_hashes(self) -> np.ndarray:
        words = np.frombuffer(b"".join(self.counts), ">u8").astype(np.uint64).reshape(len(self.counts), -1)
        hashes = (mix(np.uint64(1), *words.T, words[:, -1]) >> np.uint64(32)).astype("<u4")
        merged = np.sort(np.concatenate([np.frombuffer(self.sketch, "<u4"), hashes]))
        return merged[np.concatenate([[True], merged[1:] != merged[:-1]])][:SKETCH_SIZE].astype("<u4")


class Addition(NamedTuple):
    """Some flows of one batch, in order. A peer is a target, or in an incident about a victim, a source."""

    peers: list[bytes]
    ports: list[bytes]
    snapshots: np.ndarray
    repeated_peers: list[bytes]  # Those of the rows that only report again on a long flow.
    failed: int
    packets: int  # Of the first reports.
    size_bytes: int
    largest_packets: int  # Of any one report.
    largest_bytes: int
    window_hosts: int  # The highest `sweep_hosts_hour`,
    window_ports: int  # and `pair_ports_hour`.


class Summary(msgspec.Struct, kw_only=True):
    """It covers the flow that opened the incident and all later ones."""

    earlier_flows: int = 0  # Flagged flows that led up to it.
    # Whether the host windows held nothing else when it opened. Their counts are then the incident's, and
    # include its flows that were not flagged.
    owns_windows: bool = False
    peers: Tally = msgspec.field(default_factory=Tally)
    ports: Tally = msgspec.field(default_factory=Tally)
    example: bytes = b""  # A snapshot of the latest flow to the main peer.
    reports: int = 0
    flows: int = 0
    failed: int = 0
    packets: int = 0
    size_bytes: int = 0
    window_hosts: int = 0
    window_ports: int = 0

    def add(self, addition: Addition) -> None:
        self.peers.add(addition.peers)
        self.ports.add(addition.ports)
        for peer in addition.repeated_peers:
            self.peers.counts[peer] -= 1
        row = self._best_example(addition)
        if row is not None:
            self.example = addition.snapshots[row].tobytes()
        self.peers.compress_if_large()
        self.ports.compress_if_large()
        self.reports += len(addition.peers)
        self.flows += len(addition.peers) - len(addition.repeated_peers)
        self.failed += addition.failed
        self.packets = max(self.packets + addition.packets, addition.largest_packets)
        self.size_bytes = max(self.size_bytes + addition.size_bytes, addition.largest_bytes)
        self.window_hosts = max(self.window_hosts, addition.window_hosts)
        self.window_ports = max(self.window_ports, addition.window_ports)

    def read_example(self) -> tuple[ExampleFlow, list[float]]:
        return read_snapshot(self.example)

    def copy(self) -> "Summary":
        peers = msgspec.structs.replace(self.peers, counts=Counter(self.peers.counts))
        ports = msgspec.structs.replace(self.ports, counts=Counter(self.ports.counts))
        return msgspec.structs.replace(self, peers=peers, ports=ports)

    def _best_example(self, addition: Addition) -> int | None:
        """The last of these rows that has a main peer, and if possible a main port as well."""
        peers = self.peers.counts
        ports = self.ports.counts
        most_to_peer = max(peers.values())
        most_to_port = max(ports.values())
        fallback = None
        for row in reversed(range(len(addition.peers))):
            if peers[addition.peers[row]] == most_to_peer:
                if ports[addition.ports[row]] == most_to_port:
                    return row
                fallback = row if fallback is None else fallback
        return fallback


def port_words(protocol_and_port: np.ndarray) -> np.ndarray:
    """A row for each port, whose bytes are its value in a tally."""
    return protocol_and_port.astype(">u8").view(np.uint64)[:, None]


def port_key(value: bytes) -> int:
    """The protocol-and-port key in a value of a tally of ports."""
    return int.from_bytes(value, "big")
