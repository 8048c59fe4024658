"""Counts what was skipped or dropped, and logs it without flooding the log."""

import logging
import time
from collections import Counter

log = logging.getLogger("edgeids")

LINES_PER_MINUTE = 5
BAD_RECORDS = "bad_records"


class Problems:
    """A counter for each kind of problem, and a few log lines a minute about each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}
        self._logged: dict[str, tuple[float, int]] = {}

    def report(self, kind: str, message: str, count: int = 1) -> None:
        self.counts[kind] += count
        self.first.setdefault(kind, message)
        minute = time.monotonic() // 60
        when, lines = self._logged.get(kind, (minute, 0))
        lines = lines + 1 if when == minute else 1
        self._logged[kind] = minute, lines
        if lines <= LINES_PER_MINUTE:
            log.warning("%s (%s so far: %d)", message, kind.replace("_", " "), self.counts[kind])

    def summary(self) -> str:
        return ", ".join(
            f"{kind.replace('_', ' ')}: {count}" for kind, count in ({BAD_RECORDS: 0} | self.counts).items()
        )
