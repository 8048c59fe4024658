"""`edgeids evaluate`: scores labelled files with the agent's own scorer, and prints the figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from edgeids_agent.devices.networks import local_networks
from edgeids_agent.settings import Detection
from edgeids_models.bundle import Bundle
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import SOME_ATTACK, Flows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets import examples
from edgeids_trainer.evaluation import outcomes
from edgeids_trainer.evaluation.figures import Figures
from edgeids_trainer.evaluation.outcomes import Outcome

NAMES = {
    "accuracy": "Accuracy, attack or not",
    "class_accuracy": "Accuracy, by class",
    "detection_rate": "Detection rate",
    "false_alarm_rate": "False-alarm rate",
    "precision": "Precision",
    "f1": "F1",
    "macro_f1": "Macro F1, by class",
}
_SHOWN = 20


@dataclass
class Evaluation:
    """`truth` and `verdicts` cover the rows that have a label. `features` is kept only for a report."""

    scorer: Scorer
    classes: tuple[str, ...]
    truth: np.ndarray
    verdicts: Verdicts
    captures: dict[str, Outcome] = field(default_factory=dict)
    features: Features | None = None

    @property
    def figures(self) -> Figures:
        return Figures.of(self.truth, self.verdicts.label, self.classes)


def evaluate(
    files: Sequence[str],
    detection: Detection,
    expected: InputSpec,
    benign: bool = False,
    offenders: Sequence[str] = (),
    keep_features: bool = False,
) -> Evaluation:
    """Each capture starts with empty windows."""
    scorer, problems = Scorer(Bundle.load(detection.model)), Problems()
    classes = {name: number for number, name in enumerate(scorer.manifest.classes)}
    local = local_networks([*map(str, local_networks(detection.local).ranges), *offenders])
    truths, verdicts, features, captures = [], [], [], {}
    for path in files:
        for batch in examples.read_whole([path], scorer.expects(expected), problems):
            if isinstance(batch, Flows):
                batch = outcomes.relabelled(batch, benign, Networks(offenders))
                captures[path] = outcomes.run(batch, detection.detector(scorer, problems, updates=False), local)
                truths.append(batch.label)
                verdicts.append(captures[path].verdicts)
                features += [examples.flow_features(batch)] if keep_features else []
                if (batch.label == SOME_ATTACK).any():
                    classes["other attack"] = SOME_ATTACK
            else:
                truths.append(
                    np.array([classes.setdefault(name, len(classes)) if name else -1 for name in batch.label])
                )
                features.append(Features.of_rows(batch))
                verdicts.append(scorer(features[-1]))
            if len(classes) > examples.MAX_CLASSES + len(scorer.manifest.classes):
                raise UserError(f"{path} has over {examples.MAX_CLASSES} classes; name the right --label-column")
    truth = np.concatenate([np.empty(0, int), *truths])
    if not (truth >= 0).any():
        raise UserError("no row has a label; for captures, say what they hold with --benign or --offender ADDRESS")
    known = truth >= 0
    labelled = Verdicts(*(column[..., known] for column in vars(Verdicts.join(verdicts)).values()))
    kept = Features.join(features).take(known) if keep_features else None
    return Evaluation(scorer, tuple(classes), truth[known], labelled, captures, kept)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.2%}"


def tables(evaluation: Evaluation) -> dict[str, list[list[str]]]:
    """Titled tables of text, each with its headings first, for the terminal and for the report."""
    figures = evaluation.figures
    found = {
        f"Figures over {len(evaluation.truth):,} labelled rows": [
            ["Figure", "Value"],
            *([NAMES[key], percent(value)] for key, value in figures.summary().items()),
        ],
        "By class": [
            ["Class", "Rows", "Precision", "Recall", "F1"],
            *(
                [name, f"{one['rows']:,}", *(percent(one[key]) for key in ("precision", "recall", "f1"))]
                for name, one in figures.by_class().items()
            ),
        ],
        "Confusion matrix (rows are the truth, columns the verdict)": [
            ["", *figures.classes],
            *(
                [name, *(f"{count:,}" for count in row)]
                for name, row in zip(figures.classes, figures.matrix, strict=True)
            ),
        ],
    }
    if evaluation.captures:
        found["Incidents"] = [
            [
                "Capture",
                "Offenders named",
                "Incidents on outsiders",
                "False incidents",
                "Device-days",
                "False for each device-day",
            ],
            *(_incident_row(path, outcome) for path, outcome in evaluation.captures.items()),
        ]
    attacks = [(path, attack) for path, outcome in evaluation.captures.items() for attack in outcome.attacks[:_SHOWN]]
    if attacks:
        found["Offenders"] = [
            ["Capture", "Offender", "Class", "Flows", "Time to the first alert", "Flows to it"],
            *(
                [Path(path).name, one.offender, one.label, f"{one.flows:,}"]
                + (["missed", ""] if one.seconds is None else [f"{one.seconds:,.0f} s", f"{one.flows_before:,}"])
                for path, one in attacks
            ),
        ]
    return found


def _incident_row(path: str, outcome: Outcome) -> list[str]:
    false, days = len(outcome.false_incidents), outcome.device_days
    named = f"{sum(outcome.offenders.values())} of {len(outcome.offenders)}"
    return [
        Path(path).name,
        named,
        str(outcome.outsider_incidents),
        str(false),
        f"{days:.2f}",
        f"{false / days:.2f}" if days else "n/a",
    ]


def print_tables(found: dict[str, list[list[str]]]) -> None:
    console = Console()
    console = console if console.is_terminal else Console(width=400)
    for title, (headings, *rows) in found.items():
        columns = (
            Column(Text(name), justify="right" if at else "left", overflow="fold") for at, name in enumerate(headings)
        )
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(Text, row))
        console.print(Text(title, "bold"), table, "", sep="\n")
