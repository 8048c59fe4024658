"""The agent's database: the spool, each incident, and small settings. A bad disk never stops the agent."""

import sqlite3
import time
from pathlib import Path
from typing import Any, TypeVar

from edgeids_streams.runtime.key_values import KEY_VALUE_SCHEMA, KeyValues
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import Migrations, open_database

FORMAT = 1
SCHEMA = f"""
CREATE TABLE spool (
    id INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT, rank INTEGER, channel TEXT, name TEXT, payload BLOB
);
CREATE INDEX spool_order ON spool (destination, rank, id);
CREATE TABLE cases (id TEXT UNIQUE, open INTEGER, body BLOB);
CREATE TABLE labels (id TEXT PRIMARY KEY, issued REAL);
{KEY_VALUE_SCHEMA}
"""
MIGRATIONS: Migrations = {}
RETRY_SECONDS = 30

T = TypeVar("T")


class Store:
    """Writes gather until `commit`. If the disk fails them, the database moves to memory until it recovers."""

    def __init__(self, path: Path, problems: Problems) -> None:
        self._path, self._problems = path, problems
        self._pending: list[tuple[str, tuple[Any, ...]]] = []
        self._failed_at: float | None = None
        self._notes = KeyValues(self.read, self.write)
        try:
            self._database = self._open_whole()
        except (sqlite3.Error, OSError) as error:
            self._database = open_database(":memory:", SCHEMA, FORMAT)
            self._fail(error)

    @property
    def durable(self) -> bool:
        return self._failed_at is None

    def _open_whole(self) -> sqlite3.Connection:
        try:
            database = open_database(self._path, SCHEMA, FORMAT, MIGRATIONS)
            database.execute("PRAGMA cache_size = -256")
            if database.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok":
                return database
            database.close()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        aside = self._path.replace(self._path.with_suffix(".damaged"))
        for suffix in ("-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._problems.report("damaged_files", f"{self._path} was damaged; it is kept as {aside.name}")
        return open_database(self._path, SCHEMA, FORMAT, MIGRATIONS)

    def write(self, statement: str, *values: Any) -> None:
        self._pending.append((statement, values))

    def read(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            self._to_memory(error)
            return self._database.execute(query, values).fetchall()

    def commit(self) -> None:
        pending, self._pending = self._pending, []
        try:
            self._apply(pending)
        except sqlite3.DatabaseError as error:
            self._to_memory(error)
            self._apply(pending)
        if self._failed_at is not None and time.monotonic() - self._failed_at > RETRY_SECONDS:
            self._to_disk()

    def _apply(self, statements: list[tuple[str, tuple[Any, ...]]]) -> None:
        if not statements:
            return
        # A deletion that a power cut undoes only sends a message twice, so it need not wait for the disk.
        urgent = not all(statement.startswith("DELETE") for statement, _ in statements)
        self._database.execute(f"PRAGMA synchronous = {'FULL' if urgent else 'NORMAL'}")
        with self._database:
            for statement, values in statements:
                self._database.execute(statement, values)

    def _fail(self, error: Exception) -> None:
        self._failed_at = time.monotonic()
        self._problems.report("disk_errors", f"cannot write {self._path}: {error}; alerts wait in memory")

    def _to_memory(self, error: Exception) -> None:
        memory = open_database(":memory:", SCHEMA, FORMAT)
        tables = memory.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        for (table,) in tables.fetchall():
            try:
                for row in self._database.execute(f"SELECT * FROM {table}"):
                    memory.execute(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})", row)
            except sqlite3.DatabaseError as lost:
                self._problems.report("damaged_files", f"some of the {table} in {self._path} is lost: {lost}")
        memory.commit()
        self._database.close()
        self._database = memory
        self._fail(error)

    def _to_disk(self) -> None:
        try:
            disk = self._open_whole()
            self._database.backup(disk)
        except (sqlite3.Error, OSError) as error:
            self._fail(error)
        else:
            self._database, self._failed_at = disk, None
            log.info("%s can be written again", self._path)

    def note(self, key: str, kind: type[T], default: T) -> T:
        return self._notes.get(key, kind, default)

    def set_note(self, key: str, value: Any) -> None:
        self._notes.set(key, value)

    def close(self) -> None:
        self.commit()
        if not self.durable:
            self._to_disk()
        self._database.close()
