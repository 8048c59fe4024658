"""The corrections in a bundle that hold for one service, and override the models' verdicts there.

A network cannot learn hundreds of exceptions without forgetting its rule, so each is kept exactly: a service,
and the range of sizes and rates that the labelled flows had.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from edgeids_models.bundle import Bundle
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Verdicts
from edgeids_streams.protocol.messages import Count, ProtocolAndPort, Scope
from edgeids_streams.records.flows import BENIGN, FLOW_CLASSES
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_streams.runtime.errors import UserError

PART = "corrections.json"
ANOMALY = "anomaly"
ATTACK_SCORE = 0.99
# The features that tell one behaviour from another towards the same service.
LIMITED_FEATURES = ("unanswered", "src_packets", "src_packet_size", "dst_packet_size", "service_flows_minute")

_DIGEST_SHIFT = 11  # Leaves 53 bits, which every JSON reader holds exactly.
_ANY_PORT = 1 << 24
_ANY_DESTINATION = 0


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """With no port, or with neither address nor domain, it holds for any."""

    label_id: str
    verdict: str
    flagged_as: str = ""  # A benign entry overrides only this class.
    protocol_and_port: ProtocolAndPort | None = None
    address: Count = 0
    domain: Count = 0
    limits: dict[str, tuple[float, float]] = {}


def address_digests(addresses: np.ndarray) -> np.ndarray:
    return address_key("service", addresses) >> np.uint64(_DIGEST_SHIFT)


def domain_digest(domain: str) -> int:
    if not domain:
        return 0
    return int.from_bytes(hashlib.sha256(domain.encode(errors="replace")).digest()[:8]) >> _DIGEST_SHIFT


@dataclass(frozen=True)
class Services:
    """Where each flow went. Looking up domains is slow, so `domains` is asked only for rows that need one."""

    protocol_and_port: np.ndarray
    addresses: Callable[[np.ndarray], np.ndarray]
    domains: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of_digests(cls, protocol_and_port: np.ndarray, addresses: np.ndarray, domains: np.ndarray) -> "Services":
        return cls(protocol_and_port, addresses.take, domains.take)

    @classmethod
    def of_scopes(cls, scopes: Sequence[Scope]) -> "Services":
        return cls.of_digests(
            np.array([scope.protocol_and_port for scope in scopes], np.uint32),
            np.array([scope.address for scope in scopes], np.uint64),
            np.array([scope.domain for scope in scopes], np.uint64),
        )


def entries_of(bundle: Bundle) -> list[Entry]:
    try:
        entries = msgspec.json.decode(bundle.parts.get(PART, b"[]"), type=list[Entry])
    except (ValueError, RecursionError) as error:
        raise UserError(f"the model's corrections are damaged: {error}") from None
    if any(entry.verdict not in bundle.manifest.classes for entry in entries):
        raise UserError("the model's corrections name a class that it does not have")
    return entries


def with_entries(bundle: Bundle, entries: Iterable[Entry]) -> Bundle:
    parts = {name: data for name, data in bundle.parts.items() if name != PART}
    if entries := list(entries):
        parts[PART] = msgspec.json.encode(entries)
    return Bundle(bundle.manifest, parts)


class CorrectionTable:
    """Finds the entries that cover each flow of a batch. Where two disagree, the later one holds."""

    def __init__(self, entries: Sequence[Entry] = (), classes: Sequence[str] = FLOW_CLASSES) -> None:
        self._classes = np.array(classes, object)
        self._verdict = np.array([classes.index(entry.verdict) for entry in entries], np.int16)
        self._flagged_as = np.array([entry.flagged_as for entry in entries], object)
        self._domain = np.array([entry.domain for entry in entries], np.uint64)
        ports = np.array(
            [_ANY_PORT if e.protocol_and_port is None else e.protocol_and_port for e in entries], np.uint32
        )
        self._ports = np.unique(ports)
        self._attack_ports = np.unique(ports[self._verdict > 0])
        self._has_domains = bool(self._domain.any())
        unlimited = (-np.inf, np.inf)
        limits = [[entry.limits.get(name, unlimited) for name in LIMITED_FEATURES] for entry in entries]
        self._limits = np.array(limits).reshape(len(entries), len(LIMITED_FEATURES), 2)

        # An entry is filed under its address and under its domain.
        numbers = np.concatenate([np.arange(len(entries)), np.flatnonzero(self._domain)])
        addresses = np.array([entry.address or entry.domain for entry in entries], np.uint64)
        keys = mix(np.concatenate([addresses, self._domain[self._domain != 0]]), ports[numbers])
        order = keys.argsort()
        self._keys = keys[order]
        self._entry_of_key = numbers[order]

    def __len__(self) -> int:
        return len(self._verdict)

    def correct(self, verdicts: Verdicts, features: Features, services: Services) -> np.ndarray:
        """Overrides the flow model's verdicts in place, and gives the rows that an entry covers."""
        candidates = verdicts.label > 0
        if len(self._attack_ports):
            candidates |= np.isin(services.protocol_and_port, self._attack_ports)
        rows, entries = self._matches(np.flatnonzero(candidates), services)
        if not len(rows):
            return rows
        values = features.take(rows).rows(LIMITED_FEATURES).T
        limits = self._limits[entries]
        covered = ((limits[..., 0] <= values) & (values <= limits[..., 1])).all(axis=1)
        same_class = self._flagged_as[entries] == self._classes[verdicts.label[rows]]
        covered &= (self._verdict[entries] > 0) | same_class | verdicts.novel[rows]

        latest = np.full(len(candidates), -1)
        np.maximum.at(latest, rows[covered], entries[covered])
        rows = np.flatnonzero(latest >= 0)
        label = self._verdict[latest[rows]]
        score = np.where(label > 0, ATTACK_SCORE, 0)
        verdicts.label[rows] = label
        verdicts.novel[rows] = False
        verdicts.score[rows] = score
        verdicts.probabilities[:, rows] = 0
        verdicts.probabilities[label, rows] = score
        verdicts.probabilities[FLOW_CLASSES.index(BENIGN), rows] = 1 - score
        return rows

    def excuses(self, classes: np.ndarray, services: Services) -> np.ndarray:
        """For findings of the other detectors: whether a false alarm of that class was corrected for that service."""
        rows, entries = self._matches(np.arange(len(classes)), services)
        excused = np.zeros(len(classes), bool)
        excused[rows[self._flagged_as[entries] == classes[rows]]] = True
        return excused

    def _matches(self, rows: np.ndarray, services: Services) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of a row and an entry for its service."""
        any_port = _ANY_PORT in self._ports
        if not any_port:
            rows = rows[np.isin(services.protocol_and_port[rows], self._ports)]
        if not len(rows):
            return rows, rows
        ports = services.protocol_and_port[rows]
        addresses = services.addresses(rows)
        domains = services.domains(rows) if self._has_domains else np.zeros(len(rows), np.uint64)
        keys = [mix(addresses, ports), mix(domains, ports), mix(np.uint64(_ANY_DESTINATION), ports)]
        if any_port:
            keys.append(mix(addresses, np.full_like(ports, _ANY_PORT)))
        wanted = np.concatenate(keys)
        first = np.searchsorted(self._keys, wanted, "left")
        counts = np.searchsorted(self._keys, wanted, "right") - first
        offsets = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        entries = self._entry_of_key[np.repeat(first, counts) + offsets]
        places = np.repeat(np.arange(len(wanted)) % len(rows), counts)
        # One address can serve many tenants, so where both sides know the domain, it decides.
        same_domain = (self._domain[entries] == domains[places]) | (self._domain[entries] == 0) | (domains[places] == 0)
        return rows[places[same_domain]], entries[same_domain]
