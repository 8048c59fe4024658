"""Ours: MDPCA-DBN with the pieces that measure better, and novelty."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgeids_models.bundle import CENTRES
from edgeids_models.inference.centroids import Centroids, memberships
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.model import dense
from edgeids_trainer.recipes.mdpca_dbn import find_clusters, pretrained_stacks
from edgeids_trainer.recipes.training_data import FloatModel, TrainingData

SIGMA = 250.0
CLUSTERS = 2
TABLE_ROWS_SEEN = 3_000_000  # Over all epochs.
MIN_NETWORK_WEIGHT = 0.25  # Each network also learns from the other clusters, since it has a say on their rows.


@dataclass(frozen=True, kw_only=True)
class _Sizes:
    cuts: int
    centres_per_cluster: int
    hidden: tuple[int, ...]
    schedule: Callable[[int], Schedule]  # From the number of rows.


_SIZES = {
    "flows": _Sizes(
        cuts=0,
        centres_per_cluster=16,
        hidden=(48, 32, 16),
        schedule=lambda rows: Schedule(48, rate=0.006, batch=512, decay=0.015, noise=0.015),
    ),
    "table": _Sizes(
        cuts=400,
        centres_per_cluster=64,
        hidden=(128, 64, 32),
        schedule=lambda rows: Schedule(int(np.clip(TABLE_ROWS_SEEN / rows, 10, 60)), decay=0.03, noise=0.1),
    ),
}


def build(data: TrainingData) -> FloatModel:
    sizes = _SIZES[data.kind.name]
    data.encode("log+min-max", cuts=sizes.cuts)
    clusters = find_clusters(data, SIGMA, data.options.clusters or CLUSTERS, sizes.centres_per_cluster)
    model = dense("relu6", pretrained_stacks(data, clusters, sizes.hidden))
    centroids = Centroids(clusters.centres["centres"], clusters.centres["cluster"])
    membership = memberships(centroids.nearest(data.quantized), SIGMA).T
    model = data.fit(model, data.dataset(membership + MIN_NETWORK_WEIGHT), sizes.schedule(len(data.label)))
    return FloatModel(model, parts={CENTRES: clusters.centres}, sigma=SIGMA, novelty=True, metrics=clusters.metrics)
