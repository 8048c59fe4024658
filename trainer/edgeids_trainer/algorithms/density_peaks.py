"""Modified density-peak clustering (MDPCA): equations 5 to 12 of the MDPCA-DBN paper.

>>> rng = np.random.default_rng(0)
>>> points = np.concatenate([rng.normal(at, 0.02, (200, 2)) for at in (0.2, 0.5, 0.8)]).astype("f4")
>>> np.bincount(cluster(points, 250, rng).member).tolist()
[200, 200, 200]
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from edgeids_models.inference.centroids import kernel_squared
from edgeids_trainer.progress import steps

MAX_ROWS = 12_000  # Past this, a sample is clustered and every other row joins its nearest sampled one.
MAX_PAIRS = 10**9  # Of a row and a sampled row; a very large set has a smaller sample.
MAX_CLUSTERS = 8
NEIGHBOUR_SHARE = 0.02  # The cut-off distance is the one within which this share of all pairs lie.
_BLOCK_ROWS = 256


@dataclass
class Clustering:
    """`density` and `distance` are the decision graph's rho and delta, with `peaks` as its rows."""

    member: np.ndarray
    density: np.ndarray
    distance: np.ndarray
    peaks: np.ndarray


def cluster(
    points: np.ndarray, sigma: float, rng: np.random.Generator, count: int | None = None, max_rows: int = MAX_ROWS
) -> Clustering:
    chosen = rng.permutation(len(points))[: min(max_rows, MAX_PAIRS // len(points) + 2000)]
    sample = points[chosen]
    pairs = next(_blocks(sample, sigma))[1]
    cutoff = np.quantile(pairs[pairs > 0], NEIGHBOUR_SHARE) if pairs.any() else 1.0
    blocks = _blocks(sample, sigma, "finding density peaks")
    density = np.concatenate([np.exp(np.maximum(block / -cutoff, -60)).sum(axis=1) - 1 for _, block in blocks])

    order = (-density).argsort(kind="stable")
    chosen = chosen[order]
    sample = sample[order]
    density = density[order]
    distance = np.zeros(len(sample))
    denser = np.zeros(len(sample), int)  # Each row's nearest row of higher density.
    for at, block in _blocks(sample, sigma):
        block[np.arange(len(sample)) >= np.arange(at, at + len(block))[:, None]] = np.inf
        distance[at : at + len(block)] = np.sqrt(block.min(axis=1))
        denser[at : at + len(block)] = block.argmin(axis=1)
    distance[0] = distance[1:].max(initial=0)

    gamma = density * distance
    ranked = (-gamma).argsort(kind="stable")
    peaks = ranked[: count or _count_by_gap(gamma[ranked])]
    sampled = np.full(len(sample), -1)
    sampled[peaks] = np.arange(len(peaks))
    for row in np.flatnonzero(sampled < 0):
        sampled[row] = sampled[denser[row]]
    member = sampled[pairwise_distances_argmin(points, sample)] if len(sample) < len(points) else np.empty_like(sampled)
    member[chosen] = sampled
    return Clustering(member=member, density=density, distance=distance, peaks=peaks)


def _count_by_gap(gammas: np.ndarray) -> int:
    """Two or more: as many as stand before the widest step down in gamma, as a ratio."""
    top = gammas[1 : MAX_CLUSTERS + 1] + 0.05 * gammas[0] + 1e-30  # Steps among small values are noise.
    return 2 + int((top[:-1] / top[1:]).argmax()) if len(top) > 1 else 1


def _blocks(points: np.ndarray, sigma: float, title: str = "") -> Iterator[tuple[int, np.ndarray]]:
    """Squared kernel distances, some rows of the matrix at a time."""
    norms = (points**2).sum(axis=1)
    starts = range(0, len(points), _BLOCK_ROWS)
    for at in steps(starts, title) if title else starts:
        squared = norms[at : at + _BLOCK_ROWS, None] - 2 * points[at : at + _BLOCK_ROWS] @ points.T + norms
        yield at, kernel_squared(np.maximum(squared, 0), sigma)


def condense(points: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """At most so many centres that stand for the points, and how many points each stands for."""
    distinct, repeats = np.unique(
        points[rng.permutation(len(points))[: max(60 * count, 20_000)]], axis=0, return_counts=True
    )
    if len(distinct) <= count:
        return distinct, repeats
    means = KMeans(count, n_init=1, max_iter=25, random_state=int(rng.integers(2**31))).fit(distinct)
    return means.cluster_centers_, np.bincount(means.labels_, minlength=count)
