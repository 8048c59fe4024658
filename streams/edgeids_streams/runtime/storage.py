"""Files and databases that survive a crash at any moment."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from edgeids_streams.runtime.errors import UserError


@contextmanager
def replacing(path: Path, mode: int = 0o644) -> Iterator[IO[bytes]]:
    """A file that takes the path's place once it is whole and on the disk."""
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


def open_database(path: Path | str, schema: str, version: int) -> sqlite3.Connection:
    """A commit is on the disk when it returns, and freed pages can be given back."""
    database = sqlite3.connect(path, timeout=30, check_same_thread=False)
    try:
        found = database.execute("PRAGMA user_version").fetchone()[0]
        if found > version:
            raise UserError(f"{path} has format {found}, and this release reads {version}; upgrade edgeids")
        if not found:
            database.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;")
            database.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT;")
        database.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304;")
    except BaseException:
        database.close()
        raise
    return database
