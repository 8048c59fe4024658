"""Fits the novelty detector, which measures how far a row is from normal traffic."""

import numpy as np

from edgeids_models.bundle import AUTOENCODER, NOVELTY, Arrays, Bundle, pack_arrays, unpack_arrays
from edgeids_models.features.encoder import Encoder
from edgeids_models.inference.novelty import (
    CENTRES_ARRAY,
    REACH_ARRAY,
    WEIGHTS_ARRAY,
    AutoencoderNovelty,
    NoveltyDetector,
    detector_of,
    weighted,
)
from edgeids_trainer.algorithms.density_peaks import condense
from edgeids_trainer.algorithms.scaling import describes
from edgeids_trainer.datasets.input_kinds import INPUT_KINDS, InputKind
from edgeids_trainer.nn import descent
from edgeids_trainer.nn.descent import Dataset, Schedule
from edgeids_trainer.nn.layers import random_layers
from edgeids_trainer.nn.model import dense, to_quantized, to_unit_range
from edgeids_trainer.nn.quantize import quantize

MAX_ADDED_CENTRES = 24
MIN_ROWS_PER_CENTRE = 8
FULL_WEIGHT_DEVIATION = 25  # In int8 steps. An input that varies less among normal rows has a weight of 1.
REACHED_SHARE = 0.99  # Of corrected rows, by the centres that are added for them.
AUTOENCODER_HIDDEN = (64, 16, 64)
AUTOENCODER_SCHEDULE = Schedule(30, rate=0.003, batch=128, title="training the autoencoder")


def descriptive_inputs(encoder: Encoder) -> int:
    """How many leading inputs say what a row is like."""
    return next((at for at, name in enumerate(encoder.names) if not describes(name)), len(encoder.inputs))


def with_novelty(
    bundle: Bundle,
    normal: np.ndarray,
    held_out: np.ndarray,
    rate: float,
    rng: np.random.Generator,
    method: str | None = None,
) -> Bundle:
    """Fits it to the `normal` quantized rows, so that it flags the given share of those `held_out`.

    A bundle that has a detector keeps its type.
    """
    encoder = bundle.manifest.encoder
    normal = normal[: descriptive_inputs(encoder)]
    if AUTOENCODER in bundle.parts or (NOVELTY not in bundle.parts and method == "autoencoder"):
        arrays = fit_autoencoder(encoder, normal, rng)
        parts = {AUTOENCODER: pack_arrays(arrays)}
        distance = AutoencoderNovelty(arrays).distance(held_out)
    else:
        arrays = fit_centres(encoder, INPUT_KINDS[bundle.manifest.kind], normal, rng)
        parts = {NOVELTY: pack_arrays(arrays)}
        distance = NoveltyDetector.of_arrays(arrays).distance(held_out)
    threshold = float(np.quantile(distance, 1 - rate, method="higher"))
    metrics = bundle.manifest.metrics | {"false_alarm_budget": rate}
    return bundle.changed(parts, novelty_threshold=threshold, metrics=metrics)


def fit_centres(encoder: Encoder, kind: InputKind, normal: np.ndarray, rng: np.random.Generator) -> Arrays:
    arrays = {WEIGHTS_ARRAY: _feature_weights(encoder, normal)} if kind.novelty_weighs_features else {}
    points = weighted(normal, arrays.get(WEIGHTS_ARRAY))
    common = _centres(points, kind.novelty_centres * 2 // 3, rng)
    # K-means spends its centres where rows are many, so a third are kept for the rows that it fitted worst.
    farthest = NoveltyDetector(common).distance(points).argsort(kind="stable")[-(points.shape[1] // 25 + 1) :]
    rare = _centres(points[:, farthest], kind.novelty_centres // 3, rng)
    return arrays | {CENTRES_ARRAY: np.concatenate([common, rare])}


def fit_autoencoder(encoder: Encoder, normal: np.ndarray, rng: np.random.Generator) -> Arrays:
    used_inputs = first_inputs(encoder)[: len(normal)].astype(np.float32)
    points = to_unit_range(weighted(normal, used_inputs))
    width = points.shape[1]
    model = dense("relu", [random_layers([width, *AUTOENCODER_HIDDEN, width], rng)])
    dataset = Dataset(inputs=points, targets=points, network_weights=np.ones((len(points), 1), np.float32))
    model = descent.fit(model, dataset, AUTOENCODER_SCHEDULE, rng, descent.squared_error)
    # Calibrated on normal rows alone, the layers saturate on strange ones, which only adds to their error.
    graph = quantize(model, points, np.zeros(len(points), int))
    return {
        "graph": np.frombuffer(graph, np.uint8),
        WEIGHTS_ARRAY: used_inputs,
        CENTRES_ARRAY: np.empty((0, width), np.int8),
        REACH_ARRAY: np.zeros(1),
    }


def with_more_normal_rows(bundle: Bundle, quantized: np.ndarray, rng: np.random.Generator) -> Bundle:
    """Adds centres for those of these benign rows that would be called novel, or nearly."""
    detector = detector_of(bundle)
    if detector is None:
        return bundle
    unusual = quantized[:, detector.distance(quantized) > 0.5 * (bundle.manifest.novelty_threshold or 0)]
    if not unusual.size:
        return bundle
    part = AUTOENCODER if AUTOENCODER in bundle.parts else NOVELTY
    arrays = unpack_arrays(bundle.parts[part])
    points = weighted(unusual[: descriptive_inputs(bundle.manifest.encoder)], arrays.get(WEIGHTS_ARRAY))
    centres = np.concatenate([arrays[CENTRES_ARRAY], _centres(points, MAX_ADDED_CENTRES, rng)])
    if part == AUTOENCODER:
        spread = np.quantile(NoveltyDetector(centres).distance(points), REACHED_SHARE)
        arrays[REACH_ARRAY] = np.array([max(spread, arrays[REACH_ARRAY][0], bundle.manifest.novelty_threshold or 0)])
    return bundle.changed({part: pack_arrays(arrays | {CENTRES_ARRAY: centres})})


def first_inputs(encoder: Encoder) -> np.ndarray:
    """A column may feed several inputs. Only its first counts."""
    names = encoder.inputs
    return np.array([names.index(name) == at for at, name in enumerate(names)])


def _feature_weights(encoder: Encoder, normal: np.ndarray) -> np.ndarray:
    return (np.minimum(FULL_WEIGHT_DEVIATION / (normal.std(axis=1) + 1), 1) * first_inputs(encoder)).astype(np.float32)


def _centres(quantized: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    count = min(count, quantized.shape[1] // MIN_ROWS_PER_CENTRE + 1)
    return to_quantized(condense(to_unit_range(quantized), count, rng)[0])
