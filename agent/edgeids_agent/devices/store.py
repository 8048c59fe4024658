"""`devices.db`: the profiles, and the requests that `edgeids devices` leaves for a running agent."""

import fcntl
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from edgeids_agent.devices import records
from edgeids_agent.devices.records import DeviceRecord, SiteRecord
from edgeids_agent.devices.site import Devices, Site
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.runtime.storage import open_database

FILE = "devices.db"
FORMAT = 1
PAGE_BYTES = 512  # A commit writes whole pages, and most commits change only a profile or two, of about 1 KB each.
MAX_LOG_BYTES = 3 << 20  # SQLite then copies its write-ahead log into the file.
SCHEMA = """
CREATE TABLE sites (gateway TEXT PRIMARY KEY, body BLOB);
CREATE TABLE devices (id INTEGER PRIMARY KEY, gateway TEXT, body BLOB);
CREATE TABLE requests (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB, answer BLOB)
"""


class DeviceStore:
    """Only the process that holds the lock writes profiles. Any other may leave a request for it."""

    def __init__(self, folder: Path) -> None:
        self._database = open_database(folder / FILE, SCHEMA, FORMAT, page_bytes=PAGE_BYTES)
        self._database.execute(f"PRAGMA wal_autocheckpoint = {MAX_LOG_BYTES // PAGE_BYTES}")
        self._database.execute("PRAGMA cache_size = -128")
        self._lock = (folder / "devices.lock").open("a")
        self._ids: dict[tuple[str, int], int] = {}  # By gateway and the device's row.

    def lock(self, wait: bool) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        self._database.close()
        self._lock.close()

    def site_records(self) -> dict[str, SiteRecord]:
        rows = self._database.execute("SELECT gateway, body FROM sites")
        return {gateway: msgspec.msgpack.decode(body, type=SiteRecord) for gateway, body in rows}

    def load(self, devices: Devices, problems: Problems) -> None:
        sites = self.site_records()
        for gateway, record in sites.items():
            records.restore_site(devices.site(gateway), record)
        for number, gateway, body in self._database.execute("SELECT id, gateway, body FROM devices ORDER BY id"):
            try:
                stored = msgspec.msgpack.decode(zlib.decompress(body), type=DeviceRecord)
            except (zlib.error, msgspec.DecodeError) as error:
                problems.report("damaged_files", f"a profile in {FILE} is damaged ({error}); its device learns again")
                continue
            if device := records.restore_device(devices.site(gateway), stored, sites[gateway]):
                self._ids[gateway, device.row] = number

    def save(self, devices: Devices, everything: bool) -> None:
        """Writes the devices that have changed in an important way, or with `everything` in any way."""
        ids = dict(self._ids)
        with self._database:
            for gateway, site in devices.sites.items():
                self._save_site(gateway, site, everything, ids)
        self._ids = ids
        for site in devices.sites.values():
            site.directory.table.unsaved[slice(None) if everything else list(site.directory.urgent)] = False
            site.directory.urgent.clear()

    def _save_site(self, gateway: str, site: Site, everything: bool, ids: dict[tuple[str, int], int]) -> None:
        directory = site.directory
        rows = directory.urgent | set(np.flatnonzero(directory.table.unsaved).tolist() if everything else ())
        if not rows:
            return
        # A clock that was ahead of most devices' records would make them look silent after a crash.
        statement = f"INSERT OR {'REPLACE' if everything else 'IGNORE'} INTO sites VALUES (?, ?)"
        self._database.execute(statement, (gateway, msgspec.msgpack.encode(records.site_record(site))))
        for row in sorted(rows):
            if device := directory.by_row.get(row):
                body = zlib.compress(msgspec.msgpack.encode(records.device_record(site, device)))
                values = (ids.get((gateway, row)), gateway, body)
                ids[gateway, row] = (
                    self._database.execute("REPLACE INTO devices VALUES (?, ?, ?)", values).lastrowid or 0
                )
            elif (gateway, row) in ids:
                self._database.execute("DELETE FROM devices WHERE id = ?", (ids.pop((gateway, row)),))

    def add_request(self, body: bytes) -> int:
        with self._database:
            return self._database.execute("INSERT INTO requests (body) VALUES (?)", (body,)).lastrowid or 0

    def waiting_requests(self) -> Iterator[tuple[int, bytes]]:
        yield from self._database.execute("SELECT id, body FROM requests WHERE answer IS NULL").fetchall()

    def answer(self, request_id: int, answer: bytes) -> None:
        with self._database:
            self._database.execute("UPDATE requests SET answer = ? WHERE id = ?", (answer, request_id))

    def answer_to(self, request_id: int) -> bytes | None:
        found = self._database.execute("SELECT answer FROM requests WHERE id = ?", (request_id,)).fetchall()
        return found[0][0] if found else None

    def remove_request(self, request_id: int) -> None:
        with self._database:
            self._database.execute("DELETE FROM requests WHERE id = ?", (request_id,))


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(error, msgspec.DecodeError)
