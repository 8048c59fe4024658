"""Host windows: what this source, this destination and this service did lately, in fixed memory.

A `_minute` or `_hour` feature covers the current minute or hour of the gateway's clock so far, and the whole
of the one before. The keys are:

    service  source, destination, protocol and port
    pair     source and destination
    sweep    source, protocol and port
    source, target
"""

import numpy as np

from edgeids_models.features import per_flow
from edgeids_models.features.clock import Clock
from edgeids_models.features.matrix import Features
from edgeids_models.features.registry import NAMES
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, address_key, mix

SPANS = {"minute": 60_000, "hour": 3_600_000}
SETTLED = 3600  # Seconds for which a device is new, and its history says nothing.
HABIT = 86_400  # Seconds after which a peer or a port is a habit.
MAX_GAP_MS = 86_400_000
MAX_GATEWAYS = 4096
DEFAULT_BITS = 15

_ROWS = {name: row for row, name in enumerate(NAMES)}


class Windows:
    def __init__(self, bits: int = DEFAULT_BITS) -> None:
        sizes = {"service": bits, "pair": bits, "sweep": bits - 1, "source": bits - 1, "target": bits - 1}
        self.tables = {name: HashTable(size) for name, size in sizes.items()}
        self.clocks: dict[str, Clock] = {}

    def update(self, flows: Flows, gateway: str = "") -> tuple[Features, np.ndarray]:
        """Each flow's features, itself counted, and its time on the gateway's clock."""
        self.clocks[gateway] = self.clocks.pop(gateway, Clock())
        if len(self.clocks) > MAX_GATEWAYS:
            del self.clocks[next(iter(self.clocks))]
        now = self.clocks[gateway].advance(flows.end)
        source = address_key(gateway, flows.src)
        return Features(NAMES, _Update(self.tables, flows, source + self.era(source), gateway, now).values), now

    def steps(self, gateway: str) -> int:
        return self.clocks.get(gateway, Clock()).steps

    def era(self, source: np.ndarray) -> np.ndarray:
        """Added to a source's key, it parts the devices that have held one address."""
        table = self.tables["source"]
        return table.column("era", np.uint8).take(table.locate(source)) * np.uint64(0x9E3779B97F4A7C15)

    def forget(self, gateway: str, address: np.ndarray) -> None:
        """Makes an address new again."""
        table = self.tables["source"]
        table.column("era", np.uint8)[table.locate(address_key(gateway, address))] += 1


