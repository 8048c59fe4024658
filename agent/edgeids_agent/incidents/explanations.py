"""Adds to alerts what helps a person to weigh them: their latest example flows, and how the model sees those."""

from collections.abc import Iterable

import numpy as np

from edgeids_agent.incidents.history import IncidentRecord
from edgeids_agent.incidents.snapshots import read_snapshot
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.alert import Alert

EXAMPLES_SHOWN = 5


def explain(alerts: Iterable[tuple[Alert, IncidentRecord]], scorer: Scorer) -> None:
    """Scores the examples of all the alerts as one batch."""
    encoder = scorer.manifest.encoder
    explained = []
    parts = []
    for alert, record in alerts:
        alert.examples = [read_snapshot(flow)[0] for flow in record.flows[-EXAMPLES_SHOWN:] if flow]
        features = record.features.take(slice(-EXAMPLES_SHOWN, None))
        if len(features) and encoder.schema.keys() <= {*features.names, *features.categoricals}:
            explained.append(alert)
            parts.append(Features(encoder.names, features.rows(encoder.names), features.categoricals))
    if not parts:
        return
    quantized = scorer.encode(Features.join(parts))
    sizes = np.array([len(part) for part in parts])
    probabilities = _means(scorer.predict(quantized).probabilities, sizes)
    memberships = _means(scorer.memberships(quantized), sizes)
    for index, alert in enumerate(explained):
        alert.class_scores = dict(zip(scorer.manifest.classes, probabilities[index], strict=True))
        alert.memberships = memberships[index]


def _means(values: np.ndarray, sizes: np.ndarray) -> list[list[float]]:
    """The mean of each consecutive group of columns."""
    return (np.add.reduceat(values, sizes.cumsum() - sizes, axis=1) / sizes).T.tolist()
