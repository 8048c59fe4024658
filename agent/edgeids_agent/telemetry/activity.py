"""How much the agent has scored, when each gateway last sent a record, and how far off its clock is."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from edgeids_agent.incidents.findings import ScoredRows
from edgeids_agent.telemetry.clock_offset import ClockOffset
from edgeids_streams.runtime.problems import log


@dataclass
class _Gateway:
    last_seen: float
    clock: ClockOffset


class Activity:
    def __init__(self, sources_are_live: bool) -> None:
        self.records = 0
        self.lag_seconds = 0.0  # From the end of the latest flow to its verdict.
        self._sources_are_live = sources_are_live
        self._started = time.monotonic()
        self._gateways: dict[str, _Gateway] = {}

    def add(self, scored: ScoredRows) -> None:
        self.records += len(scored.features)
        if scored.gateway not in self._gateways:
            self._gateways[scored.gateway] = _Gateway(0, ClockOffset(self._sources_are_live))
        gateway = self._gateways[scored.gateway]
        gateway.last_seen = time.monotonic()
        if not scored.flows:
            return
        now = time.time()
        latest = float(scored.flows.start[-1] + scored.flows.duration[-1])
        self.lag_seconds = now - latest
        was_off = gateway.clock.seconds
        gateway.clock.observe(latest, now)
        if (offset := gateway.clock.seconds) and not was_off:
            direction = "behind" if offset > 0 else "ahead of"
            log.warning("the flows from %r are %d s %s this machine's clock", scored.gateway, abs(offset), direction)

    def idle_seconds(self, name: str) -> float:
        gateway = self._gateways.get(name)
        return time.monotonic() - (gateway.last_seen if gateway else self._started)

    def clock_offset(self, name: str) -> int:
        gateway = self._gateways.get(name)
        return gateway.clock.seconds if gateway else 0

    def keep_only(self, names: Collection[str]) -> None:
        self._gateways = {name: gateway for name, gateway in self._gateways.items() if name in names}
