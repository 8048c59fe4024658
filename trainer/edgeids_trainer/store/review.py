"""What takes an incident out of review, and what brings it back. No agent, model or responder hears of these."""

import time

import msgspec

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import CLOSED, RETRACTED, WITHDRAWN_STATES, Alert
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store.database import Store

MAX_SNOOZE_HOURS = 24 * 90
ACKNOWLEDGED_SECONDS = 3600  # Flows that still come after so long bring an incident back.
GROWTH = 2  # So does this many times the flows.


class _Acknowledged(msgspec.Struct):
    """An incident as the operator saw it."""

    time: float
    severity: int
    flows: int
    target: str
    port: int | None

    @classmethod
    def of(cls, alert: Alert) -> "_Acknowledged":
        return cls(
            time=time.time(),
            severity=alert.severity,
            flows=alert.flows,
            target=(alert.domain or alert.dest_ip) if alert.one_target else "",
            port=alert.flow.dport if alert.flow and alert.one_port else None,
        )


def acknowledge(store: Store, alert_id: str) -> None:
    """Sets aside what the incident has been so far."""
    body = store.value("SELECT body FROM alerts WHERE id = ?", alert_id)
    if body is None:
        raise UserError(f"there is no alert {alert_id}")
    as_seen = msgspec.json.encode(_Acknowledged.of(eve.decode(body)))
    store.update("incidents", "id", alert_id, acknowledged=1, acknowledged_as=as_seen, returned=None)


def unacknowledge(store: Store, alert_id: str, why: str | None = None) -> None:
    if not store.update("incidents", "id", alert_id, acknowledged=0, acknowledged_as=None, returned=why):
        raise UserError(f"there is no alert {alert_id}")


def reconsider_acknowledgement(store: Store, alert: Alert) -> None:
    """A host's later attacks join its open incident, so an acknowledgement must not outlast what it was for."""
    if alert.state in WITHDRAWN_STATES:
        return
    stored = store.value("SELECT acknowledged_as FROM incidents WHERE id = ?", alert.alert_id)
    if stored is None:  # Format 1 did not record what was acknowledged.
        if alert.state != CLOSED:
            unacknowledge(store, alert.alert_id, "it went on")
    elif why := _what_is_new(msgspec.json.decode(stored, type=_Acknowledged), _Acknowledged.of(alert)):
        unacknowledge(store, alert.alert_id, why)


def _what_is_new(then: _Acknowledged, now: _Acknowledged) -> str | None:
    if now.severity < then.severity:
        return "it became more severe"
    if now.target != then.target:
        return "it has a new target"
    if now.port != then.port:
        return "it moved to another port"
    if now.flows <= then.flows:
        return None
    if now.flows >= GROWTH * then.flows:
        return f"it grew from {then.flows:,} to {now.flows:,} flows"
    return "it went on" if now.time - then.time > ACKNOWLEDGED_SECONDS else None


def snooze(store: Store, alert_id: str, hours: float) -> list[str]:
    """Sets aside this host's incidents of this class, later ones too, and gives their ids. 0 hours ends a snooze."""
    about = store.row("SELECT gateway, host, class FROM incidents WHERE id = ?", alert_id)
    if about is None:
        raise UserError(f"there is no alert {alert_id}")
    if not 0 <= hours <= MAX_SNOOZE_HOURS:
        raise UserError(f"a snooze lasts from 0 to {MAX_SNOOZE_HOURS} hours")
    until = time.time() + 3600 * hours
    with store:
        store.run("DELETE FROM snoozes WHERE until < ?", time.time())
        store.insert("snoozes", "REPLACE", until=until, **about)
        return store.column(
            "UPDATE incidents SET snoozed_until = ? WHERE gateway = ? AND host = ? AND +class = ? RETURNING id",
            until,
            *about.values(),
        )


def undo_retractions(store: Store, agent: str, host: str | None) -> None:
    """Brings back the host's incidents that were retracted for false-alarm labels of which none stands now."""
    false_alarms = (
        f"SELECT 1 FROM labels WHERE agent = ?1 AND host = ?2 AND label = '{BENIGN}' "
        "AND ifnull(alert_id, incidents.id) = incidents.id"
    )
    store.run(
        f"UPDATE incidents SET state = '{CLOSED}', acknowledged = 0, returned = 'its label was withdrawn' "
        f"WHERE host = ?2 AND agent = ?1 AND state = '{RETRACTED}' AND EXISTS ({false_alarms}) "
        f"AND NOT EXISTS ({false_alarms} AND withdrawn IS NULL AND state != 'unanswered')",
        agent,
        host,
    )
