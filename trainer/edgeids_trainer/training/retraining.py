"""Teaches a trained model from corrections and from a site's own traffic, without what it knew being lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeids_models.bundle import NETWORK, TREE, Bundle, pack_arrays
from edgeids_models.features.registry import BY_NAME, PORT_CODE
from edgeids_models.inference.encoder import HIGHEST, LOWEST
from edgeids_models.inference.scorer import Scorer
from edgeids_models.inference.tree import PROBABILITIES_ARRAY, find_leaves
from edgeids_trainer.algorithms.novelty import with_more_normal_rows, with_novelty
from edgeids_trainer.nn import descent
from edgeids_trainer.nn.descent import Dataset, Schedule, one_hot
from edgeids_trainer.nn.model import to_unit_range
from edgeids_trainer.nn.quantize import quantize
from edgeids_trainer.training.kit import Kit, LabelledRows

LEAST_USUAL = 200  # Rows of a site's traffic, to fit novelty to it.
VARIANTS, NEARBY = 16_000, 100_000
_SCHEDULE = Schedule(5, rate=0.004, batch=512, min_steps=2000)
_FLOW_RATE = 0.0015  # A faster one drifts enough for the gate to refuse sound corrections.


@dataclass(frozen=True)
class FineTuningSettings:
    """Each of the `corrections` is the rows that one label spoke of. `usual` is a site's unlabelled traffic."""

    corrections: Sequence[LabelledRows] = ()
    usual: np.ndarray | None = None
    false_alarm_rate: float | None = None
    seed: int = 0


def retrain(bundle: Bundle, kit: Kit, teaching: FineTuningSettings) -> tuple[Bundle, Kit]:
    rng = np.random.default_rng(teaching.seed)
    corrections = [rows for rows in teaching.corrections if len(rows)]
    if corrections:
        bundle, kit = _fine_tuned(bundle, kit, corrections, rng)
    rate = teaching.false_alarm_rate
    rate = bundle.manifest.metrics.get("false_alarm_budget") if rate is None else rate
    if rate and teaching.usual is not None and teaching.usual.shape[1] >= LEAST_USUAL:
        # Stretches of time are held out, since neighbouring rows are near copies.
        held = np.arange(teaching.usual.shape[1]) * 40 // teaching.usual.shape[1] % 4 == 3
        bundle = with_novelty(bundle, teaching.usual[:, ~held], teaching.usual[:, held], rate, rng)
    if corrections and bundle.manifest.novelty_threshold is not None:
        rows = LabelledRows.join(*corrections)
        bundle = with_more_normal_rows(bundle, rows[rows.label == 0].quantized, rng)
    return bundle, kit


