"""From labelled examples to a bundle and its kit, whatever the recipe."""

import importlib

import numpy as np

from edgeids_models.bundle import NETWORK, Bundle, Manifest, pack_arrays
from edgeids_models.features.per_flow import PORT_CODE
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log
from edgeids_trainer.algorithms.density_peaks import condense
from edgeids_trainer.algorithms.novelty import with_novelty
from edgeids_trainer.datasets.examples import Examples
from edgeids_trainer.evaluation.figures import Figures
from edgeids_trainer.nn.model import to_quantized, unit
from edgeids_trainer.nn.quantize import quantize
from edgeids_trainer.options import FALSE_ALARM_RATE, Options
from edgeids_trainer.recipes.training_data import TrainingData
from edgeids_trainer.training.kit import Kit, LabelledRows

HELD_OUT = 0.1
LEAST_ROWS = 20
FLAGGED_FLOWS = 0.004  # The share of held-out benign flows that may pass the threshold.
REHEARSAL_ROWS, REFERENCE_ROWS = 20_000, 8_000
LEAST_MEMBERS = 4  # A centre of fewer real rows would be too much like one of them.


def train(examples: Examples, options: Options) -> tuple[Bundle, Kit]:
    examples = examples.take(np.flatnonzero(examples.label >= 0))
    if len(examples) < LEAST_ROWS or not examples.label.any() or examples.label.all():
        raise UserError(f"training needs at least {LEAST_ROWS} labelled rows, some benign and some attacks")
    rng = np.random.default_rng([options.seed, 1])
    held = _held_out(examples, rng)
    bench, check = TrainingData(examples.take(~held), options), examples.take(held)
    log.info("training %s on %d rows, with %d held out", options.recipe, len(bench.label), len(check))
    draft = importlib.import_module(f"edgeids_trainer.recipes.{options.recipe.replace('-', '_')}").build(bench)

    log.info("quantizing to int8")
    manifest = Manifest(
        recipe=options.recipe,
        kind=examples.kind,
        classes=examples.classes,
        encoder=bench.encoder,
        sigma=draft.sigma,
    )
    parts = {name: pack_arrays(arrays) for name, arrays in draft.parts.items()}
    bundle = Bundle(manifest, parts | {NETWORK: quantize(draft.model, bench.inputs, bench.label)})
    scorer = Scorer(bundle)
    reference = LabelledRows(scorer.encode(check.features), check.label)
    benign = reference[check.label == 0].quantized if not check.label.all() else bench.quantized[:, bench.label == 0]
    if bench.flows:
        threshold = np.quantile(scorer.judge(benign).score, 1 - FLAGGED_FLOWS)
        bundle = bundle.changed(threshold=round(float(np.clip(threshold, 0.5, 0.8)), 3))
    rate = FALSE_ALARM_RATE * draft.novelty if options.false_alarm_rate is None else options.false_alarm_rate
    if rate:
        bundle = with_novelty(bundle, bench.quantized[:, bench.label == 0], benign, rate, rng)

    given, exact = (
        Scorer(bundle, network).judge(reference.quantized).label for network in (None, draft.model.network())
    )
    figures = {
        "rows": len(bench.label),
        "seed": options.seed,
        "held_out": Figures.of(check.label, given, examples.classes).summary(),
        "int8_agreement": round(float((given == exact).mean()), 5),
    }
    bundle = bundle.changed(metrics=figures | bundle.manifest.metrics | draft.notes)
    rehearsal, known = _remembered(bench, rng)
    return bundle, Kit(draft.model, rehearsal, _sample(reference, REFERENCE_ROWS, rng), known)


def _held_out(examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """Whole groups: simulated sites if there are any, so that no real capture is spent on it."""
    groups = np.setdiff1d(examples.group, examples.group[examples.real])
    groups = groups if len(groups) > 1 else np.unique(examples.group)
    held = np.isin(examples.group, rng.permutation(groups)[: max(round(HELD_OUT * len(groups)), 1)])
    if held.mean() > 0.5:  # One capture is most of the data, so its last part must serve.
        held = np.arange(len(held)) >= (1 - HELD_OUT) * len(held)
    return held & np.isin(examples.label, examples.label[~held])  # No class is lost to it.


def _sample(rows: LabelledRows, size: int, rng: np.random.Generator) -> LabelledRows:
    """About so many rows, with rare classes kept whole."""
    counts = np.bincount(rows.label)
    odds = size * np.sqrt(counts) / np.sqrt(counts).sum() / np.maximum(counts, 1)
    return rows[rng.random(len(rows)) < odds[rows.label]]


def _remembered(bench: TrainingData, rng: np.random.Generator) -> tuple[LabelledRows, LabelledRows]:
    """Rows to rehearse, and the known attacks. Real flows go in only as centres."""
    rows = LabelledRows(bench.quantized, bench.label)
    if not bench.flows:
        return _sample(rows, REHEARSAL_ROWS, rng), rows[:0]
    real, centres = bench.examples.real, [rows[:0]]
    port = (1 << np.arange(len(PORT_CODE))) @ (bench.quantized[-len(PORT_CODE) :] > 0)
    # An attack's centres keep its port; benign traffic is too varied for that.
    kinds = np.where(bench.label > 0, port * bench.classes + bench.label, 0)
    for kind in np.unique(kinds[real]):
        alike = rows[real & (kinds == kind)]
        if len(alike) >= 2 * LEAST_MEMBERS:
            points, members = condense(unit(alike.quantized), min(len(alike) // LEAST_MEMBERS // 2, 1500), rng)
            quantized = to_quantized(points[members >= LEAST_MEMBERS]).T.astype(np.float32)
            centres.append(LabelledRows(quantized, np.full(quantized.shape[1], alike.label[0])))
    found = LabelledRows.join(*centres)
    made = _sample(rows[~real], REHEARSAL_ROWS, rng) if not real.all() else rows[:0]
    return LabelledRows.join(found, made), found[found.label > 0]
