"""The agent's database: the spool, the journal, each incident, and small values. A bad disk never stops the agent."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from edgeids_streams.runtime.key_values import KEY_VALUE_SCHEMA, KeyValues
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import Migrations, load_into_memory, open_database

SPOOL_SCHEMA = """
CREATE TABLE spool (
    id INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT, rank INTEGER, channel TEXT, name TEXT, payload BLOB
);
CREATE INDEX spool_order ON spool (destination, rank, id)
"""
_JOURNAL_SCHEMA = "CREATE TABLE journal (number INTEGER PRIMARY KEY, alert_id TEXT UNIQUE, name TEXT, alert BLOB)"

FORMAT = 2
SCHEMA = f"""
{SPOOL_SCHEMA};
{_JOURNAL_SCHEMA};
CREATE TABLE cases (id TEXT UNIQUE, open INTEGER, body BLOB);
CREATE TABLE labels (id TEXT PRIMARY KEY, issued REAL);
{KEY_VALUE_SCHEMA}
"""
MIGRATIONS: Migrations = {2: [_JOURNAL_SCHEMA]}
RETRY_SECONDS = 30

T = TypeVar("T")
_OnConflict = Literal["IGNORE", "REPLACE"]


class Store:
    """Writes gather until `commit`. If the disk fails them, the database moves to memory until it recovers."""

    def __init__(self, path: Path, problems: Problems) -> None:
        self.path = path
        self._problems = problems
        self._pending: list[tuple[str, tuple[Any, ...]]] = []
        self._failed_at: float | None = None
        # Set while memory lacks some of what the file holds. It is then merged into the file, and never replaces it.
        self._merge: _OnConflict | None = None
        self._notes = KeyValues(self.read, self.write)
        try:
            self._database = self._open_file()
        except (sqlite3.Error, OSError) as error:
            self._database = self._read_file_into_memory()
            self._fail(error)

    @property
    def durable(self) -> bool:
        return self._failed_at is None

    def write(self, statement: str, *values: Any) -> None:
        self._pending.append((statement, values))

    def read(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            self._move_to_memory(error)
            return self._database.execute(query, values).fetchall()

    def commit(self) -> None:
        pending, self._pending = self._pending, []
        try:
            self._apply(pending)
        except sqlite3.DatabaseError as error:
            self._move_to_memory(error)
            self._apply(pending)
        if self._failed_at is not None and time.monotonic() - self._failed_at > RETRY_SECONDS:
            self._move_to_disk()

    def note(self, key: str, kind: type[T], default: T) -> T:
        return self._notes.get(key, kind, default)

    def set_note(self, key: str, value: Any) -> None:
        self._notes.set(key, value)

    def close(self) -> None:
        self.commit()
        if not self.durable:
            self._move_to_disk()
        self._database.close()

    def _apply(self, statements: list[tuple[str, tuple[Any, ...]]]) -> None:
        if not statements:
            return
        # A deletion that a power cut undoes only sends a message twice, so it need not wait for the disk.
        only_deletions = all(statement.startswith("DELETE") for statement, _ in statements)
        self._database.execute(f"PRAGMA synchronous = {'NORMAL' if only_deletions else 'FULL'}")
        with self._database:
            for statement, values in statements:
                self._database.execute(statement, values)

    def _open_file(self) -> sqlite3.Connection:
        """A damaged file is set aside, and a new one made."""
        try:
            database = open_database(self.path, SCHEMA, FORMAT, MIGRATIONS)
            database.execute("PRAGMA cache_size = -256")
            if database.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok":
                return database
            database.close()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        aside = self.path.replace(self.path.with_suffix(".damaged"))
        for suffix in ("-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        self._problems.report("damaged_files", f"{self.path} was damaged; it is kept as {aside.name}")
        return open_database(self.path, SCHEMA, FORMAT, MIGRATIONS)

    def _read_file_into_memory(self) -> sqlite3.Connection:
        with suppress(sqlite3.Error, OSError):
            return load_into_memory(self.path, SCHEMA, FORMAT, MIGRATIONS)
        self._merge = "IGNORE"  # What the agent works out with none of its state must not replace that state.
        return self._new_memory()

    def _new_memory(self) -> sqlite3.Connection:
        memory = open_database(":memory:", SCHEMA, FORMAT)
        with memory:  # New messages get ids beyond any in the file, so that a merge keeps both.
            memory.execute("INSERT INTO sqlite_sequence VALUES ('spool', ?)", [time.time_ns() // 1000])
        return memory

    def _fail(self, error: Exception) -> None:
        self._failed_at = time.monotonic()
        self._problems.report("disk_errors", f"cannot write {self.path}: {error}; alerts wait in memory")

    def _move_to_memory(self, error: Exception) -> None:
        memory = self._new_memory()
        for table in _tables(memory):
            try:
                _copy_rows(table, self._database, memory, "IGNORE")
            except sqlite3.DatabaseError as unreadable:
                self._merge = self._merge or "REPLACE"
                self._problems.report("damaged_files", f"cannot read all of {table} in {self.path}: {unreadable}")
        memory.commit()
        self._database.close()
        self._database = memory
        self._fail(error)

    def _move_to_disk(self) -> None:
        try:
            disk = self._open_file()
            if self._merge:
                with disk:
                    for table in _tables(self._database):
                        _copy_rows(table, self._database, disk, self._merge)
            else:
                self._database.backup(disk)
        except (sqlite3.Error, OSError) as error:
            self._fail(error)
            return
        self._database = disk
        self._failed_at = None
        self._merge = None
        log.info("%s can be written again", self.path)


def _tables(database: sqlite3.Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return [name for (name,) in database.execute(query)]


def _copy_rows(table: str, source: sqlite3.Connection, target: sqlite3.Connection, on_conflict: _OnConflict) -> None:
    for row in source.execute(f"SELECT * FROM {table}"):
        target.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({','.join('?' * len(row))})", row)
