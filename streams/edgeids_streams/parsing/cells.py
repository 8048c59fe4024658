"""What formats ask of a chunk of text, whether it is delimited or JSON."""

import contextlib
import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from edgeids_streams.parsing import values

MAX_REMEMBERED = 1 << 13
MAX_REMEMBERED_LENGTH = 128


class Codebook(dict[Any, bytes]):
    """Remembers what cells parse to, as packed bytes, so that a column is one join.

    It is a plain dict that empties itself when full: a look-up in a cachetools cache runs Python for each cell.
    """

    def __init__(self, parse: Callable[[str], Any], dtype: Any, invalid: Any) -> None:
        self.parse = parse
        self.dtype = np.dtype(dtype)
        self._pack: Callable[[Any], bytes] = bytes if self.dtype.shape else struct.Struct(self.dtype.char).pack
        self.invalid = self._pack(invalid)

    def __missing__(self, cell: Any) -> bytes:
        try:
            code = self._pack(self.parse(values.text(cell)))
        except ValueError:
            code = self.invalid
        if len(self) >= MAX_REMEMBERED:
            self.clear()
        if not isinstance(cell, (str, bytes)) or len(cell) <= MAX_REMEMBERED_LENGTH:
            self[cell] = code
        return code

    def column(self, cells: Sequence[Any]) -> np.ndarray:
        try:
            packed = b"".join(map(self.__getitem__, cells))
        except TypeError:  # JSON lists and objects cannot be looked up as they are.
            packed = b"".join(map(self.__getitem__, map(values.text, cells)))
        return np.frombuffer(packed, self.dtype)


class Cells(ABC):
    """The records of one chunk, read a column at a time. It notes each record that cannot be used."""

    decimal = "."

    def __init__(self, lines: np.ndarray) -> None:
        self.lines = lines  # Each record's line in the chunk.
        self.faults: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.lines)

    @abstractmethod
    def raw(self, field: str) -> Sequence[Any]:
        """The cells of a column as they stand."""

    @abstractmethod
    def cell(self, field: str, row: int) -> str: ...

    def keep(self, rows: np.ndarray) -> None:
        """Passes over all other records, which are no fault."""
        if not rows.all():
            self.lines = self.lines[rows]
            self._keep(rows)

    @abstractmethod
    def _keep(self, rows: np.ndarray) -> None: ...

    @abstractmethod
    def plain_numbers(self, field: str, times: bool) -> tuple[np.ndarray, np.ndarray]:
        """The column where it is in its usual form, and the rows where it is not."""

    def numbers(self, field: str, parse: Callable[[str, str], float] = values.number) -> np.ndarray:
        """A column of floats, with NaN for an empty cell."""
        return self._parse_numbers(field, False, lambda cell: parse(cell, self.decimal))

    def times(self, field: str) -> np.ndarray:
        return self._parse_numbers(field, True, lambda cell: values.timestamp(cell, self.decimal))

    def _parse_numbers(self, field: str, times: bool, parse: Callable[[str], float]) -> np.ndarray:
        column, unusual = self.plain_numbers(field, times)
        if len(unusual):
            column = column.copy()
            all_cells = self.raw(field)
            cells = [all_cells[row] for row in unusual.tolist()]
            if self.decimal == "." and not (times and "e" in self.cell(field, unusual[0]).lower()):
                with contextlib.suppress(ValueError, TypeError, OverflowError):
                    column[unusual] = list(map(float, cells))
                    return column
            parsed = Codebook(parse, np.float64, -math.inf).column(cells)
            column[unusual] = parsed
            self._explain(field, unusual[parsed == -math.inf], parse)
        return column

    def coded(self, field: str, book: Codebook) -> np.ndarray:
        column = self._look_up(field, book)
        wrong = column == np.frombuffer(book.invalid, book.dtype)[0] if column.ndim == 1 else None
        if wrong is not None and wrong.any():
            self._explain(field, np.flatnonzero(wrong), book.parse)
        return column

    def _look_up(self, field: str, book: Codebook) -> np.ndarray:
        return book.column(self.raw(field))

    def words(self, field: str, parse: Callable[[str], str]) -> np.ndarray:
        known: dict[str, int] = {}
        book = Codebook(lambda cell: known.setdefault(parse(cell), len(known)), np.int32, -1)
        codes = self._look_up(field, book)
        return np.array(list(known), object)[codes]

    def _explain(self, field: str, rows: np.ndarray, parse: Callable[[str], Any]) -> None:
        for row, cell in self._without_fault(field, rows):
            try:
                parse(cell)
            except ValueError as error:
                self._note_fault(field, row, cell, str(error))

    def refuse(self, field: str, wrong: np.ndarray, reason: str) -> None:
        if wrong.any():
            for row, cell in self._without_fault(field, np.flatnonzero(wrong)):
                self._note_fault(field, row, cell, reason)

    def _without_fault(self, field: str, rows: np.ndarray) -> Iterator[tuple[int, str]]:
        return ((row, self.cell(field, row)) for row in rows.tolist() if self.lines[row] not in self.faults)

    def _note_fault(self, field: str, row: int, cell: str, reason: str) -> None:
        fault = f"field {field}: {cell[:60]!r} {reason}" if cell else f"field {field} is missing"
        self.faults[int(self.lines[row])] = fault

    def lacks(self, field: str) -> np.ndarray:
        """The records that do not have the field at all."""
        return np.zeros(len(self), bool)

    def sound(self) -> np.ndarray | slice:
        """The records with no fault."""
        return ~np.isin(self.lines, list(self.faults)) if self.faults else slice(None)

    def faults_by_line(self) -> dict[int, str]:
        return self.faults
