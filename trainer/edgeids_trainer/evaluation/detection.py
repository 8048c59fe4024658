"""Runs a whole capture through the agent's own pipeline."""

from dataclasses import dataclass

import numpy as np

from edgeids_agent.detectors.registry import build_pipeline
from edgeids_agent.incidents.incident import Incident
from edgeids_agent.settings import DetectionSettings
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets.replay import batches


@dataclass(frozen=True)
class IncidentRows:
    """An incident of the flow model in its final state, and the capture's rows that it took in."""

    incident: Incident
    rows: np.ndarray


@dataclass(frozen=True)
class Detected:
    features: Features | None
    verdicts: Verdicts
    incidents: list[IncidentRows]


def detect(
    flows: Flows, scorer: Scorer, settings: DetectionSettings | None = None, keep_features: bool = False
) -> Detected:
    """It starts with empty state, as a new agent does. Features take three times the memory that flows do."""
    pipeline = build_pipeline(settings or DetectionSettings(), scorer, Problems())
    features = []
    verdicts = []
    latest: dict[str, Incident] = {}
    rows: dict[str, list[np.ndarray]] = {}
    for first_row, batch in batches(flows):
        result = pipeline.process(batch)
        scored = result.scored[0]
        if keep_features:
            features.append(scored.features)
        verdicts.append(scored.verdicts)
        latest |= {event.incident.id: event.incident for event in result.events}
        for incident, finding in result.assigned:
            if finding.scored is scored:
                rows.setdefault(incident.id, []).append(first_row + finding.rows)
    latest |= {event.incident.id: event.incident for event in pipeline.finish()}
    return Detected(
        features=Features.join(features) if keep_features else None,
        verdicts=Verdicts.join(verdicts),
        incidents=[IncidentRows(latest[name], np.concatenate(parts)) for name, parts in rows.items()],
    )
