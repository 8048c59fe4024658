"""Runs a whole capture through the agent's own pipeline."""

from dataclasses import dataclass

import numpy as np

from edgeids_agent.incidents.tracker import Incident
from edgeids_agent.settings import Detection
from edgeids_models.features.matrix import Features
from edgeids_models.features.windows import DEFAULT_BITS
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets.replay import batches


@dataclass(frozen=True)
class IncidentRows:
    """An incident in its final state, and the capture's rows that it took in."""

    incident: Incident
    rows: np.ndarray


@dataclass(frozen=True)
class Detected:
    features: Features
    verdicts: Verdicts
    incidents: list[IncidentRows]


def detect(flows: Flows, scorer: Scorer, settings: Detection | None = None) -> Detected:
    """It starts with empty state, as a new agent does."""
    settings = settings or Detection("builtin", (), (), None, None, DEFAULT_BITS)
    detector = settings.detector(scorer, Problems(), updates=False)
    features = []
    verdicts = []
    latest: dict[str, Incident] = {}
    rows: dict[str, list[np.ndarray]] = {}
    for first_row, batch in batches(flows):
        scored = detector.process(batch)
        features.append(scored.features)
        verdicts.append(scored.verdicts)
        latest |= {event.incident.id: event.incident for event in scored.events}
        for incident, taken in scored.taken:
            rows.setdefault(incident.id, []).append(first_row + taken)
    latest |= {event.incident.id: event.incident for event in detector.finish()}
    return Detected(
        features=Features.join(features),
        verdicts=Verdicts.join(verdicts),
        incidents=[IncidentRows(latest[name], np.concatenate(parts)) for name, parts in rows.items()],
    )
