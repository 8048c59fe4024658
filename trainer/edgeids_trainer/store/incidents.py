"""The fleet's incidents, each as its latest alert left it."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, Severity
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store.database import Store

MAX_SNOOZE_HOURS = 24 * 90
_LIVE = "state IN ('open', 'update')"
_UNHANDLED = "verdict IS NULL AND NOT acknowledged AND snoozed_until < :now AND state NOT IN ('retracted', 'allowed')"
STATES = {
    "to review": _UNHANDLED,
    "open": _LIVE,
    "closed": f"NOT {_LIVE}",
    "acknowledged": "acknowledged",
    "snoozed": "snoozed_until >= :now",
    "labelled": "verdict IS NOT NULL",
    "all": "1",
}


class Change(NamedTuple):
    earlier_severity: Severity | None  # The highest of the incident's earlier alerts.
    snoozed: bool


def record(store: Store, agent: str, alert: Alert, body: bytes) -> Change | None:
    """An agent can change only its own incidents, and an old revision changes nothing."""
    known = store.row(
        "SELECT agent, revision, seen, coalesce(peak_severity, severity) AS peak FROM incidents WHERE id = ?",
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
    store.update("incidents", "id", alert.alert_id, **changes)
    store.insert("alerts", "REPLACE", id=alert.alert_id, body=body)
    snoozed_until = store.value("SELECT snoozed_until FROM incidents WHERE id = ?", alert.alert_id)
    return Change(earlier_severity, snoozed=snoozed_until > time.time())


def _add(store: Store, agent: str, alert: Alert) -> None:
    may_name_gateway = agent in ("trainer", "fleet") or alert.gateway.startswith(agent + "@")
    gateway = alert.gateway if alert.gateway and may_name_gateway else agent
    about = {"gateway": gateway, "host": alert.host, "class": alert.class_name[:64]}
    until = store.value("SELECT until FROM snoozes WHERE gateway = ? AND host = ? AND class = ?", *about.values())
    store.insert("incidents", id=alert.alert_id, agent=agent, snoozed_until=until or 0, **about)


@dataclass(frozen=True)
class Filter:
    """`hours` counts back from now, by when the trainer last received an alert for an incident."""

    gateway: str = ""
    class_name: str = ""
    host: str = ""
    state: str = "all"
    hours: float = 0

    def where(self) -> tuple[str, list[Any]]:
        if self.state not in STATES:
            raise UserError(f"state is one of {', '.join(STATES)}")
        wanted: dict[str, Any] = {"gateway = ?": self.gateway, "class = ?": self.class_name, "host = ?": self.host}
        if self.hours:
            wanted["+received >= ?"] = time.time() - 3600 * self.hours
        tests = {test: value for test, value in wanted.items() if value}
        return " AND ".join([STATES[self.state].replace(":now", repr(time.time())), *tests]), list(tests.values())


def listing(store: Store, wanted: Filter, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    """What is still going on comes first, by severity; within that, and after it, the newest."""
    where, values = wanted.where()
    order = f"iif({_LIVE}, severity, 9), received DESC"
    page = f"SELECT rowid FROM incidents WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
    return store.rows(f"SELECT * FROM incidents WHERE rowid IN ({page}) ORDER BY {order}", *values, limit, offset)


def timeline(store: Store, wanted: Filter, bars: int) -> tuple[float, float, list[list[int]]]:
    """The time of the first bar, the seconds in each, and each one's incidents by severity."""
    where, values = wanted.where()
    now = time.time()
    span = max(3600 * wanted.hours or now - (store.value("SELECT min(received) FROM incidents") or now), 3600)
    counts = [[0, 0, 0] for _ in range(bars)]
    query = (
        f"SELECT CAST((? - received) / ? AS INTEGER) * 4 + severity AS cell, count(*) AS n "
        f"FROM incidents WHERE {where} GROUP BY cell"
    )
    for row in store.rows(query, now, span / bars, *values):
        counts[bars - 1 - min(max(row["cell"] // 4, 0), bars - 1)][row["cell"] % 4 - 1] += row["n"]
    return now - span, span / bars, counts


def find(store: Store, alert_id: str) -> dict[str, Any] | None:
    found = store.row("SELECT incidents.*, body AS alert FROM incidents JOIN alerts USING (id) WHERE id = ?", alert_id)
    return found and found | {"alert": msgspec.json.decode(found["alert"])}


def latest_alert(store: Store, alert_id: str) -> Alert | None:
    body = store.value("SELECT body FROM alerts WHERE id = ?", alert_id)
    return None if body is None else eve.decode(body)


def acknowledge(store: Store, alert_id: str) -> None:
    if not store.run("UPDATE incidents SET acknowledged = 1 WHERE id = ?", alert_id):
        raise UserError(f"there is no alert {alert_id}")


def snooze(store: Store, alert_id: str, hours: float) -> None:
    """Sets aside this host's incidents of this class, later ones too. Agents and models are not affected."""
    about = store.row("SELECT gateway, host, class FROM incidents WHERE id = ?", alert_id)
    if about is None:
        raise UserError(f"there is no alert {alert_id}")
    if not 0 <= hours <= MAX_SNOOZE_HOURS:
        raise UserError(f"a snooze lasts from 0 to {MAX_SNOOZE_HOURS} hours")
    until = time.time() + 3600 * hours
    with store:
        store.run("DELETE FROM snoozes WHERE until < ?", time.time())
        store.insert("snoozes", "REPLACE", until=until, **about)
        store.run(
            "UPDATE incidents SET snoozed_until = ? WHERE gateway = ? AND host = ? AND class = ?",
            until,
            *about.values(),
        )


def prune(store: Store, rows: int, days: float) -> None:
    """Over the limit of rows, incidents that have ended go first, and among them the mildest and oldest."""
    deleted = store.run("DELETE FROM incidents WHERE received <= ?", time.time() - days * 86400)
    excess = store.value("SELECT count(*) FROM incidents") - rows
    if excess > 0:
        least_needed = f"SELECT rowid FROM incidents ORDER BY {_LIVE}, severity DESC, received LIMIT ?"
        deleted += store.run(f"DELETE FROM incidents WHERE rowid IN ({least_needed})", excess)
    if deleted:
        store.release_space()
