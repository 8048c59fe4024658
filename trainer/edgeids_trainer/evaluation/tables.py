"""An evaluation as titled tables of text, for the terminal and for the report."""

from pathlib import Path

from edgeids_trainer.evaluation.evaluate import Evaluation
from edgeids_trainer.evaluation.outcomes import Attack, Outcome

FIGURE_TITLES = {
    "accuracy": "Accuracy, attack or not",
    "class_accuracy": "Accuracy, by class",
    "detection_rate": "Detection rate",
    "false_alarm_rate": "False-alarm rate",
    "precision": "Precision",
    "f1": "F1",
    "macro_f1": "Macro F1, by class",
}
MAX_OFFENDERS_PER_CAPTURE = 20
_INCIDENT_HEADINGS = [
    "Capture",
    "Offenders named",
    "Incidents on outsiders",
    "False incidents",
    "Device-days",
    "False for each device-day",
]
_OFFENDER_HEADINGS = ["Capture", "Offender", "Class", "Flows", "Time to the first alert", "Flows to it"]


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.2%}"


def tables(evaluation: Evaluation) -> dict[str, list[list[str]]]:
    """Each table's first row is its headings."""
    figures = evaluation.figures
    summary = [[FIGURE_TITLES[key], percent(value)] for key, value in figures.summary().items()]
    by_class = [
        [name, f"{scores['rows']:,}", *(percent(scores[key]) for key in ("precision", "recall", "f1"))]
        for name, scores in figures.by_class().items()
    ]
    confusion = [
        [name, *(f"{count:,}" for count in row)] for name, row in zip(figures.classes, figures.matrix, strict=True)
    ]
    found = {
        f"Figures over {len(evaluation.truth):,} labelled rows": [["Figure", "Value"], *summary],
        "By class": [["Class", "Rows", "Precision", "Recall", "F1"], *by_class],
        "Confusion matrix (rows are the truth, columns the verdict)": [["", *figures.classes], *confusion],
    }
    captures = evaluation.captures.items()
    if captures:
        found["Incidents"] = [_INCIDENT_HEADINGS, *(_incident_row(path, outcome) for path, outcome in captures)]
    offenders = [
        _offender_row(path, attack)
        for path, outcome in captures
        for attack in outcome.attacks[:MAX_OFFENDERS_PER_CAPTURE]
    ]
    if offenders:
        found["Offenders"] = [_OFFENDER_HEADINGS, *offenders]
    return found


def _incident_row(path: str, outcome: Outcome) -> list[str]:
    false_incidents = len(outcome.false_incidents)
    days = outcome.device_days
    return [
        Path(path).name,
        f"{sum(outcome.offenders.values())} of {len(outcome.offenders)}",
        str(outcome.outsider_incidents),
        str(false_incidents),
        f"{days:.2f}",
        f"{false_incidents / days:.2f}" if days else "n/a",
    ]


def _offender_row(path: str, attack: Attack) -> list[str]:
    delay = ["missed", ""] if attack.seconds is None else [f"{attack.seconds:,.0f} s", f"{attack.flows_before:,}"]
    return [Path(path).name, attack.offender, attack.label, f"{attack.flows:,}", *delay]
