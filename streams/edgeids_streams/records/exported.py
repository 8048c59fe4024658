"""Records as an exporter wrote them. One may cover a single direction, be reversed, or be part of a long flow."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from edgeids_streams.records import addresses
from edgeids_streams.records.flows import DTYPES, TCP, Flows, State
from edgeids_streams.records.hash_table import address_key, mix

# TCP's flags.
FIN = 1
SYN = 2
RST = 4
PSH = 8
ACK = 16
NO_FLAGS = -1

MAX_COUNT = 1e15
MAX_DURATION = 366 * 86400
EARLIEST_TIME = -86400  # A clock that starts in 1970 has a time zone too.
LATEST_TIME = 4e9  # The year 2096; nothing later is a real time.
VOLUMES = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")

_OPPOSITES = {
    "src": "dst",
    "sport": "dport",
    "src_packets": "dst_packets",
    "src_bytes": "dst_bytes",
    "flags": "dst_flags",
}
# The IP bytes of a TCP reset. IPv4's includes Ethernet's padding.
_RESET_BYTES_V4 = 46
_RESET_BYTES_V6 = 60
_MAX_REFUSED_ATTEMPTS = 3


@dataclass
class Records(Flows):
    """Flows with the TCP flags that each side sent, or NO_FLAGS where the exporter does not say.

    Where the exporter samples one packet in `sampling`, the counts are those of the samples.
    """

    flags: np.ndarray
    dst_flags: np.ndarray
    sampling: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    def __post_init__(self) -> None:
        if len(self.sampling) != len(self):
            self.sampling = np.ones(len(self), np.float32)

    def flows(self) -> Flows:
        return Flows(**{name: vars(self)[name] for name in DTYPES})

    def swapped(self, rows: np.ndarray) -> Self:
        """With source and destination exchanged in the given rows. An ICMP type and code stay in place."""
        selected = np.flatnonzero(rows)
        if not len(selected):
            return self
        changed = {}
        for src_column, dst_column in _OPPOSITES.items():
            at = selected[~self.is_icmp[selected]] if src_column == "sport" else selected
            for target, origin in ((src_column, dst_column), (dst_column, src_column)):
                changed[target] = vars(self)[target].copy()
                changed[target][at] = vars(self)[origin].take(at, axis=0)
        return replace(self, **changed)

    def endpoint_keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Hashes of the source and of the destination, with their ports. Their sum is the same in both directions."""
        has_ports = self.has_ports
        proto = self.proto.astype(np.uint64) << np.uint64(16)
        return (
            mix(address_key("", self.src), proto | self.sport * has_ports),
            mix(address_key("", self.dst), proto | self.dport * has_ports),
        )

    def unfold_icmp_ports(self) -> None:
        """NetFlow holds an ICMP type and code in the destination port."""
        folded = self.is_icmp & (self.sport == 0)
        self.sport = np.where(folded, self.dport >> 8, self.sport)
        self.dport = np.where(folded, self.dport & 0xFF, self.dport)


class InterimRecords(Records):
    """Not yet assembled, from an exporter that may report on a long flow several times."""


class OneWayRecords(InterimRecords):
    """Not yet assembled, from an exporter that reports each direction by itself."""


def implied_state(records: Records) -> np.ndarray:
    """How each flow ended: from its flags, or else from its size."""
    tcp = records.proto == TCP
    has_flags = tcp & (records.flags > 0)
    answer_flags = np.maximum(records.dst_flags, 0)
    all_flags = records.flags | answer_flags
    reset_bytes = np.where(addresses.is_v4(records.src), _RESET_BYTES_V4, _RESET_BYTES_V6)
    sized_as_refusal = (
        (records.dst_bytes <= reset_bytes * records.dst_packets)
        & (records.dst_packets <= records.src_packets)
        & (records.src_packets <= _MAX_REFUSED_ATTEMPTS)
        & (records.src_bytes < 2 * reset_bytes * _MAX_REFUSED_ATTEMPTS)
    )
    refused = np.where(records.dst_flags > 0, answer_flags & (SYN | RST) == RST, tcp & sized_as_refusal)
    cases = {
        State.UNANSWERED: records.dst_packets == 0,
        State.PARTIAL: (records.src_packets == 0) | has_flags & (records.flags & SYN == 0),
        State.REFUSED: refused,
        State.RESET: has_flags & (all_flags & RST != 0),
        State.OPEN: has_flags & (all_flags & FIN == 0),
    }
    return np.select(list(cases.values()), list(map(int, cases)), int(State.CLOSED)).astype(np.uint8)
