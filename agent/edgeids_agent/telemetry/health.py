"""Raises an alert for whatever has fallen silent, so that a blind sensor does not pass for a quiet network."""

import time
from collections.abc import Mapping

import msgspec

from edgeids_agent.incidents.incident import Event, Incident, incident_id
from edgeids_agent.incidents.kinds import Kind, register
from edgeids_streams.protocol.alert import CLOSED, OPEN

HEALTH = register(
    Kind(signature_id=9106923, name="health", class_name="health", category="Misc Attack", quiet_seconds=900)
)


class Silences:
    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds
        self.open: dict[tuple[str, str], Incident] = {}

    def state(self) -> list[tuple[str, Incident]]:
        return [(subject, incident) for (_, subject), incident in self.open.items()]

    def restore(self, state: object) -> None:
        """Takes `state` back from JSON, so that an alert raised before a restart is still closed."""
        saved = msgspec.convert(state, list[tuple[str, Incident]])
        self.open = {(incident.gateway, subject): incident for subject, incident in saved}

    def check(self, silent_for: Mapping[tuple[str, str], float]) -> list[Event]:
        """Takes the seconds since each (gateway, subject) was last seen."""
        events = []
        now = time.time()
        for (gateway, subject), seconds in silent_for.items():
            if 0 < self._limit_seconds < seconds and (gateway, subject) not in self.open:
                self.open[gateway, subject] = Incident(
                    id=incident_id(gateway, subject, now),
                    gateway=gateway,
                    kind_number=HEALTH.number,
                    class_name=HEALTH.class_name,
                    first_seen=now - seconds,
                    last_seen=now,
                    reason=f"nothing from {subject} for {seconds:,.0f} s",
                    revision=1,
                )
                events.append(Event(OPEN, self.open[gateway, subject]))
        for gateway, subject in [key for key in self.open if silent_for.get(key, 0) <= self._limit_seconds]:
            incident = self.open.pop((gateway, subject))
            closed = msgspec.structs.replace(incident, reason=f"{subject} is heard again", revision=2, last_seen=now)
            events.append(Event(CLOSED, closed))
        return events
