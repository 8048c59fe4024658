"""Holds back what an operator has labelled benign, for as long as the label stands.

A label quiets a behaviour on its own device at once. The model's corrections then carry it to other devices.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_agent.incidents.findings import Finding, ScoredRows
from edgeids_agent.incidents.services import DomainOf, service_of, services_of
from edgeids_agent.state.database import Store
from edgeids_models.inference.corrections import CorrectionTable, Services, entries_of
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.protocol.commands import digest_of_labels
from edgeids_streams.records import addresses
from edgeids_streams.records.hash_table import address_key, mix

MAX_LABELS = 6000  # More than a trainer lets stand.
OWN_NAME = ""  # In place of a sender, for the labels that were addressed to this agent's own name.
_ANY_PORT = 1 << 24
_ANY_DESTINATION = 0
_UPLOAD = "upload"


class Behaviour(NamedTuple):
    """One class of activity by one host, or against it. `destination` is the digest of an address or a domain."""

    class_name: str
    about_victim: bool = False
    protocol_and_port: int | None = None
    destination: int | None = None


class Suppressed(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What one label quiets. It is kept after the label is withdrawn, since a rollback can make it stand again."""

    gateway: str
    host: str
    keys: list[int]
    alert_id: str = ""


def behaviour_keys(gateway: str, host: str, behaviours: Iterable[Behaviour]) -> list[int]:
    distinct = list(dict.fromkeys(behaviours))
    subjects = _subject_keys(
        address_key(gateway, addresses.column([host])),
        np.array([behaviour.class_name for behaviour in distinct], object),
        np.array([behaviour.about_victim for behaviour in distinct], bool),
    )
    ports = [
        _ANY_PORT if behaviour.protocol_and_port is None else behaviour.protocol_and_port for behaviour in distinct
    ]
    destinations = [behaviour.destination or _ANY_DESTINATION for behaviour in distinct]
    return mix(subjects, np.array(ports, np.uint64), np.array(destinations, np.uint64)).tolist()


def _subject_keys(hosts: np.ndarray, class_names: np.ndarray, about_victim: np.ndarray) -> np.ndarray:
    classes = np.zeros(len(class_names), np.uint64)
    for name in set(class_names.tolist()):
        classes[class_names == name] = zlib.crc32(name.encode())
    return mix(hosts, classes, about_victim.astype(np.uint64))


