"""Computes a batch's features in one pass through the five tables. `registry.py` says what each means."""

from typing import NamedTuple

import numpy as np

from edgeids_models.features import per_flow
from edgeids_models.features.matrix import Features
from edgeids_models.features.registry import FEATURES, NAMES, Group
from edgeids_streams.records.fair_table import FairTable, owner_ids
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.hash_table import mix
from edgeids_streams.records.window_update import EARLIER, LAST_PERIOD, THIS_PERIOD, Visitors, WindowUpdate

SPAN_SECONDS = {"minute": 60, "hour": 3600}
DISTINCT_COUNTS = {f"{span}_sums": seconds for span, seconds in SPAN_SECONDS.items()}
SETTLING_SECONDS = 3600  # For so long a device is new, and its history says nothing.
HABIT_SECONDS = 86_400  # After so long a peer or a port is a habit.
NEUTRAL = 0.5
MAX_GAP_MS = 86_400_000
MIN_STEADY_GAP_MS = 500

# Each wider key counts the narrower keys under it, as so many ports, hosts or sources.
_FAN_OUTS = (
    ("pair", "service", "ports"),
    ("sweep", "service", "hosts"),
    ("source", "pair", "hosts"),
    ("target", "pair", "sources"),
)
_TARGET_SALT = np.uint64(0x5851F42D4C957F2D)
_ROWS = {name: row for row, name in enumerate(NAMES)}
_COMPUTED_HERE = (Group.FLOW, Group.WINDOW, Group.HISTORY, Group.PORT_CODE)
_COMPUTED_ELSEWHERE = [feature for feature in FEATURES if feature.group not in _COMPUTED_HERE]


class Endpoints(NamedTuple):
    """For each flow, the keys of its two ends and its time on its source's clock."""

    source: np.ndarray
    target: np.ndarray
    seconds: np.ndarray
    clock_id: np.ndarray


def _keys(source: np.ndarray, sweep: np.ndarray, target: np.ndarray) -> dict[str, np.ndarray]:
    return {"service": sweep + target, "pair": source + target, "sweep": sweep, "source": source, "target": target}


