"""Records as an exporter wrote them: perhaps one-way, turned about, or a part of a long flow."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from edgeids_streams.records import addresses
from edgeids_streams.records.flows import DTYPES, ICMP, TCP, Flows, State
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
LATEST_TIME = 4e9  # The year 2096; nothing later is a real time.
SIDES = {
    "src": "dst",
    "sport": "dport",
    "src_packets": "dst_packets",
    "src_bytes": "dst_bytes",
    "flags": "dst_flags",
}
_EPHEMERAL = 32768
# Services above the reserved ports whose replies are common on small networks.
_HIGH_SERVICES = (1194, 1812, 1883, 1900, 3478, 3702, 4500, 5060, 5353, 5355, 5683, 5684, 8080, 8883)
_SERVES = np.arange(65536) < 1024
_SERVES[[*_HIGH_SERVICES]] = True


@dataclass
class Records(Flows):
    """Flows with the TCP flags that each side sent, or NO_FLAGS where the exporter does not say."""

    flags: np.ndarray
    dst_flags: np.ndarray

    def flows(self) -> Flows:
        return Flows(**{name: vars(self)[name] for name in DTYPES})

    def turned(self, rows: np.ndarray) -> Self:
        """With the two sides swapped in the given rows."""
        at = np.flatnonzero(rows)
        if not len(at):
            return self
        changed = {}
        for one, other in SIDES.items():
            where = at[~self.is_icmp[at]] if one == "sport" else at
            for target, origin in ((one, other), (other, one)):
                changed[target] = vars(self)[target].copy()
                changed[target][where] = vars(self)[origin].take(where, axis=0)
        return replace(self, **changed)

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """A hash for each end. Their sum names the conversation from either side."""
        ported, proto = self.has_ports, self.proto.astype(np.uint64) << np.uint64(16)
        return (
            mix(address_key("", self.src), proto | self.sport * ported),
            mix(address_key("", self.dst), proto | self.dport * ported),
        )

    def unfold_icmp_ports(self) -> None:
        """NetFlow holds an ICMP type and code in the destination port."""
        icmp = self.is_icmp & (self.sport == 0)
        self.sport = np.where(icmp, self.dport >> 8, self.sport)
        self.dport = np.where(icmp, self.dport & 0xFF, self.dport)

    def translate(self, address: np.ndarray, port: np.ndarray) -> None:
        """Takes the destination after NAT, which with the source before it gives the inside addresses."""
        unset = (address[:, 0] == np.uint64(2**64 - 1)) | (address[:, 1] >> np.uint64(32) == 0)
        self.dst = np.where(unset[:, None], self.dst, address)
        self.dport = np.where(unset | (port == 0) | ~self.has_ports, self.dport, port)

    def initiative(self) -> np.ndarray:
        """Positive where the source seems to have begun the flow, negative where the destination did.

        TCP flags and ICMP types give 2, ports 1.
        """
        by_ports = _SERVES[self.dport].view(np.int8) - _SERVES[self.sport].view(np.int8)
        acknowledged = (self.proto == TCP) & (self.flags != NO_FLAGS) & (self.flags & ACK != 0)
        by_range = (self.sport >= _EPHEMERAL).view(np.int8) - (self.dport >= _EPHEMERAL).view(np.int8)
        by_ports = np.where((by_ports == 0) & acknowledged, by_range, by_ports) * self.has_ports
        by_flags = (_opens(self.flags) - _opens(self.dst_flags)).clip(-1, 1) * (self.proto == TCP)
        reply = np.where(self.proto == ICMP, np.isin(self.sport, (0, 14, 18)), self.sport == 129)
        by_flags -= self.is_icmp & reply & (self.dst_packets == 0) & (self.flags != NO_FLAGS)
        return np.where(by_flags != 0, 2 * by_flags, by_ports)


def _opens(flags: np.ndarray) -> np.ndarray:
    """1 for a side that sent SYN and no ACK, -1 for one that only refused or only accepted."""
    asked = flags & (SYN | ACK) == SYN
    refused = (flags & (SYN | FIN | RST) == RST) & (flags & PSH == 0)
    return asked.view(np.int8) - refused.view(np.int8)


def implied_state(records: Records) -> np.ndarray:
    """How each flow ended: from its flags, or else from its size."""
    tcp = records.proto == TCP
    flagged = tcp & (records.flags != NO_FLAGS) & (records.flags != 0)
    answer = np.maximum(records.dst_flags, 0)
    both = records.flags | answer
    bare = np.where(addresses.is_v4(records.src), 46, 60)  # A reset with Ethernet's padding.
    only_resets = (records.dst_bytes <= bare * records.dst_packets) & (records.src_packets <= 3)
    only_resets &= (records.dst_packets <= records.src_packets) & (records.src_bytes < 2 * bare * 3)
    refused = np.where(records.dst_flags > 0, answer & (SYN | RST) == RST, tcp & only_resets)
    cases = {
        State.UNANSWERED: records.dst_packets == 0,
        State.PARTIAL: flagged & (records.flags & SYN == 0),
        State.REFUSED: refused,
        State.RESET: flagged & (both & RST != 0),
        State.OPEN: flagged & (both & FIN == 0),
    }
    return np.select(list(cases.values()), list(map(int, cases)), int(State.CLOSED)).astype(np.uint8)
