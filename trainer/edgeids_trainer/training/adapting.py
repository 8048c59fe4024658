"""`edgeids train --from`: fits a trained model to a site's own files, with labels or without."""

from collections.abc import Sequence

import numpy as np

from edgeids_agent.detectors.pipeline import Detector
from edgeids_agent.devices.networks import local_networks
from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.incidents.tracker import Incidents
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.readers.reader import Batch
from edgeids_streams.records.flows import SOME_ATTACK, UNLABELLED, Flows
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log
from edgeids_trainer.datasets import examples
from edgeids_trainer.options import FALSE_ALARM_RATE, Options
from edgeids_trainer.training import gate
from edgeids_trainer.training.kit import Kit, LabelledRows
from edgeids_trainer.training.retraining import LEAST_USUAL, FineTuningSettings, retrain

MAX_CORRECTIONS = 200
MAX_USUAL = 200_000
_CHUNK = 8192


def adapt(bundle: Bundle, kit: Kit, files: Sequence[Batch], options: Options) -> tuple[Bundle, Kit]:
    scorer, corrections, usual = Scorer(bundle), [], []
    for batch in files:
        found, calm = _of_flows(scorer, batch) if isinstance(batch, Flows) else _of_table(scorer, batch)
        corrections += found
        usual.append(calm)
    calm = np.hstack(usual) if usual else np.empty((0, 0))
    calm = calm[:, :: calm.shape[1] // MAX_USUAL + 1]
    if not corrections and calm.shape[1] < LEAST_USUAL:
        raise UserError(
            f"fitting novelty needs {LEAST_USUAL} rows that are under no incident; these have {calm.shape[1]}"
        )
    log.info("learning from %d corrected rows and %d ordinary ones", sum(map(len, corrections)), calm.shape[1])
    rate = options.false_alarm_rate
    if rate is None and not corrections:
        rate = bundle.manifest.metrics.get("false_alarm_budget", FALSE_ALARM_RATE)
    candidate, new_kit = retrain(bundle, kit, FineTuningSettings(corrections, calm, rate, options.seed))
    if rate == 0:
        candidate = candidate.changed(novelty_threshold=None)
    if refusal := gate.judge(scorer, scorer, Scorer(candidate), kit, []).refusal:
        raise UserError(f"these labels would make the model forget what it knew: {refusal}")
    metrics = {key: value for key, value in candidate.manifest.metrics.items() if key != "held_out"}
    return candidate.changed(version=bundle.manifest.version + 1, metrics=metrics), new_kit


def _of_table(scorer: Scorer, table: Batch) -> tuple[list[LabelledRows], np.ndarray]:
    found = examples.from_tables([table], scorer.manifest.classes)  # type: ignore[list-item]
    rows = LabelledRows(scorer.encode(found.features), found.label)
    verdicts = scorer(found.features)
    calm = (rows.label == 0) | (rows.label == UNLABELLED) & ((verdicts.label == 0) | verdicts.novel)
    return [rows[rows.label >= 0]] if (rows.label >= 0).any() else [], rows.quantized[:, calm]


def _of_flows(scorer: Scorer, flows: Flows) -> tuple[list[LabelledRows], np.ndarray]:
    """The labelled behaviours that the model gets wrong, and the levels of all that is under no incident."""
    classifier = Scorer(scorer.bundle.changed(novelty_threshold=None))  # What is odd elsewhere may be usual here.
    detector = Detector(classifier, Incidents(Problems()), local_networks(()), AllowList(()))
    quantized, verdicts, accused = [], [], np.zeros(len(flows), bool)
    for at in range(0, len(flows), _CHUNK):
        scored = detector.process(flows[at : at + _CHUNK])
        quantized.append(scorer.encode(scored.features).astype(np.int8))
        verdicts.append(scored.verdicts.label)
        for _, rows in scored.taken:
            accused[at + rows] = True
    encoded, verdict = np.hstack(quantized), np.concatenate(verdicts)
    behaviour = mix(address_key("", flows.src), flows.proto, flows.dport, flows.label.astype(np.uint8))
    # An attack's first flows come before its incident does, and must not be learnt as usual.
    hostile = np.isin(behaviour, behaviour[accused]) | (verdict > 0)
    calm = (flows.label == 0) | (flows.label == UNLABELLED) & ~hostile

    wrong = (flows.label >= 0) & (flows.label != SOME_ATTACK) & ((flows.label > 0) != (verdict > 0))
    # An attack that was caught needs no lesson from its first flows, which look like any others.
    wrong &= (flows.label == 0) | ~np.isin(
        address_key("", flows.src), address_key("", flows.src[accused & (flows.label > 0)])
    )
    kinds, counts = np.unique(behaviour[wrong], return_counts=True)
    corrections = []
    for kind in kinds[(-counts).argsort(kind="stable")[:MAX_CORRECTIONS]]:
        rows = np.flatnonzero(wrong & (behaviour == kind))
        rows = rows[:: len(rows) // 200 + 1]
        corrections.append(LabelledRows(encoded[:, rows].astype(np.float32), flows.label[rows].astype(int)))
    return corrections, encoded[:, calm].astype(np.float32)
