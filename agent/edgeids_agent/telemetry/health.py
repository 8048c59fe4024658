"""Blind must not look like quiet: an alert for whatever has fallen silent, closed when it is heard again."""

import time
from collections.abc import Mapping

import msgspec

from edgeids_agent.incidents.tracker import CLOSED, OPEN, Event, Incident, incident_id

HEALTH = "health"


class Silences:
    def __init__(self, limit: float) -> None:
        self._limit = limit
        self.open: dict[tuple[str, str], Incident] = {}

    def state(self) -> list[tuple[str, Incident]]:
        return [(thing, incident) for (_, thing), incident in self.open.items()]

    def restore(self, state: object) -> None:
        """Takes `state` back from JSON, so that an alert raised before a restart is still closed."""
        self.open = {(one.gateway, thing): one for thing, one in msgspec.convert(state, list[tuple[str, Incident]])}

    def check(self, silent_for: Mapping[tuple[str, str], float]) -> list[Event]:
        """Takes the seconds since each (gateway, thing) was last heard."""
        events, now = [], time.time()
        for (gateway, thing), seconds in silent_for.items():
            if 0 < self._limit < seconds and (gateway, thing) not in self.open:
                incident = Incident(incident_id(gateway, thing, now), 0, gateway, 0, HEALTH, now - seconds, now, 0)
                incident.reason, incident.revision = f"nothing from {thing} for {seconds:,.0f} s", 1
                self.open[gateway, thing] = incident
                events.append(Event(OPEN, incident))
        for key in [key for key in self.open if silent_for.get(key, 0) <= self._limit]:
            incident = self.open.pop(key)
            incident.reason, incident.revision, incident.last_seen = f"{key[1]} is heard again", 2, now
            events.append(Event(CLOSED, incident))
        return events
