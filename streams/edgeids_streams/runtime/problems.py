"""Counts what was skipped or dropped, and logs it without flooding the log."""

import logging
import time
from collections import Counter

log = logging.getLogger("edgeids")

LINES_PER_MINUTE = 5
BAD_RECORDS = "bad_records"


class Problems:
    """A counter for each kind of problem, and a few log lines a minute about each.

    `conditions` holds the problems that last, by their subject. The agent keeps a health alert open for each.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}
        self.conditions: dict[str, str] = {}
        self._logged: dict[str, tuple[float, int]] = {}

    def report(self, kind: str, message: str, count: int = 1) -> None:
        self.counts[kind] += count
        self.first.setdefault(kind, message)
        minute = time.monotonic() // 60
        when, lines = self._logged.get(kind, (minute, 0))
        lines = lines + 1 if when == minute else 1
        self._logged[kind] = minute, lines
        if lines <= LINES_PER_MINUTE:
            self._warn(f"{message} ({kind.replace('_', ' ')} so far: {self.counts[kind]})")

    def begin(self, subject: str, reason: str) -> None:
        if subject not in self.conditions:
            self.conditions[subject] = reason
            self._warn(reason)

    def end(self, subject: str) -> None:
        self.conditions.pop(subject, None)

    def _warn(self, message: str) -> None:
        log.warning("%s", message)

    def summary(self) -> str:
        return ", ".join(
            f"{kind.replace('_', ' ')}: {count}" for kind, count in ({BAD_RECORDS: 0} | self.counts).items()
        )


class QuietProblems(Problems):
    """For a trial reading, whose problems the real one will report."""

    def _warn(self, message: str) -> None:
        pass
