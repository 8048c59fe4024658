"""`edgeids train --from`: fits a trained model to a site's own files, with labels or without."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from edgeids_models.bundle import NETWORK, TREE, Bundle, pack_arrays
from edgeids_models.inference.scorer import Scorer
from edgeids_models.inference.tree import PROBABILITIES_ARRAY
from edgeids_streams.readers.reader import Batch
from edgeids_streams.records.class_names import class_numbers
from edgeids_streams.records.flows import SOME_ATTACK, UNLABELLED, Flows
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log
from edgeids_trainer.datasets import examples
from edgeids_trainer.datasets.own_classes import extended_classes
from edgeids_trainer.evaluation.detection import detect
from edgeids_trainer.nn.model import to_unit_range
from edgeids_trainer.nn.quantize import quantize
from edgeids_trainer.options import FALSE_ALARM_RATE, Options
from edgeids_trainer.training import gate
from edgeids_trainer.training.kit import Kit, LabelledRows
from edgeids_trainer.training.retraining import MIN_NORMAL_ROWS, FineTuningSettings, retrain

MAX_CORRECTIONS = 200
MAX_ROWS_PER_CORRECTION = 200
MAX_NORMAL_ROWS = 200_000


@dataclass(frozen=True)
class _FileRows:
    """What one file teaches: the rows that correct the model, and quantized rows of normal traffic."""

    corrections: list[LabelledRows]
    normal: np.ndarray


def adapt(bundle: Bundle, kit: Kit, files: Sequence[Batch], options: Options) -> tuple[Bundle, Kit]:
    if captures := [batch for batch in files if isinstance(batch, Flows)]:
        bundle, kit = _with_classes(bundle, kit, extended_classes(bundle.manifest.classes, captures))
    scorer = Scorer(bundle)
    taught = [_rows_of(batch, scorer) for batch in files]
    corrections = [rows for file in taught for rows in file.corrections]
    normal = np.hstack([file.normal for file in taught])
    normal = normal[:, :: normal.shape[1] // MAX_NORMAL_ROWS + 1]
    if not corrections and normal.shape[1] < MIN_NORMAL_ROWS:
        raise UserError(
            f"fitting novelty needs {MIN_NORMAL_ROWS} rows that are under no incident; these have {normal.shape[1]}"
        )
    log.info("learning from %d corrected rows and %d ordinary ones", sum(map(len, corrections)), normal.shape[1])
    rate = options.false_alarm_rate
    if rate is None and not corrections:
        rate = bundle.manifest.metrics.get("false_alarm_budget", FALSE_ALARM_RATE)
    # A site's own class is often much like its ordinary traffic, which the kit's rows do not show.
    teaches_own_class = any((capture.label > SOME_ATTACK).any() for capture in captures)
    settings = FineTuningSettings(corrections, normal, rate, options.seed, [normal] if teaches_own_class else [])
    candidate, new_kit = retrain(bundle, kit, settings)
    if rate == 0:
        candidate = candidate.changed(novelty_threshold=None)
    if refusal := gate.check_reference(scorer, Scorer(candidate), kit).refusal:
        raise UserError(f"these labels would make the model forget what it knew: {refusal}")
    metrics = {key: value for key, value in candidate.manifest.metrics.items() if key != "held_out"}
    return candidate.changed(version=bundle.manifest.version + 1, metrics=metrics), new_kit


def _with_classes(bundle: Bundle, kit: Kit, classes: tuple[str, ...]) -> tuple[Bundle, Kit]:
    """The same model, with an output for each new class."""
    added = len(classes) - len(bundle.manifest.classes)
    if not added:
        return bundle, kit
    model = kit.model.with_more_classes(added)
    parts = {NETWORK: quantize(model, to_unit_range(kit.rehearsal.quantized), kit.rehearsal.label)}
    if tree := bundle.arrays(TREE):
        probabilities = np.pad(tree[PROBABILITIES_ARRAY], ((0, 0), (0, added)))
        parts[TREE] = pack_arrays(tree | {PROBABILITIES_ARRAY: probabilities})
    return bundle.changed(parts, classes=classes), replace(kit, model=model)


@singledispatch
def _rows_of(batch: Batch, scorer: Scorer) -> _FileRows:
    raise TypeError(f"cannot learn from {type(batch).__name__}")


@_rows_of.register
def _rows_of_table(table: Rows, scorer: Scorer) -> _FileRows:
    """Every labelled row of a table is a correction."""
    found = examples.for_classes(table, scorer.manifest.classes)
    rows = LabelledRows(scorer.encode(found.features), found.label)
    verdicts = scorer(found.features)
    normal = (rows.label == 0) | (rows.label == UNLABELLED) & ((verdicts.label == 0) | verdicts.novel)
    labelled = rows[rows.label >= 0]
    return _FileRows(corrections=[labelled] if len(labelled) else [], normal=rows.quantized[:, normal])


@_rows_of.register
def _rows_of_flows(flows: Flows, scorer: Scorer) -> _FileRows:
    """The labelled behaviours that the model gets wrong are corrections. What is under no incident is normal."""
    classifier = Scorer(scorer.bundle.changed(novelty_threshold=None))  # What is novel elsewhere may be normal here.
    detected = detect(flows, classifier, keep_features=True)
    assert detected.features is not None
    quantized = scorer.encode(detected.features)
    flagged = detected.verdicts.label > 0
    under_incident = np.zeros(len(flows), bool)
    for incident in detected.incidents:
        under_incident[incident.rows] = True
    source = address_key("", flows.src)
    behaviour = mix(source, flows.proto, flows.dport, flows.label.astype(np.uint8))
    # An attack's first flows come before its incident does, and must not be learnt as normal.
    suspect = np.isin(behaviour, behaviour[under_incident]) | flagged
    normal = (flows.label == 0) | (flows.label == UNLABELLED) & ~suspect

    wrong = (flows.label >= 0) & (flows.label != SOME_ATTACK) & ((flows.label > 0) != flagged)
    # An attack that was caught needs no correction for its first flows, which look like any others.
    wrong &= (flows.label == 0) | ~np.isin(source, source[under_incident & (flows.label > 0)])
    label = class_numbers(flows.label, scorer.manifest.classes)
    wrong |= (flows.label > SOME_ATTACK) & (label != detected.verdicts.label)
    behaviours, counts = np.unique(behaviour[wrong], return_counts=True)
    corrections = []
    for key in behaviours[(-counts).argsort(kind="stable")[:MAX_CORRECTIONS]]:
        rows = np.flatnonzero(wrong & (behaviour == key))
        rows = rows[:: len(rows) // MAX_ROWS_PER_CORRECTION + 1]
        corrections.append(LabelledRows(quantized[:, rows], label[rows]))
    return _FileRows(corrections=corrections, normal=quantized[:, normal])
