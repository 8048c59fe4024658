"""Fits the encoder: which columns become inputs, and on what scale."""

import msgspec
import numpy as np

from edgeids_models.features.encoder import LOWEST, Encoder, Scale, signed_log
from edgeids_models.features.matrix import Features
from edgeids_models.features.registry import BY_NAME, PORT_CODE

MAX_CATEGORIES = 128
CORRELATED = 0.98
_KNOTS = 33


def fit_encoder(features: Features, scaling: str, prune: bool = False) -> Encoder:
    """`prune` drops the columns that are constant, or nearly a copy of an earlier one."""
    names = _informative(features) if prune else features.names
    # Clusters and novelty compare the leading inputs, so a flow's history comes after what describes it.
    names = tuple(sorted((name for name in names if name not in PORT_CODE), key=lambda name: not describes(name)))
    first_scaling, *further_scalings = scaling.split("+")
    scales = [_scale(name, features[name], first_scaling) for name in names]
    for further in further_scalings:  # A column of few values gains nothing from a second scale.
        scales += [_scale(name, features[name], further) for name in names if len(np.unique(features[name][:5000])) > 8]
    scales += [Scale(name, (0, 1)) for name in PORT_CODE if name in features.names]
    categories = {}
    for name, column in features.categoricals.items():
        values, counts = np.unique(column.astype(str), return_counts=True)
        categories[name] = tuple(sorted(values[(-counts).argsort(kind="stable")[:MAX_CATEGORIES]].tolist()))
    encoder = Encoder(tuple(scales), categories)
    quantized = encoder.encode(features.take(slice(None, None, len(features) // 20_000 + 1)))
    fills = [int(np.median(row[~np.isnan(row)])) if not np.isnan(row).all() else LOWEST for row in quantized]
    filled = (msgspec.structs.replace(scale, fill=fill) for scale, fill in zip(scales, fills, strict=False))
    return Encoder(tuple(filled), categories)


def describes(name: str) -> bool:
    """Whether an input says what a row is like. A flow's history and its port's code do not."""
    return name not in BY_NAME or BY_NAME[name].in_novelty


def _finite(column: np.ndarray) -> np.ndarray:
    kept = column[np.abs(column) < np.finfo(np.float32).max]
    return kept if len(kept) else np.zeros(1, np.float32)


def _scale(name: str, column: np.ndarray, scaling: str) -> Scale:
    values = _finite(column)
    log = bool(scaling in ("log", "quantile") and np.abs(values).max() > 1)
    values = signed_log(values) if log else values
    knots = np.array([values.min(), values.max()])
    if scaling == "robust":
        low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
        knots = (middle + np.array([-4, 4]) * (high - low)).clip(*knots) if high > low else knots
    elif scaling == "quantile":
        # A value that fills many quantiles gets one knot, which leaves the int8 steps to the values that differ.
        for count in (_KNOTS, 4 * _KNOTS, 16 * _KNOTS, 64 * _KNOTS):
            knots = np.unique(np.quantile(values, np.linspace(0, 1, count), method="nearest"))
            if len(knots) > _KNOTS // 2:
                break
    if knots[0] == knots[-1]:
        knots = np.array([knots[0], knots[0] + 1])
    return Scale(name, tuple(float(f"{knot:.7g}") for knot in knots), log)


def _informative(features: Features) -> tuple[str, ...]:
    sample = np.nan_to_num(signed_log(features.values[:, :: len(features) // 20_000 + 1]))
    varied = np.flatnonzero(np.ptp(sample, axis=1) > 0)
    if len(varied) < 2:
        return features.names
    alike = np.abs(np.corrcoef(sample[varied])) > CORRELATED
    kept: list[int] = []
    for row in range(len(varied)):
        if not alike[row, kept].any():
            kept.append(row)
    return tuple(features.names[row] for row in varied[kept])


def principal_components(inputs: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the shift that keep this share of the variance, scaled to lie from 0 to 1."""
    from sklearn.decomposition import PCA

    matrix = PCA(variance, svd_solver="covariance_eigh").fit(inputs).components_.T
    projected = inputs @ matrix
    low = projected.min(axis=0)
    spread = np.maximum(np.ptp(projected, axis=0), 1e-6)
    return (matrix / spread).astype(np.float32), (-low / spread).astype(np.float32)
