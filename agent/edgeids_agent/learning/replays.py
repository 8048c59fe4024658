"""Remembers which labels and commands were carried out, so that none is carried out twice."""

from edgeids_agent.state.database import Store

MAX_REMEMBERED = 10_000


class ReplayGuard:
    """Ids are kept for the latest messages, and anything older than those counts as seen, so no clock is needed."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def has_seen(self, message_id: str, issued: float) -> bool:
        oldest = self._oldest_remembered()
        if oldest is not None and issued <= oldest:
            return True
        return bool(self._store.read("SELECT 1 FROM labels WHERE id = ?", message_id))

    def remember(self, message_id: str, issued: float) -> None:
        if (oldest := self._oldest_remembered()) is not None:
            self._store.write("DELETE FROM labels WHERE issued < ?", oldest)
        self._store.write("INSERT OR IGNORE INTO labels VALUES (?, ?)", message_id, issued)

    def _oldest_remembered(self) -> float | None:
        """None until the table is full."""
        self._store.commit()
        rows = self._store.read("SELECT issued FROM labels ORDER BY issued DESC LIMIT 1 OFFSET ?", MAX_REMEMBERED - 1)
        return rows[0][0] if rows else None
