"""Counts the live keys that the tables drop, and raises a health alert while that may hide an attack."""

import time
from collections import Counter

from edgeids_streams.runtime.problems import Problems

SUBJECT = "the host windows"
RECOVERY_SECONDS = 3600  # With no harmful eviction for so long, the windows are whole again.


class EvictionWatch:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._last_harm = 0.0

    def add(self, evictions: Counter[str]) -> None:
        """Takes the numbers of "live" and "harmful" evictions since the last call."""
        if evictions["live"]:
            # A scanner that loses its own oldest keys is no cause for a warning.
            self._problems.counts["evicted_keys"] += evictions["live"]
        if evictions["harmful"]:
            self._last_harm = time.monotonic()
            self._problems.begin(
                SUBJECT,
                f"{SUBJECT} are full and have dropped {evictions['harmful']:,} keys that were in use, "
                "so slow attacks may be missed; raise --window-bits",
            )
        elif time.monotonic() - self._last_harm > RECOVERY_SECONDS:
            self._problems.end(SUBJECT)
