"""Each incident with a few of its rows, kept after it closes so that a later label can be answered."""

import random

import msgspec
import numpy as np

from edgeids_agent.detectors.pipeline import Scored
from edgeids_agent.incidents.deltas import Example, opened, snapshots
from edgeids_agent.incidents.tracker import OPEN, UPDATE, Event, Incident
from edgeids_agent.state.database import Store
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.records.flows import PROTOCOL_NAMES, Flows

MAX_EXAMPLES = 20
MAX_CASES = 2000
SHOWN = 5


class Case(msgspec.Struct):
    """The lists have an entry for each example, oldest first. `values` is their features, as float32."""

    incident: Incident
    names: tuple[str, ...] = ()
    values: list[bytes] = []
    words: list[dict[str, str]] = []
    labels: list[str] = []
    flows: list[bytes] = []
    behaviours: list[int] = []

    @property
    def features(self) -> Features:
        values = np.frombuffer(b"".join(self.values), "<f4").reshape(len(self.values), len(self.names))
        words = {name: np.array([one[name] for one in self.words], object) for name in next(iter(self.words), ())}
        return Features(self.names, values.T, words)


class IncidentHistory:
    def __init__(self, store: Store) -> None:
        self._store = store
        cases = (msgspec.msgpack.decode(body, type=Case) for (body,) in store.read("SELECT body FROM cases WHERE open"))
        self.open = {case.incident.id: case for case in cases}
        self._changed: set[str] = set()
        self._rng = random.Random(0)

    def add(self, scored: Scored, classes: tuple[str, ...]) -> None:
        """A case takes rows from all over a batch until it is full, and after that its last row now and then."""
        chosen: list[tuple[Case, int]] = []
        for incident, rows in scored.taken:
            case = self.open.get(incident.id)
            if case is None or case.names != scored.features.names:
                case = self.open[incident.id] = Case(incident, scored.features.names)
            case.incident = incident
            self._changed.add(incident.id)
            if (room := MAX_EXAMPLES - len(case.values)) > 0:
                chosen += [(case, row) for row in rows[:: -(-len(rows) // room)].tolist()]
            elif self._rng.random() * incident.scored < 2 * MAX_EXAMPLES * len(rows):
                chosen.append((case, int(rows[-1])))
        if not chosen:
            return
        rows = np.array([row for _, row in chosen])
        features = scored.features.take(rows)
        flows = snapshots(scored.batch[rows]) if isinstance(scored.batch, Flows) else [b""] * len(rows)
        for at, (case, row) in enumerate(chosen):
            if len(case.values) >= MAX_EXAMPLES:  # The first few stay.
                gone = self._rng.randrange(4, MAX_EXAMPLES)
                for one in (case.values, case.words, case.labels, case.flows, case.behaviours):
                    del one[gone]
            case.values.append(features.values[:, at].astype("<f4").tobytes())
            case.words.append({name: column[at] for name, column in features.words.items()})
            case.labels.append(classes[scored.verdicts.label[row]])
            case.flows.append(flows[at])
            case.behaviours.append(int(scored.behaviour[row]))

    def find(self, alert_id: str) -> Case | None:
        if alert_id in self.open:
            return self.open[alert_id]
        found = self._store.read("SELECT body FROM cases WHERE id = ?", alert_id)
        return msgspec.msgpack.decode(found[0][0], type=Case) if found else None

    def record(self, event: Event) -> Case:
        """Saves the case with the same commit as its alert, so that the id outlives a crash."""
        case, still_open = self.find(event.incident.id) or Case(event.incident), event.state in (OPEN, UPDATE)
        self._write(msgspec.structs.replace(case, incident=event.incident), still_open)
        if not still_open:
            self.open.pop(event.incident.id, None)
            self._store.write(
                "DELETE FROM cases WHERE NOT open AND rowid <= "
                "(SELECT rowid FROM cases ORDER BY rowid DESC LIMIT 1 OFFSET ?)",
                MAX_CASES,
            )
        return case

    def save(self) -> None:
        for alert_id in self._changed & self.open.keys():
            self._write(self.open[alert_id], True)
        self._changed.clear()

    def _write(self, case: Case, still_open: bool) -> None:
        self._store.write(
            "REPLACE INTO cases VALUES (?, ?, ?)", case.incident.id, still_open, msgspec.msgpack.encode(case)
        )


def details(cases: list[Case], scorer: Scorer) -> dict[str, dict[str, list[str]]]:
    """For each alert id, metadata for people: its latest examples, and how the model sees them."""
    needed, shown = set(scorer.manifest.encoder.schema), {}
    for case in cases:
        features = case.features.take(slice(-SHOWN, None))
        if len(features) and needed <= {*features.names, *features.words}:
            shown[case.incident.id] = (
                case,
                Features(scorer.manifest.encoder.names, features.rows(scorer.manifest.encoder.names), features.words),
            )
    if not shown:
        return {}
    quantized = scorer.encode(Features.join([features for _, features in shown.values()]))
    sizes = np.array([len(features) for _, features in shown.values()])
    probabilities, shares = (
        (np.add.reduceat(one, sizes.cumsum() - sizes, axis=1) / sizes).T.tolist()
        for one in (scorer.judge(quantized).probabilities, scorer.memberships(quantized))
    )
    return {
        alert_id: {
            "class_scores": [
                f"{name}={one:.3f}" for name, one in zip(scorer.manifest.classes, probabilities[at], strict=True)
            ],
            "memberships": [f"{share:.3f}" for share in shares[at]],
            "examples": [_in_a_line(opened(flow)[0]) for flow in case.flows[-SHOWN:] if flow],
        }
        for at, (alert_id, (case, _)) in enumerate(shown.items())
    }


def _in_a_line(flow: Example) -> str:
    ends = f"{PROTOCOL_NAMES.get(flow.proto, flow.proto)} {flow.src} {flow.sport} {flow.dst} {flow.dport}"
    volumes = f"{flow.src_packets} {flow.dst_packets} {flow.src_bytes} {flow.dst_bytes}"
    return f"{flow.start:.3f} {flow.duration:.3f} {ends} {volumes}"
