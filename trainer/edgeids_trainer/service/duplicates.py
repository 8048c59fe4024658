"""Raises a health alert while two agents report under one name, and tells both."""

import time

from edgeids_agent.incidents.incident import incident_id
from edgeids_streams.protocol.alert import CLOSED, OPEN, Alert, Severity
from edgeids_streams.protocol.commands import Notice
from edgeids_streams.runtime.problems import log
from edgeids_trainer.store import agents, commands
from edgeids_trainer.store.database import Store

SIGNATURE_ID = 9_100_040
_NOTE = "duplicates"


def check(store: Store) -> list[Alert]:
    """The alerts that open or close now."""
    opened_at: dict[str, float] = store.note(_NOTE, {})
    names = set(agents.duplicates(store))
    if names == opened_at.keys():
        return []
    alerts = []
    for name in sorted(names - opened_at.keys()):
        opened_at[name] = time.time()
        reason = f"two agents have the name {name}, so labels may reach the wrong one; give each its own --name"
        log.warning("%s", reason)
        commands.send(store, name, Notice(text=reason))
        alerts.append(_alert(store, name, opened_at[name], OPEN, reason))
    for name in sorted(opened_at.keys() - names):
        alerts.append(_alert(store, name, opened_at.pop(name), CLOSED, f"only one agent has the name {name} now"))
    store.set_note(_NOTE, opened_at)
    return alerts


def _alert(store: Store, name: str, opened_at: float, state: str, reason: str) -> Alert:
    return Alert(
        alert_id=incident_id("duplicate", name, opened_at),
        class_name="health",
        severity=Severity.MEDIUM,
        time=time.time(),
        first_seen=opened_at,
        state=state,
        revision=1 if state == OPEN else 2,
        gateway=name,
        signature="edgeids: two agents with one name",
        signature_id=SIGNATURE_ID,
        category="Misc Attack",
        reason=reason,
        group=store.group,
    )
