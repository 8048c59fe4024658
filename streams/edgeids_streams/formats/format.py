"""The description of a flow format: what an exporter calls each column, and in which units."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from edgeids_streams.formats.columns import Columns
from edgeids_streams.parsing import values
from edgeids_streams.records.exported import Records

ETHERNET_HEADER = 14
REQUIRED_COLUMNS = ("src", "dst", "proto")


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str
    # Fields that together tell this format from the others, separated by spaces. `a|b` means either.
    marks: str
    # For each column, the exporter's spellings of its field, separated by spaces. The first is the usual one.
    fields: Mapping[str, str]
    one_way: bool = False  # A record covers one direction of a flow.
    interim: bool = True  # A long flow may come as several records.
    timed: bool = True  # If not, a record that lacks its time takes the time of its arrival.
    link_bytes: int = 0  # The bytes that the exporter counts for each packet, beyond IP.
    duration_unit: float = 1.0
    time_unit: float | None = None  # If not given, it is told from the size of the number.
    event: str = ""  # The value of the `event` column in the records that are flows.
    parse_flags: Callable[[str], int] = values.flags
    parse_dst_flags: Callable[[str], int] = values.flags
    fractional: tuple[str, ...] = ("duration",)  # The columns that need not hold whole numbers.
    # The few strings that a column usually holds. JSON is decoded faster when they are known.
    usual_values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ignored_lines: re.Pattern[bytes] | None = None  # Lines that are neither records nor faults.
    correct: Callable[[Columns, Records], None] | None = None  # Undoes the exporter's quirks, in place.

    def matches(self, headings: Iterable[str]) -> bool:
        present = set(map(values.bare_name, headings))
        return all(present & set(map(values.bare_name, mark.split("|"))) for mark in self.marks.split())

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
