"""Keeps the latest answered TCP connections of each client to each service, and says when one is due a score."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from edgeids_agent.devices.columns import occurrences
from edgeids_agent.devices.site import Usage
from edgeids_models.features.beacons import CHECKPOINTS, MIN_HELD_SECONDS, WINDOW, Connections, ports_in
from edgeids_streams.records import addresses
from edgeids_streams.records.columns import ColumnBatch
from edgeids_streams.records.fair_table import positions_in_runs
from edgeids_streams.records.flows import TCP, Flows, State
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, address_key, mix, stable_order
from edgeids_streams.records.key_index import MISSING
from edgeids_streams.records.number_set import NumberSet

MAX_CONVERSATIONS = 10_000
_KEPT_SHARE = 0.9  # Room is made for many at once, since that takes a look at all of them.
_TCP_HEADERS = 52  # With timestamps, over IPv4.
_IPV6_EXTRA = 20
_HELD_STEP = 4  # A held connection is scored again when it has lasted so many times as long.
_HELD_CHECKPOINTS = MIN_HELD_SECONDS * float(_HELD_STEP) ** np.arange(16)
_FIRST_CHECKPOINTS = NumberSet(CHECKPOINTS)
_CONNECTION = np.dtype([("start", "<f8"), ("duration", "<f4"), ("sent", "<f4"), ("received", "<f4")])
_PACKED = np.dtype(f"V{_CONNECTION.itemsize}")  # Copied several times faster than field by field.
_NO_CONNECTION = np.full(1, np.nan, _CONNECTION).view(_PACKED)
_STEPS_BACK = np.arange(WINDOW)[::-1]

# Polling is what a LAN is for, and most devices hold a connection to the web. Neither says anything by itself.
_WATCHED_NEARBY = ports_in("port_http", "port_https", "port_other_web", "port_attack_tool")
_NEVER_HELD = ports_in("port_http", "port_https", "port_service")


@dataclass
class Sightings(ColumnBatch):
    """Conversations as they stood after some rows of a batch."""

    row: np.ndarray  # In the batch.
    conversation: np.ndarray  # Its row in the table, until that is next trimmed.
    connections: np.ndarray


@dataclass
class Checkpoints(Sightings):
    """Those that are due a score."""

    is_held: np.ndarray  # It is one long connection, which is scored by itself.
    history: np.ndarray

    @property
    def latest(self) -> Connections:
        records = self.history.view(_CONNECTION)
        return Connections(*(records[name] for name in Connections._fields))


def in_same_range(flows: Flows) -> np.ndarray:
    """Both ends are in one /8, as in each private range; for IPv6, in one /48."""
    src = addresses.octets(flows.src)
    dst = addresses.octets(flows.dst)
    same_site = (flows.src[:, 0] ^ flows.dst[:, 0]) << np.uint64(16) == 0
    return np.where(addresses.is_v4(flows.src), src[:, 12] == dst[:, 12], same_site)


def is_watched(flows: Flows, usage: Usage) -> np.ndarray:
    """Whether each flow could be a local host's call home."""
    answered = (flows.proto == TCP) & (flows.dst_packets > 0) & (flows.state != State.REFUSED.value)
    wanted = answered & (~usage.dst_local | usage.src_local & _WATCHED_NEARBY.holds(flows.dport))
    return np.asarray(wanted & (_is_new(flows) | _is_held(flows)))


def _is_new(flows: Flows) -> np.ndarray:
    """Zeek cuts a quiet connection into pieces with no handshake, whose rhythm is only that of keep-alives."""
    return np.asarray(~flows.continued & (flows.state != State.PARTIAL.value))


def _is_held(flows: Flows) -> np.ndarray:
    return np.asarray((flows.duration >= MIN_HELD_SECONDS) & ~_NEVER_HELD.holds(flows.dport))


def _packed(flows: Flows) -> np.ndarray:
    headers = _TCP_HEADERS + _IPV6_EXTRA * ~addresses.is_v4(flows.src)
    records = np.empty(len(flows), _CONNECTION)
    records["start"] = flows.start
    records["duration"] = flows.duration
    records["sent"] = np.maximum(flows.src_bytes - headers * flows.src_packets, 0)
    records["received"] = np.maximum(flows.dst_bytes - headers * flows.dst_packets, 0)
    return records.view(_PACKED)


