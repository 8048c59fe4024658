"""Density-peak clusters, a deep belief network for each, joined by fuzzy membership.

After "Building an effective intrusion detection system using the modified density peak clustering algorithm
and deep belief networks".
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeids_models.bundle import CENTRES, Arrays
from edgeids_trainer.algorithms import density_peaks
from edgeids_trainer.algorithms.novelty import descriptive_inputs
from edgeids_trainer.nn import descent
from edgeids_trainer.nn.descent import Dataset, Schedule, one_hot
from edgeids_trainer.nn.layers import Layer
from edgeids_trainer.nn.model import dense, to_quantized
from edgeids_trainer.nn.rbm import Pretraining
from edgeids_trainer.progress import steps
from edgeids_trainer.recipes.training_data import FloatModel, TrainingData

CENTRES_PER_CLUSTER = 384
ITERATIONS = 1000  # As in its Algorithm 2, each is one step over all of a cluster's rows.
MAX_BATCH = 16_384
_STRETCHES = 20  # That the iterations are run in, for the progress bar.
LEARNING_RATE = 0.01
# The paper gives no number of epochs. After ten, nearly all of the last layer's ReLU6 units start dead.
PRETRAINING = Pretraining(epochs=1, rate=LEARNING_RATE, samples_visible=True)
# The paper's sigma and hidden layers. Those for UNSW-NB15 serve any set with more classes than NSL-KDD has.
NSL_KDD_CLASSES = 5
NSL_KDD_SETTINGS = 250.0, (40, 20, 10)
UNSW_NB15_SETTINGS = 50.0, (80, 40, 20)
# The decision graph in a report shows the most prominent points, and a sample of the rest.
_GRAPH_TOP_POINTS = 50
_GRAPH_SAMPLE_POINTS = 300


@dataclass(frozen=True)
class Clusters:
    member: np.ndarray  # Each row's cluster.
    centres: Arrays  # The bundle's cluster-centre file.
    metrics: dict[str, Any]  # The clusters' sizes and the decision graph.


def build(data: TrainingData) -> FloatModel:
    data.encode("min-max")
    sigma, hidden = UNSW_NB15_SETTINGS if data.classes > NSL_KDD_CLASSES else NSL_KDD_SETTINGS
    clusters = find_clusters(data, sigma, data.options.clusters, CENTRES_PER_CLUSTER)
    stacks = pretrained_stacks(data, clusters, hidden, PRETRAINING)
    dataset = data.balanced(data.dataset(one_hot(clusters.member, len(stacks))))
    model = dense("relu6", [_fine_tuned(data, stack, dataset, number) for number, stack in enumerate(stacks)])
    return FloatModel(model, parts={CENTRES: clusters.centres}, sigma=sigma, metrics=clusters.metrics)


def _fine_tuned(data: TrainingData, stack: list[Layer], dataset: Dataset, cluster: int) -> list[Layer]:
    """One cluster's network, from that cluster's rows alone."""
    own = dataset.take(np.flatnonzero(dataset.network_weights[:, cluster]))
    if not len(own.inputs):  # Balancing may drop all of a small cluster.
        return stack
    own = replace(own, network_weights=own.network_weights[:, [cluster]])
    batch = min(len(own.inputs), MAX_BATCH)
    schedule = Schedule(_STRETCHES, LEARNING_RATE, batch, constant_rate=True, min_steps=ITERATIONS)
    return descent.fit(dense("relu6", [stack]), own, data.scheduled(schedule), data.rng).layers()


def pretrained_stacks(
    data: TrainingData, clusters: Clusters, hidden: Sequence[int], published: Pretraining | None = None
) -> list[list[Layer]]:
    numbers = steps(range(clusters.member.max() + 1), "pre-training belief networks")
    return [data.belief_network(data.inputs[clusters.member == number], hidden, published) for number in numbers]


def find_clusters(data: TrainingData, sigma: float, count: int | None, centres_per_cluster: int) -> Clusters:
    points = np.ascontiguousarray(data.inputs[:, : descriptive_inputs(data.encoder)])
    found = density_peaks.cluster(points, sigma, data.rng, count)
    centres = [
        density_peaks.condense(points[found.member == number], centres_per_cluster, data.rng)[0]
        for number in range(len(found.peaks))
    ]
    cluster_of_centre = np.repeat(np.arange(len(centres), dtype=np.int16), list(map(len, centres)))
    return Clusters(
        member=found.member,
        centres={"centres": to_quantized(np.concatenate(centres)), "cluster": cluster_of_centre},
        metrics={"cluster_rows": np.bincount(found.member).tolist(), "decision_graph": _graph(found, data.rng)},
    )


def _graph(found: density_peaks.Clustering, rng: np.random.Generator) -> list[list[float]]:
    ranked = (-found.density * found.distance).argsort(kind="stable")
    sample = rng.permutation(ranked[_GRAPH_TOP_POINTS:])[:_GRAPH_SAMPLE_POINTS]
    shown = np.concatenate([ranked[:_GRAPH_TOP_POINTS], sample])
    return [[float(f"{found.density[row]:.4g}"), float(f"{found.distance[row]:.4g}")] for row in shown]
