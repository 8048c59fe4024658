"""Density-peak clusters, a deep belief network for each, joined by fuzzy membership.

After "Building an effective intrusion detection system using the modified density peak clustering algorithm
and deep belief networks".
"""

from typing import Any

import numpy as np

from edgeids_models.bundle import CENTRES, Arrays
from edgeids_trainer.algorithms import density_peaks
from edgeids_trainer.algorithms.novelty import described
from edgeids_trainer.nn.descent import Schedule, one_hot
from edgeids_trainer.nn.model import dense, to_quantized
from edgeids_trainer.progress import steps
from edgeids_trainer.recipes.training_data import Draft, TrainingData

CENTRES_A_CLUSTER = 384
_GRAPH_POINTS = 300


def build(bench: TrainingData) -> Draft:
    bench.encode("log")
    wide = bench.classes > 5  # The paper's settings for UNSW-NB15; otherwise those for NSL-KDD.
    sigma = 50.0 if wide else 250.0
    member, centres, notes = clusters(bench, sigma, bench.options.clusters, CENTRES_A_CLUSTER)
    stacks = [
        bench.belief_network(bench.inputs[member == one], (80, 40, 20) if wide else (40, 20, 10))
        for one in steps(range(member.max() + 1), "pre-training belief networks")
    ]
    lesson = bench.lesson(one_hot(member, len(stacks)))
    model = bench.fit(dense("relu6", stacks), lesson, Schedule(15 if bench.flows else 40, rate=0.01))
    return Draft(model, {CENTRES: centres}, sigma, notes=notes)


def clusters(
    bench: TrainingData, sigma: float, count: int | None, each: int
) -> tuple[np.ndarray, Arrays, dict[str, Any]]:
    """Each row's cluster, the cluster-centre file, and the decision graph."""
    points = np.ascontiguousarray(bench.inputs[:, : described(bench.encoder)])
    found = density_peaks.cluster(points, sigma, bench.rng, count)
    groups = [
        density_peaks.condense(points[found.member == one], each, bench.rng)[0] for one in range(len(found.peaks))
    ]
    cluster = np.repeat(np.arange(len(groups), dtype=np.int16), list(map(len, groups)))
    ranked = (-found.density * found.distance).argsort(kind="stable")
    shown = np.concatenate([ranked[:50], bench.rng.permutation(ranked[50:])[:_GRAPH_POINTS]])
    graph = [[float(f"{found.density[row]:.4g}"), float(f"{found.distance[row]:.4g}")] for row in shown]
    notes = {"cluster_rows": np.bincount(found.member).tolist(), "decision_graph": graph}
    return found.member, {"centres": to_quantized(np.concatenate(groups)), "cluster": cluster}, notes
