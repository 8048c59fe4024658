"""Chooses the rows that go into a kit."""

import numpy as np

from edgeids_trainer.algorithms.density_peaks import condense
from edgeids_trainer.nn.model import Model, to_quantized, to_unit_range
from edgeids_trainer.recipes.training_data import TrainingData
from edgeids_trainer.training.kit import Kit, LabelledRows

REHEARSAL_ROWS = 20_000
REFERENCE_ROWS = 8_000
MIN_ROWS_PER_CENTRE = 4  # A centre of fewer real rows would be too much like one of them.
MAX_CENTRES_PER_GROUP = 1500


def build_kit(model: Model, data: TrainingData, held_out: LabelledRows, rng: np.random.Generator) -> Kit:
    rows = LabelledRows(data.quantized, data.label)
    if data.kind.keeps_real_rows:
        rehearsal = _sample(rows, REHEARSAL_ROWS, rng)
        known = rows[:0]
    else:
        centres = _centres_of_real_rows(rows, data, rng)
        rehearsal = LabelledRows.join(centres, _sample(rows[~data.examples.real], REHEARSAL_ROWS, rng))
        known = centres[centres.label > 0]
    return Kit(model=model, rehearsal=rehearsal, reference=_sample(held_out, REFERENCE_ROWS, rng), known=known)


def _sample(rows: LabelledRows, size: int, rng: np.random.Generator) -> LabelledRows:
    """About so many rows, with rare classes kept whole."""
    if not len(rows):
        return rows
    counts = np.bincount(rows.label)
    probability = size * np.sqrt(counts) / np.sqrt(counts).sum() / np.maximum(counts, 1)
    return rows[rng.random(len(rows)) < probability[rows.label]]


def _centres_of_real_rows(rows: LabelledRows, data: TrainingData, rng: np.random.Generator) -> LabelledRows:
    """Attacks are grouped by class and port code, so that their centres keep the port. Benign rows are one group."""
    port_bits = rows.quantized[[data.encoder.names.index(name) for name in data.kind.ignored_inputs]] > 0
    port_code = (1 << np.arange(len(port_bits))) @ port_bits
    groups = np.where(rows.label > 0, port_code * data.classes + rows.label, 0)
    real = data.examples.real
    centres = [rows[:0]]
    for group in np.unique(groups[real]):
        members = rows[real & (groups == group)]
        count = min(len(members) // (2 * MIN_ROWS_PER_CENTRE), MAX_CENTRES_PER_GROUP)
        if count:
            points, sizes = condense(to_unit_range(members.quantized), count, rng)
            quantized = to_quantized(points[sizes >= MIN_ROWS_PER_CENTRE]).T.astype(np.float32)
            centres.append(LabelledRows(quantized, np.full(quantized.shape[1], members.label[0])))
    return LabelledRows.join(*centres)