class _Update:
    """One batch's way through the five tables."""

    def __init__(
        self, tables: dict[str, HashTable], flows: Flows, source: np.ndarray, gateway: str, now: np.ndarray
    ) -> None:
        self.values = np.empty((len(NAMES), len(flows)), np.float32)
        self._seconds = (now // 1000).astype(np.uint32)
        self._periods = {span: (now // length).astype(np.uint32) for span, length in SPANS.items()}
        port = flows.dport * flows.has_ports
        own = per_flow.compute(flows, port)
        for name, column in own.items():
            self.values[_ROWS[name]] = column
        begun = ~flows.continued
        self._marks = np.array([begun, (own["unanswered"] | own["refused"]) & begun])

        target = address_key(gateway + "/", flows.dst)
        door = flows.protocol_and_port
        sweep = mix(source, door)
        keys = {
            "service": sweep + target,
            "pair": source + target,
            "sweep": sweep,
            "source": source,
            "target": target,
        }
        visits = self._visits = {name: BatchUpdate(tables[name], key) for name, key in keys.items()}
        self._ages = {
            (name, span): visit.age(span, visit.sort(period))
            for name, visit in visits.items()
            for span, period in self._periods.items()
        }
        self._service(flows)
        self._fan_out(door)
        self._history(flows)

    def _put(self, key: str, name: str, column: np.ndarray) -> None:
        self.values[_ROWS[f"{key}_{name}"]] = self._visits[key].unsort(column)

    def _windowed_sum(self, key: str, span: str, marks: np.ndarray, distinct: bool = False) -> np.ndarray:
        sums = self._visits[key].windowed_sum(f"{span}_sums", marks, self._ages[key, span], distinct)
        return sums.astype(np.float32)

    def _service(self, flows: Flows) -> None:
        visit = self._visits["service"]
        begun, failed = marks = visit.sort(self._marks)
        again = begun & ~visit.fresh
        start = visit.sort(np.rint(flows.start * 1e6).astype(np.int64) // 1000)
        gap = np.minimum(np.abs(start - visit.previous("start", start)), MAX_GAP_MS).astype(np.int32)
        gap[visit.fresh] = MAX_GAP_MS
        steady = (np.abs(gap - visit.previous("gap", gap)) <= gap >> 2) & (gap >= 500)
        size = visit.sort((flows.src_bytes + flows.dst_bytes).astype(np.float32))
        same_size = np.abs(size - visit.previous("size", size)) * 8 <= size
        sport = visit.sort(flows.sport * flows.has_ports)
        same_port = sport == visit.previous("sport", sport)

        self._put("service", "gap_ms", gap)
        self._put("service", "ever_answered", visit.peak("answered", visit.sort(~flows.failed).view(np.uint8)))
        self._put("service", "flows_minute", self._windowed_sum("service", "minute", marks[:1])[0])
        sums = self._windowed_sum(
            "service", "hour", np.array([begun, failed, *(np.array([steady, same_size, same_port]) & again)])
        )
        self._put("service", "flows_hour", sums[0])
        for name, share in zip(
            ("failed", "steady", "same_size", "same_port"), sums[1:] / np.maximum(sums[0], 1), strict=True
        ):
            self._put("service", f"{name}_hour", share)

    def _fan_out(self, door: np.ndarray) -> None:
        """How many flows and how many different others each wider key had, and the share that failed."""
        target = self._visits["target"]
        doors = target.sort(door)
        other_port = (doors != target.previous("door", doors)) & ~target.fresh
        for span in SPANS:
            marks = {}
            for narrow in ("service", "pair"):
                age = self._visits[narrow].unsort(self._ages[narrow, span])
                marks[narrow] = np.array([*self._marks, age != 0, age == 1])
            for key, narrow, others in (
                ("pair", "service", "ports"),
                ("sweep", "service", "hosts"),
                ("source", "pair", "hosts"),
                ("target", "pair", "sources"),
            ):
                wanted = marks[narrow] if f"{key}_failed_{span}" in _ROWS else marks[narrow][2:]
                wanted = self._visits[key].sort(wanted)
                if f"{key}_other_port_{span}" in _ROWS:
                    wanted = np.array([*wanted[:2], other_port & wanted[0], *wanted[2:]])
                *counts, distinct = self._windowed_sum(key, span, wanted, distinct=True)
                self._put(key, f"{others}_{span}", distinct)
                if f"{key}_flows_{span}" in _ROWS:
                    self._put(key, f"flows_{span}", counts[0])
                for name, count in zip(("failed", "other_port"), counts[1:], strict=False):
                    self._put(key, f"{name}_{span}", count / np.maximum(counts[0], 1))

    def _known_for(self, key: str) -> np.ndarray:
        visit = self._visits[key]
        since = visit.unsort(visit.held("since", visit.sort(self._seconds), visit.fresh))
        return np.minimum(self._seconds - since, HABIT).astype(np.float32)

    def _history(self, flows: Flows) -> None:
        """From 0 for what the device always did to 1 for what it just began; 0.5 while it is new."""
        device = self._known_for("source")
        settled = device >= SETTLED
        for name, key in (("new_peer", "pair"), ("new_port", "sweep")):
            newness = np.maximum(1 - self._known_for(key) / np.maximum(device, 1), 0)
            self.values[_ROWS[name]] = np.where(settled, newness, np.float32(0.5))
        visit = self._visits["source"]
        peak = visit.peak("peak", visit.sort(np.frexp(flows.src_bytes.astype(np.float32))[1].astype(np.uint8)))
        doublings = peak - np.minimum(visit.previous("last_peak", peak), peak)
        self.values[_ROWS["new_volume"]] = visit.unsort(doublings) * settled
