"""Acts on an operator's labels: suppresses, retracts, and answers with the rows that the label is about."""

import math

import numpy as np

from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.incidents.suppression import Suppressed
from edgeids_agent.learning.recent import RecentRows
from edgeids_agent.state.database import Store
from edgeids_streams.protocol.alert import RETRACTED
from edgeids_streams.protocol.messages import RIGHT, FeatureRows, Label
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError

MAX_SEEN = 10_000
MAX_ROWS = 100
MAX_DISPUTED = 256

Answer = tuple[FeatureRows, list[Event]]


class Corrections:
    def __init__(self, pipeline: Pipeline, history: IncidentHistory, recent: RecentRows, store: Store) -> None:
        self._pipeline = pipeline
        self._suppression = pipeline.context.suppression
        self._history = history
        self._recent = recent
        self._store = store
        self.disputed = store.note("disputed", list[str], [])  # The hosts that labels were about.

    def is_repeat(self, label: Label) -> bool:
        """Ids are kept for the latest labels, and anything older than those is refused, so no clock is needed."""
        self._store.commit()
        floor = self._store.read("SELECT issued FROM labels ORDER BY issued DESC LIMIT 1 OFFSET ?", MAX_SEEN - 1)
        if (floor and label.issued <= floor[0][0]) or self._store.read("SELECT 1 FROM labels WHERE id = ?", label.id):
            return True
        self._store.write("INSERT INTO labels VALUES (?, ?)", label.id, label.issued)
        if floor:
            self._store.write("DELETE FROM labels WHERE issued < ?", floor[0][0])
        return False

    def apply(self, label: Label, gateways: list[str]) -> Answer:
        """Raises UserError if the label cannot be answered."""
        if label.revokes:
            self._suppression.remove_if(lambda cause: cause.label_id == label.revokes)
            return FeatureRows(), []
        classes = self._pipeline.scorer.manifest.classes
        if label.label not in classes and not (label.label == RIGHT and label.alert_id):
            raise UserError(f"the model has no class {label.label!r}; it has {', '.join(classes)}")
        return self._on_alert(label, label.alert_id) if label.alert_id else self._on_host(label, gateways)

    def _on_alert(self, label: Label, alert_id: str) -> Answer:
        record = self._history.find(alert_id)
        if record is None or not record.values:
            raise UserError(f"the agent knows no alert {alert_id}")
        incident = record.incident
        events = []
        if label.label == BENIGN:
            self._suppression.add(record.behaviours, Suppressed(label.id, incident.gateway, incident.host))
            events.append(self._pipeline.tracker.end(incident, RETRACTED))
        else:  # A later label on the same alert undoes an earlier "benign".
            self._suppression.remove(record.behaviours)
        if incident.flow:
            self._dispute(incident.flow.src)
        classes = record.labels if label.label == RIGHT else [label.label] * len(record.labels)
        return record.features.to_message(classes), events

    def _on_host(self, label: Label, gateways: list[str]) -> Answer:
        host = addresses.canonical(label.host or "")
        since = label.since or -math.inf
        until = label.until or math.inf
        rows = self._recent.of_host(gateways, host, since, until)
        if not len(rows):
            raise UserError(f"the agent holds no flows from {host} in that time")
        self._dispute(host)

        def is_covered(incident: Incident) -> bool:
            overlaps = incident.first_seen <= until and since <= incident.last_seen
            return incident.gateway in gateways and incident.host == host and overlaps

        events = []
        if label.label == BENIGN:
            flagged = rows[self._recent["label"][rows] > 0]
            rows = flagged if len(flagged) else rows
            self._suppression.add(self._recent["behaviour"][rows].tolist(), Suppressed(label.id, gateways[0], host))
            events = self._pipeline.tracker.end_all(RETRACTED, is_covered)
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, MAX_ROWS).astype(int))]
        return self._recent.features(rows).to_message([label.label] * len(rows)), events

    def _dispute(self, host: str) -> None:
        self.disputed = [*self.disputed, host][-MAX_DISPUTED:]
        self._store.set_note("disputed", self.disputed)
