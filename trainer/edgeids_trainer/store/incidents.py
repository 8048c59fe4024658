"""The fleet's incidents and agents, as the trainer has heard of them."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from edgeids_streams.protocol.messages import Alert, Status
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store.database import Store

SILENT_SECONDS = 120
MAX_AGENTS = 10_000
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


def record(store: Store, agent: str, alert: Alert, body: bytes) -> None:
    """An agent can change only its own incidents, and an old revision changes nothing."""
    known = store.row("SELECT agent, revision, seen FROM incidents WHERE id = ?", alert["alert_id"])
    seen = datetime.fromisoformat(alert.timestamp).timestamp()
    if known and (known["agent"] != agent or (known["revision"] >= alert.alert.rev and known["seen"] >= seen)):
        return
    gateway = alert.host if agent in ("trainer", "fleet") or alert.host.startswith(agent + "@") else ""
    about = {
        "gateway": gateway or agent,
        "host": alert.dest_ip if alert["subject"] == "victim" else alert.src_ip,
        "class": alert["class"][:64],
    }
    if not known:
        until = store.value("SELECT until FROM snoozes WHERE gateway = ? AND host = ? AND class = ?", *about.values())
        store.insert("incidents", id=alert["alert_id"], agent=agent, snoozed_until=until or 0, **about)
    flows = int(alert["flows"]) if alert["flows"].isdecimal() and len(alert["flows"]) < 18 else 0
    store.run(
        "UPDATE incidents SET severity = ?, state = ?, revision = ?, received = ?, "
        "seen = ?, flows = ?, reason = ? WHERE id = ?",
        *(
            min(alert.alert.severity, 3),
            alert["state"][:16] or "open",
            alert.alert.rev,
            time.time(),
            seen,
            flows,
            alert["reason"][:300],
            alert["alert_id"],
        ),
    )
    store.insert("alerts", "REPLACE", id=alert["alert_id"], body=body)


@dataclass(frozen=True)
class Filter:
    """`hours` counts back from now, by when the trainer last heard of an incident."""

    gateway: str = ""
    kind: str = ""
    host: str = ""
    state: str = "all"
    hours: float = 0

    def where(self) -> tuple[str, list[Any]]:
        if self.state not in STATES:
            raise UserError(f"state is one of {', '.join(STATES)}")
        wanted = {"gateway = ?": self.gateway, "class = ?": self.kind, "host = ?": self.host}
        wanted |= {"+received >= ?": self.hours and time.time() - 3600 * self.hours}  # type: ignore[dict-item]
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


def acknowledge(store: Store, alert_id: str) -> None:
    if not store.run("UPDATE incidents SET acknowledged = 1 WHERE id = ?", alert_id):
        raise UserError(f"there is no alert {alert_id}")


def snooze(store: Store, alert_id: str, hours: float) -> None:
    """Sets aside this host's incidents of this class, later ones too. No agent or model hears of it."""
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


def record_status(store: Store, agent: str, status: Status) -> None:
    known = store.row("SELECT seen, status FROM agents WHERE name = ?", agent)
    if not known and store.value("SELECT count(*) FROM agents") >= MAX_AGENTS:
        raise ValueError(f"the fleet is at its limit of {MAX_AGENTS} agents")
    before = msgspec.json.decode(known["status"], type=Status) if known else None
    if before and status.state == "lost":  # A last will was written when the agent connected.
        status = msgspec.structs.replace(before, state="lost")
    # A retained status comes again with each subscription, and is no sign of life.
    seen = known["seen"] if known and before and before.time == status.time else time.time()
    store.insert("agents", "REPLACE", name=agent, seen=seen, status=msgspec.json.encode(status))


def fleet(store: Store) -> list[dict[str, Any]]:
    """The agents, with those that need attention first."""
    latest, agents = store.value("SELECT max(version) FROM models") or 0, []
    for row in store.rows("SELECT * FROM agents ORDER BY name"):
        status = msgspec.json.decode(row["status"], type=Status)
        silent = status.state != "online" or time.time() - row["seen"] > SILENT_SECONDS
        facts = {"drops": status.drops, "silent": silent, "outdated": status.model_version < latest}
        agents.append({"name": row["name"], "seen": row["seen"]} | msgspec.structs.asdict(status) | facts)
    return sorted(agents, key=lambda one: (not one["silent"], not one["outdated"]))


def forget_agent(store: Store, name: str) -> None:
    if not store.run("DELETE FROM agents WHERE name = ?", name):
        raise UserError(f"there is no agent {name}")
