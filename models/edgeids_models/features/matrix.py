"""Named values from before encoding: what windows give, what tables hold, and what samples carry."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edgeids_streams.protocol.messages import FeatureRows
from edgeids_streams.records.table import Rows

_LARGEST = np.finfo(np.float32).max


@dataclass
class Features:
    """`values` has a row for each name and a column for each flow. `words` holds a table's categories."""

    names: tuple[str, ...]
    values: np.ndarray
    words: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of_rows(cls, rows: Rows) -> "Features":
        words = {name: column for name, column in rows.columns.items() if column.dtype == object}
        names = tuple(name for name in rows.columns if name not in words)
        values = np.array([rows.columns[name] for name in names]).reshape(len(names), len(rows))
        return cls(names, values.clip(-_LARGEST, _LARGEST).astype(np.float32), words)

    @classmethod
    def of_message(cls, rows: FeatureRows) -> "Features":
        values = np.array(rows.values, np.float64).reshape(len(rows.values), len(rows.names)).T
        words = {name: np.array(column, object) for name, column in rows.words.items()}
        return cls(tuple(rows.names), values.clip(-_LARGEST, _LARGEST).astype(np.float32), words)

    def to_message(self, labels: Sequence[str]) -> FeatureRows:
        """Whole numbers are written as such, and the rest to five digits, which keeps a row short."""
        values = [
            [int(value) if value % 1 == 0 and abs(value) < 1e15 else float(f"{value:.5g}") for value in row]
            for row in self.values.T.tolist()
        ]
        words = {name: [word[:256] for word in column] for name, column in self.words.items()}
        return FeatureRows(list(self.names), values, words, list(labels))  # type: ignore[arg-type]

    @classmethod
    def join(cls, parts: Sequence["Features"]) -> "Features":
        names = parts[0].names
        words = {name: np.concatenate([part.words[name] for part in parts]) for name in parts[0].words}
        return cls(names, np.concatenate([part.rows(names) for part in parts], axis=1), words)

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[self.names.index(name)]

    def rows(self, names: tuple[str, ...]) -> np.ndarray:
        return self.values if names == self.names else self.values[[self.names.index(name) for name in names]]

    def take(self, which: np.ndarray | slice) -> "Features":
        words = {name: column[which] for name, column in self.words.items()}
        return Features(self.names, self.values[:, which], words)
