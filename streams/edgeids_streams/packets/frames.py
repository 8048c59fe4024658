"""Captured frames in one buffer, whose headers are read a column at a time."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from edgeids_streams.records.columns import ColumnBatch

PADDING = bytes(128)  # Follows the last frame, so that reading a header that was cut short stays inside the buffer.


class DamagedCapture(Exception):
    """The rest of a capture file cannot be read."""


@dataclass
class Columns(ColumnBatch):
    """Most choices among packets keep all of them, and then nothing is copied."""

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        keeps_all = isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all()
        return self if keeps_all else super().__getitem__(rows)


class Buffer:
    """The bytes that frames and packets point into. They must end with PADDING."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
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

    def slices(self, starts: np.ndarray, ends: np.ndarray) -> Iterator[bytes]:
        data = self.data
        return (data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True))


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
