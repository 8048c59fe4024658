"""From labelled examples to a bundle and its kit, whatever the recipe."""

import importlib

import numpy as np
from threadpoolctl import threadpool_limits

from edgeids_models.bundle import NETWORK, Bundle, Manifest, pack_arrays
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log
from edgeids_trainer.algorithms.novelty import with_novelty
from edgeids_trainer.datasets.examples import Examples
from edgeids_trainer.evaluation.figures import Figures
from edgeids_trainer.nn.quantize import quantize
from edgeids_trainer.options import FALSE_ALARM_RATE, Options
from edgeids_trainer.recipes.training_data import FloatModel, TrainingData
from edgeids_trainer.training.kit import Kit, LabelledRows
from edgeids_trainer.training.kit_rows import build_kit

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 2500  # Of a table, whose every row is a group. More would be of more use in training.
MIN_ROWS = 20
THRESHOLD_RANGE = 0.5, 0.8


def train(examples: Examples, options: Options) -> tuple[Bundle, Kit]:
    """The same examples and options give the same bytes on one machine."""
    examples = examples.take(np.flatnonzero(examples.label >= 0))
    if len(examples) < MIN_ROWS or not examples.label.any() or examples.label.all():
        raise UserError(f"training needs at least {MIN_ROWS} labelled rows, some benign and some attacks")
    recipe = importlib.import_module(f"edgeids_trainer.recipes.{options.recipe.replace('-', '_')}")
    rng = np.random.default_rng([options.seed, 1])
    held_out = _held_out(examples, rng)
    data = TrainingData(examples.take(~held_out), options)
    validation = examples.take(held_out)
    log.info("training %s on %d rows, with %d held out", options.recipe, len(data.label), len(validation))

    with threadpool_limits(1):  # The number of threads changes the order of sums, and so their last digits.
        trained = recipe.build(data)
        bundle = _quantized(trained, data)
        reference = LabelledRows(Scorer(bundle).encode(validation.features), validation.label)
        bundle = _with_thresholds(bundle, trained, data, reference, rng)
        metrics = _held_out_metrics(bundle, trained, data, reference) | bundle.manifest.metrics | trained.metrics
        return bundle.changed(metrics=metrics), build_kit(trained.model, data, reference, rng)


def _held_out(examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """Whole groups: simulated sites if there are any, so that no real capture is spent on it."""
    groups = np.setdiff1d(examples.group, examples.group[examples.real])
    count = round(HELD_OUT_SHARE * len(groups))
    if len(groups) <= 1:
        groups = np.unique(examples.group)
        count = min(round(HELD_OUT_SHARE * len(groups)), MAX_HELD_OUT_ROWS)
    held_out = np.isin(examples.group, rng.permutation(groups)[: max(count, 1)])
    if held_out.mean() > 0.5:  # One capture is most of the data, so its last part must serve.
        held_out = np.arange(len(held_out)) >= (1 - HELD_OUT_SHARE) * len(held_out)
    # A class with no other rows stays in training.
    return held_out & np.isin(examples.label, examples.label[~held_out])


def _quantized(trained: FloatModel, data: TrainingData) -> Bundle:
    log.info("quantizing to int8")
    manifest = Manifest(
        recipe=data.options.recipe,
        kind=data.kind.name,
        classes=data.examples.classes,
        encoder=data.encoder,
        sigma=trained.sigma,
        source=data.examples.source,
    )
    parts = {name: pack_arrays(arrays) for name, arrays in trained.parts.items()}
    return Bundle(manifest, parts | {NETWORK: quantize(trained.model, data.inputs, data.label)})


def _with_thresholds(
    bundle: Bundle, trained: FloatModel, data: TrainingData, reference: LabelledRows, rng: np.random.Generator
) -> Bundle:
    """Sets the score and the novelty distance from which a row is flagged, on held-out benign rows."""
    trained_benign = data.quantized[:, data.label == 0]
    held_out_benign = trained_benign if reference.label.all() else reference[reference.label == 0].quantized
    if data.kind.max_flagged_benign is not None:
        threshold = np.quantile(Scorer(bundle).predict(held_out_benign).score, 1 - data.kind.max_flagged_benign)
        bundle = bundle.changed(threshold=round(float(np.clip(threshold, *THRESHOLD_RANGE)), 3))
    rate = data.options.false_alarm_rate
    if rate is None and (trained.novelty or data.options.novelty):
        rate = FALSE_ALARM_RATE
    return with_novelty(bundle, trained_benign, held_out_benign, rate, rng, data.options.novelty) if rate else bundle


def _held_out_metrics(
    bundle: Bundle, trained: FloatModel, data: TrainingData, reference: LabelledRows
) -> dict[str, object]:
    int8_label = Scorer(bundle).predict(reference.quantized).label
    float_label = Scorer(bundle, trained.model.network()).predict(reference.quantized).label
    return {
        "rows": len(data.label),
        "seed": data.options.seed,
        "held_out": Figures.of(reference.label, int8_label, data.examples.classes).summary(),
        "int8_agreement": round(float((int8_label == float_label).mean()), 5),
    }
