"""The responder's blocks on the disk, shared with the commands that list, lift and pause them."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from edgeids_agent.responders.policy import Block
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.storage import open_database

FORMAT = 1
SCHEMA = "CREATE TABLE blocks (until REAL, body BLOB); CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT)"
REMEMBERED_SECONDS = 3600


class Ledger:
    def __init__(self, folder: Path, create: bool = False) -> None:
        if not create and not (folder / "blocks.db").exists():
            raise UserError(f"{folder} is no responder's state folder; give the responder's own --state-dir")
        self._database = open_database(folder / "blocks.db", SCHEMA, FORMAT)

    def _rows(self) -> dict[int, Block]:
        return {
            row: msgspec.json.decode(body, type=Block)
            for row, body in self._database.execute("SELECT rowid, body FROM blocks")
        }

    def blocks(self) -> list[Block]:
        """With those that have ended lately."""
        return list(self._rows().values())

    def active(self) -> list[Block]:
        return [block for block in self.blocks() if block.until > time.time()]

    def stamp(self) -> tuple[int, int]:
        """Changes whenever any process writes."""
        return self._database.execute("PRAGMA data_version").fetchone()[0], self._database.total_changes

    def add(self, block: Block) -> None:
        with self._database:
            self._database.execute("DELETE FROM blocks WHERE until < ?", [time.time() - REMEMBERED_SECONDS])
            self._database.execute("INSERT INTO blocks VALUES (?, ?)", [block.until, msgspec.json.encode(block)])

    def clear(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM blocks")

    def lift(self, test: Callable[[Block], object]) -> list[Block]:
        """Later updates of their alerts will not block again."""
        now = time.time()
        found = {row: block for row, block in self._rows().items() if block.until > now and test(block)}
        with self._database:
            for row, block in found.items():
                ended = msgspec.structs.replace(block, until=now, lifted=True)
                self._database.execute(
                    "UPDATE blocks SET until = ?, body = ? WHERE rowid = ?",
                    [now, msgspec.json.encode(ended), row],
                )
        return list(found.values())

    def __getitem__(self, key: str) -> str:
        found = self._database.execute("SELECT value FROM notes WHERE key = ?", [key]).fetchall()
        return str(found[0][0]) if found else ""

    def __setitem__(self, key: str, value: str) -> None:
        with self._database:
            self._database.execute("REPLACE INTO notes VALUES (?, ?)", [key, value])