class Suppression:
    """A key is a 64-bit hash: of a Behaviour, or an incident's own key. With no store, nothing is kept."""

    def __init__(self, store: Store | None = None, enabled: bool = True) -> None:
        self._store = store
        self._enabled = enabled
        self._corrections = CorrectionTable()
        self._labels: dict[str, Suppressed] = {}
        self._standing: dict[str, set[str]] = {}  # By the name that the labels were addressed to.
        if store:
            self._labels = store.note("suppressed", dict[str, Suppressed], {})
            self._standing = store.note("standing_labels", dict[str, set[str]], {})
            self._adopt_format_1(store)
        self._index()

    def _adopt_format_1(self, store: Store) -> None:
        """It kept each key with its label, gateway and host. Those keys are the flow detector's own hashes."""
        earlier = store.note("quieting", dict[int, tuple[str, str, str]], {})
        for key, (label_id, gateway, host) in earlier.items():
            self._labels.setdefault(label_id, Suppressed(gateway=gateway, host=host, keys=[])).keys.append(key)
            self._standing.setdefault(OWN_NAME, set()).add(label_id)
        if earlier:
            store.set_note("quieting", {})
            self._save()

    def __contains__(self, key: int) -> bool:
        return key in self._key_set

    def __len__(self) -> int:
        return len(self._key_set)

    def covers(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, self._keys)

    def covers_flows(
        self, hosts: np.ndarray, class_names: np.ndarray, about_victim: np.ndarray, services: Services
    ) -> np.ndarray:
        """`hosts` are the `address_key` of each flow's offender or victim, under its gateway."""
        covered = np.zeros(len(hosts), bool)
        rows = np.flatnonzero(np.isin(hosts, self._hosts))
        if len(rows):
            subjects = _subject_keys(hosts[rows], class_names[rows], about_victim[rows])
            any_destination = np.full(len(rows), _ANY_DESTINATION, np.uint64)
            ports = (services.protocol_and_port[rows], np.full(len(rows), _ANY_PORT, np.uint32))
            by_address = [
                mix(subjects, port, to) for port in ports for to in (services.addresses(rows), any_destination)
            ]
            covered[rows] = self.covers(np.array(by_address)).any(axis=0)
            rest = ~covered[rows]
            if rest.any():
                covered[rows[rest]] = self.covers(mix(subjects[rest], ports[0][rest], services.domains(rows[rest])))
        return covered

    def covers_finding(self, gateway: str, finding: Finding, flow: ExampleFlow, domain_of: DomainOf) -> bool:
        """For the detectors whose findings are about one flow."""
        if not (self._key_set or len(self._corrections)):
            return False
        if finding.details.get("change") == _UPLOAD:  # That a service is harmless says nothing about its volume.
            return False
        domain = finding.details.get("domain") or domain_of(addresses.pack(flow.src), addresses.pack(flow.dst))
        service = service_of(flow, domain)
        class_name = np.array([finding.kind.class_name], object)
        about_victim = finding.kind.about_victim
        host = address_key(gateway, addresses.column([flow.dst if about_victim else flow.src]))
        on_this_device = self.covers_flows(host, class_name, np.array([about_victim]), service)
        return bool(on_this_device[0] or self._corrections.excuses(class_name, service)[0])

    def use_model(self, scorer: Scorer) -> None:
        self._corrections = CorrectionTable(entries_of(scorer.bundle), scorer.manifest.classes)

    def correct(self, scored: ScoredRows, domain_of: DomainOf) -> None:
        """Applies the model's corrections to the flow model's verdicts."""
        if scored.flows and len(self._corrections):
            self._corrections.correct(scored.verdicts, scored.features, services_of(scored.flows, domain_of))

    def add(self, label_id: str, suppressed: Suppressed, sender: str = OWN_NAME) -> None:
        self._labels[label_id] = suppressed
        self._standing.setdefault(sender, set()).add(label_id)
        standing = self.standing
        oldest_withdrawn_first = sorted(self._labels, key=lambda label: label in standing)
        for evicted in oldest_withdrawn_first[:-MAX_LABELS]:
            del self._labels[evicted]
        self._save()

    def withdraw(self, label_ids: Iterable[str]) -> None:
        label_ids = set(label_ids)
        for standing in self._standing.values():
            standing -= label_ids
        self._save()

    def set_standing(self, label_ids: Iterable[str], sender: str = OWN_NAME) -> None:
        self._standing[sender] = set(label_ids)
        self._save()

    @property
    def standing(self) -> set[str]:
        return set().union(*self._standing.values())

    def labels_on(self, alert_id: str) -> list[str]:
        return [label_id for label_id, suppressed in self._labels.items() if suppressed.alert_id == alert_id]

    def forget_host(self, gateway: str, host: str) -> None:
        """The address has passed to another device, which inherits nothing."""
        count = len(self._labels)
        self._labels = {label: it for label, it in self._labels.items() if (it.gateway, it.host) != (gateway, host)}
        if len(self._labels) != count:
            self._save()

    def _save(self) -> None:
        self._index()
        if self._store:
            self._store.set_note("suppressed", self._labels)
            self._store.set_note("standing_labels", self._standing)

    def _index(self) -> None:
        standing = self.standing if self._enabled else set()
        in_force = [suppressed for label_id, suppressed in self._labels.items() if label_id in standing]
        self._key_set = {key for suppressed in in_force for key in suppressed.keys}
        self._keys = np.fromiter(self._key_set, np.uint64, len(self._key_set))
        hosts_of_gateway: dict[str, list[str]] = {}
        for suppressed in in_force:
            if suppressed.host:
                hosts_of_gateway.setdefault(suppressed.gateway, []).append(suppressed.host)
        hosts = [address_key(gateway, addresses.column(hosts)) for gateway, hosts in hosts_of_gateway.items()]
        self._hosts = np.concatenate([np.empty(0, np.uint64), *hosts])
        self.digest = digest_of_labels(self._standing.get(OWN_NAME, ()))
