"""A layout is what recognition found out about a text. It decodes the text, a chunk at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from edgeids_streams.assembly.dialects import AddressTranslation
from edgeids_streams.formats.columns import Columns
from edgeids_streams.formats.flow_columns import read_mac_claims, read_records, select_flows
from edgeids_streams.formats.format import Format
from edgeids_streams.formats.names.reader import NameReader
from edgeids_streams.formats.tables import Table
from edgeids_streams.parsing.cells import Cells
from edgeids_streams.parsing.delimited import DelimitedCells, Dialect
from edgeids_streams.parsing.jsonlines import JsonCells, Shape
from edgeids_streams.records.exported import Records
from edgeids_streams.records.names import Names
from edgeids_streams.records.table import Rows

_COMMENT = re.compile(rb"#(?![A-Z/0]+[!?]|N/A)")  # Not a spreadsheet's #DIV/0!.
_PADDING = b' \t,;|"\xef\xbb\xbf'  # Separators, quotes and a byte-order mark.


@dataclass
class Decoded:
    """What a chunk held. `faults` gives the reason for each line, counted from 0, that could not be used."""

    records: Records | None = None
    form: Format | None = None
    rows: Rows | None = None
    names: Names | None = None
    faults: dict[int, str] = field(default_factory=dict)


class Layout(ABC):
    header = b""
    is_guessed = False  # It came with no header, and is taken to have the usual columns.
    preamble = 0  # The lines before the first record.
    name_reader: NameReader | None = None
    why_no_flows = "it holds no flow records"

    @abstractmethod
    def decode(self, chunk: bytes) -> Decoded: ...

    def ignores(self, line: bytes) -> bool:
        """Whether a line that is no record is also no fault."""
        line = line.strip(_PADDING)
        return not line or line == self.header.strip(_PADDING) or bool(_COMMENT.match(line))


class FlowLayout(Layout):
    """`bound` names the field that holds each column."""

    def __init__(self, syntax: Dialect | Shape, form: Format, bound: dict[str, str]) -> None:
        self._syntax = syntax
        self.form = form
        self._bound = bound
        self._translation = AddressTranslation()
        self.why_no_flows = form.why_no_flows
        if form.name_reader and isinstance(syntax, Shape):
            self.name_reader = form.name_reader()
        self.fallback: FlowLayout | None = None  # Read for as long as this layout's own records have not shown up.
        # Layouts with the same likeness read any line alike. It is empty where a record's meaning rests on others.
        self.likeness = ""
        if not (form.read_start or (form.one_way and form.correct) or bound.keys() & {"nat_src", "nat_dst"}):
            self.likeness = repr((form.name, form.event, bound, syntax if isinstance(syntax, Dialect) else "JSON"))

    def only_flows(self, chunk: bytes) -> Records | None:
        """A record for each line, or None if some line is anything else. It changes no state."""
        columns = Columns(_cells(chunk, self._syntax), self._bound, self.form.fractional)
        columns.cells.keep(select_flows(columns, self.form)[0])
        records = read_records(columns, self.form, self._translation)
        is_whole = len(records) == chunk.count(b"\n") and not columns.cells.faults_by_line()
        return records if is_whole and not read_mac_claims(columns, records) else None

    def decode(self, chunk: bytes) -> Decoded:
        cells = _cells(chunk, self._syntax)
        columns = Columns(cells, self._bound, self.form.fractional)
        is_flow, may_hold_names = select_flows(columns, self.form)
        name_records = cells.lines[may_hold_names]
        cells.keep(is_flow)
        records = read_records(columns, self.form, self._translation)
        claims = read_mac_claims(columns, records)
        decoded = Decoded(records=records[cells.sound()], form=self.form, faults=cells.faults_by_line())

        if self.name_reader and isinstance(cells, JsonCells) and len(name_records):
            decoded.names = self.name_reader.read(cells.numbered_lines(name_records), decoded.faults)
        if claims:
            decoded.names = decoded.names or Names()
            decoded.names.claims += claims
            decoded.names.sort()
        if decoded.records:
            self.fallback = None
        elif self.fallback and self.fallback.form.event.encode() in chunk:
            instead = self.fallback.decode(chunk)
            decoded.records = instead.records
            decoded.form = instead.form
            decoded.faults |= instead.faults
        return decoded

    def ignores(self, line: bytes) -> bool:
        ignored = self.form.ignored_lines
        return super().ignores(line) or bool(ignored and ignored.match(line.strip(_PADDING)))


class TableLayout(Layout):
    why_no_flows = "it holds no rows"

    def __init__(self, syntax: Dialect | Shape, table: Table) -> None:
        self._syntax = syntax
        self._table = table

    def decode(self, chunk: bytes) -> Decoded:
        cells = _cells(chunk, self._syntax)
        return Decoded(rows=self._table.rows(cells), faults=cells.faults_by_line())


class NameLayout(Layout):
    """A log that holds no flows. Without a reader, it holds no names either."""

    def __init__(self, reader: NameReader | None, why_no_flows: str) -> None:
        self.name_reader = reader
        self.why_no_flows = why_no_flows

    def decode(self, chunk: bytes) -> Decoded:
        decoded = Decoded()
        if self.name_reader:
            decoded.names = self.name_reader.read(_filled_lines(chunk), decoded.faults)
        return decoded


def _cells(chunk: bytes, syntax: Dialect | Shape) -> Cells:
    return DelimitedCells(chunk, syntax) if isinstance(syntax, Dialect) else JsonCells(chunk, syntax)


def _filled_lines(chunk: bytes) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(chunk.split(b"\n")) if line)
