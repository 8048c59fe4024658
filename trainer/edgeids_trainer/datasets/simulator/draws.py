"""The simulator's random draws: numbers, times, addresses and ports."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from edgeids_streams.records import addresses

T = TypeVar("T")
Many = Any  # One value, or one for each connection.

HOSTS_PER_SUBNET = 250


class Draws:
    """Draws for one site, which is seen for `span` seconds. `home` is any address on its network."""

    def __init__(self, seed: int | Sequence[int], span: float, home: np.ndarray | None = None) -> None:
        self.rng = np.random.default_rng(seed)
        self.span = span
        self.v6 = self.chance(0.1) if home is None else not addresses.is_v4(home[None])[0]
        if home is None:
            home = addresses.column(["fd00:1:2::1" if self.v6 else f"10.{self.integer(0, 255)}.0.1"])[0]
        self._home = home

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def mask(self, count: int, probability: float) -> np.ndarray:
        return self.rng.random(count) < probability

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        return int(self.rng.integers(low, high + 1))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.integer(0, len(choices) - 1)]

    def sample(self, choices: np.ndarray, count: int) -> np.ndarray:
        return choices[self.rng.integers(0, len(choices), count)]

    def log_uniform(self, low: float, high: float, count: int | None = None) -> Any:
        """Evenly spread over orders of magnitude."""
        return np.exp(self.rng.uniform(np.log(low), np.log(high), count))

    def vary(self, median: Many, spread: float, count: int) -> np.ndarray:
        """Log-normal values around the median."""
        return np.asarray(median * self.rng.lognormal(0, spread, count))

    def sizes(self, count: int, spread: float, *ranges: tuple[float, float]) -> list[np.ndarray]:
        """For each range, values that vary around one median from that range."""
        return [self.vary(self.log_uniform(low, high), spread, count) for low, high in ranges]

    def moment(self, early: float = 0.3) -> float:
        """A start time. With the probability `early` it is in the first two minutes, when the windows are empty."""
        return self.rng.uniform(0, 120) if self.chance(early) else self.rng.uniform(0, 0.85 * self.span)

    def every(self, gap: float, jitter: float = 0.02, start: float | None = None, limit: int = 600) -> np.ndarray:
        """Periodic times until the span ends, and at most `limit` of them."""
        start = self.rng.uniform(0, min(gap, self.span)) if start is None else start
        count = int(np.clip((self.span - start) / gap, 1, limit))
        return start + np.concatenate([[0], self.vary(gap, jitter, count - 1).cumsum()])

    def burst(self, start: float, count: int, gap: float) -> np.ndarray:
        """The times of a Poisson process with this mean gap."""
        return start + self.rng.exponential(gap, count).cumsum()

    def episode(self, count: int, gap: float) -> np.ndarray:
        """The times of an activity that starts at some moment, either periodic or not."""
        start = self.moment()
        times = self.burst(start, count, gap) if self.chance(0.6) else self.every(gap, 0.1, start, count)
        return times[times < max(self.span, start + 20 * gap)]

    def lan(self, count: int = 1) -> np.ndarray:
        """Different addresses on the site's own network, in one subnet or in several."""
        found = np.tile(addresses.octets(self._home), (count, 1))
        numbers = self.rng.permutation(max(count, self.pick([1, 1, 2]) * HOSTS_PER_SUBNET))[:count]
        found[:, 14] += (numbers // HOSTS_PER_SUBNET).astype(np.uint8)
        found[:, 15] = numbers % HOSTS_PER_SUBNET + 2
        return found.view("<u8")

    def wan(self, count: int = 1, block: bool = False) -> np.ndarray:
        """Addresses on the Internet: scattered, or consecutive in one `block`."""
        octets = self.rng.integers(1, 255, (count, 16 if self.v6 else 4), np.uint8)
        octets[:, 0] = 0x2A if self.v6 else self.rng.integers(11, 126, count)
        if block:
            octets[:, :-2] = octets[0, :-2]
            octets[:, -2] = np.arange(count) // 254
            octets[:, -1] = np.arange(count) % 254 + 1
        return addresses.from_octets(octets)

    def lan_or_wan(self, lan_probability: float = 0.5, count: int = 1) -> np.ndarray:
        return self.lan(count) if self.chance(lan_probability) else self.wan(count)

    def multicast(self) -> np.ndarray:
        return addresses.column(["ff02::fb" if self.v6 else self.pick(["224.0.0.251", "255.255.255.255"])])

    def odd_port(self) -> int:
        """Any port, which is seldom a well-known one."""
        return self.integer(1024, self.pick([12000, 65000])) if self.chance(0.88) else self.integer(2, 1023)

    def ephemeral_ports(self, count: int) -> np.ndarray:
        return self.rng.integers(32768, 61000, count)

    def scattered_private(self, count: int) -> np.ndarray:
        """Private addresses of other networks, which lead nowhere from here."""
        found = np.tile(addresses.octets(self._home), (count, 1))
        found[:, 14:] = self.rng.integers(1, 255, (count, 2))
        return found.view("<u8")
