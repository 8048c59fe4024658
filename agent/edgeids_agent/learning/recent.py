"""A ring of recent rows, to answer a label for a host and to try a new model on."""

import zlib

import numpy as np

from edgeids_agent.incidents.findings import ScoredRows
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models.bundle import Arrays
from edgeids_models.features.matrix import Features
from edgeids_streams.records import addresses

SIZE = 8192
HOST_ROWS_A_MINUTE = 30  # About so many of a busy host's flows are kept, so that it cannot push out the rest.
MAX_ROWS_A_BATCH = 1024


class RecentRows:
    def __init__(self) -> None:
        self.columns: Arrays = {}
        self.names: tuple[str, ...] = ()
        self.count = 0
        self._rng = np.random.default_rng(0)

    def save(self) -> SavedState:
        return SavedState({"recent": self.columns}, {"recent_names": self.names, "recent_count": self.count})

    def restore(self, state: SavedState) -> None:
        self.columns = state.tables.get("recent", {})
        self.names = state.value("recent_names", tuple[str, ...], ())
        self.count = state.value("recent_count", int, 0)

    def add(self, scored: ScoredRows) -> None:
        features = scored.features
        flows = scored.flows
        busy = features["source_flows_minute"] if flows else 1
        rows = np.flatnonzero(self._rng.random(len(features), np.float32) * busy < HOST_ROWS_A_MINUTE)
        rows = rows[:: len(rows) // MAX_ROWS_A_BATCH + 1]
        new = {"values": features.values[:, rows].T, "label": scored.verdicts.label[rows]}
        new |= {f"word/{name}": column[rows].astype("U32") for name, column in features.categoricals.items()}
        if flows:
            gateway = np.full(len(rows), zlib.crc32(scored.gateway.encode()), np.uint32)
            new |= {
                "src": flows.src[rows],
                "end": flows.end[rows],
                "behaviour": scored.behaviour[rows],
                "gateway": gateway,
            }
        if self.names != features.names or self.columns.keys() != new.keys():
            self.names, self.count = features.names, 0
            self.columns = {name: np.zeros((SIZE, *column.shape[1:]), column.dtype) for name, column in new.items()}
        places = (self.count + np.arange(len(rows))) % SIZE
        for name, column in new.items():
            self.columns[name][places] = column
        self.count += len(rows)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name][: self.count]

    def features(self, rows: np.ndarray) -> Features:
        words = {name[5:]: self[name][rows].astype(object) for name in self.columns if name.startswith("word/")}
        return Features(self.names, self["values"][rows].T, words)

    def of_host(self, gateways: list[str], host: str, since: float, until: float) -> np.ndarray:
        """The rows of flows that a host began, oldest first."""
        if "src" not in self.columns:
            return np.empty(0, int)
        wanted = (
            addresses.equal(self["src"], addresses.column([host])) & (since <= self["end"]) & (self["end"] <= until)
        )
        rows = np.flatnonzero(wanted & np.isin(self["gateway"], [zlib.crc32(one.encode()) for one in gateways]))
        return rows[self["end"][rows].argsort(kind="stable")]

    def ordinary(self, disputed: list[str]) -> Features | None:
        """What the model let pass, but not from hosts that labels speak of: a new model should differ there."""
        if not self.count:
            return None
        wanted = self["label"] == 0
        for host in addresses.column(disputed) if "src" in self.columns else ():
            wanted &= ~addresses.equal(self["src"], host)
        return self.features(np.flatnonzero(wanted))
