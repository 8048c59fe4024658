"""Health alerts, so that a blind sensor does not pass for a quiet network."""

import time
from collections.abc import Mapping

import msgspec

from edgeids_agent.incidents.incident import Event, Incident, incident_id
from edgeids_agent.incidents.kinds import Kind, register
from edgeids_streams.protocol.alert import CLOSED, HEALTH_CLASS, OPEN

HEALTH = register(
    Kind(signature_id=9106923, name="health", class_name=HEALTH_CLASS, category="Misc Attack", quiet_seconds=900)
)
# After a restart, a fault takes a while to be found again. Its alert stays open for this long meanwhile.
RESTART_GRACE_SECONDS = 900

Subject = tuple[str, str]  # A gateway, and the part of it that is at fault.


class HealthAlerts:
    """One open alert for each subject."""

    def __init__(self) -> None:
        self.open: dict[Subject, Incident] = {}

    def state(self) -> list[tuple[str, Incident]]:
        return [(part, incident) for (_, part), incident in self.open.items()]

    def restore(self, state: object) -> None:
        """Takes `state` back from JSON, so that an alert raised before a restart is still closed."""
        saved = msgspec.convert(state, list[tuple[str, Incident]])
        self.open = {(incident.gateway, part): incident for part, incident in saved}

    def _open(self, subject: Subject, reason: str, seconds: float = 0) -> Event:
        now = time.time()
        self.open[subject] = Incident(
            id=incident_id(*subject, now),
            gateway=subject[0],
            kind_number=HEALTH.number,
            class_name=HEALTH.class_name,
            first_seen=now - seconds,
            last_seen=now,
            reason=reason,
            revision=1,
        )
        return Event(OPEN, self.open[subject])

    def _close(self, subject: Subject, reason: str) -> Event:
        incident = self.open.pop(subject)
        closed = msgspec.structs.replace(incident, reason=reason, revision=2, last_seen=time.time())
        return Event(CLOSED, closed, incident.severity)


class Silences(HealthAlerts):
    def __init__(self, limit_seconds: float) -> None:
        super().__init__()
        self._limit_seconds = limit_seconds

    def check(self, silent_for: Mapping[Subject, float]) -> list[Event]:
        """Takes the seconds since each subject was last seen."""
        events = []
        for subject, seconds in silent_for.items():
            if 0 < self._limit_seconds < seconds and subject not in self.open:
                events.append(self._open(subject, f"nothing from {subject[1]} for {seconds:,.0f} s", seconds))
        for subject in list(self.open):
            if subject not in silent_for or not self._limit_seconds:
                events.append(self._close(subject, f"{subject[1]} is no longer watched"))
            elif silent_for[subject] <= self._limit_seconds:
                events.append(self._close(subject, f"{subject[1]} is heard again"))
        return events


class Faults(HealthAlerts):
    """For faults that some other part of the program finds, and knows the end of."""

    def __init__(self) -> None:
        super().__init__()
        self._started = time.monotonic()
        self._found_since_start: set[Subject] = set()

    def check(self, reasons: Mapping[Subject, str]) -> list[Event]:
        """Takes the reason for each fault that holds now."""
        events = [self._open(subject, reason) for subject, reason in reasons.items() if subject not in self.open]
        past_grace = time.monotonic() - self._started > RESTART_GRACE_SECONDS
        for subject in self.open.keys() - reasons.keys():
            if past_grace or subject in self._found_since_start:
                events.append(self._close(subject, f"no longer so: {self.open[subject].reason}"))
        self._found_since_start = set(reasons)
        return events
