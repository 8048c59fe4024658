"""Fills empty cells with the imputer of the fruit-fly autoencoder recipe."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from edgeids_models.bundle import Arrays
from edgeids_models.features.encoder import HIGHEST, LOWEST

CATEGORY_BOUNDS_ARRAY = "category_bounds"  # Where each text column's inputs begin and end. Older bundles have none.


def empty_categories(quantized: np.ndarray, bounds: np.ndarray | Sequence[int]) -> list[tuple[slice, np.ndarray]]:
    """Each text column's inputs, with the rows that set none of them: their cell was empty or unknown."""
    blocks = [slice(start, end) for start, end in pairwise(bounds)]
    return [(block, quantized[block].max(axis=0) == LOWEST) for block in blocks]


def impute(quantized: np.ndarray, imputer: Arrays) -> None:
    """Fills empty cells in place from the nearest cluster, by the cells that a row has.

    A row that is nearly as close to a second cluster lies in a boundary, and takes the mean of the upper
    approximation. Any other takes that of the lower. A text column takes the commonest category there.
    """
    categories = empty_categories(quantized, imputer.get(CATEGORY_BOUNDS_ARRAY, ()))
    for block, empty in categories:
        quantized[block, empty] = np.nan
    incomplete = np.flatnonzero(np.isnan(quantized).any(axis=0))
    rows = quantized[:, incomplete].astype(np.float64)
    known = ~np.isnan(rows)
    centres = imputer["centres"].astype(np.float64)
    zero_filled = np.where(known, rows, 0)
    distances = (zero_filled**2).sum(axis=0) - 2 * centres @ zero_filled + centres**2 @ known
    nearest = distances.argmin(axis=0)
    shortest, second_shortest = np.sort(distances, axis=0)[:2]
    in_boundary = second_shortest <= shortest * float(imputer["boundary"][0]) ** 2
    means = np.where(in_boundary, imputer["upper"][nearest].T, imputer["lower"][nearest].T)
    quantized[:, incomplete] = np.where(known, rows, means)
    for block, empty in categories:
        commonest = block.start + quantized[block, empty].argmax(axis=0)
        quantized[block, empty] = LOWEST
        quantized[commonest, np.flatnonzero(empty)] = HIGHEST