class Conversations(HashTable):
    """A row for each gateway, client and service. A client that fills it loses only its own rows."""

    def __init__(self) -> None:
        super().__init__(MAX_CONVERSATIONS.bit_length())
        self.names: dict[int, str] = {}  # By key. Kept here too, since a busy device's names are soon replaced.
        self._flows_seen = 0

    @property
    def scores(self) -> np.ndarray:
        """At each one's last checkpoint."""
        return self.column("score", np.float32)

    @property
    def incident_keys(self) -> np.ndarray:
        """0 while it is not flagged."""
        return self.column("incident_key", np.uint64)

    @property
    def reported(self) -> np.ndarray:
        """How many of its connections that incident has counted."""
        return self.column("reported", np.int64)

    def visit(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._find_or_add(keys)

    def add(self, flows: Flows, gateway: str) -> tuple[Checkpoints, Sightings]:
        """Takes watched flows. Gives the checkpoints in the order of their rows, and each conversation's last row."""
        clients = address_key(gateway, flows.src)
        services = mix(address_key(gateway, flows.dst), flows.dport)
        update = BatchUpdate(self, mix(services, clients))
        update.store("client", clients)
        update.store("service", services)
        update.store("last_flow", self._flows_seen + np.arange(len(flows), dtype=np.int64))
        self._flows_seen += len(flows)
        update.held("first_start", update.sort(flows.start), update.fresh)

        is_new = update.sort(_is_new(flows))
        connections = update.totals("connections", is_new[None], update.fresh)[0].astype(np.intp)
        seen = Sightings(update.sort(np.arange(len(flows))), update.table_rows, connections)
        records = update.sort(_packed(flows))
        due = Checkpoints.join([self._add_new(seen[is_new], records[is_new]), _held(update, flows, seen, records)])
        return due[due.row.argsort(kind="stable")], seen[update.last_rows]

    def clients_of(self, conversations: np.ndarray) -> np.ndarray:
        """How many hosts have a conversation with the service of each of these."""
        return occurrences(self["service"].take(conversations), self["service"])

    def remember_name(self, key: int, name: str) -> str | None:
        """The name of a conversation's server: this one, or if it is empty, the last that was given."""
        if name:
            self.names[key] = name
        return self.names.get(key)

    def trim(self) -> None:
        """Small clients keep all that they have, and the rest keep equal numbers of their latest."""
        if len(self) <= MAX_CONVERSATIONS:
            return
        latest_first = stable_order(self._flows_seen - self["last_flow"])
        clients = self["client"].take(latest_first)
        by_client = stable_order(clients)
        rank = np.empty(len(self), np.int32)
        rank[by_client] = positions_in_runs(clients.take(by_client))
        kept = stable_order(rank)[: int(MAX_CONVERSATIONS * _KEPT_SHARE)]
        self._keep_only(np.sort(latest_first.take(kept)))

    def forget(self, gateway: str, address: str) -> None:
        if len(self):
            self._keep_only(np.flatnonzero(self["client"] != address_key(gateway, addresses.column([address]))))

    def save(self) -> dict[str, np.ndarray]:
        """Most conversations have one connection, and are not worth writing."""
        if not len(self):
            return {}
        worth_it = (self.incident_keys[: len(self)] != 0) | (self["connections"][:, 0] > 1)
        return {name: column[worth_it] for name, column in super().save().items()}

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        super().restore(saved)
        self._flows_seen = int(self["last_flow"].max()) + 1 if len(self) else 0

    def _keep_only(self, rows: np.ndarray) -> None:
        self.keep(rows, self._index.capacity)
        is_kept = self.find(np.fromiter(self.names, np.uint64)) != MISSING
        self.names = dict(compress(self.names.items(), is_kept.tolist()))

    def _add_new(self, seen: Sightings, records: np.ndarray) -> Checkpoints:
        """Each conversation's connections stand together. The table holds its latest in a ring."""
        rings = self.column("history", np.uint8, WINDOW * _PACKED.itemsize).view(_PACKED).ravel()
        places = np.flatnonzero(_FIRST_CHECKPOINTS.holds(seen.connections) | (seen.connections % CHECKPOINTS[-1] == 0))
        due = seen[places]
        numbers = due.connections[:, None] - _STEPS_BACK  # From 1, of the connections in each window.
        in_batch = places[:, None] - _STEPS_BACK
        is_in_batch = (in_batch >= 0) & (seen.conversation.take(in_batch, mode="clip") == due.conversation[:, None])
        history = rings.take(due.conversation[:, None] * WINDOW + numbers % WINDOW)
        history[is_in_batch] = records.take(in_batch[is_in_batch])
        history[numbers < 1] = _NO_CONNECTION
        rings.put(seen.conversation * WINDOW + seen.connections % WINDOW, records)
        return Checkpoints(**vars(due), is_held=np.zeros(len(due), bool), history=history)


def _held(update: BatchUpdate, flows: Flows, seen: Sightings, records: np.ndarray) -> Checkpoints:
    """The connections that have been held for longer than their conversation was last scored at."""
    passed = _HELD_CHECKPOINTS.searchsorted(flows.duration * _is_held(flows), side="right")
    most_passed = update.peak("most_passed", update.sort(passed.astype(np.uint8)))
    places = np.flatnonzero(most_passed > update.previous("passed_before", most_passed))
    history = np.tile(_NO_CONNECTION, (len(places), WINDOW))
    history[:, -1] = records.take(places)
    return Checkpoints(
        row=seen.row.take(places),
        conversation=seen.conversation.take(places),
        connections=np.ones(len(places), np.intp),
        is_held=np.ones(len(places), bool),
        history=history,
    )
