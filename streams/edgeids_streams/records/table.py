"""The table batch: rows that already are features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass
class Rows:
    """Named columns: floats with NaN for an empty cell, or strings in an object array.

    `label` holds class names, and "" where a row has none.
    """

    columns: dict[str, np.ndarray]
    label: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(columns, np.concatenate([part.label for part in parts]))

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        return Rows({name: values[rows] for name, values in self.columns.items()}, self.label[rows])

    @property
    def schema(self) -> dict[str, bool]:
        """For each column, whether it is categorical."""
        return {name: values.dtype == object for name, values in self.columns.items()}
