"""Fine-tunes a trained model on corrections without losing what it knew, and fits novelty to a site's traffic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeids_models.bundle import NETWORK, TREE, Bundle, pack_arrays
from edgeids_models.features.encoder import HIGHEST, LOWEST
from edgeids_models.features.registry import BY_NAME, PORT_CODE
from edgeids_models.inference.scorer import Scorer
from edgeids_models.inference.tree import PROBABILITIES_ARRAY, find_leaves
from edgeids_trainer.algorithms.novelty import with_more_normal_rows, with_novelty
from edgeids_trainer.nn import descent
from edgeids_trainer.nn.descent import Dataset, Schedule, one_hot
from edgeids_trainer.nn.model import to_unit_range
from edgeids_trainer.nn.quantize import quantize
from edgeids_trainer.training.kit import Kit, LabelledRows

MIN_NORMAL_ROWS = 200  # Of a site's traffic, to fit novelty to it.
VARIANT_ROWS = 16_000
NEARBY_ROWS = 100_000

_TABLE_SCHEDULE = Schedule(5, rate=0.004, batch=512, min_steps=2000, anchored=True)
# A faster rate drifts enough for the gate to refuse sound corrections.
_FLOW_SCHEDULE = replace(_TABLE_SCHEDULE, rate=0.0015, decay=2.0)
_MIN_NETWORK_WEIGHT = 0.1  # Each sub-network learns a little from rows outside its cluster.
_TIME_STRETCHES = 40
_NEWNESS_FEATURES = ("new_peer", "new_port")
_SAFE_SCORE = 0.95  # Fine-tuning seldom takes an attack from here to below the threshold.
_MAX_PORTS_OF_ONE_SERVICE = 3
# The standard deviation of the noise that is added to rows, in quantized steps. A false alarm should stay cured as
# its counts grow, and a missed attack must not take in its neighbours.
_FALSE_ALARM_NOISE = 70
_ATTACK_NOISE = 15
_NEARBY_NOISE = 9


@dataclass(frozen=True)
class FineTuningSettings:
    """Each of the `corrections` is the rows of one label.

    `normal` is a site's unlabelled traffic, which novelty is fitted to. The verdicts on `unchanged` rows must stay.
    """

    corrections: Sequence[LabelledRows] = ()
    normal: np.ndarray | None = None
    false_alarm_rate: float | None = None
    seed: int = 0
    unchanged: Sequence[np.ndarray] = ()


@dataclass(frozen=True)
class _Group:
    """Rows to train on, with the share of each batch that is drawn from them."""

    quantized: np.ndarray
    targets: np.ndarray
    share: float


def retrain(bundle: Bundle, kit: Kit, settings: FineTuningSettings) -> tuple[Bundle, Kit]:
    rng = np.random.default_rng(settings.seed)
    corrections = [rows for rows in settings.corrections if len(rows)]
    if corrections:
        bundle, kit = _fine_tuned(bundle, kit, corrections, settings.unchanged, rng)
    if settings.normal is not None:
        bundle = refit_novelty(bundle, settings.normal, settings.false_alarm_rate, rng)
    return accept_as_normal(bundle, corrections, rng), kit


def refit_novelty(bundle: Bundle, normal: np.ndarray, rate: float | None, rng: np.random.Generator) -> Bundle:
    """With no `rate`, the bundle keeps its budget of false alarms."""
    rate = bundle.manifest.metrics.get("false_alarm_budget") if rate is None else rate
    count = normal.shape[1]
    if not rate or count < MIN_NORMAL_ROWS:
        return bundle
    # Every fourth stretch of time is held out, since neighbouring rows are near copies.
    held_out = np.arange(count) * _TIME_STRETCHES // count % 4 == 3
    return with_novelty(bundle, normal[:, ~held_out], normal[:, held_out], rate, rng)


def accept_as_normal(bundle: Bundle, corrections: Sequence[LabelledRows], rng: np.random.Generator) -> Bundle:
    """So that a false alarm does not come back as an anomaly."""
    if not corrections or bundle.manifest.novelty_threshold is None:
        return bundle
    rows = LabelledRows.join(*corrections)
    return with_more_normal_rows(bundle, rows[rows.label == 0].quantized, rng)


def _fine_tuned(
    bundle: Bundle, kit: Kit, corrections: list[LabelledRows], unchanged: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[Bundle, Kit]:
    teacher = Scorer(bundle, kit.model.network())
    if bundle.manifest.kind == "flows":
        taught, groups = _flow_groups(teacher, kit, corrections, rng)
        schedule = _FLOW_SCHEDULE
    else:
        taught, groups = _table_groups(teacher, kit, corrections)
        schedule = _TABLE_SCHEDULE
    groups += [_rehearsed(teacher, rows, 0.1) for rows in unchanged if rows.shape[1]]
    if kit.model.architecture == "resnet":
        schedule = replace(schedule, rate=0.0005, min_steps=400)

    quantized = np.hstack([group.quantized for group in groups])
    dataset = Dataset(
        inputs=to_unit_range(quantized),
        targets=np.vstack([group.targets for group in groups]),
        network_weights=teacher.memberships(quantized).T + _MIN_NETWORK_WEIGHT,
        draw_weights=np.concatenate(
            [np.full(len(group.targets), group.share / len(group.targets)) for group in groups]
        ),
    )
    model = descent.fit(kit.model, dataset, schedule, rng)

    parts = {NETWORK: quantize(model, dataset.inputs, dataset.targets.argmax(axis=1))}
    if tree := bundle.arrays(TREE):  # A leaf that a correction contradicts is left to the network.
        leaves = find_leaves(taught.quantized, tree)
        contradicted = leaves[tree[PROBABILITIES_ARRAY][leaves].argmax(axis=1) != taught.label]
        screens = tree["screens"] & ~np.isin(np.arange(len(tree["screens"])), contradicted)
        parts[TREE] = pack_arrays(tree | {"screens": screens})
    remembered = taught[rng.permutation(len(taught))[: len(kit.rehearsal) // 10]]
    return bundle.changed(parts), replace(kit, model=model, rehearsal=LabelledRows.join(kit.rehearsal, remembered))


def _rehearsed(teacher: Scorer, quantized: np.ndarray, share: float) -> _Group:
    """The targets are the old model's own verdicts, so that nothing else moves."""
    return _Group(quantized, teacher.predict(quantized).probabilities.T, share)