class WindowPass:
    def __init__(self, tables: dict[str, FairTable], flows: Flows, endpoints: Endpoints) -> None:
        self.features = Features(NAMES, np.empty((len(NAMES), len(flows)), np.float32))
        self._tables = tables
        self._flows = flows
        self._seconds = endpoints.seconds
        self._port = flows.protocol_and_port
        for feature in _COMPUTED_ELSEWHERE:
            self._set(feature.name, np.array(feature.default))
        own = per_flow.compute(flows, flows.dport * flows.has_ports)
        for name, column in own.items():
            self._set(name, column)

        self._updates = self._visit(endpoints)
        self._ages = {
            (key, span): update.age(seconds)
            for key, update in self._updates.items()
            for span, seconds in SPAN_SECONDS.items()
        }
        # In each table's order. A later report on a long flow is not counted again.
        self._counted = {key: update.sort(~flows.continued) for key, update in self._updates.items()}
        failed = (own["unanswered"] | own["refused"]) & ~flows.continued
        self._failed = {key: update.sort(failed) for key, update in self._updates.items()}
        self._service()
        for span in SPAN_SECONDS:
            self._fan_outs(span)
        self._neighbours()
        self._history()
        self.began = {key: self._began(key) for key in ("pair", "sweep")}

    def _visit(self, endpoints: Endpoints) -> dict[str, WindowUpdate]:
        source = endpoints.source
        target = mix(_TARGET_SALT, endpoints.target)  # Without this, the sums for nearby addresses would collide.
        sweep = mix(source, self._port)
        keys = _keys(source, sweep, target)
        for name, format_1_keys in _keys(source, sweep, endpoints.target).items():
            self._tables[name].inherit(keys[name], format_1_keys)
        updates = {"source": WindowUpdate(self._tables["source"], source)}
        # A source's first flow is charged to its target, so that a spoofed flood has only one share.
        one_off = updates["source"].unsort(updates["source"].fresh)
        owner = owner_ids(np.where(one_off, target, source))
        visitors = Visitors(endpoints.seconds, endpoints.clock_id, owner, one_off)
        updates["source"].record(visitors)
        for name in ("service", "pair", "sweep", "target"):
            updates[name] = WindowUpdate(self._tables[name], keys[name], visitors)
        # An eviction must find the wider keys that counted the key.
        updates["service"].store("pair", keys["pair"])
        updates["service"].store("target", target)
        updates["pair"].store("source", source)
        updates["sweep"].store("source", source)
        return updates

    def _set(self, name: str, column: np.ndarray) -> None:
        self.features.values[_ROWS[name]] = column

    def _set_sorted(self, key: str, name: str, column: np.ndarray) -> None:
        self._set(f"{key}_{name}", self._updates[key].unsort(column))

    def _sums(self, key: str, span: str, marks: list[np.ndarray], distinct: bool = False) -> np.ndarray:
        sums = self._updates[key].windowed_sum(f"{span}_sums", np.array(marks), self._ages[key, span], distinct)
        return sums.astype(np.float32)

    def _service(self) -> None:
        flows = self._flows
        update = self._updates["service"]
        counted = self._counted["service"]
        comparable = counted & ~update.fresh
        start = update.sort(np.rint(flows.start * 1e6).astype(np.int64) // 1000)
        gap = np.minimum(np.abs(start - update.previous("start", start)), MAX_GAP_MS).astype(np.int32)
        gap[update.fresh] = MAX_GAP_MS
        size = update.sort((flows.src_bytes + flows.dst_bytes).astype(np.float32))
        sport = update.sort(flows.sport * flows.has_ports)
        shares = {
            "failed": self._failed["service"],
            "steady": comparable & (np.abs(gap - update.previous("gap", gap)) <= gap // 4) & (gap >= MIN_STEADY_GAP_MS),
            "same_size": comparable & (np.abs(size - update.previous("size", size)) * 8 <= size),
            "same_port": comparable & (sport == update.previous("sport", sport)),
        }
        self._set_sorted("service", "gap_ms", gap)
        self._set_sorted("service", "flows_minute", self._sums("service", "minute", [counted])[0])
        total, *counts = self._sums("service", "hour", [counted, *shares.values()])
        self._set_sorted("service", "flows_hour", total)
        for name, count in zip(shares, counts, strict=True):
            self._set_sorted("service", f"{name}_hour", count / np.maximum(total, 1))

    def _fan_outs(self, span: str) -> None:
        """How many flows and how many different others each wider key had, and the share that failed."""
        narrow_ages = {key: self._updates[key].unsort(self._ages[key, span]) for key in ("service", "pair")}
        for key, narrow, others in _FAN_OUTS:
            update = self._updates[key]
            marks = {}
            if f"{key}_failed_{span}" in _ROWS:
                marks["flows"] = self._counted[key]
                marks["failed"] = self._failed[key]
            if f"{key}_other_port_{span}" in _ROWS:
                port = update.sort(self._port)
                marks["other_port"] = (port != update.previous("port", port)) & ~update.fresh & marks["flows"]
            age = update.sort(narrow_ages[narrow])
            *sums, distinct = self._sums(key, span, [*marks.values(), age != THIS_PERIOD, age == LAST_PERIOD], True)
            self._set_sorted(key, f"{others}_{span}", np.maximum(distinct, 1))  # Evictions can leave it too low.
            for name, count in zip(marks, sums, strict=True):
                if f"{key}_{name}_{span}" in _ROWS:
                    self._set_sorted(
                        key, f"{name}_{span}", count if name == "flows" else count / np.maximum(sums[0], 1)
                    )

    def _neighbours(self) -> None:
        update = self._updates["sweep"]
        host = update.sort(self._flows.dst[:, 1])
        difference = host ^ update.previous("host", host)
        differs_in_last_byte = (difference != 0) & (difference << np.uint64(8) == 0)  # Words are little-endian.
        neighbour = differs_in_last_byte & ~update.fresh & self._counted["sweep"]
        count = update.windowed_sum("same_block_sums", neighbour[None], self._ages["sweep", "hour"])[0]
        self._set("sweep_same_block_hour", update.unsort(count) / np.maximum(self.features["sweep_flows_hour"], 1))

    def _history(self) -> None:
        answered = (~self._flows.failed).view(np.uint8)
        for key in ("service", "pair"):
            update = self._updates[key]
            self._set_sorted(key, "ever_answered", update.peak("answered", update.sort(answered)))

        sources = self._updates["source"]
        device_age = self._known_for("source", self._seconds)
        settled = device_age >= SETTLING_SECONDS
        source_rows = sources.unsort(sources.table_rows)
        for name, key in (("new_peer", "pair"), ("new_port", "sweep")):
            # Where one of the source's keys was evicted, an unknown key may be that one, and gets a neutral age.
            unsure = self._seconds < self._tables["source"].column(f"{key}_unsure_until", np.uint32).take(source_rows)
            known_for = self._known_for(key, self._seconds - (device_age * NEUTRAL * unsure).astype(np.uint32))
            newness = np.maximum(1 - known_for / np.maximum(device_age, 1), 0)
            self._set(name, np.where(settled, newness, np.float32(NEUTRAL)))

        size_exponent = np.frexp(self._flows.src_bytes.astype(np.float32))[1].astype(np.uint8)
        peak = sources.peak("peak", sources.sort(size_exponent))
        doublings = peak - np.minimum(sources.previous("last_peak", peak), peak)
        self._set("new_volume", sources.unsort(doublings) * settled)

    def _known_for(self, key: str, since_if_new: np.ndarray) -> np.ndarray:
        update = self._updates[key]
        since = update.unsort(update.held("since", update.sort(since_if_new), update.fresh))
        return np.minimum(self._seconds - since, HABIT_SECONDS).astype(np.float32)

    def _began(self, key: str) -> np.ndarray:
        update = self._updates[key]
        return update.unsort(update.held("began", update.sort(self._flows.start), self._ages[key, "hour"] == EARLIER))
