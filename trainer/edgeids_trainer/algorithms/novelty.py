"""Novelty: how far a row is from every centre of benign traffic."""

import numpy as np

from edgeids_models.bundle import NOVELTY, Bundle, pack_arrays, unpack_arrays
from edgeids_models.inference.centroids import NoveltyDetector, emphasised
from edgeids_models.inference.encoder import Encoder
from edgeids_trainer.algorithms.density_peaks import condense
from edgeids_trainer.nn.model import to_quantized, unit

CENTRES = {"flows": 96, "table": 768}
MORE_CENTRES = 24
LEAST_SPREAD = 25  # In levels. An input that varies less among benign rows has full emphasis.


def described(encoder: Encoder) -> int:
    """How many leading inputs say what a row is like.

    A flow's later ones are its port's code and its device's history, which changes as the device settles.
    """
    return encoder.names.index("new_peer") if "new_peer" in encoder.names else len(encoder.inputs)


def with_novelty(bundle: Bundle, usual: np.ndarray, held: np.ndarray, rate: float, rng: np.random.Generator) -> Bundle:
    """Fits it to the `usual` levels, so that it flags the given share of those `held` out."""
    encoder, arrays = bundle.manifest.encoder, {}
    usual = usual[: described(encoder)]
    if bundle.manifest.kind == "table":  # A column may feed several inputs, and counts by its first.
        first = [encoder.inputs.index(name) == at for at, name in enumerate(encoder.inputs)]
        arrays["emphasis"] = (np.minimum(LEAST_SPREAD / (usual.std(axis=1) + 1), 1) * first).astype(np.float32)
    points, count = emphasised(usual, arrays.get("emphasis")), CENTRES[bundle.manifest.kind]
    common = _centres(points, count * 2 // 3, rng)
    # K-means spends its centres where rows are many, so some are kept for the rare habits that it missed.
    missed = NoveltyDetector(common).distance(points).argsort(kind="stable")[-(points.shape[1] // 25 + 1) :]
    arrays["centres"] = np.concatenate([common, _centres(points[:, missed], count // 3, rng)])
    threshold = float(np.quantile(NoveltyDetector(**arrays).distance(held), 1 - rate, method="higher"))
    metrics = bundle.manifest.metrics | {"false_alarm_budget": rate}
    return bundle.changed({NOVELTY: pack_arrays(arrays)}, novelty_threshold=threshold, metrics=metrics)


def also_usual(bundle: Bundle, quantized: np.ndarray, rng: np.random.Generator) -> Bundle:
    """Adds centres for those of these benign rows that would be called novel, or nearly."""
    arrays = unpack_arrays(bundle.parts[NOVELTY])
    strange = quantized[
        :, NoveltyDetector(**arrays).distance(quantized) > 0.5 * (bundle.manifest.novelty_threshold or 0)
    ]
    if not strange.size:
        return bundle
    more = _centres(
        emphasised(strange[: described(bundle.manifest.encoder)], arrays.get("emphasis")), MORE_CENTRES, rng
    )
    return bundle.changed({NOVELTY: pack_arrays(arrays | {"centres": np.concatenate([arrays["centres"], more])})})


def _centres(quantized: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return to_quantized(condense(unit(quantized), min(count, quantized.shape[1] // 8 + 1), rng)[0])
