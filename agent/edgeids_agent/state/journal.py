"""The latest alert of each recent incident, numbered, so that the trainer can ask for what it did not get."""

import os
import zlib

from edgeids_agent.state.database import Store
from edgeids_agent.state.spool import BROKER, Spool
from edgeids_streams.protocol import resending
from edgeids_streams.protocol.messages import JournalStatus, ResendAnswer
from edgeids_streams.protocol.resending import ResendRequest, Sequence
from edgeids_streams.protocol.topics import ALERTS
from edgeids_streams.runtime.problems import Problems

MAX_INCIDENTS = 20_000  # More than the default spool holds.
TRIM_EVERY = 500  # Alerts.


class Journal:
    def __init__(self, store: Store, spool: Spool, problems: Problems) -> None:
        self._store = store
        self._spool = spool
        self._problems = problems
        self._latest = store.note("journal", Sequence, Sequence(os.urandom(8).hex(), 0))
        self._sent: int | None = None
        self._answer: ResendAnswer | None = None

    def send(self, alert_id: str, name: str, alert: bytes) -> None:
        """Spools an alert for the broker. It is numbered in the same commit."""
        self._latest = self._latest._replace(number=self._latest.number + 1)
        number = self._latest.number
        self._store.write("REPLACE INTO journal VALUES (?, ?, ?, ?)", number, alert_id, name, zlib.compress(alert, 1))
        self._store.set_note("journal", self._latest)
        self._spool.add(BROKER, ALERTS, name, resending.numbered(alert, self._latest))
        if number % TRIM_EVERY == 0:
            newest_dropped = "SELECT number FROM journal ORDER BY number DESC LIMIT 1 OFFSET ?"
            self._store.write(f"DELETE FROM journal WHERE number <= ({newest_dropped})", MAX_INCIDENTS)

    def status(self) -> JournalStatus | None:
        """Call after a commit. None until the alerts that were spooled before this start have left."""
        if self._sent != self._latest.number and not self._spool.owes_broker_alerts:
            self._sent = self._latest.number
        if self._sent is None:
            return None
        return JournalStatus(id=self._latest.journal, sent=self._sent, answer=self._answer)

    def answer(self, payload: bytes) -> None:
        try:
            request = resending.decode_request(payload)
        except ValueError as error:
            self._problems.report("refused_labels", f"a request to send alerts again was refused: {error}")
            return
        if request.journal != self._latest.journal:
            return
        self._store.commit()  # An alert that is not yet written may have replaced one that is asked for.
        self._report_forgotten(request)
        rows = self._requested_rows(request)
        through = rows[-1][0] if len(rows) == request.limit else max(last for _, last in request.resend)
        for _, alert_id, name, compressed in rows:
            self.send(alert_id, name, zlib.decompress(compressed))
        self._answer = ResendAnswer(request=request.id, through=through, resent=len(rows))
        if rows:
            self._problems.report("resent_alerts", "the trainer did not get some alerts; sending them again", len(rows))

    def _requested_rows(self, request: ResendRequest) -> list[tuple[int, str, str, bytes]]:
        rows: list[tuple[int, str, str, bytes]] = []
        query = "SELECT * FROM journal WHERE number BETWEEN ? AND ? ORDER BY number LIMIT ?"
        for first, last in sorted(request.resend):
            rows += self._store.read(query, first, last, request.limit - len(rows))
        return rows

    def _report_forgotten(self, request: ResendRequest) -> None:
        oldest = self._store.read("SELECT min(number) FROM journal")[0][0] or 0
        if min(request.resend)[0] < oldest and self._store.read("SELECT count(*) FROM journal")[0][0] >= MAX_INCIDENTS:
            message = f"the trainer lacks alerts from before the last {MAX_INCIDENTS:,} incidents, which are not kept"
            self._problems.report("dropped_history", message)
