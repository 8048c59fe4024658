"""From labelled files to a bundle and its kit: what `edgeids train` and `edgeids.train` both run."""

from collections.abc import Sequence
from pathlib import Path

from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers.reader import Batch
from edgeids_streams.records.flows import FLOW_CLASSES, Flows
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets import examples
from edgeids_trainer.datasets.flow_examples import from_flows
from edgeids_trainer.datasets.own_classes import extended_classes, with_classes
from edgeids_trainer.options import SITES, Options
from edgeids_trainer.training import kit
from edgeids_trainer.training.adapting import adapt
from edgeids_trainer.training.train import train


def train_on_files(
    paths: Sequence[str],
    options: Options,
    expected: InputSpec,
    problems: Problems,
    *,
    start: str | Path | None = None,
    sites: int = SITES,
) -> tuple[Bundle, kit.Kit]:
    """With `start`, that model is fitted to the files. Otherwise captures are joined by so many simulated sites."""
    if start is None:
        return train(_examples(_read(paths, expected, problems), expected, sites, options.seed), options)
    if expected.keep_columns or expected.drop_columns:
        raise UserError("with --from, the model's columns stay as they are; train a new model to change them")
    bundle, base_kit = kit.load(start)
    return adapt(bundle, base_kit, _read(paths, Scorer(bundle).expects(expected), problems), options)


def _read(paths: Sequence[str], expected: InputSpec, problems: Problems) -> list[Batch]:
    if batches := list(examples.read_whole(paths, expected, problems)):
        return batches
    raise UserError("the files hold no records")


def _examples(batches: list[Batch], expected: InputSpec, sites: int, seed: int) -> examples.Examples:
    if tables := [batch for batch in batches if isinstance(batch, Rows)]:
        return examples.from_tables(tables, expected)
    captures = [batch for batch in batches if isinstance(batch, Flows)]
    if expected.keep_columns or expected.drop_columns:
        raise UserError("the files hold flows, whose features are fixed; only a table's columns can be chosen")
    if all((capture.label < 0).all() for capture in captures):
        raise UserError("no flow has a label; to fit the built-in model to unlabelled logs, add --from builtin")
    classes = extended_classes(FLOW_CLASSES, captures)
    return with_classes(from_flows(captures, sites, seed), classes)
