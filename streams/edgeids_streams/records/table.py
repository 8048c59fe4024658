"""The table batch: rows that already are features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass
class Rows:
    """Named columns: floats with NaN for an empty cell, or strings in an object array.

    `label` holds class names, and "" where a row has none. `left_out` gives the reason for each column of
    the file that is neither here nor the `label_column`.
    """

    columns: dict[str, np.ndarray]
    label: np.ndarray
    label_column: str = ""
    left_out: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return replace(parts[0], columns=columns, label=np.concatenate([part.label for part in parts]))

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, columns=columns, label=self.label[rows])

    @property
    def schema(self) -> dict[str, bool]:
        """For each column, whether it is categorical."""
        return {name: values.dtype == object for name, values in self.columns.items()}
