"""Distances to cluster centres, and the fuzzy memberships that come of them.

Equations 5, 13 and 14 of the MDPCA-DBN paper.
"""

import numpy as np

_BLOCK_CELLS = 1 << 17  # Products are made in blocks that stay in the cache.


class Centroids:
    """Groups of points in the space of the quantized inputs, or of the first so many of them.

    All terms are whole numbers that float32 holds exactly, so no result depends on the order of the sums,
    and so none on the batch size or the processor.
    """

    def __init__(self, centres: np.ndarray, group: np.ndarray | None = None) -> None:
        group = np.zeros(len(centres), int) if group is None else group
        points = centres[group.argsort(kind="stable")].astype(np.float32)
        self._doubled = -2 * points
        self._squared_norms = (points**2).sum(axis=1, keepdims=True)
        ends = np.bincount(group).cumsum().tolist()
        self._groups = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def __len__(self) -> int:
        return len(self._groups)

    def nearest(self, quantized: np.ndarray) -> np.ndarray:
        """For each group, the squared distance from each column to its nearest point, on a scale of 0 to 1."""
        quantized = quantized[: self._doubled.shape[1]]
        found = np.empty((len(self), quantized.shape[1]), np.float32)
        step = max(_BLOCK_CELLS // len(self._squared_norms), 64)
        for at in range(0, quantized.shape[1], step):
            partial = self._doubled @ quantized[:, at : at + step]
            partial += self._squared_norms
            for row, group in zip(found, self._groups, strict=True):
                partial[group].min(axis=0, out=row[at : at + step])
        found += np.einsum("ij,ij->j", quantized, quantized)
        return np.maximum(found, 0) / np.float32(255**2)


def kernel_squared(squared: np.ndarray, sigma: float) -> np.ndarray:
    """The squared kernel distance. `1 - exp(-x)` would lose its digits at a large sigma."""
    return -2 * np.expm1(squared / np.float32(-2 * sigma**2))


def memberships(squared: np.ndarray, sigma: float) -> np.ndarray:
    """A row that sits on a centre belongs wholly to its cluster, or equally to those that share it."""
    closeness = 1 / np.maximum(kernel_squared(squared, sigma), np.float32(1e-30))
    return closeness / sum(closeness)
