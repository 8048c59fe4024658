"""Lets a spool keep its messages in the trainer's database, in the same transaction as the incidents they report."""

from typing import Any

from edgeids_trainer.store.database import Store


class SpoolTable:
    """Outside a transaction, writes gather until `commit`. While that fails, the spool sends no more."""

    durable = True

    def __init__(self, store: Store) -> None:
        self.path = store.folder / "trainer.db"
        self._store = store
        self._pending: list[tuple[str, tuple[Any, ...]]] = []

    def read(self, query: str, *values: Any) -> list[Any]:
        return [tuple(row.values()) for row in self._store.rows(query, *values)]

    def write(self, statement: str, *values: Any) -> None:
        if self._store.in_transaction:
            self._store.run(statement, *values)
        else:
            self._pending.append((statement, values))

    def commit(self) -> None:
        if not self._pending:
            return
        with self._store:
            for statement, values in self._pending:
                self._store.run(statement, *values)
        self._pending.clear()
