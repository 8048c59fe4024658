"""The latest rows that each companion model scored, to answer a missed tunnel and to try a new model on."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from edgeids_agent.incidents.findings import Origin, ScoredRows
from edgeids_models.companions import COMPANIONS
from edgeids_models.features.matrix import Features
from edgeids_streams.records import addresses

MAX_SERIES = 256  # For each model.
ROWS_A_SERIES = 12


class SeriesKey(NamedTuple):
    """`destination` is a domain or an address, and is empty where a row sums up all of a host's look-ups."""

    gateway: str
    host: str
    destination: str


class Row(NamedTuple):
    time: float
    values: bytes  # As float32.


class CompanionRows:
    """A companion scores the same host and destination again and again, so rows are kept in a series for each."""

    def __init__(self) -> None:
        self._series: dict[str, LRUCache[SeriesKey, deque[Row]]] = {name: LRUCache(MAX_SERIES) for name in COMPANIONS}

    def add(self, scored: ScoredRows) -> None:
        known = self._series[scored.model]
        first = max(len(scored.features) - MAX_SERIES, 0)
        values = scored.features.values[:, first:].T.astype(np.float32)
        for origin, row in zip(_origins(scored, first), values, strict=True):
            key = SeriesKey(scored.gateway, addresses.unpack(origin.host), origin.destination)
            known.setdefault(key, deque(maxlen=ROWS_A_SERIES)).append(Row(origin.time, row.tobytes()))

    def series(self, model: str) -> dict[SeriesKey, list[Row]]:
        return {key: list(rows) for key, rows in list(self._series[model].items())}


def features_of(model: str, rows: list[Row]) -> Features:
    names = COMPANIONS[model].features
    values = np.frombuffer(b"".join(row.values for row in rows), np.float32).reshape(len(rows), len(names))
    return Features(names, values.T)


def _origins(scored: ScoredRows, first: int) -> Iterator[Origin]:
    if scored.flows is None:
        return iter(scored.origins[first:])
    flows = scored.flows[first:]
    destinations = map(addresses.unpack, addresses.packed(flows.dst))
    return map(Origin, addresses.packed(flows.src), destinations, flows.end.tolist())
