"""Decides whether a retrained model may be published. It judges the quantized models, and does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeids_models.inference.scorer import Scorer
from edgeids_trainer.training.kit import Kit, LabelledRows

LATER = 1 / 3  # Of each correction's rows, held out.
# What counts as no worse: fine-tuning and quantizing move a few borderline rows either way.
DETECTION_SLACK, CLASS_SLACK, KNOWN_SLACK, FALSE_ALARM_SLACK = 0.01, 0.05, 0.02, 0.005
SURE = 0.98
LEAST_CURED = {"flows": 0.5, "table": 0.05}  # Of the held-out rows that the running model gets wrong.


@dataclass(frozen=True)
class Judgement:
    refusal: str | None
    figures: dict[str, tuple[float, float]]  # Each before and after.


def split(correction: LabelledRows) -> tuple[LabelledRows, LabelledRows]:
    """Its earlier rows to learn from, and its later ones to judge by. A lone row must serve for both."""
    cut = len(correction) - max(int(len(correction) * LATER), 1)
    return correction[: max(cut, 1)], correction[cut:]


def judge(
    base: Scorer,
    current: Scorer,
    candidate: Scorer,
    kit: Kit,
    held: Sequence[LabelledRows],
    unsigned: Sequence[LabelledRows] = (),
) -> Judgement:
    """The reference is judged against the `base`, so that small losses cannot add up from version to version.

    Feedback that is `unsigned` may settle doubtful flows, but it takes an operator to overturn a sure verdict.
    """
    figures, reasons = {}, []

    def flagged(name: str, rows: LabelledRows, slack: float, attacks: bool = True) -> None:
        """Novelty is left out: it follows the site's traffic, and the reference is not from the site."""
        if len(rows):
            before, after = (_classified(scorer, rows) for scorer in (base, candidate))
            figures[name] = round(before, 4), round(after, 4)
            if (before - after if attacks else after - before) > slack + 1 / len(rows) * (len(rows) >= 20):
                reasons.append(f"{name} would go from {before:.1%} to {after:.1%}")

    reference, known = kit.reference, kit.known
    flagged("reference attacks detected", reference[reference.label > 0], DETECTION_SLACK)
    flagged(
        "reference benign rows flagged",
        reference[reference.label == 0],
        FALSE_ALARM_SLACK * (1 + 3 * (base.manifest.kind == "table")),
        attacks=False,
    )
    for number, name in list(enumerate(base.manifest.classes))[1:]:
        flagged(f"reference {name} detected", reference[reference.label == number], CLASS_SLACK)
        flagged(f"known real {name} detected", known[known.label == number], KNOWN_SLACK)
    if unsigned and base.manifest.kind == "flows":
        rows = LabelledRows.join(*unsigned)
        sure = rows[(rows.label == 0) & (base.predict(rows.quantized).score >= SURE)]
        flagged("sure attacks that only unsigned feedback disputes, detected", sure, CLASS_SLACK)

    if held:
        rows = LabelledRows.join(*held)
        before, after = (
            float((scorer.predict(rows.quantized).label == rows.label).mean()) for scorer in (current, candidate)
        )
        figures["held-out corrections right"] = round(before, 4), round(after, 4)
        if after - before <= LEAST_CURED[base.manifest.kind] * (1 - before) - (before == after == 1):
            reasons.append(
                f"it is right on {after:.1%} of the held-out corrections, and the running model on {before:.1%}"
            )
    return Judgement("; ".join(reasons) or None, figures)


def _classified(scorer: Scorer, rows: LabelledRows) -> float:
    verdicts = scorer.predict(rows.quantized)
    return float(np.mean((verdicts.label > 0) & ~verdicts.novel))
