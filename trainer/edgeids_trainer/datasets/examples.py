"""Labelled rows for training, and the way from files and tables to them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeids_models.bundle import TableSource
from edgeids_models.features.matrix import Features
from edgeids_streams.formats.labels import flow_label
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.parsing import values
from edgeids_streams.readers.files import read_file
from edgeids_streams.readers.reader import Batch
from edgeids_streams.records.class_names import ATTACK, MAX_CLASSES, class_key
from edgeids_streams.records.flows import BENIGN, SOME_ATTACK, UNLABELLED
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log
from edgeids_trainer.datasets.input_kinds import KindName
from edgeids_trainer.datasets.table_columns import judge_columns

_SHOWN_VALUES = 8


@dataclass
class Examples:
    """`group` numbers each row's capture or simulated site, which is held out whole or not at all."""

    kind: KindName
    classes: tuple[str, ...]
    features: Features
    label: np.ndarray
    group: np.ndarray
    real: np.ndarray  # False for a simulated row.
    source: TableSource | None = None

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> "Examples":
        return replace(
            self,
            features=self.features.take(rows),
            label=self.label[rows],
            group=self.group[rows],
            real=self.real[rows],
        )

    @classmethod
    def join(cls, parts: Sequence["Examples"]) -> "Examples":
        return replace(
            parts[0],
            features=Features.join([part.features for part in parts]),
            label=np.concatenate([part.label for part in parts]),
            group=np.concatenate([part.group for part in parts]),
            real=np.concatenate([part.real for part in parts]),
        )


def read_whole(paths: Sequence[str], expected: InputSpec, problems: Problems) -> Iterator[Batch]:
    """Each file as one batch. All must be of one kind, and tables must have the first one's columns."""
    for path in paths:
        batches = list(read_file(path, expected, problems))
        if not batches:
            continue
        whole: Batch = type(batches[0]).join(batches)  # type: ignore[arg-type]
        if isinstance(whole, Rows):
            expected = replace(expected, kind="table", schema=whole.schema, drop_columns=())
        else:
            expected = replace(expected, kind="flows", schema=None)
            whole.label = np.where(np.isin(whole.label, _benign_flow_labels(expected)), 0, whole.label)
        yield whole


def _benign_flow_labels(expected: InputSpec) -> list[int]:
    labels = list(map(flow_label, expected.benign_labels))
    for value, label in zip(expected.benign_labels, labels, strict=True):
        if label and label <= SOME_ATTACK:
            raise UserError(f"in flows the label {value!r} has a fixed meaning, so --benign-label cannot name it")
    return labels


def from_tables(tables: Sequence[Rows], expected: InputSpec | None = None) -> Examples:
    """For a new model. It says which columns it takes, and leaves out those that would give the answers away."""
    expected = expected or InputSpec()
    rows = Rows.join(tables)
    label = _with_one_spelling(rows.label)
    classes = _classes(label, rows.label_column)
    found = judge_columns(tables, label, [values.name(heading) for heading in expected.keep_columns])
    inputs = {name: column for name, column in rows.columns.items() if name not in found.left_out}
    source = TableSource(rows.label_column, tuple(expected.benign_labels), {**rows.left_out, **found.left_out})
    _describe(source, list(inputs), Counter(label[label != ""]))
    for name in found.decisive:
        log.warning("%r alone tells attacks from benign rows; if it comes from the label, use --drop-column", name)
    if not inputs:
        raise UserError("no column is left to learn from; name those that are measurements with --keep-column")
    return replace(for_classes(Rows(inputs, label), classes), source=source)


def for_classes(rows: Rows, classes: tuple[str, ...]) -> Examples:
    """For a model that has these classes."""
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := set(rows.label) - {"", *classes}:
        raise UserError(f"the model has no class {min(unknown)!r}; train a new one without --from")
    return Examples(
        kind="table",
        classes=classes,
        features=Features.of_rows(rows),
        label=np.array([numbers.get(name, UNLABELLED) for name in rows.label]),
        group=np.arange(len(rows)),
        real=np.ones(len(rows), bool),
    )


def _with_one_spelling(label: np.ndarray) -> np.ndarray:
    """Files may spell a class differently. Among numbered classes, 1 is a number like the others."""
    first: dict[str, str] = {}
    spelling = {name: first.setdefault(class_key(name), name) for name in dict.fromkeys(label)}
    if ATTACK in spelling and any(key.isdecimal() for key in first):
        spelling[ATTACK] = "1"
    return np.array([spelling[name] for name in label], object)


def _classes(label: np.ndarray, label_column: str) -> tuple[str, ...]:
    names = set(label) - {""}
    if not names:
        raise UserError("no row has a label; name the column that holds the classes with --label-column")
    if len(names - {BENIGN}) > MAX_CLASSES:
        raise UserError(f"the label column has {len(names)} values; the limit is {MAX_CLASSES} classes")
    if BENIGN not in names:
        shown = ", ".join(repr(name) for name, _ in Counter(label[label != ""]).most_common(_SHOWN_VALUES))
        raise UserError(
            f"no row is labelled benign: the column {label_column!r} holds {shown}; "
            "name the benign value with --benign-label, or another column with --label-column"
        )
    if len(names) == 1:
        raise UserError(f"every row is labelled benign in the column {label_column!r}; training needs attacks too")
    return (BENIGN, *sorted(names - {BENIGN}, key=class_key))


def _describe(source: TableSource, inputs: list[str], counts: Counter[str]) -> None:
    classes = ", ".join(f"{name!r} {count:,}" for name, count in counts.most_common())
    log.info("label: %s (%s)", source.label_column, classes)
    log.info("inputs: %s", ", ".join(inputs) or "none")
    log.info("left out: %s", ", ".join(f"{name} ({why})" for name, why in source.left_out.items()) or "none")
