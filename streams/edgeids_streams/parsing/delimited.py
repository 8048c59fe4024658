"""Delimited text as columns, found and parsed eight bytes at a time with no step for each cell.

`np.loadtxt` gives up at one bad line or `-`, and pyarrow would double the agent's memory.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeids_streams.parsing import values
from edgeids_streams.parsing.cells import Cells, Codebook
from edgeids_streams.records.hash_table import mix

MAX_CELL_BYTES = 128  # A longer cell is cut; no address, state or label comes near it.
NEWLINE = ord("\n")
QUOTE = ord('"')
DASH = ord("-")

_U = np.uint64
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], _U)
_HIGH_BYTES = ~_LOW_BYTES[::-1]
_MINUTES = Codebook(lambda cell: values.timestamp(f"{cell[:16]}:00{cell[16:]}"), np.float64, np.nan)
_ZONE = re.compile(r"(Z|[+-]\d\d:?\d\d)?$")


@dataclass
class Dialect:
    separator: str
    decimal: str
    headings: list[str]
    needed: int = 0  # How many leading cells a line must have; 0 for all.


class DelimitedCells(Cells):
    def __init__(self, chunk: bytes, dialect: Dialect) -> None:
        self.decimal = dialect.decimal
        self._positions = {heading: at for at, heading in reversed(list(enumerate(dialect.headings)))}
        # The padding lets any cell be read as whole words, from either end.
        self._text = b"".join([bytes(15), b"\n", chunk, bytes(MAX_CELL_BYTES + 16)])
        self._bytes = np.frombuffer(self._text, np.uint8)
        self._words = np.ndarray(len(self._text) - 7, "<u8", self._text, strides=(1,))
        self._marks = self._find_marks(ord(dialect.separator))

        breaks = np.flatnonzero(self._bytes.take(self._marks) == NEWLINE)
        first = breaks[:-1]
        counts = np.diff(breaks)
        line_ends = self._marks.take(breaks[1:])
        filled = line_ends - self._marks.take(first) > counts
        width = len(dialect.headings)
        surplus = np.maximum(counts - width, 0)
        fits = counts >= (dialect.needed or width)
        fits &= line_ends - self._marks.take(breaks[1:] - surplus) == surplus  # Only empty cells may follow.

        super().__init__(np.flatnonzero(filled & fits))
        self._first = first.take(self.lines)
        self._counts = counts.take(self.lines)
        self._shortest = int(self._counts.min(initial=width))
        for line in np.flatnonzero(filled & ~fits).tolist():
            self.faults[line] = f"it has {counts[line]} fields, not {width}"

    def _find_marks(self, separator: int) -> np.ndarray:
        """Where cells end: at each line break, and each separator outside quotes."""
        found = (self._bytes == separator) | (self._bytes == NEWLINE)
        if QUOTE not in self._text:
            return np.flatnonzero(found)
        marks = np.flatnonzero(found | (self._bytes == QUOTE))
        kinds = self._bytes.take(marks)
        inside = np.logical_xor.accumulate(kinds == QUOTE)
        breaks = np.flatnonzero(kinds == NEWLINE)
        if inside.take(breaks).any():  # A stray quote spoils no line but its own.
            inside ^= inside.take(breaks).repeat(np.diff(breaks, append=len(marks)))
        return marks[~inside & (kinds != QUOTE)]

    def _keep(self, rows: np.ndarray) -> None:
        self._first = self._first[rows]
        self._counts = self._counts[rows]

    def _span(self, field: str) -> tuple[np.ndarray, np.ndarray]:
        position = self._positions[field]
        at = self._first + position
        starts = self._marks.take(at, mode="clip") + 1
        ends = self._marks.take(at + 1, mode="clip")
        if position >= self._shortest:  # Some lines end before this column.
            ends = np.where(self._counts > position, ends, starts)
        return starts, ends

    def cell(self, field: str, row: int) -> str:
        at = self._first[row] + self._positions[field]
        if self._counts[row] <= self._positions[field]:
            return ""
        return values.text(self._text[self._marks[at] + 1 : self._marks[at + 1]])

    def raw(self, field: str) -> Sequence[bytes]:
        return _strings(self._gather(*self._span(field)))

    def _gather(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Each cell as a column of 64-bit words, padded with zeros."""
        sizes = ends - starts
        steps = np.arange(0, min(sizes.max(initial=1), MAX_CELL_BYTES), 8)[:, None]
        return self._words[starts + steps] & _LOW_BYTES.take(sizes - steps, mode="clip")

    def _look_up(self, field: str, book: Codebook) -> np.ndarray:
        return _look_up(self._gather(*self._span(field)), book)

    def _digits(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value of up to sixteen digits, and whether the cell holds nothing else.

        Eight digits are read as one word. Three multiplications sum them in pairs, then fours, then all eight.
        """
        sizes = ends - starts
        word = (self._words[ends - 8] ^ _U(0x3030303030303030)) & _HIGH_BYTES.take(sizes, mode="clip")
        plain = ((word + _U(0x7676767676767676)) | word) & _U(0x8080808080808080) == 0
        word = (word * _U(10 << 8 | 1) >> _U(8)) & _U(0x00FF00FF00FF00FF)
        word = (word * _U(100 << 16 | 1) >> _U(16)) & _U(0x0000FFFF0000FFFF)
        value = (word * _U(10000 << 32 | 1) >> _U(32)).view(np.int64).astype(np.float64)
        if sizes.max(initial=0) > 8:
            upper, upper_plain = self._digits(np.maximum(starts, ends - 16), ends - 8)
            return upper * 1e8 + value, plain & upper_plain & (sizes <= 16)
        return value, plain

    def _decimals(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whole numbers, and decimals with as many places as the longest cell has."""
        sizes = ends - starts
        longest = int(sizes.argmax())
        places = len(self._text[starts[longest] : ends[longest]].partition(self.decimal.encode())[2])
        if 0 < places <= 8:
            pointed = (sizes > places) & (self._bytes.take(ends - places - 1) == ord(self.decimal))
            whole, plain = self._digits(starts, ends - (places + 1) * pointed)
            part, part_plain = self._digits(ends - places * pointed, ends)
            column = (whole * 10**places + part) / 10**places
            plain &= part_plain
        else:
            column, plain = self._digits(starts, ends)
        empty = (sizes == 0) | (sizes == 1) & (self._bytes.take(starts) == DASH)
        column[empty] = np.nan
        return column, plain | empty

    def plain_numbers(self, field: str, times: bool) -> tuple[np.ndarray, np.ndarray]:
        if not len(self):
            return np.empty(0), self.lines
        starts, ends = self._span(field)
        if times and ":" in self.cell(field, 0):  # The date to the minute and the zone repeat; seconds do not.
            zones = np.maximum(ends - len(_ZONE.findall(self.cell(field, 0))[0]), starts)
            seconds, plain = self._decimals(np.minimum(starts + 17, zones), zones)
            minutes = np.vstack([self._gather(starts, np.minimum(starts + 16, ends)), self._gather(zones, ends)])
            column = _look_up(minutes, _MINUTES) + seconds
            plain &= (self._bytes.take(starts + 16) == ord(":")) & ~np.isnan(column)
        else:
            column, plain = self._decimals(starts, ends)
        return column, np.flatnonzero(~plain)


def _strings(words: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(words.T).view(f"S{8 * len(words)}").ravel().tolist()


def _look_up(words: np.ndarray, book: Codebook) -> np.ndarray:
    """Codes a column. Equal cells are found by their hash, so the codebook sees each about once."""
    rows = np.arange(words.shape[1])
    slots = (mix(_U(0), *words) >> _U(52)).astype(np.intp)
    sample = np.empty(1 << 12, np.intp)
    sample[slots] = rows
    twin = sample.take(slots)
    twin = np.where((words.take(twin, axis=1) == words).all(axis=0), twin, rows)
    asked = np.flatnonzero(twin == rows)
    rows[asked] = np.arange(len(asked))
    return book.column(_strings(words.take(asked, axis=1))).take(rows.take(twin), axis=0)
