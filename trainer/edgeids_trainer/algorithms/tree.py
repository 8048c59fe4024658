"""The screening tree of DT-PCA-DNN: shallow, by entropy, and trusted only where it is nearly never wrong."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from edgeids_models.bundle import Arrays
from edgeids_models.inference.tree import PROBABILITIES_ARRAY

DEPTH = 5
MIN_LEAF_ROWS = 50


def fit_tree(quantized: np.ndarray, label: np.ndarray, classes: int, purity: float, seed: int) -> Arrays:
    """As in the paper, each input is split at the middle of its range.

    A leaf screens if the `purity` share of its rows are of one attack class. At 0, any attack leaf does.
    """
    halves = quantized.T >= 0
    fitted = DecisionTreeClassifier(criterion="entropy", max_depth=DEPTH, random_state=seed).fit(halves, label)
    tree = fitted.tree_
    nodes = np.arange(tree.node_count)
    leaves = tree.children_left < 0
    probabilities = np.zeros((len(nodes), classes), np.float32)
    probabilities[:, fitted.classes_] = tree.value[:, 0]
    screens = leaves & (probabilities.argmax(axis=1) > 0)
    if purity:
        screens &= (probabilities.max(axis=1) >= purity) & (tree.n_node_samples >= MIN_LEAF_ROWS)
    return {
        "depth": np.array([tree.max_depth]),
        "input": np.maximum(tree.feature, 0).astype(np.int16),
        "threshold": np.full(len(nodes), -1, np.int8),
        "children": np.where(leaves, nodes, [tree.children_left, tree.children_right]).T.astype(np.int16),
        PROBABILITIES_ARRAY: probabilities,
        "screens": screens,
    }
