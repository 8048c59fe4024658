"""The responder's blocks on the disk, shared with the commands that list, lift and pause them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from edgeids_agent.responders.blocks import Block
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.key_values import KEY_VALUE_SCHEMA, KeyValues
from edgeids_streams.runtime.storage import open_database

FORMAT = 2
_INDEXES = "CREATE INDEX blocks_by_end ON blocks (until); CREATE INDEX blocks_by_source ON blocks (source)"
SCHEMA = f"CREATE TABLE blocks (until REAL, body BLOB, source TEXT); {_INDEXES}; {KEY_VALUE_SCHEMA}"
MIGRATIONS = {
    2: [
        "ALTER TABLE blocks ADD COLUMN source TEXT",
        "UPDATE blocks SET source = json_extract(CAST(body AS TEXT), '$.match.src')",
        _INDEXES,
        "UPDATE notes SET value = iif(value = '', 'false', 'true') WHERE key = 'paused'",
        "UPDATE notes SET value = json_quote(value) WHERE key = 'enforcer'",
    ]
}
REMEMBERED_SECONDS = 86_400  # For so long after its end, a block makes the host's next one longer.


class Ledger:
    def __init__(self, folder: Path, create: bool = False) -> None:
        if not create and not (folder / "blocks.db").exists():
            raise UserError(f"{folder} is no responder's state folder; give the responder's own --state-dir")
        self._database = open_database(folder / "blocks.db", SCHEMA, FORMAT, MIGRATIONS)
        self._values = KeyValues(self._read, self._write)

    def _read(self, query: str, *values: Any) -> list[Any]:
        return self._database.execute(query, values).fetchall()

    def _write(self, statement: str, *values: Any) -> None:
        with self._database:
            self._database.execute(statement, values)

    def _blocks(self, condition: str, *values: Any) -> dict[int, Block]:
        rows = self._read(f"SELECT rowid, body FROM blocks WHERE {condition}", *values)
        return {row: msgspec.json.decode(body, type=Block) for row, body in sorted(rows)}

    def active(self) -> list[Block]:
        return list(self._blocks("until > ?", time.time()).values())

    def relevant_to(self, source: str) -> list[Block]:
        """What the policy weighs a new block against: the host's own, and all of the last minute."""
        return list(self._blocks("source = ? OR until > ?", source, time.time() - 60).values())

    def stamp(self) -> tuple[int, int]:
        """Changes whenever any process writes."""
        return self._read("PRAGMA data_version")[0][0], self._database.total_changes

    def add(self, block: Block) -> None:
        body = msgspec.json.encode(block)
        with self._database:
            self._database.execute("DELETE FROM blocks WHERE until < ?", [time.time() - REMEMBERED_SECONDS])
            self._database.execute("INSERT INTO blocks VALUES (?, ?, ?)", [block.until, body, block.match.src])

    def clear(self) -> None:
        self._write("DELETE FROM blocks")

    def change(self, changed: Callable[[Block], Block | None]) -> list[Block]:
        """Replaces the active blocks for which `changed` gives another. One transaction, so no lift is undone."""
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            blocks = self._blocks("until > ?", time.time())
            replacements = {row: new for row, block in blocks.items() if (new := changed(block))}
            self._database.executemany(
                "UPDATE blocks SET until = ?, body = ? WHERE rowid = ?",
                [(block.until, msgspec.json.encode(block), row) for row, block in replacements.items()],
            )
        return list(replacements.values())

    def lift(self, matches: Callable[[Block], object]) -> list[Block]:
        """Later updates of their alerts will not block again."""
        now = time.time()
        return self.change(
            lambda block: msgspec.structs.replace(block, until=now, lifted=True) if matches(block) else None
        )

    @property
    def enforcer(self) -> str:
        """The kind of enforcer that the blocks are for. It is empty if they are only logged."""
        return self._values.get("enforcer", str, "")

    @enforcer.setter
    def enforcer(self, kind: str) -> None:
        self._values.set("enforcer", kind)

    @property
    def paused(self) -> bool:
        return self._values.get("paused", bool, False)

    @paused.setter
    def paused(self, paused: bool) -> None:
        self._values.set("paused", paused)

    @property
    def verified(self) -> dict[str, str]:
        """For each block's match at the responder's last inspection: why it was not in force, or empty if it was."""
        return self._values.get("verified", dict[str, str], {})

    @verified.setter
    def verified(self, causes: dict[str, str]) -> None:
        if causes != self.verified:
            self._values.set("verified", causes)
