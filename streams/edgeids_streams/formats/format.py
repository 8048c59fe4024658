"""The description of a flow format: what an exporter calls each column, and in which units."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from edgeids_streams.formats.columns import Columns
from edgeids_streams.formats.names.reader import NameReader
from edgeids_streams.parsing import values
from edgeids_streams.records.exported import Records

ETHERNET_HEADER = 14
REQUIRED_COLUMNS = ("src", "dst", "proto")
_RARE_COLUMNS = tuple("label detail nat_src nat_dst nat_dport sampling src_mac dst_mac ip_proto".split())


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str
    # Each entry lists fields that together tell this format from the others, separated by spaces. `a|b` means either.
    marks: tuple[str, ...]
    # For each column, the exporter's spellings of its field, separated by spaces. The first is the usual one.
    fields: Mapping[str, str]
    one_way: bool = False  # A record covers one direction of a flow.
    interim: bool = True  # A long flow may come as several records.
    assembled: bool = False  # Its flows are two-way, whole and in the right direction already.
    timed: bool = True  # If not, a record that lacks its time takes the time of its arrival.
    link_bytes: int = 0  # The bytes that the exporter counts for each packet, beyond IP.
    duration_unit: float = 1.0
    time_unit: float | None = None  # If not given, it is told from the size of the number.
    # Columns that few logs have. They are looked for only if the first records have them.
    optional: tuple[str, ...] = _RARE_COLUMNS
    event: str = ""  # The value of the `event` column in the records that are flows.
    name_events: tuple[str, ...] = ()  # Its values in the records that hold names.
    only_in_flows: tuple[str, ...] = ()  # A JSON record that lacks all of these columns is for the name reader.
    name_reader: Callable[[], NameReader] | None = None
    fallback: "Format | None" = None  # Other records of the same log, to be read if it has none of this format.
    why_no_flows: str = "it holds no flow records"
    parse_flags: Callable[[str], int] = values.flags
    parse_dst_flags: Callable[[str], int] = values.flags
    fractional: tuple[str, ...] = ("duration",)  # The columns that need not hold whole numbers.
    # The few strings that a column usually holds. JSON is decoded faster when they are known.
    usual_values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ignored_lines: re.Pattern[bytes] | None = None  # Lines that are neither records nor faults.
    read_start: Callable[[Columns, str, float | None], np.ndarray] | None = None  # In place of `Columns.time`.
    correct: Callable[[Columns, Records], None] | None = None  # Undoes the exporter's quirks, in place.

    def matches(self, headings: Iterable[str]) -> bool:
        headings = list(headings)
        present = {*headings, *map(values.bare_name, headings)}
        return any(all(_is_present(mark, present) for mark in marks.split()) for marks in self.marks)

    def bind(self, headings: Iterable[str]) -> dict[str, str]:
        """The heading that holds each column, whatever its letter case and punctuation."""
        by_name = {values.bare_name(heading): heading for heading in reversed(list(headings))}
        bound = {}
        for column, spellings in self.fields.items():
            found = [by_name[name] for name in map(values.bare_name, spellings.split()) if name in by_name]
            if found:
                bound[column] = found[0]
        return bound

    def usual_field(self, column: str) -> str:
        return self.fields[column].split()[0]


def _is_present(mark: str, present: set[str]) -> bool:
    """A leading underscore is part of the name: Zeek's `_path` is not any log's `path`."""
    return any((name if name.startswith("_") else values.bare_name(name)) in present for name in mark.split("|"))
