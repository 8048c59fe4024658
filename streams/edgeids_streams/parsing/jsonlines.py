"""JSON lines as columns. Only the keys that a format names are decoded."""

import contextlib
import math
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, Literal

import msgspec
import numpy as np

from edgeids_streams.parsing import values
from edgeids_streams.parsing.cells import Cells
from edgeids_streams.parsing.delimited import DelimitedCells, Dialect

NESTED = "/"  # Joins the keys of a path, as in flow/start. Zeek's own keys hold dots.
_NO_ROWS = np.empty(0, np.intp)


class Shape:
    """A record type that has the given paths, each NaN where a record lacks it.

    A field that holds only its `usual` strings is decoded with no new strings, which is a fifth of the work.
    """

    def __init__(self, paths: Iterable[str], usual: Mapping[str, tuple[str, ...]] | None = None) -> None:
        branches: dict[str, list[str]] = {}
        for path in paths:
            key, _, rest = path.partition(NESTED)
            branches.setdefault(key, []).extend([rest] if rest else [])
        self._inner = {key: Shape(rest) for key, rest in branches.items() if rest}
        self._keys = list(branches)
        fields = [
            (f"f{at}", self._inner[key].type, self._inner[key].type())
            if key in self._inner
            else (f"f{at}", Any, math.nan)
            for at, key in enumerate(branches)
        ]
        names = {f"f{at}": key for at, key in enumerate(branches)}
        self.type: Any = msgspec.defstruct("Record", fields, rename=names, frozen=True, gc=False)
        self.decoder = self._quick = msgspec.json.Decoder(self.type)
        if usual:
            kinds: dict[str, Any] = {name: Literal[usual[key]] for name, key in names.items() if key in usual}
            fields = [(name, kinds.get(name, kind), default) for name, kind, default in fields]
            self._quick = msgspec.json.Decoder(msgspec.defstruct("Record", fields, rename=names, gc=False))

    def decode_lines(self, chunk: bytes) -> list[Any]:
        try:
            return self._quick.decode_lines(chunk)
        except msgspec.ValidationError:
            self._quick = self.decoder
            return self.decoder.decode_lines(chunk)

    def columns(self, records: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
        flat: list[Any] = []
        deque(map(flat.extend, map(msgspec.structs.astuple, records)), maxlen=0)
        for at, key in enumerate(self._keys):
            column = flat[at :: len(self._keys)]
            if key in self._inner:
                yield from ((key + NESTED + path, cells) for path, cells in self._inner[key].columns(column))
            else:
                yield key, column


class JsonCells(Cells):
    def __init__(self, chunk: bytes, shape: Shape) -> None:
        self._chunk = chunk
        try:
            records = shape.decode_lines(chunk)
            super().__init__(np.arange(len(records)))
            self._numbered = False
        except (ValueError, RecursionError):
            records = self._decode_singly(shape)
        self._columns = dict(shape.columns(records))

    def _decode_singly(self, shape: Shape) -> list[Any]:
        records = {}
        faults = {}
        for number, line in enumerate(self._chunk.split(b"\n")):
            try:
                if line.strip():
                    records[number] = shape.decoder.decode(line)
            except RecursionError:
                faults[number] = "its JSON is nested too deeply"
            except ValueError as error:
                faults[number] = str(error)
        super().__init__(np.array(list(records), np.intp))
        self.faults = faults
        self._numbered = True
        return list(records.values())

    def faults_by_line(self) -> dict[int, str]:
        if self._numbered or not self.faults:
            return self.faults
        # The chunk was decoded whole, so records were numbered without the empty lines.
        filled = [number for number, line in enumerate(self._chunk.split(b"\n")) if line.strip()]
        return {filled[min(record, len(filled) - 1)]: fault for record, fault in self.faults.items()}

    def numbered_lines(self, records: np.ndarray) -> list[tuple[int, bytes]]:
        """The text of these entries of `lines`, each with the number of its line in the chunk."""
        lines = list(enumerate(self._chunk.split(b"\n")))
        if not self._numbered:
            lines = [entry for entry in lines if entry[1].strip()]
        return [lines[min(record, len(lines) - 1)] for record in records.tolist()]

    def lacks(self, field: str) -> np.ndarray:
        cells = self._columns[field]
        if math.nan not in cells:
            return super().lacks(field)
        return np.array([cell is math.nan for cell in cells], bool)

    def _keep(self, rows: np.ndarray) -> None:
        wanted = rows.tolist()
        self._columns = {field: list(compress(cells, wanted)) for field, cells in self._columns.items()}

    def raw(self, field: str) -> Sequence[Any]:
        return self._columns[field]

    def cell(self, field: str, row: int) -> str:
        return values.text(self._columns[field][row])

    def plain_numbers(self, field: str, times: bool) -> tuple[np.ndarray, np.ndarray]:
        cells = self._columns[field]
        try:
            if not cells or not isinstance(cells[0], str):
                return _as_floats(cells), _NO_ROWS
            # Dates, and numbers in quotes, are a column of delimited text.
            text = DelimitedCells("\n".join([*cells, ""]).encode(), Dialect("\t", ".", [field]))
            if len(text) == len(cells) == text.lines[-1] + 1:
                return text.plain_numbers(field, times)
        except (struct.error, ValueError, TypeError, OverflowError):
            pass
        return np.empty(len(cells)), np.arange(len(cells))


def _as_floats(cells: list[Any]) -> np.ndarray:
    if cells and type(cells[0]) is int:  # To pack integers as doubles would make a Python float of each.
        with contextlib.suppress(struct.error):
            return np.frombuffer(struct.Struct(f"{len(cells)}q").pack(*cells), np.int64).astype(np.float64)
    return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))


def paths(record: dict[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            yield from (key + NESTED + path for path in paths(value, depth - 1))
        elif key and NESTED not in key and key.isprintable() and not {'"', "\\"} & set(key):
            yield key
