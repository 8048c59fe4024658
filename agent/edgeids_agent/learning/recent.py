"""A ring of recent rows, to answer a label for a host and to try a new model on."""

import random
import zlib
from collections.abc import Callable, Iterable

import numpy as np
from cachetools import LRUCache

from edgeids_agent.incidents.findings import ScoredRows
from edgeids_agent.incidents.services import DomainOf, domain_digests
from edgeids_agent.learning.companion_rows import CompanionRows
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models.bundle import Arrays
from edgeids_models.features.matrix import Features
from edgeids_models.inference.corrections import Services, address_digests
from edgeids_streams.protocol.messages import MAIN_MODEL
from edgeids_streams.records import addresses
from edgeids_streams.runtime.allocator import mapped_zeros

SIZE = 8192
HOST_ROWS_A_MINUTE = 30  # About so many of a busy host's flows are kept, so that it cannot push out the rest.
MAX_ROWS_A_BATCH = 1024
MAX_GATEWAYS = 4096
_CATEGORICAL = "word/"  # The prefix of the columns that hold a table's categories.


class RecentRows:
    """`domains_at` gives a gateway's look-up of domains. A row's number is its place in the ring."""

    def __init__(self, domains_at: Callable[[str], DomainOf] = lambda gateway: lambda client, server: "") -> None:
        self.columns: Arrays = {}
        self.names: tuple[str, ...] = ()
        self.count = 0
        self.companions = CompanionRows()  # These are not saved.
        self._domains_at = domains_at
        self._gateway_names: LRUCache[int, str] = LRUCache(MAX_GATEWAYS)
        self._random = random.Random(0)  # Loading numpy's generators would take 2.4 MB.

    def save(self) -> SavedState:
        return SavedState({"recent": self.columns}, {"recent_names": self.names, "recent_count": self.count})

    def restore(self, state: SavedState) -> None:
        self.columns = dict(state.tables.get("recent", {}))
        self.names = state.value("recent_names", tuple[str, ...], ())
        self.count = state.value("recent_count", int, 0)
        if self.has_flows:
            features = Features(self.names, self.columns["values"].T).with_defaults()
            self.names = features.names
            self.columns["values"] = np.ascontiguousarray(features.values.T)
            # Format 1 kept no destination. Its rows get the protocol and port 0, which no flow has.
            self.columns.pop("behaviour", None)
            self.columns.setdefault("dst", np.zeros_like(self.columns["src"]))
            self.columns.setdefault("protocol_and_port", np.zeros(SIZE, np.uint32))
        if self.columns:
            self.columns.setdefault("novel", np.zeros(SIZE, bool))

    def add(self, scored: ScoredRows) -> None:
        if scored.model != MAIN_MODEL:
            self.companions.add(scored)
            return
        features = scored.features
        flows = scored.flows
        host_rate = features["source_flows_minute"] if flows else 1
        draws = np.frombuffer(self._random.randbytes(4 * len(features)), np.uint32) / 2**32
        rows = np.flatnonzero(draws * host_rate < HOST_ROWS_A_MINUTE)
        rows = rows[:: len(rows) // MAX_ROWS_A_BATCH + 1]
        new = {
            "values": features.values[:, rows].T,
            "label": scored.verdicts.label[rows],
            "novel": scored.verdicts.novel[rows],
        }
        new |= {_CATEGORICAL + name: column[rows].astype("U32") for name, column in features.categoricals.items()}
        if flows:
            new |= {
                "src": flows.src[rows],
                "dst": flows.dst[rows],
                "protocol_and_port": flows.protocol_and_port[rows],
                "end": flows.end[rows],
                "gateway": np.full(len(rows), self._gateway_number(scored.gateway), np.uint32),
            }
        if self.names != features.names or self.columns.keys() != new.keys():
            self.names = features.names
            self.count = 0
            self.columns = {name: mapped_zeros((SIZE, *column.shape[1:]), column.dtype) for name, column in new.items()}
        places = (self.count + np.arange(len(rows))) % SIZE
        for name, column in new.items():
            self.columns[name][places] = column
        self.count += len(rows)

    def _gateway_number(self, gateway: str) -> int:
        number = zlib.crc32(gateway.encode())
        self._gateway_names[number] = gateway
        return number

    def __len__(self) -> int:
        return min(self.count, SIZE)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name][: self.count]

    @property
    def has_flows(self) -> bool:
        return "src" in self.columns

    def features(self, rows: np.ndarray) -> Features:
        categoricals = {
            name.removeprefix(_CATEGORICAL): self[name][rows].astype(object)
            for name in self.columns
            if name.startswith(_CATEGORICAL)
        }
        return Features(self.names, self["values"][rows].T, categoricals)

    def services(self, rows: np.ndarray) -> Services:
        return Services(
            protocol_and_port=self["protocol_and_port"][rows],
            addresses=lambda which: address_digests(self["dst"][rows[which]]),
            domains=lambda which: self._domain_digests(rows[which]),
        )

    def _domain_digests(self, rows: np.ndarray) -> np.ndarray:
        digests = np.zeros(len(rows), np.uint64)
        gateways = self["gateway"][rows]
        for number in set(gateways.tolist()) & self._gateway_names.keys():
            here = gateways == number
            domain_of = self._domains_at(self._gateway_names[number])
            digests[here] = domain_digests(self["src"][rows[here]], self["dst"][rows[here]], domain_of)
        return digests

    def at_gateway(self, gateway: str) -> np.ndarray:
        return self["gateway"] == self._gateway_number(gateway)

    def from_hosts(self, hosts: Iterable[str]) -> np.ndarray:
        """For each row, whether one of these hosts began its flow."""
        found = np.zeros(len(self), bool)
        for host in addresses.column(hosts) if self.has_flows else ():
            found |= addresses.equal(self["src"], host)
        return found

    def of_host(self, gateway: str, host: str) -> np.ndarray:
        """The rows of flows that a host began, oldest first."""
        if not self.has_flows:
            return np.empty(0, int)
        rows = np.flatnonzero(self.from_hosts([host]) & self.at_gateway(gateway))
        return rows[self["end"][rows].argsort(kind="stable")]
