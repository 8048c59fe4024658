"""Notices which of an agent's numbered alerts never came, and asks for them until they do.

A broker acknowledges a message that nobody is subscribed to, that its ACL drops, or that it then loses in a crash.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from cachetools import LRUCache

from edgeids_agent.telemetry.health import Subject
from edgeids_streams.protocol import resending
from edgeids_streams.protocol.messages import JournalStatus, Status
from edgeids_streams.protocol.resending import ResendRequest
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.fleet import number_ranges
from edgeids_trainer.store import journals
from edgeids_trainer.store.agents import MAX_AGENTS
from edgeids_trainer.store.database import Store

GRACE_SECONDS = 2  # Alerts and statuses travel on different topics, so a status may come first.
ANSWER_SECONDS = 5
MAX_WAIT_SECONDS = 15
STALLED_LIMIT = 10  # While nothing gets through, each request asks for only so many alerts.
STALLED_ROUNDS = 3  # After so many answers whose alerts never came, the operator is told.


@dataclass
class _Gap:
    """The state of asking one agent."""

    agent: str
    first_missing: int = 0
    due: float = 0
    may_ask: bool = False  # Once for each status, so that requests do not pile up for an agent that is away.
    request: ResendRequest | None = None  # The one that is not yet answered.
    awaits_alerts: bool = False  # Whether the agent has sent some again, and none has come since it was asked.
    alert_came: bool = False
    stalled_rounds: int = 0


class MissedAlerts:
    def __init__(self, store: Store, problems: Problems, clock: Callable[[], float] = time.monotonic) -> None:
        self._store = store
        self._problems = problems
        self._clock = clock
        self._gaps: LRUCache[str, _Gap] = LRUCache(MAX_AGENTS)

    def take_alert(self, body: bytes) -> None:
        sequence = resending.sequence_of(body)
        if sequence is None:
            return
        progress = journals.progress(self._store, sequence.journal)
        progress.numbers = number_ranges.union(progress.numbers, [(sequence.number, sequence.number)])
        journals.save(self._store, sequence.journal, progress)
        if gap := self._gaps.get(sequence.journal):
            gap.alert_came = True

    def take_status(self, agent: str, status: Status) -> None:
        journal = status.journal
        if journal is None:
            return
        before = journals.progress(self._store, journal.id)
        progress = journals.Progress(before.numbers, journal.sent)
        if journal.sent < before.sent:  # The agent went back to an older state, and will use numbers again.
            progress.numbers = number_ranges.up_to(progress.numbers, journal.sent)
        gap = self._gaps.get(journal.id) or _Gap(agent)
        progress.numbers = number_ranges.union(progress.numbers, self._answered(gap, journal))
        if progress != before:
            journals.save(self._store, journal.id, progress)
        gap.may_ask = status.state == "online"
        if number_ranges.gaps(progress.numbers, journal.sent):
            self._gaps[journal.id] = gap

    def requests(self) -> list[tuple[str, ResendRequest]]:
        """Those to send now, each with its agent."""
        requests = []
        now = self._clock()
        for journal_id, gap in list(self._gaps.items()):
            if now < gap.due:
                continue
            progress = journals.progress(self._store, journal_id)
            missing = number_ranges.gaps(progress.numbers, progress.sent)
            if not missing and (gap.alert_came or not gap.awaits_alerts):
                del self._gaps[journal_id]
            elif not missing:  # The agent's next status will say whether what it sent again should have come.
                gap.due = now + GRACE_SECONDS
            elif missing[0][0] != gap.first_missing:
                gap.first_missing = missing[0][0]
                gap.due = now + GRACE_SECONDS
            elif gap.may_ask:
                requests.append((gap.agent, self._ask(journal_id, gap, missing)))
        return requests

    def faults(self) -> dict[Subject, str]:
        return {
            (gap.agent, "its alerts"): "the agent's alerts do not reach the trainer; check the broker's ACL"
            for gap in self._gaps.values()
            if gap.stalled_rounds >= STALLED_ROUNDS
        }

    def _ask(self, journal_id: str, gap: _Gap, missing: number_ranges.Ranges) -> ResendRequest:
        if gap.alert_came:
            gap.stalled_rounds = 0
        elif gap.awaits_alerts:
            gap.stalled_rounds += 1
        gap.may_ask = False
        gap.awaits_alerts = False
        gap.alert_came = False
        gap.request = ResendRequest(
            resend=missing[: resending.MAX_RANGES],
            id=secrets.token_hex(8),
            journal=journal_id,
            limit=STALLED_LIMIT if gap.stalled_rounds else resending.MAX_RESENT,
        )
        gap.due = self._clock() + min(ANSWER_SECONDS * (gap.stalled_rounds + 1), MAX_WAIT_SECONDS)
        return gap.request

    def _answered(self, gap: _Gap, journal: JournalStatus) -> number_ranges.Ranges:
        """The numbers that the status's answer settles."""
        answer = journal.answer
        if answer is None or gap.request is None or answer.request != gap.request.id:
            return []
        settled = number_ranges.up_to(gap.request.resend, answer.through)
        gap.request = None
        gap.awaits_alerts = answer.resent > 0
        if not gap.stalled_rounds:
            gap.due = self._clock()
        if answer.resent:
            message = f"the broker lost alerts from {gap.agent}, which is sending them again"
            self._problems.report("missed_alerts", message, answer.resent)
        return settled
