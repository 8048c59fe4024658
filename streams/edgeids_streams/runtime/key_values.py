"""The table of small JSON values that the agent's, the trainer's and the responder's databases each have."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

KEY_VALUE_SCHEMA = "CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB)"

T = TypeVar("T")


class KeyValues:
    """`read` and `write` take a statement and its values. They are the database owner's, as are the transactions."""

    def __init__(self, read: Callable[..., Sequence[Any]], write: Callable[..., object]) -> None:
        self._read = read
        self._write = write

    def get(self, key: str, kind: type[T], default: T) -> T:
        rows = self._read("SELECT value FROM notes WHERE key = ?", key)
        return msgspec.json.decode(rows[0][0], type=kind) if rows else default

    def set(self, key: str, value: object) -> None:
        self._write("REPLACE INTO notes VALUES (?, ?)", key, msgspec.json.encode(value))