def _taught(teacher: Scorer, rows: LabelledRows, share: float) -> _Group:
    return _Group(rows.quantized, one_hot(rows.label, len(teacher.manifest.classes)), share)


def _table_groups(teacher: Scorer, kit: Kit, corrections: list[LabelledRows]) -> tuple[LabelledRows, list[_Group]]:
    taught = LabelledRows.join(*corrections)
    share = min(0.5, 0.05 + len(taught) / 5000)
    return taught, [_rehearsed(teacher, kit.rehearsal.quantized, 0.6), _taught(teacher, taught, share)]


def _flow_groups(
    teacher: Scorer, kit: Kit, corrections: list[LabelledRows], rng: np.random.Generator
) -> tuple[LabelledRows, list[_Group]]:
    groups = [
        _rehearsed(teacher, kit.rehearsal.quantized, 0.3),
        _rehearsed(teacher, _nearby(kit.rehearsal, teacher, rng), 0.5),
    ]
    names = teacher.manifest.encoder.names
    code = [names.index(name) for name in PORT_CODE if name in names]
    drifts = np.array([BY_NAME[name].drifts for name in names])[:, None]
    count = VARIANT_ROWS // len(corrections)
    variants = [_variants(rows, count + len(rows), drifts, code, rng) for rows in corrections]
    newness = np.array([names.index(name) for name in _NEWNESS_FEATURES if name in names], int)
    for rows in variants:  # A harmless habit must stay cured once its peer and port are no longer new.
        rows.quantized[np.ix_(newness, np.flatnonzero(rows.label == 0)[::2])] = LOWEST
    taught = LabelledRows.join(*variants)
    false_alarms_of_one_service = [
        rows
        for rows in variants
        if code and not rows.label.any() and len(set(_codes(rows.quantized, code))) <= _MAX_PORTS_OF_ONE_SERVICE
    ]
    if false_alarms_of_one_service:  # The same behaviour on any other port stays what it was.
        moved = _on_other_ports(LabelledRows.join(*false_alarms_of_one_service).quantized, code, rng)
        uncorrected = ~np.isin(_codes(moved, code), _codes(taught.quantized, code))
        groups.append(_rehearsed(teacher, moved[:, uncorrected], 0.1))
    if len(undisputed := _undisputed_attacks(teacher, kit, corrections)):
        groups.append(_taught(teacher, undisputed, 0.02))
    return taught, [*groups, _taught(teacher, taught, 0.1)]


