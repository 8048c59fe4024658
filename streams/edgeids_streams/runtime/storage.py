"""Files and databases that survive a crash at any moment."""

import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO

from edgeids_streams.runtime.errors import UserError

LOCK_TIMEOUT_SECONDS = 30
PRIVATE = 0o600

# An SQL script, or a function that is given the connection. Neither may begin, commit or roll back a transaction.
MigrationStep = str | Callable[[sqlite3.Connection], object]
# For each format after the first, the steps that make it from the format before it.
Migrations = Mapping[int, Sequence[MigrationStep]]


@contextmanager
def replacing(path: Path, mode: int = 0o644) -> Iterator[IO[bytes]]:
    """Yields a temporary file, which replaces `path` once it is complete and synced to the disk."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    with replacing(path, mode) as file:
        file.write(data)


def claim(folder: Path, role: str) -> IO[str]:
    """Makes a private state folder, and locks it for as long as the returned file is open."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / f"{role}.lock").open("a")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"another {role} is using {folder}; give this one its own --state-dir") from None
    except OSError as error:
        raise UserError(f"cannot use the state folder {folder}: {error.strerror}") from None
    return lock


def open_database(
    path: Path | str, schema: str, version: int, migrations: Migrations | None = None, page_bytes: int = 4096
) -> sqlite3.Connection:
    """Opens a database in format `version`. A new file gets `schema`, and an older one is migrated.

    Only its owner can read it. A commit is on the disk when it returns, and freed pages can be given back.
    """
    if isinstance(path, Path):
        _make_private(path)
    database = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, check_same_thread=False)
    try:
        database.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304;")
        database.execute("PRAGMA secure_delete = FAST")  # Debian's default would write each freed page again.
        found = _format_of(database)
        if found == 0:
            database.execute(f"PRAGMA page_size = {page_bytes}")
            database.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;")
        if found != version:
            _bring_up_to_date(database, Path(path), schema, version, migrations or {})
    except BaseException:
        database.close()
        raise
    return database


def load_into_memory(path: Path, schema: str, version: int, migrations: Migrations) -> sqlite3.Connection:
    """A copy of a database whose disk is full or read-only, in format `version`."""
    # An exclusive lock spares SQLite the shared-memory file that it cannot make. With no log, it need make nothing.
    log = Path(f"{path}-wal")
    mode = "mode=rw" if log.exists() and log.stat().st_size else "immutable=1"
    memory = sqlite3.connect(":memory:", check_same_thread=False)
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as original:
        original.execute("PRAGMA locking_mode = EXCLUSIVE")
        if _format_of(original):
            original.backup(memory)
    _bring_up_to_date(memory, path, schema, version, migrations, keep_copy=False)
    return memory


def _make_private(path: Path) -> None:
    """SQLite gives the files that it makes beside a database the database's own mode."""
    with suppress(OSError):
        path.touch(PRIVATE, exist_ok=False)  # Closing an existing file would release this process's locks on it.
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            file = Path(f"{path}{suffix}")
            if file.stat().st_mode & 0o777 & ~PRIVATE:
                file.chmod(PRIVATE)


def _format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _bring_up_to_date(
    database: sqlite3.Connection, path: Path, schema: str, version: int, migrations: Migrations, keep_copy: bool = True
) -> None:
    """Creates or migrates the tables in one transaction."""
    database.execute("BEGIN IMMEDIATE")
    found = _format_of(database)  # Another process may have done the work while this one waited for the lock.
    if found > version:
        raise UserError(f"{path} has format {found}, and this release reads {version}; upgrade edgeids")
    backup = None
    steps: list[MigrationStep] = []
    if found == 0:
        steps.append(schema)
    elif found < version:
        for target in range(found + 1, version + 1):
            if target not in migrations:
                raise UserError(f"{path} has format {found}, and this release cannot migrate it to {target}")
            steps += migrations[target]
        if keep_copy:
            backup = _back_up(path, found)
    _run_steps(database, steps)
    database.execute(f"PRAGMA user_version = {version}")
    database.commit()
    if backup:
        backup.unlink(missing_ok=True)


def _back_up(path: Path, version: int) -> Path:
    """Copies the database, with whatever is still in its write-ahead log, to NAME.format-VERSION."""
    backup = path.with_name(f"{path.name}.format-{version}")
    backup.unlink(missing_ok=True)
    backup.touch(PRIVATE)
    try:
        with closing(sqlite3.connect(path)) as original, closing(sqlite3.connect(backup)) as copy:
            original.backup(copy)
    except BaseException:
        backup.unlink()
        raise
    return backup


def _run_steps(database: sqlite3.Connection, steps: Sequence[MigrationStep]) -> None:
    def refuse_transactions(action: int, *_: object) -> int:
        return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK

    # A step that committed, as `executescript` does, could leave the file half migrated.
    database.set_authorizer(refuse_transactions)
    try:
        for step in steps:
            if isinstance(step, str):
                run_script(database, step)
            else:
                step(database)
    finally:
        database.set_authorizer(None)


def run_script(database: sqlite3.Connection, script: str) -> None:
    """Runs several statements inside the current transaction, which `executescript` would commit."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            database.execute(statement)
            statement = ""
    if statement:
        database.execute(statement)
