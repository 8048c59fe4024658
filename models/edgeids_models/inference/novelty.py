"""The novelty detectors: a row's distance from the nearest centre of normal traffic, or from its reconstruction."""

import numpy as np

from edgeids_models.bundle import AUTOENCODER, NOVELTY, Arrays, Bundle
from edgeids_models.features.encoder import HIGHEST, LOWEST
from edgeids_models.inference.centroids import Centroids
from edgeids_models.inference.tflite import checked_network

# The stored names of its arrays.
CENTRES_ARRAY = "centres"
WEIGHTS_ARRAY = "emphasis"
REACH_ARRAY = "reach"  # The squared distance from a corrected false alarm's centre within which nothing is novel.

_SCREENING_STEP = 6  # One centre in so many is tried first.


class NoveltyDetector:
    """`feature_weights` shrink the inputs that vary much among normal rows."""

    def __init__(self, centres: np.ndarray, feature_weights: np.ndarray | None = None) -> None:
        self._centres = Centroids(centres)
        self._some_centres = Centroids(centres[::_SCREENING_STEP])
        self._feature_weights = feature_weights

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> "NoveltyDetector":
        return cls(arrays[CENTRES_ARRAY], arrays.get(WEIGHTS_ARRAY))

    def distance(self, quantized: np.ndarray) -> np.ndarray:
        return self._centres.nearest(weighted(quantized, self._feature_weights))[0]

    def beyond(self, quantized: np.ndarray, threshold: float, wanted: np.ndarray) -> np.ndarray:
        """Which of the wanted rows are further than that. Most are near one of a few centres, and need no more."""
        points = weighted(quantized, self._feature_weights)
        is_far = wanted & (self._some_centres.nearest(points)[0] > threshold)
        rows = np.flatnonzero(is_far)
        if len(rows):
            is_far[rows] = self._centres.nearest(points.take(rows, axis=1))[0] > threshold
        return is_far


class AutoencoderNovelty:
    """The squared error of an int8 autoencoder, on a scale of 0 to 1. Near a corrected false alarm it is 0."""

    def __init__(self, arrays: Arrays) -> None:
        self._network = checked_network(arrays["graph"].tobytes())
        self._used_inputs = arrays[WEIGHTS_ARRAY]
        self._corrected = Centroids(arrays[CENTRES_ARRAY]) if len(arrays[CENTRES_ARRAY]) else None
        self._reach = arrays[REACH_ARRAY][0]

    def distance(self, quantized: np.ndarray) -> np.ndarray:
        points = weighted(quantized[: len(self._used_inputs)], self._used_inputs)
        errors = self._network(points) - (points - LOWEST) / (HIGHEST - LOWEST)
        squared = np.square(errors, dtype=np.float64).sum(axis=0)
        if self._corrected:
            squared[self._corrected.nearest(points)[0] <= self._reach] = 0
        return squared

    def beyond(self, quantized: np.ndarray, threshold: float, wanted: np.ndarray) -> np.ndarray:
        return wanted & (self.distance(quantized) > threshold)


def detector_of(bundle: Bundle) -> NoveltyDetector | AutoencoderNovelty | None:
    if arrays := bundle.arrays(AUTOENCODER):
        return AutoencoderNovelty(arrays)
    arrays = bundle.arrays(NOVELTY)
    return NoveltyDetector.of_arrays(arrays) if arrays else None


def weighted(quantized: np.ndarray, feature_weights: np.ndarray | None) -> np.ndarray:
    """Inputs with a weight of zero are left out."""
    if feature_weights is None:
        return quantized
    used = feature_weights > 0
    return np.rint(quantized[used] * feature_weights[used, None])
