"""Lends a network what forests are good at on tables: the exact values at which to cut a column."""

from collections import Counter

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from edgeids_models.features.encoder import Scale
from edgeids_models.features.matrix import Features

MAX_ROWS = 60_000


def best_cuts(features: Features, label: np.ndarray, count: int, seed: int) -> tuple[Scale, ...]:
    """An input for each cut, which is 0 below it and 1 above. An int8 input is too coarse to show these."""
    if not features.names:
        return ()
    step = len(label) // MAX_ROWS + 1
    forest = RandomForestClassifier(16, criterion="entropy", max_features=0.4, min_samples_leaf=3, random_state=seed)
    forest.fit(np.nan_to_num(features.values.T[::step]).clip(-1e30, 1e30), label[::step])
    gains: Counter[tuple[int, float]] = Counter()
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        impurity = tree.impurity * tree.weighted_n_node_samples
        for node in np.flatnonzero(tree.children_left >= 0):
            gain = impurity[node] - impurity[tree.children_left[node]] - impurity[tree.children_right[node]]
            gains[int(tree.feature[node]), float(f"{tree.threshold[node]:.5g}")] += max(gain, 0) ** 0.5
    cuts = sorted(cut for cut, _ in gains.most_common(count))
    return tuple(Scale(features.names[column], (at, at + abs(at) * 1e-6 + 1e-9)) for column, at in cuts)
