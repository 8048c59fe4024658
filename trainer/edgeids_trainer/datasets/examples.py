"""Labelled rows for training, and the way from files and tables to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.files import read_file
from edgeids_streams.readers.reader import Batch
from edgeids_streams.records.flows import BENIGN, UNLABELLED
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets.input_kinds import KindName

MAX_CLASSES = 100


@dataclass
class Examples:
    """`group` numbers each row's capture or simulated site, which is held out whole or not at all."""

    kind: KindName
    classes: tuple[str, ...]
    features: Features
    label: np.ndarray
    group: np.ndarray
    real: np.ndarray  # False for a simulated row.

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
            expected = replace(expected, kind="table", schema=whole.schema)
        else:
            expected = replace(expected, kind="flows", schema=None)
        yield whole


def from_tables(tables: Sequence[Rows], classes: tuple[str, ...] | None = None) -> Examples:
    rows = Rows.join(tables)
    attack_names = sorted(set(rows.label) - {"", BENIGN})
    if classes is None:
        if not attack_names or BENIGN not in set(rows.label):
            raise UserError(
                "training needs rows labelled benign (or normal, or 0) and rows labelled as attacks; "
                "name the column that says so with --label-column"
            )
        if len(attack_names) > MAX_CLASSES:
            raise UserError(f"the label column has {len(attack_names)} values; the limit is {MAX_CLASSES} classes")
        classes = (BENIGN, *attack_names)
    elif unknown := set(attack_names) - set(classes):
        raise UserError(f"the model has no class {min(unknown)!r}; train a new one without --from")
    numbers = {name: number for number, name in enumerate(classes)}
    return Examples(
        kind="table",
        classes=classes,
        features=Features.of_rows(rows),
        label=np.array([numbers.get(name, UNLABELLED) for name in rows.label]),
        group=np.arange(len(rows)),
        real=np.ones(len(rows), bool),
    )
