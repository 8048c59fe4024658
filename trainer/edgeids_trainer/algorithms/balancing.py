"""The ways to balance classes that the DBN paper compares."""

from dataclasses import replace

import numpy as np

from edgeids_trainer.nn.descent import Dataset

MAX_WEIGHT = 50  # Of a rare class against the commonest.
SMOTE_NEIGHBOURS = 3


def balanced(dataset: Dataset, method: str, rng: np.random.Generator) -> Dataset:
    label = dataset.targets.argmax(axis=1)
    counts = np.bincount(label)
    weight = np.minimum(counts.max() / np.maximum(counts, 1), MAX_WEIGHT)[label]
    if method == "weights":
        relative = (weight / weight.mean()).astype(np.float32)
        return replace(dataset, network_weights=dataset.network_weights * relative[:, None])
    if method == "sampling":
        return replace(dataset, draw_weights=weight)
    if method == "smote":
        return _smote(dataset, label, counts, rng)
    return dataset


def _smote(dataset: Dataset, label: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> Dataset:
    """Undersamples common classes and oversamples rare ones, towards the mean size."""
    from imblearn.over_sampling import SMOTE
    from imblearn.under_sampling import RandomUnderSampler

    mean_size = len(label) // np.count_nonzero(counts)
    seed = int(rng.integers(2**31))
    reduced = {number: 2 * mean_size for number, count in enumerate(counts) if count > 2 * mean_size}
    enlarged = {
        number: min(mean_size, MAX_WEIGHT * count)
        for number, count in enumerate(counts)
        if SMOTE_NEIGHBOURS < count < mean_size
    }
    # The targets and weights go in as columns, so that a new row inherits its parents'.
    rows = np.hstack([dataset.inputs, dataset.targets, dataset.network_weights])
    rows, label = RandomUnderSampler(sampling_strategy=reduced, random_state=seed).fit_resample(rows, label)
    oversampler = SMOTE(sampling_strategy=enlarged, k_neighbors=SMOTE_NEIGHBOURS, random_state=seed)
    rows, _ = oversampler.fit_resample(rows, label)
    return Dataset(*np.split(rows, np.cumsum([dataset.inputs.shape[1], dataset.targets.shape[1]]), axis=1))
