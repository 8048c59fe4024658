"""The commands that work on files: train and evaluate."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeids_agent import options
from edgeids_agent.cli.gateway import files
from edgeids_agent.options import setting
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.options import (
    BALANCING,
    HEADS,
    IMPUTERS,
    MAX_CHANNELS,
    MAX_CLUSTERS,
    MAX_FALSE_ALARM_RATE,
    MAX_RULES,
    NOVELTIES,
    RECIPES,
    SCALINGS,
    SITES,
    Options,
    need_trainer_extra,
)

if TYPE_CHECKING:
    from edgeids_models.inference.scorer import Scorer


def _widths(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text and not all(width.strip().isdecimal() for width in text.split(",")):
        raise click.BadParameter("write the widths as 40,20,10")
    return tuple(map(int, text.split(","))) if text else None


@click.command()
@files
@click.option("-o", "--output", required=True, metavar="BUNDLE", help="Where to write it. Its kit goes beside it.")
@setting("--recipe", type=click.Choice(RECIPES), default="default", help="The kind of model.")
@setting("--from", "start", metavar="BUNDLE", help="Fit this model to the files, in place of training a new one.")
@setting("--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="The same seed gives the same model.")
@setting(
    "--false-alarm-rate",
    type=click.FloatRange(0, MAX_FALSE_ALARM_RATE),
    metavar="R",
    help="The share of held-out benign rows that novelty may flag.  [default: 0.0005]",
)
@setting("--novelty", type=click.Choice(NOVELTIES), help="The novelty detector.  [default: centres]")
@setting(
    "--simulate",
    type=click.IntRange(0),
    default=SITES,
    metavar="SITES",
    help="Simulated sites to add to captures.",
)
@setting("--keep-column", multiple=True, metavar="NAME", help="A table's column that is an input, whatever it seems.")
@setting("--drop-column", multiple=True, metavar="NAME", help="A table's column that is no input.")
@setting("--hidden", callback=_widths, metavar="N,N,...", help="The widths of the hidden layers.")
@setting("--epochs", type=click.IntRange(1), help="Passes over the rows.")
@setting("--scaling", type=click.Choice(SCALINGS), help="How numbers become inputs.")
@setting("--balance", type=click.Choice(BALANCING), help="How rare classes are made up for.")
@setting(
    "--clusters",
    type=click.IntRange(1, MAX_CLUSTERS),
    metavar="K",
    help="For MDPCA; by default, from the gap in gamma.",
)
@setting(
    "--pca",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="The variance that PCA keeps.",
)
@setting("--pretrain/--no-pretrain", default=True, help="Without it, a belief network is a plain MLP.")
@setting("--rescale", is_flag=True, help="Pre-train as `default` does, and not as the recipe's paper does.")
@setting(
    "--purity",
    type=click.FloatRange(0, 1),
    default=Options.purity,
    help="For dt-pca-dnn: how pure a leaf must be to screen; 0 is the paper's.",
)
@setting("--imputer", type=click.Choice(IMPUTERS), default="fcmrp", help="For fruitfly-ae.")
@setting("--head", type=click.Choice(HEADS), default="bpn", help="For fruitfly-ae.")
@setting("--search", type=click.IntRange(1), default=12, help="For fruitfly-ae: how many widths to try.")
@setting(
    "--rules", type=click.IntRange(0, MAX_RULES), default=Options.rules, help="For anfis-resnet; 0 is a plain ResNet."
)
@setting(
    "--width", type=click.IntRange(1, MAX_CHANNELS), default=8, help="For anfis-resnet: the first stage's channels."
)
@options.reading
@options.common
def train(
    files: tuple[str, ...],
    output: str,
    start: str | None,
    simulate: int,
    keep_column: tuple[str, ...],
    drop_column: tuple[str, ...],
    expected: Any,
    **choices: Any,
) -> None:
    """Train a model on labelled captures or tables."""
    need_trainer_extra("Training")
    if output == "builtin" or Path(output).is_dir() or not os.access(Path(output).parent, os.W_OK):
        raise UserError(f"cannot write {output}; name a file in a folder that you can write to")
    from edgeids_streams.runtime.problems import Problems, log
    from edgeids_trainer.training import kit
    from edgeids_trainer.training.from_files import train_on_files

    problems = Problems()
    expected = replace(expected, keep_columns=keep_column, drop_columns=drop_column)
    kit.save(output, *train_on_files(files, Options(**choices), expected, problems, start=start, sites=simulate))
    log.info("wrote %s (%d KB) and its kit; %s", output, Path(output).stat().st_size >> 10, problems.summary())


@click.command()
@files
@setting(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    help="Also write a page.",
)
@setting("--benign", is_flag=True, help="Flows with no label are benign.")
@setting("--offender", multiple=True, metavar="ADDRESS", help="Flows with no label from this host are attacks.")
@setting("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@options.detecting
@options.reading
@options.common
def evaluate(
    files: tuple[str, ...],
    report: Path | None,
    benign: bool,
    offender: Any,
    as_json: bool,
    detection: Any,
    expected: Any,
) -> None:
    """Score labelled files as an agent would, and print the figures."""
    from edgeids_trainer.evaluation.evaluate import evaluate as evaluate_files
    from edgeids_trainer.evaluation.tables import tables
    from edgeids_trainer.evaluation.terminal import print_tables

    if report:  # Imported first, so that a missing extra is reported before the work and not after it.
        from edgeids_trainer.evaluation.report import write_report
    found = evaluate_files(files, detection, expected, benign, offender, keep_features=bool(report))
    if report:
        write_report(found, _float_scorer(detection.model), list(files), report)
    if as_json:
        figures = found.figures
        details = {"classes": figures.by_class(), "confusion_matrix": figures.matrix.tolist()}
        click.echo(json.dumps(figures.summary() | details))
    else:
        print_tables(tables(found))


def _float_scorer(model: str) -> "Scorer | None":
    """The model as it was before quantizing, if its kit is beside it."""
    from edgeids_models.inference.scorer import Scorer
    from edgeids_trainer.training import kit

    if not kit.kit_path(model).exists():
        return None
    bundle, found = kit.load(model)
    return Scorer(bundle, found.model.network())
