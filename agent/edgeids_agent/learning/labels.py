"""Works out what an operator's label is about, and then acts on it: it suppresses, retracts and answers with rows."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.incidents.history import IncidentHistory, IncidentRecord
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.incidents.services import protocol_and_port_of
from edgeids_agent.incidents.suppression import OWN_NAME, Suppressed, behaviour_keys
from edgeids_agent.learning import conversations, missed_lookups, scopes
from edgeids_agent.learning.conversations import HostConversation
from edgeids_agent.learning.recent import RecentRows
from edgeids_agent.state.database import Store
from edgeids_models.companions import LOOKUP_CLASSES
from edgeids_streams.protocol.messages import MAX_CONVERSATIONS, RIGHT, Conversation, FeatureRows, Label, Scope
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError

MAX_ROWS = 100
MAX_ORDINARY_ROWS = 70  # Of each of three sorts.
MAX_REPORTED_HOSTS = 256


@dataclass(kw_only=True)
class Subject:
    """What a label is about. `keys` and `incidents` are what a false alarm suppresses and retracts."""

    gateway: str
    host: str
    rows: FeatureRows = field(default_factory=FeatureRows)
    scopes: list[Scope] = field(default_factory=list)
    ordinary: FeatureRows = field(default_factory=FeatureRows)
    conversations: list[Conversation] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    refusal: str | None = None


class Corrections:
    def __init__(self, pipeline: Pipeline, history: IncidentHistory, recent: RecentRows, store: Store) -> None:
        self._pipeline = pipeline
        self._suppression = pipeline.context.suppression
        self._devices = pipeline.context.devices
        self._history = history
        self._recent = recent
        self._store = store
        # A new model should differ on the hosts whose attacks were missed.
        self.reported_hosts = store.note("disputed", list[str], [])

    def subject_of(self, label: Label, gateways: Sequence[str]) -> Subject:
        """Changes nothing. Raises UserError or ValueError if the label is about nothing that this agent knows."""
        classes = self._pipeline.scorer.manifest.classes
        if label.host and label.label in LOOKUP_CLASSES and label.label not in classes:
            host = addresses.canonical(label.host)
            missed = missed_lookups.choose(self._recent.companions, label, host, gateways)
            return Subject(gateway="", host=host, **missed._asdict())
        if label.label not in classes and not (label.label == RIGHT and label.alert_id):
            raise UserError(f"the model has no class {label.label!r}; it has {', '.join(classes)}")
        if not label.alert_id:
            return self._of_host(label, addresses.canonical(label.host or ""), gateways)
        record = self._history.find(label.alert_id)
        if record is None:
            raise UserError(f"the agent knows no alert {label.alert_id}")
        return self._of_incident(record, label.label)

    def apply(self, label: Label, subject: Subject, sender: str = OWN_NAME) -> list[Event]:
        if label.label != BENIGN:
            if label.alert_id:  # A later label on the same alert undoes an earlier "benign".
                self._suppression.withdraw(self._suppression.labels_on(label.alert_id))
            else:
                self.reported_hosts = [*self.reported_hosts, subject.host][-MAX_REPORTED_HOSTS:]
                self._store.set_note("disputed", self.reported_hosts)
            return []
        suppressed = Suppressed(
            gateway=subject.gateway, host=subject.host, keys=subject.keys, alert_id=label.alert_id or ""
        )
        self._suppression.add(label.id, suppressed, sender)
        return self._pipeline.retract(subject.incidents)

    def _of_incident(self, record: IncidentRecord, word: str) -> Subject:
        incident = record.incident
        flows = scopes.example_flows(record)
        site = self._devices.site(incident.gateway)
        subject = Subject(gateway=incident.gateway, host=incident.host, incidents=[incident])
        subject.scopes = scopes.scopes_of_incident(incident, flows, site.domain_for)
        if record.values:
            subject.rows = record.features.to_message(record.labels if word == RIGHT else [word] * len(record.labels))
            subject.rows.model = record.model
        if not record.values:  # It states a fact, such as a deviation, and its own key names that exactly.
            subject.keys = [incident.key]
        elif flows:  # A table's incident has none. It stands for a whole class, so nothing is suppressed.
            behaviours = scopes.behaviours_of(subject.scopes, incident.about_victim)
            subject.keys = behaviour_keys(subject.gateway, subject.host, behaviours)
        for (src, dst, service), count in Counter((it.src, it.dst, protocol_and_port_of(it)) for it in flows).items():
            name = site.name_for(addresses.pack(src), addresses.pack(dst))
            conversation = Conversation(
                destination=dst, domain=name[-256:], protocol_and_port=service, flows=count, chosen=True
            )
            subject.conversations.append(conversation)
        return subject

    def _of_host(self, label: Label, host: str, gateways: Sequence[str]) -> Subject:
        for gateway in gateways:
            if found := conversations.conversations_of(self._recent, self._devices.site(gateway), gateway, host, label):
                break
        else:
            raise UserError(self._why_no_flows(host, gateways))
        subject = Subject(gateway=gateway, host=host)
        conversations.leave_out_unnamed(found, label)
        if all(conversation.left_out for conversation in found):
            subject.refusal = f"the agent holds no flows from {host} to that destination and port in that time"
        elif label.label == BENIGN:
            self._add_false_alarms(subject, label, found)
        else:
            self._add_missed_attack(subject, label, found)
        chosen_first = sorted(found, key=lambda conversation: bool(conversation.left_out))
        subject.conversations = [conversation.summary() for conversation in chosen_first[:MAX_CONVERSATIONS]]
        return subject

    def _why_no_flows(self, host: str, gateways: Sequence[str]) -> str:
        for gateway in gateways:
            if len(rows := self._recent.of_host(gateway, host)):
                first, last = (_utc(self._recent["end"][row]) for row in (rows[0], rows[-1]))
                return f"the agent holds no flows from {host} in that time, only from {first} to {last}"
        return f"the agent holds no flows from {host} at all; it keeps only the latest that each host began"

    def _add_false_alarms(self, subject: Subject, label: Label, found: list[HostConversation]) -> None:
        named = {(it.destination, it.protocol_and_port) for it in found if not it.left_out}
        narrowed = label.to or label.port is not None
        incident_scopes = []
        for incident in self._pipeline.tracker.open.values():
            overlaps = incident.first_seen <= (label.until or math.inf) and (label.since or 0) <= incident.last_seen
            flow = incident.flow
            if flow is None or (incident.gateway, incident.host) != (subject.gateway, subject.host) or not overlaps:
                continue
            if not narrowed or (flow.dst, protocol_and_port_of(flow)) in named:
                of_incident = self._of_incident(self._history.find(incident.id) or IncidentRecord(incident), BENIGN)
                subject.incidents.append(incident)
                subject.keys += of_incident.keys
                incident_scopes += of_incident.scopes
        rows = self._rows_of(found)
        flagged = rows[self._recent["label"][rows] > 0]
        if len(flagged):
            behaviours = scopes.behaviours_of(self._scopes_of(flagged))
            subject.keys += behaviour_keys(subject.gateway, subject.host, behaviours)
            for conversation in found:
                if not self._recent["label"][conversation.rows].any():
                    conversation.left_out = conversation.left_out or "the flow model did not flag it"
        if incident_scopes and not len(flagged):
            subject.scopes = list(dict.fromkeys(incident_scopes))[:MAX_ROWS]
        else:
            self._add_rows(subject, flagged if len(flagged) else rows, BENIGN)

    def _add_missed_attack(self, subject: Subject, label: Label, found: list[HostConversation]) -> None:
        recent = self._recent
        if not label.to and label.port is None:
            first_seen = float(recent["end"][recent.of_host(subject.gateway, subject.host)[0]])
            subject.refusal = conversations.leave_out_usual(found, label, first_seen)
            if subject.refusal:
                return
        chosen = [conversation for conversation in found if not conversation.left_out]
        rows = self._rows_of(chosen)
        self._add_rows(subject, rows, label.label)
        other_devices = max(conversation.other_devices for conversation in chosen)
        subject.scopes = [replace(scope, other_devices=other_devices) for scope in subject.scopes]
        ordinary = self._other_conversations(subject.host, rows)
        subject.ordinary = recent.features(ordinary).to_message([BENIGN] * len(ordinary))

    def _other_conversations(self, host: str, attack: np.ndarray) -> np.ndarray:
        """Ordinary rows, with most room for those that a model is likeliest to take for the attack."""
        recent = self._recent
        own = recent.from_hosts([host])
        same_port = np.isin(recent["protocol_and_port"], recent["protocol_and_port"][attack])
        services = recent.services(np.arange(len(recent))).addresses(np.arange(len(recent)))
        same_destination = np.isin(services, services[attack])
        passed = recent["label"] == 0
        others = passed & ~recent.from_hosts([host, *self.reported_hosts])
        sorts = (
            passed & own & ~same_port & ~same_destination,
            others & same_port & ~same_destination,
            others & ~same_port,
        )
        return np.concatenate([_spread(np.flatnonzero(sort), MAX_ORDINARY_ROWS) for sort in sorts])

    def _rows_of(self, found: list[HostConversation]) -> np.ndarray:
        """Of those that are chosen, oldest first."""
        rows = np.concatenate([conversation.rows for conversation in found if not conversation.left_out])
        return rows[self._recent["end"][rows].argsort(kind="stable")]

    def _scopes_of(self, rows: np.ndarray) -> list[Scope]:
        return scopes.scopes_of_rows(self._recent, rows, self._pipeline.scorer.manifest.classes)

    def _add_rows(self, subject: Subject, rows: np.ndarray, word: str) -> None:
        kept = _spread(np.arange(len(rows)), MAX_ROWS)
        subject.rows = self._recent.features(rows[kept]).to_message([word] * len(kept))
        if all_scopes := self._scopes_of(rows):
            subject.scopes = [all_scopes[at] for at in kept.tolist()]


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _spread(rows: np.ndarray, count: int) -> np.ndarray:
    """At most so many, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]
