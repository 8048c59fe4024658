"""Works out whose network the flows are from, where they have no local end: a cloud host's, or a campus's.

A sensor sees only its own network's traffic, so that network is at one end of nearly every conversation.
"""

import ipaddress
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import log

MAX_FLOWS_WATCHED = 50_000  # Of each gateway.
MAX_PAIRS = 4096
MIN_PEERS = 16  # A network of ours talks to at least so many others. Between two hosts there is no telling.
MIN_FOREIGN_SHARE = 0.8  # Of one IP version's pairs. With fewer, the local networks are right already.
MIN_COVERAGE = 0.9
MAX_NETWORKS = 3  # Of each IP version, from one gateway.
MAX_FOUND = 64
_PREFIXES = {True: (32, 24, 16), False: (128, 64, 48, 32)}  # For IPv4 and for IPv6, the narrowest first.

Pair = tuple[bytes, bytes]


@dataclass
class _Sample:
    """Pairs of hosts that have answered each other. A forged source gets no answer."""

    flows: int = 0
    pairs: dict[Pair, bool] = field(default_factory=dict)  # Whether neither end is local.
    foreign_when_tried: int = 0


class HomeNetwork:
    """It adds what it finds to `local`."""

    def __init__(self, local: Networks) -> None:
        self._local = local
        self._samples: dict[str, _Sample] = {}
        self.found: list[str] = []

    def observe(self, flows: Flows, gateway: str) -> None:
        sample = self._samples.setdefault(gateway, _Sample())
        if sample.flows >= MAX_FLOWS_WATCHED or len(self.found) >= MAX_FOUND:
            sample.pairs.clear()
            return
        sample.flows += len(flows)
        self._add_pairs(sample, flows, np.flatnonzero((flows.src_packets > 0) & (flows.dst_packets > 0)))
        foreign = sum(sample.pairs.values())
        if foreign >= max(MIN_PEERS, sample.foreign_when_tried * 5 // 4 + 1):
            sample.foreign_when_tried = foreign
            for is_v4 in _PREFIXES:
                self._decide(sample, is_v4)
        if len(sample.pairs) >= MAX_PAIRS:
            sample.flows = MAX_FLOWS_WATCHED

    def adopt(self, networks: list[str]) -> None:
        self.found += networks
        self._local.extend(networks)
        if networks:
            log.info(
                "the flows seem to come from the network of %s, which now counts as local; --local says otherwise",
                " and ".join(networks),
            )

    def _add_pairs(self, sample: _Sample, flows: Flows, rows: np.ndarray) -> None:
        ends = (addresses.packed(column.take(rows, axis=0)) for column in (flows.src, flows.dst))
        new = [pair for pair in dict.fromkeys(zip(*ends, strict=True)) if pair not in sample.pairs]
        if new := new[: MAX_PAIRS - len(sample.pairs)]:
            local = self._local.holds(np.frombuffer(b"".join(map(b"".join, new)), addresses.ADDRESS))
            sample.pairs.update(zip(new, (~(local[::2] | local[1::2])).tolist(), strict=True))

    def _decide(self, sample: _Sample, is_v4: bool) -> None:
        pairs = [pair for pair in sample.pairs if pair[0].startswith(addresses.V4_PREFIX) == is_v4]
        foreign = [pair for pair in pairs if sample.pairs[pair]]
        if len(foreign) <= MIN_FOREIGN_SHARE * len(pairs):
            return
        for prefix in _PREFIXES[is_v4]:
            if covering := _covering(foreign, (prefix + 96 * is_v4) // 8):
                starts = (addresses.unpack(start.ljust(16, b"\0")) for start in covering)
                self.adopt([str(ipaddress.ip_network((start, prefix))) for start in starts])
                sample.pairs.update(dict.fromkeys(foreign, False))
                sample.foreign_when_tried = 0
                return


def _covering(pairs: list[Pair], length: int) -> list[bytes]:
    """A few prefixes of that many bytes that together are at one end of nearly all pairs, or none."""
    left = [(src[:length], dst[:length]) for src, dst in pairs]
    chosen: list[bytes] = []
    while len(left) > (1 - MIN_COVERAGE) * len(pairs):
        if len(chosen) == MAX_NETWORKS:
            return []
        peers = Counter(end for link in set(map(frozenset, left)) for end in link)
        best = max(peers, key=lambda end: (peers[end], end))
        if peers[best] < MIN_PEERS:
            return []
        chosen.append(best)
        left = [link for link in left if best not in link]
    return chosen
