"""Finds the header, separator and layout of delimited text from its first lines."""

import csv
import re
from dataclasses import dataclass

from edgeids_streams.formats import zeek
from edgeids_streams.formats.catalog import FORMATS
from edgeids_streams.formats.format import REQUIRED_COLUMNS, Format
from edgeids_streams.formats.layouts import FlowLayout, Layout, NameLayout, TableLayout
from edgeids_streams.formats.names import zeek as zeek_names
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.formats.tables import NSL_KDD, NSL_KDD_FEATURES, Table, not_flows
from edgeids_streams.parsing.delimited import DelimitedCells, Dialect
from edgeids_streams.runtime.errors import UserError

SEPARATORS = "\t,;|"
ZEEK_HEADER = b"#fields"
SAMPLE_ROWS = 20
# A spreadsheet counts days from 1900. These stand for the years 1982 to 2064.
MIN_DAY_NUMBER = 30_000
MAX_DAY_NUMBER = 60_000
MAX_DAYS_IN_SAMPLE = 7

# A number whose comma cannot be separating thousands.
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d{4,},\d+|\d+([.\s]\d{3})+,\d+|\d+,(\d\d?|\d{4,}))")


@dataclass
class _Header:
    headings: list[str]
    separator: str
    line: bytes  # Empty for a format that comes with no header.
    preamble: int


def delimited_layout(lines: list[bytes], expected: InputSpec) -> Layout | None:
    table = None
    for number, line in enumerate(lines):
        header = _as_header(line, number)
        if header is None:
            continue
        if implied := _implied_headings(header.headings):
            header = _Header(implied, header.separator, b"", _first_record(lines, number, header.separator))
        form = next((form for form in expected.formats() if form.matches(header.headings)), None)
        if expected.format in (None, zeek.ZEEK.name) and _is_other_zeek_log(header):
            return _placed(_other_zeek_layout(header, lines[:number]), header)
        if form:
            return _placed(_flow_layout(header, form, lines[header.preamble :]), header)
        if implied:
            table = header
            break
        if not table and _heads_a_table(header, lines[header.preamble :]):
            table = header
    if table is None or (expected.format in FORMATS and table.line):
        return None
    return _placed(_table_layout(table, lines[table.preamble :], expected), table)


def _as_header(line: bytes, number: int) -> _Header | None:
    if line.startswith(ZEEK_HEADER + b" "):
        separator = " "
    else:
        separator = max(SEPARATORS, key=lambda mark: line.count(mark.encode()))
    cells = _split(line, separator)
    if cells[:1] == [ZEEK_HEADER.decode()]:
        del cells[0]
    elif line.startswith(b"#"):
        return None
    while cells and not cells[-1]:
        cells.pop()
    return _Header(cells, separator, line, number + 1)


def _placed(layout: Layout, header: _Header) -> Layout:
    layout.header = header.line
    layout.is_guessed = not header.line
    layout.preamble = header.preamble
    return layout


def _split(line: bytes, separator: str) -> list[str]:
    try:
        text = line.decode(errors="replace").lstrip("\ufeff")
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator), [])]
    except csv.Error:
        return []


def _implied_headings(cells: list[str]) -> list[str] | None:
    """The headings of the formats that come with none, if this is a record of one."""
    if len(NSL_KDD_FEATURES) <= len(cells) <= len(NSL_KDD) and cells[1].lower() in zeek.TRANSPORTS:
        return NSL_KDD[: len(cells)]
    return zeek.implied_headings(cells)


def _first_record(lines: list[bytes], recognised: int, separator: str) -> int:
    """A line as wide as a record, before the one that was recognised, is a bad record and no title."""
    width = len(zeek.BRO_HEADINGS)
    wide = (number for number in range(recognised) if lines[number].count(separator.encode()) + 1 >= width)
    return next(wide, recognised)


def _heads_a_table(header: _Header, below: list[bytes]) -> bool:
    """Whether these cells are names, about as many as the lines below have. A title has fewer."""
    cells = header.headings
    names = sum(bool(re.search(r"[^\W\d]", cell)) for cell in cells)
    if names < max(len(cells) - 1, 2):
        return False
    rows = [line.rstrip(header.separator.encode()) for line in below[:SAMPLE_ROWS] if line]
    widths = sorted(len(_split(row, header.separator)) for row in rows)
    return not widths or len(cells) >= widths[len(widths) // 2] > 1


def _dialect(header: _Header, rows: list[bytes]) -> Dialect:
    cells = (cell for row in rows if b"," in row for cell in _split(row, header.separator))
    decimal = "," if any(map(_DECIMAL_COMMA.fullmatch, cells)) else "."
    return Dialect(header.separator, decimal, header.headings)


def _table_layout(header: _Header, rows: list[bytes], expected: InputSpec) -> Layout:
    if expected.kind == "flows":
        raise not_flows(header.headings, [_split(row, header.separator) for row in rows[:SAMPLE_ROWS] if row])
    return TableLayout(_dialect(header, rows), Table(header.headings, expected))


def _is_other_zeek_log(header: _Header) -> bool:
    is_zeek = header.line.startswith(ZEEK_HEADER) or zeek_names.holds_names(header.headings)
    return is_zeek and not zeek_names.is_conn_log(header.headings)


def _other_zeek_layout(header: _Header, comments: list[bytes]) -> Layout:
    paths = [line[len(b"#path") :].strip(b" \t,;|") for line in comments if line.startswith(b"#path")]
    log = f"Zeek's {paths[-1][:40].decode(errors='replace')} log" if paths else "one of Zeek's logs"
    reader = None
    if zeek_names.holds_names(header.headings):
        reader = zeek_names.ZeekTableNames(header.headings, header.separator)
    return NameLayout(reader, f"it is {log}, and the flows are in its conn log")


def _flow_layout(header: _Header, form: Format, rows: list[bytes]) -> Layout:
    bound = form.bind(header.headings)
    required = [*REQUIRED_COLUMNS]
    required += [f"src_{unit}" for unit in ("bytes", "packets") if unit not in bound]
    if form.timed:
        required.append("start")
    if absent := [form.usual_field(column) for column in required if column not in bound]:
        raise UserError(f"it looks like {form.name}, but lacks the column {', '.join(absent)}")
    dialect = _dialect(header, rows)
    if "start" in bound and header.separator != "\t":
        _refuse_day_numbers(DelimitedCells(b"\n".join([*rows, b""]), dialect), bound["start"])
    last = max(header.headings.index(heading) for column, heading in bound.items() if column not in form.optional)
    dialect.needed = min(last + 2, len(header.headings))  # One more shows that the line was not cut short.
    return FlowLayout(dialect, form, bound)


def _refuse_day_numbers(cells: DelimitedCells, field: str) -> None:
    starts = cells.times(field)
    if not len(starts) or starts.min() <= MIN_DAY_NUMBER:
        return
    if starts.max() < min(starts.min() + MAX_DAYS_IN_SAMPLE, MAX_DAY_NUMBER):
        raise UserError(f"its times, such as {starts[0]}, look like a spreadsheet's day numbers; save them as dates")
