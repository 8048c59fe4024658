"""Host windows: what each source, destination and service did lately. docs/host-state.md has the design."""

import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeids_models.features.clock import GatewayClock
from edgeids_models.features.matrix import Features
from edgeids_models.features.window_features import DISTINCT_COUNTS, HABIT_SECONDS, Endpoints, WindowPass
from edgeids_streams.records.fair_table import Eviction, FairTable
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, address_key, mix
from edgeids_streams.records.key_index import MISSING
from edgeids_streams.records.window_update import uncount

DEFAULT_BITS = 15
MAX_GATEWAYS = 4096
# How many times 2**bits keys each table may grow to. It drops nothing until it has half of 2**bits.
GROWTH = {"service": 16, "pair": 16, "sweep": 8, "source": 4, "target": 4}
_ERA_STEP = np.uint64(0x9E3779B97F4A7C15)
_ERA_BITS = 14


class Arrival(NamedTuple):
    """Flows from one source. Each source has its own clock and windows; a gateway's main source is ""."""

    flows: Flows
    gateway: str = ""
    source: str = ""


class Windowed(NamedTuple):
    """An entry for each flow."""

    features: Features
    clock_ms: np.ndarray  # On the gateway's clock, or ahead of it for the first records after a pause.
    pair_began: np.ndarray  # The start of the first flow since the pair's hour window was last empty.
    sweep_began: np.ndarray  # The same for the source, protocol and port.

    def take(self, rows: slice) -> "Windowed":
        return Windowed(self.features.take(rows), self.clock_ms[rows], self.pair_began[rows], self.sweep_began[rows])


class Windows:
    def __init__(self, bits: int = DEFAULT_BITS) -> None:
        self.tables = {name: FairTable(bits - 1, 2 * growth) for name, growth in GROWTH.items()}
        self.clocks: dict[str, GatewayClock] = {}
        self.evictions: Counter[str] = Counter()  # Of "live" keys, and of those the "harmful".
        self._eras = HashTable(_ERA_BITS)
        self._inherited_eras = np.empty(0, np.uint8)  # Format 1 kept them by the first bits of the key.

    def update(self, flows: Flows, gateway: str = "", source: str = "") -> Windowed:
        """Each flow's features, with the flow itself counted."""
        return self.update_many([Arrival(flows, gateway, source)])

    def update_many(self, arrivals: Sequence[Arrival]) -> Windowed:
        """The same as one update after another, at the fixed cost of one."""
        windowed = self._pass_through_tables(arrivals)
        self._trim()  # Only now, when the pass has freed its arrays.
        return windowed

    def _pass_through_tables(self, arrivals: Sequence[Arrival]) -> Windowed:
        endpoints, gateway_times = zip(*map(self._place, arrivals), strict=True)
        flows = Flows.join([arrival.flows for arrival in arrivals])
        done = WindowPass(self.tables, flows, Endpoints(*map(np.concatenate, zip(*endpoints, strict=True))))
        return Windowed(done.features, np.concatenate(gateway_times), done.began["pair"], done.began["sweep"])

    def era(self, source_keys: np.ndarray) -> np.ndarray:
        """Added to a source's key, it parts the devices that have held one address."""
        eras = np.zeros(len(source_keys), np.uint64)
        if len(self._inherited_eras):
            bits = len(self._inherited_eras).bit_length() - 1
            eras += self._inherited_eras[source_keys >> np.uint64(64 - bits)]
        if len(self._eras):
            rows = self._eras.find(source_keys)
            eras += self._eras["era"][rows] * (rows != MISSING)
        return eras * _ERA_STEP

    def forget(self, gateway: str, address: np.ndarray) -> None:
        """Makes an address new again."""
        rows = BatchUpdate(self._eras, address_key(gateway, address)).table_rows
        self._eras.column("era", np.uint32)[rows] += 1

    def count(self, eviction: Eviction | None) -> None:
        """Adds to `evictions`, from these tables or from one that builds on them."""
        if eviction:
            self.evictions.update(live=eviction.live, harmful=eviction.harmful)

    def save(self) -> dict[str, dict[str, np.ndarray]]:
        tables = {name: table.save() for name, table in self.tables.items()}
        return tables | {"eras": self._eras.save(), "inherited_eras": {"era": self._inherited_eras}}

    def restore(self, saved: dict[str, dict[str, np.ndarray]], clocks: dict[str, GatewayClock]) -> None:
        for name, table in self.tables.items():
            table.restore(saved.get(name, {}))
        self._eras.restore(saved.get("eras", {}))
        self._inherited_eras = saved.get("inherited_eras", {}).get("era", self._inherited_eras)
        self.clocks = clocks

    def _place(self, arrival: Arrival) -> tuple[Endpoints, np.ndarray]:
        """The flows' keys and times, and their times on the gateway's clock."""
        flows, gateway, source = arrival
        self.clocks[gateway] = self.clocks.pop(gateway, GatewayClock())
        if len(self.clocks) > MAX_GATEWAYS:
            del self.clocks[next(iter(self.clocks))]
        source_times, gateway_times = self.clocks[gateway].advance(flows.end, source)
        source_salt = mix(np.uint64(0), np.array([zlib.crc32(source.encode())], np.uint64))
        source_keys = address_key(gateway, flows.src)
        endpoints = Endpoints(
            source=source_keys + self.era(source_keys) + source_salt,
            target=address_key(gateway + "/", flows.dst) + source_salt,
            seconds=(source_times // 1000).astype(np.uint32),
            clock_id=np.full(len(flows), zlib.crc32(f"{gateway}\n{source}".encode()), np.uint32),
        )
        return endpoints, gateway_times

    def _trim(self) -> None:
        for name, table in self.tables.items():
            eviction = table.plan_eviction()
            if eviction:
                self._forget_evicted(name, eviction)
                table.evict(eviction)
            self.count(eviction)

    def _forget_evicted(self, name: str, eviction: Eviction) -> None:
        """Sees to it that a key which comes back is not taken for a new host, port or peer."""
        table = self.tables[name]
        keys = table.keys[eviction.rows]
        seen = table["seen"][eviction.rows]
        if name == "service":
            wider = {"pair": table["pair"][eviction.rows], "sweep": keys - table["target"][eviction.rows]}
        elif name == "pair":
            wider = {"source": table["source"][eviction.rows], "target": keys - table["source"][eviction.rows]}
        else:
            wider = {}
        for wider_name, wider_keys in wider.items():
            uncount(self.tables[wider_name], DISTINCT_COUNTS, wider_keys, seen)
        if name in ("pair", "sweep"):
            sources = self.tables["source"]
            rows = sources.find(table["source"][eviction.rows])
            unsure_until = sources.column(f"{name}_unsure_until", np.uint32)
            np.maximum.at(unsure_until, rows[rows != MISSING], seen[rows != MISSING] + np.uint32(HABIT_SECONDS))