def _undisputed_attacks(teacher: Scorer, kit: Kit, corrections: list[LabelledRows]) -> LabelledRows:
    """The kit's real attacks that lie near the threshold. Unless they are taught again, any training tips them.

    The classes that false alarms were flagged as are left out, so that the gate can see whether a label reached those.
    """
    if not len(kit.known):
        return kit.known
    rows = LabelledRows.join(*corrections)
    disputed = teacher.predict(rows.quantized).label[rows.label == 0]
    score = teacher.predict(kit.known.quantized).score
    borderline = (score > teacher.manifest.threshold / 2) & (score < _SAFE_SCORE)
    return kit.known[borderline & ~np.isin(kit.known.label, disputed)]


def _variants(
    rows: LabelledRows, count: int, drifts: np.ndarray, code: list[int], rng: np.random.Generator
) -> LabelledRows:
    """The rows as they might be at other times: window values drift, and one habit has several shapes."""
    made = rows[rng.integers(len(rows), size=count)]
    donors = rows[rng.integers(len(rows), size=count)]
    swapped = drifts & (rng.random(made.quantized.shape) < 0.3) & (made.label == donors.label)
    spread = np.where(made.label == 0, _FALSE_ALARM_NOISE, _ATTACK_NOISE) * rng.random(count)
    noise = rng.normal(size=made.quantized.shape) * spread * np.where(drifts, 1, 0.2)
    noise[code] = 0
    return LabelledRows(_clipped(np.where(swapped, donors.quantized, made.quantized) + noise), made.label)


def _nearby(rows: LabelledRows, teacher: Scorer, rng: np.random.Generator) -> np.ndarray:
    """Rows around these, most of them near the model's boundaries, which are what fine-tuning disturbs."""
    doubt = 1.03 - teacher.predict(rows.quantized).probabilities.max(axis=0).astype(float)
    quantized = rows.quantized[:, rng.choice(len(rows), NEARBY_ROWS, p=doubt / doubt.sum())]
    noise = rng.normal(0, _NEARBY_NOISE, quantized.shape) * (np.abs(quantized) < HIGHEST)
    return _clipped(quantized + noise)


def _on_other_ports(quantized: np.ndarray, code: list[int], rng: np.random.Generator) -> np.ndarray:
    """With from one to most of the port code's bits flipped."""
    quantized = quantized.copy()
    flipped = rng.random(quantized[code].shape) < rng.uniform(0.1, 0.6, quantized.shape[1])
    quantized[code] = np.where(flipped, LOWEST + HIGHEST - quantized[code], quantized[code])
    return quantized


def _codes(quantized: np.ndarray, code: list[int]) -> np.ndarray:
    return (1 << np.arange(len(code))) @ (quantized[code] > 0)


def _clipped(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(LOWEST, HIGHEST).astype(np.float32)
