"""Builds the fuzzy rules of ANFIS-ResNet, and puts them in words."""

import numpy as np
from sklearn.cluster import KMeans

from edgeids_models.bundle import Arrays

MIN_CORRELATION = 0.1
MIN_SIGMA = 0.03
MAX_INTERVALS = 5
_ADJECTIVES = {
    2: ("low", "high"),
    3: ("low", "medium", "high"),
    4: ("very low", "low", "high", "very high"),
    5: ("very low", "low", "medium", "high", "very high"),
}


def fit_rules(inputs: np.ndarray, attack: np.ndarray, deviations: np.ndarray, max_rules: int, seed: int) -> Arrays:
    """Rules over the continuous inputs, whose unscaled standard deviations are given.

    Of all combinations of intervals, the `max_rules` that the most rows fall into are kept.
    """
    terms: list[tuple[int, float, float]] = []  # Each one's input, mean and sigma.
    choices = []  # For each input with intervals, the term that each row is nearest to.
    for column, deviation in enumerate(deviations):
        values = inputs[:, column]
        if len(np.unique(values)) <= 2 or abs(np.corrcoef(values, attack)[0, 1]) <= MIN_CORRELATION:
            continue
        count = int(np.clip(np.floor(np.log10(max(deviation, 1))) + 2, 2, MAX_INTERVALS))
        if intervals := _intervals(values, count, seed):
            means = np.array([mean for mean, _ in intervals])
            choices.append(len(terms) + np.abs(values[:, None] - means).argmin(axis=1))
            terms += [(column, *interval) for interval in intervals]
    if not terms:
        return {}
    combinations, rows = np.unique(np.array(choices).T, axis=0, return_counts=True)
    rules = combinations[(-rows).argsort(kind="stable")[:max_rules]]
    columns, means, sigmas = map(np.array, zip(*terms, strict=True))
    identity = np.eye(inputs.shape[1])
    weights = {
        "terms/mean": means,
        "terms/log_sigma": np.log(sigmas),
        "rules/weight": np.ones(len(rules)),
        "fixed/term_inputs": identity[:, columns],
        "fixed/rule_terms": np.eye(len(terms))[rules].sum(axis=1).T,
        "fixed/rest": np.delete(identity, columns, axis=1),
    }
    return {name: values.astype(np.float32) for name, values in weights.items()}


def _intervals(values: np.ndarray, count: int, seed: int) -> list[tuple[float, float]]:
    """Adaptive k-means: one interval fewer while any is too narrow. None if even two are."""
    distinct, repeats = np.unique(values, return_counts=True)
    for k in range(min(count, len(distinct)), 1, -1):
        member = (
            KMeans(k, n_init=3, random_state=seed)
            .fit(distinct[:, None], sample_weight=repeats)
            .predict(values[:, None])
        )
        groups = [values[member == number] for number in range(k)]
        found = sorted((float(group.mean()), float(group.std())) for group in groups)
        if min(sigma for _, sigma in found) >= MIN_SIGMA:
            return found
    return []


def describe(
    weights: Arrays, names: list[str], inputs: np.ndarray, label: np.ndarray, classes: tuple[str, ...]
) -> list[str]:
    """Each rule, with what the training rows that fire it most strongly were."""
    columns = weights["fixed/term_inputs"].argmax(axis=0)
    means = weights["terms/mean"]
    phrases = []
    for column, mean in zip(columns, means, strict=True):
        siblings = means[columns == column]
        phrases.append(f"{names[column]} is {_ADJECTIVES[len(siblings)][int((siblings < mean).sum())]}")
    distances = ((inputs[:, columns] - means) / np.exp(weights["terms/log_sigma"])).clip(-3, 3) ** 2
    strongest = (distances @ weights["fixed/rule_terms"]).argmin(axis=1)
    sentences = []
    for rule, terms in enumerate(weights["fixed/rule_terms"].T):
        counts = np.bincount(label[strongest == rule], minlength=1)
        outcome = (
            f"{classes[counts.argmax()]} ({counts.max():,} of {counts.sum():,} rows)" if counts.any() else "no rows"
        )
        sentences.append(f"IF {' AND '.join(phrases[term] for term in np.flatnonzero(terms))} THEN {outcome}")
    return sentences
