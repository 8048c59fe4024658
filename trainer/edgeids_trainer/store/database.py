"""The trainer's database. The service, the console, the commands and the retraining job all open it."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.key_values import KeyValues
from edgeids_streams.runtime.storage import open_database
from edgeids_trainer.store.schema import FORMAT, MIGRATIONS, SCHEMA


class Store:
    """One thread's connection. Use `with store:` for a transaction."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder
        path = folder / "trainer.db"
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not path.exists():
            raise UserError(f"{folder} is no trainer's state folder; give the trainer's own --state-dir")
        try:
            self._database = open_database(path, SCHEMA, FORMAT, MIGRATIONS)
        except sqlite3.DatabaseError as error:
            raise UserError(f"cannot open {path}: {error}; if it is damaged, restore it from a backup") from None
        self._database.isolation_level = None
        self._database.row_factory = sqlite3.Row
        self._depth = 0
        self._notes = KeyValues(self._fetch, self.run)

    def __enter__(self) -> "Store":
        self._database.execute("SAVEPOINT inner" if self._depth else "BEGIN IMMEDIATE")
        self._depth += 1
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._depth -= 1
        if not self._database.in_transaction:  # SQLite rolls back by itself when the disk is full.
            return
        if self._depth:
            if failure:
                self._database.execute("ROLLBACK TO inner")
            self._database.execute("RELEASE inner")
        else:
            self._database.execute("ROLLBACK" if failure else "COMMIT")

    @property
    def in_transaction(self) -> bool:
        return self._database.in_transaction

    def run(self, statement: str, *values: Any) -> int:
        """Gives the number of rows changed."""
        return self._database.execute(statement, values).rowcount

    def _fetch(self, query: str, *values: Any) -> list[sqlite3.Row]:
        return self._database.execute(query, values).fetchall()

    def rows(self, query: str, *values: Any) -> list[dict[str, Any]]:
        return list(map(dict, self._fetch(query, *values)))

    def row(self, query: str, *values: Any) -> dict[str, Any] | None:
        return next(iter(self.rows(query, *values)), None)

    def value(self, query: str, *values: Any) -> Any:
        found = self._fetch(query, *values)
        return found[0][0] if found else None

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self._fetch(query, *values)]

    def insert(self, table: str, how: str = "INSERT", /, **columns: Any) -> int:
        return self.run(
            f"{how} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})",
            *columns.values(),
        )

    def update(self, table: str, key: str, value: Any, /, **columns: Any) -> int:
        """Sets these columns in the rows whose `key` column has this value."""
        assignments = ", ".join(f"{name} = ?" for name in columns)
        return self.run(f"UPDATE {table} SET {assignments} WHERE {key} = ?", *columns.values(), value)

    def note(self, key: str, default: Any = None) -> Any:
        return self._notes.get(key, object, default)

    def set_note(self, key: str, value: Any) -> None:
        self._notes.set(key, value)

    @property
    def group(self) -> str:
        return str(self.note("group", "default"))

    def prune(self, table: str, rows: int, days: float) -> None:
        """Keeps a table to so many of its latest rows, and gives the space back."""
        edge = self.value(f"SELECT received FROM {table} ORDER BY received DESC LIMIT 1 OFFSET ?", rows)
        if self.run(f"DELETE FROM {table} WHERE received <= ?", max(edge or 0, time.time() - days * 86400)):
            self.release_space()

    def release_space(self) -> None:
        self._database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE);")

    def close(self) -> None:
        self._database.close()
