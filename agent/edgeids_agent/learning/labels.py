"""Acts on an operator's labels: quiets, retracts, and answers with the rows that the label is about."""

import math

import numpy as np

from edgeids_agent.detectors.pipeline import Detector
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.incidents.tracker import RETRACTED, Event
from edgeids_agent.learning.recent import Recent
from edgeids_agent.state.database import Store
from edgeids_streams.protocol.messages import RIGHT, FeatureRows, Label
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError

MAX_SEEN = 10_000
MAX_ROWS = 100
MAX_DISPUTED = 256


class Corrections:
    def __init__(
        self, detector: Detector, casebook: IncidentHistory, recent: Recent, store: Store, quiets: bool
    ) -> None:
        self._detector, self._casebook, self._recent, self._store, self._quiets = (
            detector,
            casebook,
            recent,
            store,
            quiets,
        )
        self.disputed = store.note("disputed", list[str], [])
        if quiets:
            detector.quieting.update(store.note("quieting", dict[int, tuple[str, str, str]], {}))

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

    def take(self, label: Label, gateways: list[str]) -> tuple[FeatureRows, list[Event]]:
        """Raises UserError if the label cannot be answered."""
        classes = self._detector.scorer.manifest.classes
        if label.revokes:
            self._detector.quieting.drop(lambda label_id, *_: label_id == label.revokes)
            answer: tuple[FeatureRows, list[Event]] = FeatureRows(), []
        elif label.label not in classes and not (label.label == RIGHT and label.alert_id):
            raise UserError(f"the model has no class {label.label!r}; it has {', '.join(classes)}")
        else:
            answer = self._on_alert(label, label.alert_id) if label.alert_id else self._on_host(label, gateways)
        self.save()
        return answer

    def save(self) -> None:
        self._store.set_note("disputed", self.disputed[-MAX_DISPUTED:])
        if self._quiets:
            self._store.set_note("quieting", dict(self._detector.quieting))

    def _on_alert(self, label: Label, alert_id: str) -> tuple[FeatureRows, list[Event]]:
        case = self._casebook.find(alert_id)
        if case is None or not case.values:
            raise UserError(f"the agent knows no alert {alert_id}")
        incident, events = case.incident, []
        if label.label == BENIGN:
            self._quiet(case.behaviours, label, incident.gateway, incident.host)
            events.append(self._detector.incidents.end(incident, RETRACTED))
        else:  # A later word on the same alert undoes an earlier "benign".
            for behaviour in case.behaviours:
                self._detector.quieting.pop(behaviour, None)
        self.disputed += [incident.flow.src] if incident.flow else []
        return case.features.to_message(
            case.labels if label.label == RIGHT else [label.label] * len(case.labels)
        ), events

    def _on_host(self, label: Label, gateways: list[str]) -> tuple[FeatureRows, list[Event]]:
        host = addresses.unpack(addresses.pack(label.host or ""))
        since, until = label.since or -math.inf, label.until or math.inf
        rows = self._recent.of_host(gateways, host, since, until)
        if not len(rows):
            raise UserError(f"the agent holds no flows from {host} in that time")
        self.disputed.append(host)
        events = []
        if label.label == BENIGN:
            flagged = rows[self._recent["label"][rows] > 0]
            rows = flagged if len(flagged) else rows
            self._quiet(self._recent["behaviour"][rows].tolist(), label, gateways[0], host)
            for one in list(self._detector.incidents.open.values()):
                if one.gateway in gateways and one.host == host and one.first_seen <= until and since <= one.last_seen:
                    events.append(self._detector.incidents.end(one, RETRACTED))
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, MAX_ROWS).astype(int))]
        return self._recent.features(rows).to_message([label.label] * len(rows)), events

    def _quiet(self, behaviours: list[int], label: Label, gateway: str, host: str) -> None:
        if self._quiets:
            self._detector.quieting.add([one for one in behaviours if one], label.id, gateway, host)
