"""Imputation by clusters with rough approximations, after the fruit-fly autoencoder paper.

A row belongs to the lower approximation of its nearest cluster if no other is nearly as close, and to the
upper approximation of every cluster that is.
"""

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import euclidean_distances

from edgeids_models.bundle import Arrays
from edgeids_models.features.encoder import Encoder
from edgeids_models.inference.imputer import CATEGORY_BOUNDS_ARRAY, empty_categories

CLUSTERS = 48
BOUNDARY = 1.15  # "Nearly as close", as a ratio of distances.
FUZZINESS = 1.2  # The usual 2 pulls all centres together in this many dimensions.
LOWER_WEIGHT = 0.7
_ROUNDS = 20
_MAX_ROWS = 20_000
_MIN_COMPLETE_ROWS = 4 * CLUSTERS


def fit_imputer(quantized: np.ndarray, encoder: Encoder, method: str, rng: np.random.Generator) -> Arrays:
    """`method` is "fcmrp" (fuzzy c-means with rough parameters) or "rkmc" (rough k-means centroids)."""
    bounds = np.cumsum([len(encoder.scales), *map(len, encoder.categories.values())])
    points = _complete_rows(quantized, encoder, bounds, rng)
    centres = kmeans_plusplus(points, min(CLUSTERS, len(points)), random_state=int(rng.integers(2**31)))[0]
    for _ in range(_ROUNDS):
        if method == "fcmrp":
            distances = euclidean_distances(points, centres) + 1e-6
            closeness = (distances / distances.min(axis=1, keepdims=True)) ** (-2 / (FUZZINESS - 1))
            centres = _means(points, (closeness / closeness.sum(axis=1, keepdims=True)) ** FUZZINESS, centres)
        else:
            lower, upper = _approximations(points, centres)
            centres = LOWER_WEIGHT * lower + (1 - LOWER_WEIGHT) * upper
    lower, upper = _approximations(points, centres) if method == "fcmrp" else (centres, centres)
    means = {"centres": centres, "lower": lower, "upper": upper}
    arrays = {name: np.rint(mean).astype(np.int8) for name, mean in means.items()}
    return arrays | {"boundary": np.array([BOUNDARY]), CATEGORY_BOUNDS_ARRAY: bounds}


def _complete_rows(quantized: np.ndarray, encoder: Encoder, bounds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sample of the rows with no empty cell. If those are few, it is of all rows, filled with the medians."""
    incomplete = np.isnan(quantized).any(axis=0)
    for _, empty in empty_categories(quantized, bounds):
        incomplete |= empty
    usable = ~incomplete if np.count_nonzero(~incomplete) >= _MIN_COMPLETE_ROWS else np.ones_like(incomplete)
    sample = quantized[:, rng.permutation(np.flatnonzero(usable))[:_MAX_ROWS]]
    encoder.fill(sample)
    return sample.T.astype(np.float64)


def _approximations(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of each cluster's lower and upper approximation."""
    distances = euclidean_distances(points, centres)
    near = distances <= BOUNDARY * distances.min(axis=1, keepdims=True)
    return _means(points, near & (near.sum(axis=1, keepdims=True) == 1), centres), _means(points, near, centres)


def _means(points: np.ndarray, weights: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=0)[:, None]
    return np.where(totals > 0, weights.T @ points / np.maximum(totals, 1e-12), otherwise)
