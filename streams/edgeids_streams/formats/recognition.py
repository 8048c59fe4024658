"""Recognises what a text holds from its first lines, and decodes chunks of it."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from edgeids_streams.formats import zeek
from edgeids_streams.formats.catalog import FORMATS
from edgeids_streams.formats.format import REQUIRED_COLUMNS, Format
from edgeids_streams.formats.tables import NSL_KDD, Table
from edgeids_streams.parsing import jsonlines, values
from edgeids_streams.parsing.cells import Cells
from edgeids_streams.parsing.delimited import DelimitedCells, Dialect
from edgeids_streams.runtime.errors import UserError

SAMPLE_LINES = 200
SAMPLE_BYTES = 1 << 20
SEPARATORS = "\t,;|"
FORMAT_NAMES = (*FORMATS, "mapping", "nsl-kdd", "table")

_COMMENT = re.compile(rb"#(?![A-Z/0]+[!?]|N/A)")  # Not a spreadsheet's #DIV/0!.
_RARE = ("label", "detail", "continued", "nat_dst", "nat_dport", "sampling")


@dataclass(frozen=True)
class InputSpec:
    """What the user and the model say about the input."""

    kind: str | None = None  # "flows" or "table"; None takes either.
    schema: Mapping[str, bool] | None = None
    format: str | None = None
    mapping: Format | None = None
    label_column: str | None = None

    def formats(self) -> list[Format]:
        known = [*filter(None, [self.mapping]), *FORMATS.values()]
        return [one for one in known if self.format in (None, one.name)]


@dataclass
class Layout:
    """How to find cells in a text, and what they are: flows in a format, or a table."""

    syntax: Dialect | jsonlines.Shape
    content: Format | Table
    bound: dict[str, str] = field(default_factory=dict)
    header: bytes = b""
    preamble: int = 0  # The lines before the first record.

    def cells(self, chunk: bytes) -> Cells:
        if isinstance(self.syntax, Dialect):
            return DelimitedCells(chunk, self.syntax)
        return jsonlines.JsonCells(chunk, self.syntax)

    def is_chatter(self, line: bytes) -> bool:
        """Whether a line that is no record is also no fault."""
        chatter = self.content.ignored_lines if isinstance(self.content, Format) else None
        line = line.strip(b' \t,;|"\xef\xbb\xbf')
        same = line == self.header.strip(b' \t,;|"\xef\xbb\xbf')
        return not line or same or bool(_COMMENT.match(line)) or bool(chatter and chatter.match(line))


def recognise(chunk: bytes, expected: InputSpec) -> Layout | None:
    """The layout of a text that starts with this chunk, or None if the chunk does not show it."""
    lines = chunk[:SAMPLE_BYTES].split(b"\n", SAMPLE_LINES)[:SAMPLE_LINES]
    records = list(_json_objects(lines))
    layout = _json_layout(records, expected) if records else _delimited_layout(lines, expected)
    if layout and expected.kind == "flows" and isinstance(layout.content, Table):
        raise UserError(
            "it is a table, or flows in no known format, and the model takes flows: give --model a bundle "
            "trained on such tables, or describe the flow columns in a [mapping]"
        )
    if layout and expected.kind == "table" and isinstance(layout.content, Format):
        raise UserError(f"it holds {layout.content.name} flows, and the model takes table rows")
    return layout


def _json_objects(lines: list[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        try:
            if line.lstrip().startswith(b"{"):
                yield msgspec.json.decode(line)
        except (ValueError, RecursionError):
            continue


def _json_layout(records: list[dict[str, Any]], expected: InputSpec) -> Layout | None:
    keys = list(dict.fromkeys(path for record in records for path in jsonlines.paths(record)))
    for form in expected.formats():
        if form.matches(keys) or expected.format:
            # Exporters leave out the keys that a record does not need, so the sample may lack some.
            usual = {name: text.split()[0] for name, text in form.fields.items() if name not in _RARE}
            if "duration" not in form.bind(keys) and "end" in usual:
                usual.pop("duration", None)
            shouted = all(key.isupper() for key in keys)
            found = {name: key.upper() if shouted else key for name, key in usual.items()} | form.bind(keys)
            if form.name == "edgeids":
                found = dict(form.fields) | found
            bound = {name: found[name] for name in form.fields if name in found}
            words = {bound[column]: strings for column, strings in form.usual_values.items()}
            return Layout(jsonlines.Shape(dict.fromkeys(bound.values()), words), form, bound)
    if expected.kind == "flows" and not set(NSL_KDD[:41]) <= set(keys):
        return None
    if expected.schema:
        if not set(expected.schema) & set(map(values.name, keys)):
            return None
        keys += [name for name in (*expected.schema, "label") if name not in map(values.name, keys)]
    return Layout(content=_table(keys, expected), syntax=jsonlines.Shape(keys)) if keys else None


def _table(headings: list[str], expected: InputSpec) -> Table:
    return Table(headings, expected.schema, expected.label_column)


def _split(line: bytes, separator: str) -> list[str]:
    try:
        text = line.decode(errors="replace").lstrip("\ufeff")
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator), [])]
    except csv.Error:
        return []


def _delimited_layout(lines: list[bytes], expected: InputSpec) -> Layout | None:
    table = None
    for number, line in enumerate(lines):
        separator = max(SEPARATORS, key=lambda mark: line.count(mark.encode()))
        cells = _split(line, separator)
        if cells[:1] == ["#fields"]:
            del cells[0]
        elif line.startswith(b"#"):
            continue
        while cells and not cells[-1]:
            cells.pop()
        implied = _implied_headings(cells)
        headings = implied or cells
        first = number + 1
        if implied:  # A bad first record is no title.
            first = next(at for at, one in enumerate(lines) if at == number or one.count(separator.encode()) >= 19)
        form = next((one for one in expected.formats() if one.matches(headings)), None)
        if form or implied:
            return _layout(headings, separator, form, lines, first, expected, b"" if implied else line)
        if not table and len(cells) > 1 and _heads_a_table(cells, lines[first:], separator):
            table = headings, separator, first, line
    if table is None or expected.format in FORMATS:
        return None
    return _layout(table[0], table[1], None, lines, table[2], expected, table[3])


def _implied_headings(cells: list[str]) -> list[str] | None:
    """The headings of the formats that come with none, if this is a record of one."""
    if 41 <= len(cells) <= 43 and cells[1].lower() in zeek.TRANSPORTS:
        return NSL_KDD[: len(cells)]
    return zeek.implied_headings(cells)


def _heads_a_table(cells: list[str], below: list[bytes], separator: str) -> bool:
    """Whether these cells are names, about as many as the lines below have. A title has fewer."""
    names = sum(bool(re.search(r"[^\W\d]", cell)) for cell in cells)
    widths = sorted(len(_split(line.rstrip(separator.encode()), separator)) for line in below[:20] if line)
    return names >= max(len(cells) - 1, 2) and (not widths or len(cells) >= widths[len(widths) // 2] > 1)


def _decimal_mark(lines: list[bytes], separator: str) -> str:
    """A comma if some cell has one that cannot be parting thousands."""
    cells = (cell for line in lines for cell in _split(line, separator))
    return (
        ","
        if any(re.fullmatch(r"-?(0,\d+|\d{4,},\d+|\d+([.\s]\d{3})+,\d+|\d+,(\d\d?|\d{4,}))", cell) for cell in cells)
        else "."
    )


def _layout(
    headings: list[str],
    separator: str,
    form: Format | None,
    lines: list[bytes],
    first: int,
    expected: InputSpec,
    header: bytes,
) -> Layout:
    dialect = Dialect(separator, _decimal_mark(lines[first:], separator), headings)
    if form is None:
        return Layout(dialect, _table(headings, expected), {}, header, first)
    bound = form.bind(headings)
    needed = [*REQUIRED_COLUMNS, "src_bytes", *["start"] * form.timed, *["src_packets"] * ("packets" not in bound)]
    if absent := [form.fields[column].split()[0] for column in needed if column not in bound]:
        raise UserError(f"it looks like {form.name}, but lacks the column {', '.join(absent)}")
    if "start" in bound and separator != "\t":
        starts = DelimitedCells(b"\n".join([*lines[first:], b""]), dialect).times(bound["start"])
        if len(starts) and starts.min() > 30_000 and starts.max() < min(starts.min() + 7, 60_000):
            raise UserError(
                f"its times, such as {starts[0]}, look like a spreadsheet's day numbers; save them as dates"
            )
    last = max(headings.index(heading) for column, heading in bound.items() if column not in _RARE)
    dialect.needed = min(last + 2, len(headings))  # One more shows that the line was not cut short.
    return Layout(dialect, form, bound, header, first)
