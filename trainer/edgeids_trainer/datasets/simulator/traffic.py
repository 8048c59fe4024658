"""The simulator's workbench: random draws, addresses, and connections as an exporter would count them."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from edgeids_streams.records import addresses
from edgeids_streams.records.flows import DTYPES, ICMP, ICMPV6, TCP, UDP, UNLABELLED, Flows, State

T = TypeVar("T")
Many = Any  # One value, or one for each connection.

_SYN_TIMES = np.array([0, 1, 3, 7, 15, 31, 63])


class Traffic:
    """Collects the flows of one site over `span` seconds."""

    def __init__(self, seed: int | Sequence[int], span: float, home: np.ndarray | None = None) -> None:
        self.rng, self.span = np.random.default_rng(seed), span
        self.v6 = self.chance(0.1) if home is None else not addresses.is_v4(home[None])[0]
        if home is None:
            home = addresses.column(["fd00:1:2::1" if self.v6 else f"10.{self.whole(0, 255)}.0.1"])[0]
        self._home = home
        self.splits_retries = self.chance(0.5)  # As Zeek does, which waits only five seconds for an answer.
        self.parts: list[Flows] = []

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def whole(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.whole(0, len(choices) - 1)]

    def log(self, low: float, high: float, count: int | None = None) -> Any:
        """Evenly spread over orders of magnitude."""
        return np.exp(self.rng.uniform(np.log(low), np.log(high), count))

    def vary(self, usual: Many, spread: float, count: int) -> np.ndarray:
        return np.asarray(usual * self.rng.lognormal(0, spread, count))

    def moment(self, early: float = 0.3) -> float:
        return self.rng.uniform(0, 120) if self.chance(early) else self.rng.uniform(0, 0.85 * self.span)

    def every(self, gap: float, jitter: float = 0.02, start: float | None = None, most: int = 600) -> np.ndarray:
        start = self.rng.uniform(0, min(gap, self.span)) if start is None else start
        count = int(np.clip((self.span - start) / gap, 1, most))
        return start + np.concatenate([[0], self.vary(gap, jitter, count - 1).cumsum()])

    def burst(self, start: float, count: int, gap: float) -> np.ndarray:
        return start + self.rng.exponential(gap, count).cumsum()

    def lan(self, count: int = 1) -> np.ndarray:
        """Different addresses on the site's own network."""
        found = np.tile(addresses.octets(self._home), (count, 1))
        numbers = self.rng.permutation(max(count, 500))[:count]
        found[:, 14] += (numbers // 250 + 1).astype(np.uint8) * np.uint8(numbers.max() >= 250)
        found[:, 15] = numbers % 250 + 2
        return found.view("<u8")

    def wan(self, count: int = 1, block: bool = False) -> np.ndarray:
        octets = self.rng.integers(1, 255, (count, 16 if self.v6 else 4), np.uint8)
        octets[:, 0] = 0x2A if self.v6 else self.rng.integers(11, 126, count)
        if block:
            octets[:, :-2] = octets[0, :-2]
            octets[:, -2], octets[:, -1] = np.divmod(np.arange(count), 254)
        return addresses.from_octets(octets)

    def group(self) -> np.ndarray:
        return addresses.column(["ff02::fb" if self.v6 else self.pick(["224.0.0.251", "255.255.255.255"])])

    def some(self, choices: np.ndarray, count: int) -> np.ndarray:
        return choices[self.rng.integers(0, len(choices), count)]

    def odd_port(self) -> int:
        return self.whole(1024, 65000) if self.chance(0.88) else self.whole(2, 1023)

    def add(self, times: np.ndarray, src: Many, dst: Many, port: Many, proto: int, label: int = 0, **own: Many) -> None:
        """An attack's first `unclear` flows look like any others, so they are left unlabelled."""
        count, unclear = len(times), own.pop("unclear", 3)
        if proto == ICMP:
            own.setdefault("sport", 128 if self.v6 else 8)
        columns = {
            "start": times,
            "src": src,
            "dst": dst,
            "sport": self.rng.integers(32768, 61000, count),
            "dport": 0 if proto == ICMP else port,
            "proto": ICMPV6 if proto == ICMP and self.v6 else proto,
            "label": np.where(times.argsort().argsort() < unclear * bool(label), UNLABELLED, label),
            **dict.fromkeys(("duration", "dst_packets", "dst_bytes", "continued", "state"), 0),
            **own,
        }
        for side in ("src", "dst"):
            columns[f"{side}_packets"] = np.rint(columns[f"{side}_packets"])
            columns[f"{side}_bytes"] = np.rint(columns[f"{side}_bytes"] + 20 * self.v6 * columns[f"{side}_packets"])
        filled = {name: np.empty(count, dtype) for name, dtype in DTYPES.items()}
        for name, column in filled.items():
            column[:] = columns[name]
        self.parts.append(Flows(**filled))

    def talk(
        self,
        times: np.ndarray,
        src: Many,
        dst: Many,
        port: Many,
        up: Many,
        down: Many,
        seconds: Many,
        **more: Many,
    ) -> None:
        """Answered connections that carry `up` and `down` bytes of data, in so many `turns`."""
        proto, turns = more.pop("proto", TCP), more.pop("turns", 1)
        sent, received = np.maximum(np.ceil(up / 1400), turns), np.maximum(np.ceil(down / 1400), turns)
        if proto == TCP:
            acks, extra = self.rng.uniform(0.2, 1), self.rng.integers(0, 2, len(times)) * self.chance(0.7)
            sent, received = (
                sent + acks * received + self.whole(2, 4) + extra,
                received + acks * sent + self.whole(1, 3),
            )
        header = self.pick([40, 52, 52]) if proto == TCP else 28
        sizes = {"src_bytes": up + header * np.rint(sent), "dst_bytes": down + header * np.rint(received)}
        counts = {"src_packets": sent, "dst_packets": received, "duration": seconds, "state": State.CLOSED}
        self.add(times, src, dst, port, proto, **sizes, **counts, **more)

    def send(
        self,
        times: np.ndarray,
        src: Many,
        dst: Many,
        port: Many,
        packets: Many,
        size: Many,
        seconds: Many,
        **more: Many,
    ) -> None:
        """Packets that get no answer."""
        counts = {"src_packets": np.maximum(packets, 1), "src_bytes": np.maximum(packets, 1) * size}
        self.add(times, src, dst, port, more.pop("proto", UDP), duration=seconds, **counts, **more)

    def fail(self, times: np.ndarray, src: Many, dst: Many, port: Many, tries: int = 0, **more: Many) -> None:
        """TCP connections that time out after so many SYNs, or with no tries, are refused."""
        size = self.pick([40, 44, 48, 52, 60, 60, 64])
        if not tries:
            count, seconds = self.pick([1, 1, 1, 3]), self.log(1e-4, 0.2)
            reset = {"dst_packets": count, "dst_bytes": 40 * count, "state": State.REFUSED}
            self.send(times, src, dst, port, count, size, seconds + (count > 1), proto=TCP, **reset, **more)
            return
        offsets = _SYN_TIMES[:tries] * (self.pick([1, 1, 3]) if tries <= 3 else 1)
        more.setdefault("sport", self.rng.integers(32768, 61000, len(times)))
        together = offsets[offsets < 5] if self.splits_retries else offsets
        seconds = self.vary(together[-1], 0.03, len(times))
        self.send(times, src, dst, port, len(together), size, seconds, proto=TCP, **more)
        for offset in offsets[len(together) :]:
            late = times + self.vary(offset, 0.02, len(times))
            self.send(late, src, dst, port, 1, size, 0, proto=TCP, **more | {"unclear": 1})
