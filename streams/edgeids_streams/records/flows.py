"""The flow batch: the columns that every reader fills, with one meaning."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from edgeids_streams.records.addresses import ADDRESS
from edgeids_streams.records.columns import ColumnBatch

# IANA's protocol numbers.
ICMP = 1
TCP = 6
UDP = 17
ICMPV6 = 58
SCTP = 132
PROTOCOL_NAMES = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", ICMPV6: "IPv6-ICMP", SCTP: "SCTP"}
PORT_PROTOCOLS = (TCP, UDP, SCTP)

BENIGN = "benign"
FLOW_CLASSES = (BENIGN, "scan", "flood", "brute-force", "command-and-control")
UNLABELLED = -1
SOME_ATTACK = len(FLOW_CLASSES)  # Labelled malicious, with no class of ours.


class State(IntEnum):
    """How a connection ended."""

    UNANSWERED = 0
    REFUSED = 1
    OPEN = 2
    CLOSED = 3
    RESET = 4
    PARTIAL = 5  # Its handshake was not seen.


DTYPES: dict[str, Any] = {
    "start": np.float64,
    "duration": np.float64,
    "src": ADDRESS,
    "dst": ADDRESS,
    "sport": np.uint16,
    "dport": np.uint16,
    "proto": np.uint8,
    "src_packets": np.float64,
    "dst_packets": np.float64,
    "src_bytes": np.float64,
    "dst_bytes": np.float64,
    "state": np.uint8,
    "continued": np.bool_,
    "label": np.int8,
}


@dataclass
class Flows(ColumnBatch):
    """Two-way flows as columns. `src` began the flow, bytes are IP bytes, and times are in seconds.

    For ICMP, `sport` is the type and `dport` the code. A `continued` row reports again, with its totals
    so far, on a flow that an earlier row began.
    """

    start: np.ndarray
    duration: np.ndarray
    src: np.ndarray
    dst: np.ndarray
    sport: np.ndarray
    dport: np.ndarray
    proto: np.ndarray
    src_packets: np.ndarray
    dst_packets: np.ndarray
    src_bytes: np.ndarray
    dst_bytes: np.ndarray
    state: np.ndarray
    continued: np.ndarray
    label: np.ndarray

    @classmethod
    def empty(cls) -> "Flows":
        return Flows(**{name: np.empty(0, dtype) for name, dtype in DTYPES.items()})

    def __len__(self) -> int:
        return len(self.start)

    @property
    def end(self) -> np.ndarray:
        return self.start + self.duration

    @property
    def is_icmp(self) -> np.ndarray:
        return (self.proto == ICMP) | (self.proto == ICMPV6)

    @property
    def has_ports(self) -> np.ndarray:
        return (self.proto == TCP) | (self.proto == UDP) | (self.proto == SCTP)

    @property
    def protocol_and_port(self) -> np.ndarray:
        """The protocol and the destination port as one uint32 key. The port is 0 for a protocol that has none."""
        return self.proto.astype(np.uint32) << 16 | self.dport * self.has_ports

    @property
    def failed(self) -> np.ndarray:
        return (self.dst_packets == 0) | (self.state == State.REFUSED.value)


def split_protocol_and_port(key: int) -> tuple[int, int]:
    """The two parts of a `Flows.protocol_and_port` key."""
    return key >> 16, key & 0xFFFF
