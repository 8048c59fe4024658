"""Runs flows through the agent's own pipeline, for their features or their alerts."""

from collections.abc import Sequence

import numpy as np

from edgeids.columns import Columns
from edgeids.inputs import FilePath, Source, batches_of, listed
from edgeids.model import Model, load
from edgeids_agent.scanning import Scan
from edgeids_agent.settings import DetectionSettings
from edgeids_models.features import registry
from edgeids_streams.protocol.alert import Alert


def features(source: Source, *, local: Sequence[str] = (), format: str | None = None) -> Columns:
    """Each flow's features, as an agent that starts with no history computes them. The order is that of `read`."""
    run = Scan(DetectionSettings(local=listed(local)))
    parts = [scored.features.rows(registry.NAMES) for _, scored in run.scored(batches_of(source, run, format))]
    return dict(zip(registry.NAMES, np.hstack([np.empty((len(registry.NAMES), 0), np.float32), *parts]), strict=True))


def scan(
    source: Source,
    *,
    model: Model | FilePath = "builtin",
    local: Sequence[str] = (),
    allow: Sequence[str] = (),
    rules: Sequence[str] = (),
    learn_hours: float = DetectionSettings().learn_hours,
    format: str | None = None,
) -> list[Alert]:
    """What `edgeids scan` finds: one alert for each incident, in its final state, in the order that they opened."""
    settings = DetectionSettings(local=listed(local), allow=listed(allow), rule=listed(rules), learn_hours=learn_hours)
    run = Scan(settings, (model if isinstance(model, Model) else load(model)).scorer)
    events = run.events(batches_of(source, run, format, by_time=True))
    alerts = (event.to_alert(run.pipeline.model_version) for event in events)
    return list({alert.alert_id: alert for alert in alerts}.values())
