"""The novelty detector: the distance from a row to the nearest centre of normal traffic."""

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_models.inference.centroids import Centroids

# The stored names of its arrays.
CENTRES_ARRAY = "centres"
WEIGHTS_ARRAY = "emphasis"


class NoveltyDetector:
    """`feature_weights` shrink the inputs that vary much among normal rows."""

    def __init__(self, centres: np.ndarray, feature_weights: np.ndarray | None = None) -> None:
        self._centres = Centroids(centres)
        self._feature_weights = feature_weights

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> "NoveltyDetector":
        return cls(arrays[CENTRES_ARRAY], arrays.get(WEIGHTS_ARRAY))

    def distance(self, quantized: np.ndarray) -> np.ndarray:
        return self._centres.nearest(weighted(quantized, self._feature_weights))[0]


def weighted(quantized: np.ndarray, feature_weights: np.ndarray | None) -> np.ndarray:
    """Inputs with a weight of zero are left out."""
    if feature_weights is None:
        return quantized
    used = feature_weights > 0
    return np.rint(quantized[used] * feature_weights[used, None])
