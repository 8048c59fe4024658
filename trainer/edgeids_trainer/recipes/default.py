"""Ours: MDPCA-DBN with the pieces that measure better, and novelty."""

import numpy as np

from edgeids_models.bundle import CENTRES
from edgeids_models.inference.centroids import Centroids, memberships
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.model import dense
from edgeids_trainer.progress import steps
from edgeids_trainer.recipes.mdpca_dbn import clusters
from edgeids_trainer.recipes.training_data import Draft, TrainingData

SIGMA = 250.0
CUTS = 400
TABLE_ROWS = 3_000_000  # How many it goes through, over all epochs.
LEAST_SHARE = 0.25  # Each network also learns from the other clusters, since it has a say on their rows.


def build(bench: TrainingData) -> Draft:
    bench.encode("log", cuts=0 if bench.flows else CUTS)
    member, centres, notes = clusters(bench, SIGMA, bench.options.clusters or 2, 16 if bench.flows else 64)
    stacks = [
        bench.belief_network(bench.inputs[member == one], (48, 24, 12) if bench.flows else (128, 64, 32))
        for one in steps(range(member.max() + 1), "pre-training belief networks")
    ]
    shares = memberships(Centroids(centres["centres"], centres["cluster"]).nearest(bench.quantized), SIGMA).T
    lesson = bench.lesson(shares + LEAST_SHARE)
    schedule = (
        Schedule(36, rate=0.006, batch=512, decay=0.03, noise=0.02)
        if bench.flows
        else Schedule(int(np.clip(TABLE_ROWS / len(bench.label), 10, 60)), decay=0.03, noise=0.1)
    )
    return Draft(bench.fit(dense("relu6", stacks), lesson, schedule), {CENTRES: centres}, SIGMA, True, notes)
