"""The ways to balance classes that the DBN paper compares."""

from dataclasses import replace

import numpy as np

from edgeids_trainer.nn.descent import Dataset

MAX_WEIGHT = 50  # Of a rare class against the commonest.


def balanced(lesson: Dataset, method: str, rng: np.random.Generator) -> Dataset:
    label = lesson.targets.argmax(axis=1)
    counts = np.bincount(label)
    weight = np.minimum(counts.max() / np.maximum(counts, 1), MAX_WEIGHT)[label]
    if method == "weights":
        return replace(lesson, shares=lesson.shares * (weight / weight.mean())[:, None].astype(np.float32))
    if method == "sampling":
        return replace(lesson, odds=weight)
    return _smote(lesson, label, counts, rng) if method == "smote" else lesson


def _smote(lesson: Dataset, label: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> Dataset:
    """Common classes are cut, and rare ones made up, towards the mean size."""
    from imblearn.over_sampling import SMOTE
    from imblearn.under_sampling import RandomUnderSampler

    size, seed = len(label) // np.count_nonzero(counts), int(rng.integers(2**31))
    fewer = {kind: 2 * size for kind, count in enumerate(counts) if count > 2 * size}
    more = {kind: min(size, MAX_WEIGHT * count) for kind, count in enumerate(counts) if 3 < count < size}
    rows = np.hstack([lesson.inputs, lesson.targets, lesson.shares])  # A new row inherits its parents' shares.
    rows, label = RandomUnderSampler(sampling_strategy=fewer, random_state=seed).fit_resample(rows, label)
    rows, _ = SMOTE(sampling_strategy=more, k_neighbors=3, random_state=seed).fit_resample(rows, label)
    return Dataset(*np.split(rows, np.cumsum([lesson.inputs.shape[1], lesson.targets.shape[1]]), axis=1))
