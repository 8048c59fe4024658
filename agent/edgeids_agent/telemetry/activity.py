"""How much the agent has scored, and when each gateway last sent a record."""

import time
from collections.abc import Collection

from edgeids_agent.incidents.findings import ScoredRows


class Activity:
    def __init__(self) -> None:
        self.records = 0
        self.lag_seconds = 0.0  # From the end of the latest flow to its verdict.
        self._started = time.monotonic()
        self._last_seen: dict[str, float] = {}

    def add(self, scored: ScoredRows) -> None:
        self.records += len(scored.features)
        self._last_seen[scored.gateway] = time.monotonic()
        if scored.flows:
            self.lag_seconds = time.time() - float(scored.flows.start[-1] + scored.flows.duration[-1])

    def idle_seconds(self, gateway: str) -> float:
        return time.monotonic() - self._last_seen.get(gateway, self._started)

    def keep_only(self, gateways: Collection[str]) -> None:
        self._last_seen = {gateway: when for gateway, when in self._last_seen.items() if gateway in gateways}
