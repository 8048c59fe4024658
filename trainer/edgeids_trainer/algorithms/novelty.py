"""Fits the novelty detector, which measures how far a row is from every centre of normal traffic."""

import numpy as np

from edgeids_models.bundle import NOVELTY, Bundle, pack_arrays, unpack_arrays
from edgeids_models.inference.encoder import Encoder
from edgeids_models.inference.novelty import CENTRES_ARRAY, WEIGHTS_ARRAY, NoveltyDetector, weighted
from edgeids_trainer.algorithms.density_peaks import condense
from edgeids_trainer.algorithms.scaling import describes
from edgeids_trainer.datasets.input_kinds import INPUT_KINDS
from edgeids_trainer.nn.model import to_quantized, to_unit_range

MAX_ADDED_CENTRES = 24
MIN_ROWS_PER_CENTRE = 8
FULL_WEIGHT_DEVIATION = 25  # In int8 steps. An input that varies less among normal rows has a weight of 1.


def descriptive_inputs(encoder: Encoder) -> int:
    """How many leading inputs say what a row is like."""
    return next((at for at, name in enumerate(encoder.names) if not describes(name)), len(encoder.inputs))


def with_novelty(
    bundle: Bundle, normal: np.ndarray, held_out: np.ndarray, rate: float, rng: np.random.Generator
) -> Bundle:
    """Fits it to the `normal` quantized rows, so that it flags the given share of those `held_out`."""
    encoder = bundle.manifest.encoder
    kind = INPUT_KINDS[bundle.manifest.kind]
    normal = normal[: descriptive_inputs(encoder)]
    arrays = {WEIGHTS_ARRAY: _feature_weights(encoder, normal)} if kind.novelty_weighs_features else {}
    points = weighted(normal, arrays.get(WEIGHTS_ARRAY))
    common = _centres(points, kind.novelty_centres * 2 // 3, rng)
    # K-means spends its centres where rows are many, so a third are kept for the rows that it fitted worst.
    farthest = NoveltyDetector(common).distance(points).argsort(kind="stable")[-(points.shape[1] // 25 + 1) :]
    arrays[CENTRES_ARRAY] = np.concatenate([common, _centres(points[:, farthest], kind.novelty_centres // 3, rng)])
    threshold = float(np.quantile(NoveltyDetector.of_arrays(arrays).distance(held_out), 1 - rate, method="higher"))
    metrics = bundle.manifest.metrics | {"false_alarm_budget": rate}
    return bundle.changed({NOVELTY: pack_arrays(arrays)}, novelty_threshold=threshold, metrics=metrics)


def with_more_normal_rows(bundle: Bundle, quantized: np.ndarray, rng: np.random.Generator) -> Bundle:
    """Adds centres for those of these benign rows that would be called novel, or nearly."""
    arrays = unpack_arrays(bundle.parts[NOVELTY])
    distance = NoveltyDetector.of_arrays(arrays).distance(quantized)
    unusual = quantized[:, distance > 0.5 * (bundle.manifest.novelty_threshold or 0)]
    if not unusual.size:
        return bundle
    points = weighted(unusual[: descriptive_inputs(bundle.manifest.encoder)], arrays.get(WEIGHTS_ARRAY))
    centres = np.concatenate([arrays[CENTRES_ARRAY], _centres(points, MAX_ADDED_CENTRES, rng)])
    return bundle.changed({NOVELTY: pack_arrays(arrays | {CENTRES_ARRAY: centres})})


def _feature_weights(encoder: Encoder, normal: np.ndarray) -> np.ndarray:
    """A column may feed several inputs. Only its first counts."""
    is_first = [encoder.inputs.index(name) == at for at, name in enumerate(encoder.inputs)]
    return (np.minimum(FULL_WEIGHT_DEVIATION / (normal.std(axis=1) + 1), 1) * is_first).astype(np.float32)


def _centres(quantized: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    count = min(count, quantized.shape[1] // MIN_ROWS_PER_CENTRE + 1)
    return to_quantized(condense(to_unit_range(quantized), count, rng)[0])
