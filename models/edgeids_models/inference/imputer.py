"""Fills empty cells with the imputer of the fruit-fly autoencoder recipe."""

import numpy as np

from edgeids_models.bundle import Arrays


def impute(quantized: np.ndarray, imputer: Arrays) -> None:
    """Fills empty cells in place from the nearest cluster, by the cells that a row has.

    A row that is nearly as close to a second cluster lies in a boundary, and takes the mean of the upper
    approximation. Any other takes that of the lower.
    """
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
