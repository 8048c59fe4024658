"""Takes off what a log shipper puts around each record: an outer JSON object, or syslog's prefix."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec

MAX_DEPTH = 3
MAX_CANDIDATES = 24
SOLE_KEY = None  # In a path: the only key of its object, as when Zeek tags each record with its log's name.

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_STRING = msgspec.json.Decoder(str)

KeyPath = tuple[str | None, ...]


@dataclass(frozen=True)
class Envelope:
    """`path` leads to the record, which is an object or a line in a string. With none, it follows a prefix."""

    path: KeyPath = ()

    def unwrap(self, chunk: bytes) -> bytes:
        """Each line keeps its place. One that has no such envelope stays as it is."""
        unwrap_line = self._inner_record if self.path else _after_prefix
        return b"\n".join(map(unwrap_line, chunk.split(b"\n")))

    def _inner_record(self, line: bytes) -> bytes:
        record = line
        try:
            for key in self.path:
                members = _OBJECT.decode(record)
                if key is SOLE_KEY:
                    (value,) = members.values()
                else:
                    value = members[key]
                record = bytes(value)
            if record.startswith(b'"'):
                return _STRING.decode(record).rstrip("\r\n").replace("\n", " ").encode()
        except (ValueError, KeyError, RecursionError):
            return line
        return record


def _after_prefix(line: bytes) -> bytes:
    """Syslog may hold other programs' lines too, which are no records."""
    start = line.find(b'{"')
    return line[start:] if start >= 0 else b""


def possible_envelopes(records: list[dict[str, Any]]) -> list[Envelope]:
    """The envelopes to try on a sample whose JSON objects are these."""
    if not records:
        return [Envelope()]
    paths = dict.fromkeys(path for record in records for path in _paths_to_records(record, ()))
    return list(map(Envelope, islice(paths, MAX_CANDIDATES)))


def _paths_to_records(record: dict[str, Any], above: KeyPath) -> Iterator[KeyPath]:
    for key, value in record.items():
        path = (*above, SOLE_KEY if len(record) == 1 else key)
        if isinstance(value, dict):
            if len(value) > 2:
                yield path
            if len(path) < MAX_DEPTH:
                yield from _paths_to_records(value, path)
        elif isinstance(value, str) and any(sign in value for sign in ("{", "\t", "]: ")):
            yield path
