"""Keeps each incident with some example rows, after it closes too, so that a later label can be answered."""

import math
import random
from collections.abc import Iterable

import msgspec
import numpy as np

from edgeids_agent.incidents.findings import Finding, ScoredRows
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.incidents.snapshots import make_snapshots
from edgeids_agent.state.database import Store
from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.alert import ONGOING_STATES
from edgeids_streams.protocol.messages import MAIN_MODEL

MAX_EXAMPLES = 20
FIRST_EXAMPLES_KEPT = 4
MAX_INCIDENTS = 2000


class IncidentRecord(msgspec.Struct, rename={"categoricals": "words"}):
    """The lists have an entry for each example row, oldest first. `values` is their features, as float32."""

    incident: Incident
    names: tuple[str, ...] = ()
    values: list[bytes] = []
    categoricals: list[dict[str, str]] = []
    labels: list[str] = []
    flows: list[bytes] = []  # Snapshots, or empty where a row has no flow.
    behaviours: list[int] = []
    model: str = MAIN_MODEL  # The one that scored the rows.

    @property
    def features(self) -> Features:
        values = np.frombuffer(b"".join(self.values), "<f4").reshape(len(self.values), len(self.names))
        names = self.categoricals[0] if self.categoricals else ()
        categoricals = {name: np.array([row[name] for row in self.categoricals], object) for name in names}
        return Features(self.names, values.T, categoricals)

    def drop_example(self, index: int) -> None:
        for column in (self.values, self.categoricals, self.labels, self.flows, self.behaviours):
            del column[index]


class IncidentHistory:
    def __init__(self, store: Store) -> None:
        self._store = store
        records = (_decode(body) for (body,) in store.read("SELECT body FROM cases WHERE open"))
        self._open = {record.incident.id: record for record in records}
        self._unsaved: set[str] = set()
        self._random = random.Random(0)

    def open_incidents(self) -> list[Incident]:
        return [record.incident for record in self._open.values()]

    def add(self, assigned: Iterable[tuple[Incident, Finding]]) -> None:
        chosen: dict[int, tuple[ScoredRows, list[tuple[IncidentRecord, int]]]] = {}
        for incident, finding in assigned:
            record = self._open.get(incident.id)
            if record is None or (finding.scored and record.names != finding.scored.features.names):
                record = IncidentRecord(incident, finding.scored.features.names if finding.scored else ())
                self._open[incident.id] = record
            record.incident = incident
            if finding.scored:
                record.model = finding.scored.model
            self._unsaved.add(incident.id)
            if finding.scored and (rows := self._choose_rows(record, finding.rows)):
                _, examples = chosen.setdefault(id(finding.scored), (finding.scored, []))
                examples += [(record, row) for row in rows]
        for scored, examples in chosen.values():
            self._keep(scored, examples)

    def _choose_rows(self, record: IncidentRecord, rows: np.ndarray) -> list[int]:
        """Rows from all over a batch until the record is full, and after that its last row now and then."""
        room = MAX_EXAMPLES - len(record.values)
        if room > 0:
            return rows[:: math.ceil(len(rows) / room) or 1].tolist()
        if self._random.random() * record.incident.scored < 2 * MAX_EXAMPLES * len(rows):
            return [int(rows[-1])]
        return []

    def _keep(self, scored: ScoredRows, examples: list[tuple[IncidentRecord, int]]) -> None:
        rows = np.array([row for _, row in examples])
        features = scored.features.take(rows)
        flows = make_snapshots(scored.flows[rows]) if scored.flows else [b""] * len(rows)
        for index, (record, row) in enumerate(examples):
            if len(record.values) >= MAX_EXAMPLES:
                record.drop_example(self._random.randrange(FIRST_EXAMPLES_KEPT, MAX_EXAMPLES))
            record.values.append(features.values[:, index].astype("<f4").tobytes())
            record.categoricals.append({name: column[index] for name, column in features.categoricals.items()})
            record.labels.append(scored.scorer.manifest.classes[scored.verdicts.label[row]])
            record.flows.append(flows[index])
            record.behaviours.append(int(scored.behaviour[row]))

    def find(self, alert_id: str) -> IncidentRecord | None:
        if alert_id in self._open:
            return self._open[alert_id]
        found = self._store.read("SELECT body FROM cases WHERE id = ?", alert_id)
        return _decode(found[0][0]) if found else None

    def record(self, event: Event) -> IncidentRecord:
        """Saves the incident with the same commit as its alert, so that its id outlives a crash."""
        record = self.find(event.incident.id) or IncidentRecord(event.incident)
        is_open = event.state in ONGOING_STATES
        self._write(msgspec.structs.replace(record, incident=event.incident), is_open)
        if not is_open:
            self._open.pop(event.incident.id, None)
            self._store.write(
                "DELETE FROM cases WHERE NOT open AND rowid <= "
                "(SELECT rowid FROM cases ORDER BY rowid DESC LIMIT 1 OFFSET ?)",
                MAX_INCIDENTS,
            )
        return record

    def save(self) -> None:
        for alert_id in self._unsaved & self._open.keys():
            self._write(self._open[alert_id], is_open=True)
        self._unsaved.clear()

    def _write(self, record: IncidentRecord, is_open: bool) -> None:
        body = msgspec.msgpack.encode(record)
        self._store.write("REPLACE INTO cases VALUES (?, ?, ?)", record.incident.id, is_open, body)


def _decode(body: bytes) -> IncidentRecord:
    return msgspec.msgpack.decode(body, type=IncidentRecord)
