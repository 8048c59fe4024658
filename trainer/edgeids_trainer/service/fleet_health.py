"""The trainer's health alerts: for a silent agent or broker, and for an agent whose alerts do not arrive."""

import math
import time
from collections.abc import Mapping

from edgeids_agent.telemetry.health import Faults, Silences, Subject
from edgeids_streams.protocol.alert import Alert
from edgeids_trainer.fleet.correlation import TRAINER
from edgeids_trainer.store import agents, versions
from edgeids_trainer.store.database import Store

BROKER_SUBJECT = (TRAINER, "the broker")


class FleetHealth:
    def __init__(self, store: Store, limit_seconds: float) -> None:
        self._store = store
        self._silences = Silences(limit_seconds)
        self._faults = Faults()
        self._changed_at = time.time()  # When the trainer last connected or lost its connection.
        self._connected = False
        self.reload()

    def reload(self) -> None:
        """Takes the open alerts from the store, at the start and after a transaction that failed."""
        self._silences.restore(self._store.note("silences", []))
        self._faults.restore(self._store.note("faults", []))

    def check(self, connected: bool, faults: Mapping[Subject, str]) -> list[Alert]:
        """Call `save` in the transaction that records the alerts."""
        if connected != self._connected:
            self._connected = connected
            self._changed_at = time.time()
        events = [*self._silences.check(self._silent_for()), *self._faults.check(faults)]
        alerts = [event.to_alert(versions.current_version(self._store)) for event in events]
        for alert in alerts:
            alert.group = self._store.group
        return alerts

    def save(self) -> None:
        self._store.set_note("silences", self._silences.state())
        self._store.set_note("faults", self._faults.state())

    def _silent_for(self) -> dict[Subject, float]:
        """An outage is the broker's alone: it counts towards no agent's silence, and ends none."""
        now = time.time()
        outage_seconds = math.inf if BROKER_SUBJECT in self._silences.open else now - self._changed_at
        silent_for = {BROKER_SUBJECT: 0 if self._connected else outage_seconds}
        listening_since = self._changed_at if self._connected else now
        for name, seen in agents.last_seen(self._store).items():
            subject = (name, "the agent")
            silent_for[subject] = now - (seen if subject in self._silences.open else max(seen, listening_since))
        return silent_for
