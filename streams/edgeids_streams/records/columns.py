"""The base of a batch that is kept in columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass
class ColumnBatch:
    """Every field is an array with one entry for each row. A slice gives views, and any other choice gives copies."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        if isinstance(rows, slice):
            return type(self)(**{name: values[rows] for name, values in vars(self).items()})
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(**{name: values.take(rows, axis=0) for name, values in vars(self).items()})
