"""Named values from before encoding: what windows give, what tables hold, and what samples carry."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from edgeids_models.features import registry
from edgeids_streams.protocol.messages import FeatureRows
from edgeids_streams.records.table import Rows

_MAX_VALUE = np.finfo(np.float32).max
_MAX_CATEGORY_LENGTH = 256
_MAX_EXACT_INTEGER = 1e15


@dataclass
class Features:
    """`values` has a row for each name and a column for each flow. `categoricals` holds a table's text columns."""

    names: tuple[str, ...]
    values: np.ndarray
    categoricals: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of_rows(cls, rows: Rows) -> "Features":
        categoricals = {name: column for name, column in rows.columns.items() if column.dtype == object}
        names = tuple(name for name in rows.columns if name not in categoricals)
        values = np.array([rows.columns[name] for name in names]).reshape(len(names), len(rows))
        return cls(names, _as_float32(values), categoricals)

    @classmethod
    def of_message(cls, rows: FeatureRows) -> "Features":
        values = np.array(rows.values, np.float64).reshape(len(rows.values), len(rows.names)).T
        categoricals = {name: np.array(column, object) for name, column in rows.words.items()}
        return cls(tuple(rows.names), _as_float32(values), categoricals)

    def to_message(self, labels: Sequence[str]) -> FeatureRows:
        values: list[list[float | None]] = [list(map(_shortened, row)) for row in self.values.T.tolist()]
        categoricals = {
            name: [category[:_MAX_CATEGORY_LENGTH] for category in column] for name, column in self.categoricals.items()
        }
        return FeatureRows(list(self.names), values, categoricals, list(labels))

    @classmethod
    def join(cls, parts: Sequence["Features"]) -> "Features":
        first = parts[0]
        values = np.concatenate([part.rows(first.names) for part in parts], axis=1)
        categoricals = {
            name: np.concatenate([part.categoricals[name] for part in parts]) for name in first.categoricals
        }
        return cls(first.names, values, categoricals)

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[self.names.index(name)]

    def rows(self, names: tuple[str, ...]) -> np.ndarray:
        return self.values if names == self.names else self.copy_of_rows(names)

    def copy_of_rows(self, names: tuple[str, ...]) -> np.ndarray:
        return self.values[_places(names, self.names)]

    def take(self, which: np.ndarray | slice) -> "Features":
        categoricals = {name: column[which] for name, column in self.categoricals.items()}
        return Features(self.names, self.values[:, which], categoricals)

    def with_defaults(self) -> "Features":
        """Rows that an earlier release stored or sent, with the default for each feature that came later.

        The result has the registry's features in its order. Rows that are not a flow's come back unchanged.
        """
        missing = [feature for feature in registry.FEATURES if feature.name not in self.names]
        if not missing or any(feature.version == 1 for feature in missing):
            return self
        values = np.empty((len(registry.FEATURES), len(self)), np.float32)
        for row, feature in zip(values, registry.FEATURES, strict=True):
            row[:] = feature.default if feature in missing else self[feature.name]
        return Features(registry.NAMES, values)


@lru_cache(maxsize=32)
def _places(wanted: tuple[str, ...], names: tuple[str, ...]) -> np.ndarray:
    return np.array([names.index(name) for name in wanted], np.intp)


def _as_float32(values: np.ndarray) -> np.ndarray:
    return values.clip(-_MAX_VALUE, _MAX_VALUE).astype(np.float32)


def _shortened(value: float) -> float:
    """Whole numbers are written as such, and the rest to five digits, which keeps a message short."""
    if value % 1 == 0 and abs(value) < _MAX_EXACT_INTEGER:
        return int(value)
    return float(f"{value:.5g}")
