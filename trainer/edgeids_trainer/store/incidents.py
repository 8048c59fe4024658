"""The fleet's incidents, each as its latest alert left it."""

import time
from typing import Any, NamedTuple

import msgspec

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import RETRACTED, Alert, Severity
from edgeids_trainer.store import address_search, review
from edgeids_trainer.store.database import Store

IS_ONGOING = "state IN ('open', 'update')"
COLUMNS = (
    "id, agent, gateway, class, host, mac, device, severity, peak_severity, state, revision, received, started, seen, "
    "flows, reason, acknowledged, returned, snoozed_until, verdict"
)


class Change(NamedTuple):
    earlier_severity: Severity | None  # The highest of the incident's earlier alerts.
    snoozed: bool


def gateway_name(agent: str, claimed: str) -> str:
    """An agent may speak only for itself, and for the exporters behind it."""
    may_name_gateway = agent in ("trainer", "fleet") or claimed.startswith(agent + "@")
    return claimed if claimed and may_name_gateway else agent


def record(store: Store, agent: str, alert: Alert, body: bytes) -> Change | None:
    """An agent can change only its own incidents, and an old revision changes nothing."""
    known = store.row(
        "SELECT agent, revision, seen, addresses, acknowledged, coalesce(peak_severity, severity) AS peak "
        "FROM incidents WHERE id = ?",
        alert.alert_id,
    )
    if known is None:
        _add(store, agent, alert)
    elif known["agent"] != agent or (known["revision"] >= alert.revision and known["seen"] >= alert.time):
        return None
    earlier_severity = Severity(known["peak"]) if known else None
    changes = {
        "severity": int(alert.severity),
        "peak_severity": int(min(alert.severity, earlier_severity or Severity.LOW)),
        "state": alert.state[:16],
        "revision": alert.revision,
        "received": time.time(),
        "seen": alert.time,
        "flows": alert.flows,
        "reason": alert.reason[:300],
    }
    changes |= address_search.alert_columns(alert, known["addresses"] if known else "")
    store.update("incidents", "id", alert.alert_id, **changes)
    store.insert("alerts", "REPLACE", id=alert.alert_id, body=body)
    if known and known["acknowledged"]:
        review.reconsider_acknowledgement(store, alert)
    if alert.state == RETRACTED:  # The label may have been revoked while this was on its way.
        review.undo_retractions(store, agent, alert.host)
    snoozed_until = store.value("SELECT snoozed_until FROM incidents WHERE id = ?", alert.alert_id)
    return Change(earlier_severity, snoozed=snoozed_until > time.time())


def _add(store: Store, agent: str, alert: Alert) -> None:
    about = {"gateway": gateway_name(agent, alert.gateway), "host": alert.host, "class": alert.class_name[:64]}
    until = store.value("SELECT until FROM snoozes WHERE gateway = ? AND host = ? AND class = ?", *about.values())
    store.insert("incidents", id=alert.alert_id, agent=agent, snoozed_until=until or 0, **about)


def find(store: Store, alert_id: str) -> dict[str, Any] | None:
    found = store.row(f"SELECT {COLUMNS}, body AS alert FROM incidents JOIN alerts USING (id) WHERE id = ?", alert_id)
    return found and found | {"alert": msgspec.json.decode(found["alert"])}


def latest_alert(store: Store, alert_id: str) -> Alert | None:
    body = store.value("SELECT body FROM alerts WHERE id = ?", alert_id)
    return None if body is None else eve.decode(body)


def prune(store: Store, rows: int, days: float) -> None:
    """Over the limit of rows, incidents that have ended go first, and among them the mildest and oldest."""
    deleted = store.run("DELETE FROM incidents WHERE received <= ?", time.time() - days * 86400)
    excess = store.value("SELECT count(*) FROM incidents") - rows
    if excess > 0:
        least_needed = f"SELECT rowid FROM incidents ORDER BY {IS_ONGOING}, severity DESC, received LIMIT ?"
        deleted += store.run(f"DELETE FROM incidents WHERE rowid IN ({least_needed})", excess)
    if deleted:
        store.release_space()
