"""Novelty: how far a row is from every centre of benign traffic."""

import numpy as np

from edgeids_models.bundle import NOVELTY, Bundle, pack_arrays
from edgeids_models.centres import Centres
from edgeids_models.encoder import Encoder
from edgeids_trainer.parts.density_peaks import condense
from edgeids_trainer.parts.model import to_levels, unit

CENTRES = {"flows": 96, "table": 256}


def described(encoder: Encoder) -> int:
    """How many leading inputs say what a row is like.

    A flow's later ones are its port's code and its device's history, which changes as the device settles.
    """
    return encoder.names.index("new_peer") if "new_peer" in encoder.names else len(encoder.inputs)


def with_novelty(
    bundle: Bundle, usual: np.ndarray, held: np.ndarray, rate: float, rng: np.random.Generator
) -> Bundle:
    """Fits it to the `usual` levels, so that it flags the given share of those `held` out."""
    points = unit(usual[: described(bundle.manifest.encoder)])
    centres = to_levels(condense(points, CENTRES[bundle.manifest.kind], rng)[0])
    threshold = float(np.quantile(Centres(centres).nearest(held), 1 - rate, method="higher"))
    metrics = bundle.manifest.metrics | {"false_alarm_budget": rate}
    return bundle.changed(
        {NOVELTY: pack_arrays({"centres": centres})}, novelty_threshold=threshold, metrics=metrics
    )