def _fine_tuned(
    bundle: Bundle, kit: Kit, corrections: list[LabelledRows], rng: np.random.Generator
) -> tuple[Bundle, Kit]:
    teacher, classes = Scorer(bundle, kit.model.network()), len(bundle.manifest.classes)
    taught, flows = LabelledRows.join(*corrections), bundle.manifest.kind == "flows"
    # What is rehearsed is the old model's own view, so that nothing else moves.
    old = kit.rehearsal
    groups = [(old.quantized, teacher.predict(old.quantized).probabilities.T, 0.3 if flows else 0.6)]
    if flows:
        nearby = _nearby(old, teacher, rng)
        groups.append((nearby, teacher.predict(nearby).probabilities.T, 0.5))
        variants = [_variants(rows, bundle, VARIANTS // len(corrections) + len(rows), rng) for rows in corrections]
        learnt = LabelledRows.join(*variants)
        code = _port_code_rows(bundle)
        narrow = [
            rows for rows in variants if np.unique(rows.quantized[code], axis=1).shape[1] <= 3 and not rows.label.any()
        ]
        if narrow:  # The same behaviour on any other port stays what it was.
            others = _on_other_ports(LabelledRows.join(*narrow).quantized, taught.quantized, code, rng)
            groups.append((others, teacher.predict(others).probabilities.T, 0.1))
    else:
        learnt = taught
    groups.append(
        (learnt.quantized, one_hot(learnt.label, classes), 0.1 if flows else min(0.5, 0.05 + len(learnt) / 5000))
    )

    quantized = np.hstack([group[0] for group in groups])
    odds = np.concatenate([np.full(len(targets), share / len(targets)) for _, targets, share in groups])
    lesson = Dataset(
        to_unit_range(quantized),
        np.vstack([group[1] for group in groups]),
        teacher.memberships(quantized).T + 0.1,
        odds,
    )
    schedule = replace(_SCHEDULE, rate=_FLOW_RATE) if flows else _SCHEDULE
    if kit.model.architecture == "resnet":
        schedule = replace(schedule, rate=0.0005, min_steps=400)
    model = descent.fit(kit.model, lesson, replace(schedule, decay=2.0 * flows, anchored=True), rng)

    parts = {NETWORK: quantize(model, lesson.inputs, lesson.targets.argmax(axis=1))}
    if tree := bundle.arrays(TREE):  # A leaf that a correction contradicts is left to the network.
        leaves = find_leaves(learnt.quantized, tree)
        wrong = leaves[tree[PROBABILITIES_ARRAY][leaves].argmax(axis=1) != learnt.label]
        parts[TREE] = pack_arrays(
            tree | {"screens": tree["screens"] & ~np.isin(np.arange(len(tree["screens"])), wrong)}
        )
    kept = learnt[rng.permutation(len(learnt))[: len(old) // 10]]
    return bundle.changed(parts), replace(kit, model=model, rehearsal=LabelledRows.join(old, kept))


def _port_code_rows(bundle: Bundle) -> list[int]:
    return [bundle.manifest.encoder.names.index(name) for name in PORT_CODE]


def _variants(rows: LabelledRows, bundle: Bundle, count: int, rng: np.random.Generator) -> LabelledRows:
    """The rows as they might be at other times: window values drift, and one habit has several shapes."""
    made, donors = rows[rng.integers(len(rows), size=count)], rows[rng.integers(len(rows), size=count)]
    drifts = np.array([BY_NAME[name].drifts for name in bundle.manifest.encoder.inputs])[:, None]
    swapped = drifts & (rng.random(made.quantized.shape) < 0.3) & (made.label == donors.label)
    # A false alarm should stay cured as its counts grow. A missed attack must not take in its neighbours.
    reach = np.where(made.label == 0, 70, 15) * rng.random(count)
    noise = rng.normal(size=made.quantized.shape) * reach * np.where(drifts, 1, 0.2)
    noise[_port_code_rows(bundle)] = 0
    quantized = np.rint(np.where(swapped, donors.quantized, made.quantized) + noise).clip(LOWEST, HIGHEST)
    return LabelledRows(quantized.astype(np.float32), made.label)


def _nearby(rows: LabelledRows, teacher: Scorer, rng: np.random.Generator) -> np.ndarray:
    """Rows around these, most of them near the model's boundaries, which are what fine-tuning disturbs."""
    probabilities = teacher.predict(rows.quantized).probabilities
    doubt = 1.03 - probabilities.max(axis=0).astype(float)
    quantized = rows.quantized[:, rng.choice(len(rows), NEARBY, p=doubt / doubt.sum())]
    noise = rng.normal(0, 9, quantized.shape) * (np.abs(quantized) < HIGHEST)
    return np.rint(quantized + noise).clip(LOWEST, HIGHEST).astype(np.float32)


def _on_other_ports(quantized: np.ndarray, taught: np.ndarray, code: list[int], rng: np.random.Generator) -> np.ndarray:
    """With from one to all of the port code's bits turned, but never to a code that was itself corrected."""
    quantized = quantized.copy()
    turned = rng.random(quantized[code].shape) < rng.uniform(0.1, 0.6, quantized.shape[1])
    quantized[code] = np.where(turned, LOWEST + HIGHEST - quantized[code], quantized[code])
    powers = 1 << np.arange(len(PORT_CODE))
    return quantized[:, ~np.isin(powers @ (quantized[code] > 0), powers @ (taught[code] > 0))]
