"""Makes the flow records of connections, with the packets and bytes that an exporter would count."""

from collections.abc import Callable, Sequence

import numpy as np

from edgeids_streams.records.flows import DTYPES, ICMP, ICMPV6, TCP, UDP, UNLABELLED, Flows, State
from edgeids_trainer.datasets.simulator.draws import Draws, Many

_SYN_TIMES = np.array([0, 1, 3, 7, 15, 31, 63])  # Seconds, of a connection's first SYN and its retries.
_ZEEK_SYN_TIMEOUT = 5
_SEGMENT_BYTES = 1400
_LONGER_V6_HEADER = 20
_ECHO_REQUEST = 8
_ECHO_REQUEST_V6 = 128


class Traffic(Draws):
    """Collects the flows of one site. Each method takes further columns of Flows by name."""

    def __init__(self, seed: int | Sequence[int], span: float, home: np.ndarray | None = None) -> None:
        super().__init__(seed, span, home)
        self.splits_retries = self.chance(0.5)  # As Zeek does, which waits only five seconds for an answer.
        self.parts: list[Flows] = []

    def flows(self) -> Flows:
        return Flows.join([*self.parts, Flows.empty()])

    def add(
        self, times: np.ndarray, src: Many, dst: Many, port: Many, proto: int, label: int = 0, **more: Many
    ) -> None:
        """An attack's first `ambiguous` flows look like harmless ones, so they are left unlabelled."""
        count = len(times)
        ambiguous = more.pop("ambiguous", 3 if label else 0)
        if proto == ICMP:
            more.setdefault("sport", _ECHO_REQUEST_V6 if self.v6 else _ECHO_REQUEST)
        columns = {
            "start": times,
            "src": src,
            "dst": dst,
            "sport": self.ephemeral_ports(count),
            "dport": 0 if proto == ICMP else port,
            "proto": ICMPV6 if proto == ICMP and self.v6 else proto,
            "label": np.where(times.argsort().argsort() < ambiguous, UNLABELLED, label),
            **more,
        }
        for side in ("src", "dst"):
            packets = np.rint(columns.get(f"{side}_packets", 0))
            longer_headers = _LONGER_V6_HEADER * packets if self.v6 else 0
            columns[f"{side}_packets"] = packets
            columns[f"{side}_bytes"] = np.rint(columns.get(f"{side}_bytes", 0) + longer_headers)
        filled = {name: np.empty(count, dtype) for name, dtype in DTYPES.items()}
        for name, column in filled.items():
            column[:] = columns.get(name, 0)
        self.parts.append(Flows(**filled))

    def answered(
        self, times: np.ndarray, src: Many, dst: Many, port: Many, up: Many, down: Many, seconds: Many, **more: Many
    ) -> None:
        """Connections that carry `up` and `down` bytes of data, in so many `turns`."""
        proto = more.pop("proto", TCP)
        turns = more.pop("turns", 1)
        segments_up = np.maximum(np.ceil(up / _SEGMENT_BYTES), turns)
        segments_down = np.maximum(np.ceil(down / _SEGMENT_BYTES), turns)
        sent = segments_up
        received = segments_down
        header = 28
        if proto == TCP:
            acks_per_segment = self.rng.uniform(0.2, 1)
            stray = self.rng.integers(0, 2, len(times)) if self.chance(0.7) else 0
            sent = segments_up + acks_per_segment * segments_down + self.integer(2, 4) + stray
            received = segments_down + acks_per_segment * segments_up + self.integer(1, 3)
            header = self.pick([40, 52, 52])
        more.setdefault("state", State.CLOSED)
        sizes = {"src_bytes": up + header * np.rint(sent), "dst_bytes": down + header * np.rint(received)}
        self.add(
            times, src, dst, port, proto, src_packets=sent, dst_packets=received, duration=seconds, **sizes, **more
        )

    def one_way(
        self, times: np.ndarray, src: Many, dst: Many, port: Many, count: Many, size: Many, seconds: Many, **more: Many
    ) -> None:
        """Flows of `count` packets each, over UDP and unanswered unless further columns say otherwise."""
        packets = np.maximum(count, 1)
        proto = more.pop("proto", UDP)
        self.add(times, src, dst, port, proto, duration=seconds, src_packets=packets, src_bytes=packets * size, **more)

    def failed(self, times: np.ndarray, src: Many, dst: Many, port: Many, tries: int = 0, **more: Many) -> None:
        """TCP connections that time out after so many SYNs, or with no tries, are refused."""
        size = self.pick([40, 44, 48, 52, 60, 60, 64])
        if not tries:
            count = self.pick([1, 1, 1, 3])
            seconds = self.log_uniform(1e-4, 0.2) + (1 if count > 1 else 0)
            reset = {"dst_packets": count, "dst_bytes": 40 * count, "state": State.REFUSED}
            self.one_way(times, src, dst, port, count, size, seconds, proto=TCP, **reset, **more)
            return
        offsets = _SYN_TIMES[:tries] * (self.pick([1, 1, 3]) if tries <= 3 else 1)
        more.setdefault("sport", self.ephemeral_ports(len(times)))
        together = offsets[offsets < _ZEEK_SYN_TIMEOUT] if self.splits_retries else offsets
        seconds = self.vary(together[-1], 0.03, len(times))
        self.one_way(times, src, dst, port, len(together), size, seconds, proto=TCP, **more)
        for offset in offsets[len(together) :]:
            late = times + self.vary(offset, 0.02, len(times))
            self.one_way(late, src, dst, port, 1, size, 0, proto=TCP, **more)

    def lost(self, times: np.ndarray, src: Many, dst: Many, port: Many, proto: int, **more: Many) -> None:
        """Attempts over any protocol that get no answer."""
        if proto == TCP:
            self.failed(times, src, dst, port, self.integer(1, 5), **more)
            return
        tries = self.pick([1, 1, 2, 3])
        seconds = (tries - 1) * self.log_uniform(0.1, 10)
        self.one_way(times, src, dst, port, tries, self.log_uniform(50, 200), seconds, proto=proto, **more)


Activity = Callable[[Traffic, np.ndarray], None]  # Adds what one host does to the site's traffic.
