"""Runs the screening tree of the DT-PCA-DNN recipe."""

import numpy as np

from edgeids_models.bundle import Arrays

MAX_DEPTH = 32
PROBABILITIES_ARRAY = "chances"  # The stored name of each node's class probabilities.


def find_leaves(quantized: np.ndarray, tree: Arrays) -> np.ndarray:
    """The leaf that each column reaches. A leaf's children are itself."""
    columns = np.arange(quantized.shape[1])
    node = np.zeros(len(columns), np.intp)
    for _ in range(min(int(tree["depth"][0]), MAX_DEPTH)):
        goes_right = quantized[tree["input"][node], columns] > tree["threshold"][node]
        node = tree["children"][node, goes_right.view(np.int8)]
    return node
