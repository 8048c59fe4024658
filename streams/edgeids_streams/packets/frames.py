"""Captured frames in one buffer, whose headers are read a column at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

PADDING = bytes(128)  # Follows the last frame, so that reading a header that was cut short stays inside the buffer.


class DamagedCapture(Exception):
    """The rest of a capture file cannot be read."""


@dataclass
class Columns:
    """A batch in which every field is an array with one entry for each row."""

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
        if rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        return type(self)(**{name: values.take(rows, axis=0) for name, values in vars(self).items()})


class Buffer:
    """The bytes that frames and packets point into. They must end with PADDING."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def read(self, layout: Any, offsets: np.ndarray) -> np.ndarray:
        """The number or structure of that numpy type at each offset."""
        layout = np.dtype(layout)
        size = layout.itemsize
        # Items overlap, one starting at every byte. Untyped ones are copied whole, which is several times faster.
        everywhere = np.ndarray(len(self.data) - size + 1, f"V{size}", self.data, strides=(1,))
        return everywhere[offsets].view(layout)

    def number(self, layout: str, offsets: np.ndarray) -> np.ndarray:
        """The same for an integer of up to 16 bits, in a type that offsets can be computed in."""
        return self.read(layout, offsets).astype(np.intp)


@dataclass
class Frames(Columns):
    """Each frame lies from `start` to `end` in a buffer, and had `missing` more bytes that were not captured.

    A frame `may_repeat` if it comes from a capture of several interfaces, which sees a forwarded packet on each.
    """

    time: np.ndarray
    start: np.ndarray
    end: np.ndarray
    missing: np.ndarray
    link_type: np.ndarray
    may_repeat: np.ndarray
