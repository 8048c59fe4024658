"""The fleet's agents, each with its latest status."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec

from edgeids_streams.protocol.messages import Status
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import connection
from edgeids_trainer.store.connection import Connection
from edgeids_trainer.store.database import Store

ONLINE = "online"
UNKNOWN = "unknown"

SILENT_SECONDS = 120
MAX_AGENTS = 10_000
MAX_INSTANCES = 8  # Processes remembered for each name.


@dataclass(frozen=True)
class Agent:
    name: str
    seen: float
    status: Status
    duplicate_seen: float = 0

    @property
    def duplicate(self) -> bool:
        """Whether more than one agent has lately reported under this name."""
        return time.time() - self.duplicate_seen < SILENT_SECONDS

    @property
    def silent(self) -> bool:
        return self.status.state != "online" or time.time() - self.seen > SILENT_SECONDS

    def condition(self, broker: Connection) -> str:
        """Online, stopped, lost, silent, or unknown if it is the broker that has been away."""
        if self.status.state == "stopped":
            return self.status.state
        if not broker.connected:
            return UNKNOWN
        if not self.silent:
            return ONLINE
        if broker.is_recent and broker.lost_at - SILENT_SECONDS < self.seen < broker.since:
            return UNKNOWN
        return "silent" if self.status.state == ONLINE else self.status.state


def record_status(store: Store, name: str, status: Status) -> bool:
    """Whether it was recorded. The broker goes on repeating a forgotten agent's last status, which is not."""
    known = find(store, name)
    last_time = None if known else store.value("SELECT status_time FROM forgotten_agents WHERE name = ?", name)
    if last_time is not None:
        if status.state != ONLINE or status.time == last_time:
            return False
        store.run("DELETE FROM forgotten_agents WHERE name = ?", name)
    if not known and store.value("SELECT count(*) FROM agents") >= MAX_AGENTS:
        raise ValueError(f"the fleet is at its limit of {MAX_AGENTS} agents")
    if known and status.state == "lost":  # A last will was written when the agent connected, so it is out of date.
        status = msgspec.structs.replace(known.status, state="lost")
    # A retained status comes again with each subscription, and is no sign of life.
    seen = known.seen if known and known.status.time == status.time else time.time()
    store.insert("agents", "INSERT OR IGNORE", name=name)
    store.update("agents", "name", name, seen=seen, status=msgspec.json.encode(status))
    if status.state == "online" and status.instance:
        _record_instance(store, name, status)
    return True


def _record_instance(store: Store, name: str, status: Status) -> None:
    """A restart replaces a process for good. If a replaced one reports again, two are running."""
    stored = store.value("SELECT instances FROM agents WHERE name = ?", name)
    report_times = msgspec.json.decode(stored or b"{}", type=dict[str, float])  # The latest process is last.
    if status.instance in report_times:
        if status.time <= report_times[status.instance]:  # The broker repeated an old message.
            return
        if status.instance != list(report_times)[-1]:
            store.update("agents", "name", name, duplicate_seen=time.time())
        del report_times[status.instance]
    report_times[status.instance] = status.time
    latest = dict(list(report_times.items())[-MAX_INSTANCES:])
    store.update("agents", "name", name, instances=msgspec.json.encode(latest))


def duplicates(store: Store) -> list[str]:
    rows = store.rows("SELECT name FROM agents WHERE duplicate_seen > ?", time.time() - SILENT_SECONDS)
    return [row["name"] for row in rows]


def find(store: Store, name: str) -> Agent | None:
    return next(iter(_select(store, "name = ?", name)), None)


def every(store: Store) -> list[Agent]:
    return _select(store, "1")


def _select(store: Store, condition: str, *values: object) -> list[Agent]:
    rows = store.rows(f"SELECT name, seen, status, duplicate_seen FROM agents WHERE {condition} ORDER BY name", *values)
    for row in rows:
        row["status"] = msgspec.json.decode(row["status"], type=Status)
    return [Agent(**row) for row in rows]


def last_seen(store: Store) -> dict[str, float]:
    return {row["name"]: row["seen"] for row in store.rows("SELECT name, seen FROM agents ORDER BY name")}


def names(store: Store) -> list[str]:
    return list(last_seen(store))


def listing(store: Store, current_version: int) -> list[dict[str, Any]]:
    """For the console, with the agents that need attention first."""
    broker = connection.current(store)
    rows = []
    for agent in every(store):
        row = {"name": agent.name, "seen": agent.seen} | msgspec.to_builtins(agent.status)
        row["condition"] = agent.condition(broker)
        if row["condition"] != ONLINE:
            row["rate"] = 0.0
        row["drops"] = agent.status.drops
        row["silent"] = row["condition"] not in (ONLINE, UNKNOWN)
        row["duplicate"] = agent.duplicate
        row["outdated"] = agent.status.model_version < current_version
        rows.append(row)
    return sorted(rows, key=lambda row: (not row["duplicate"], not row["silent"], not row["outdated"]))


def why_unanswered(agent: Agent | None, name: str, broker: Connection) -> str:
    """Why a label or a command for this agent is still waiting."""
    if agent is None:
        return f"no agent named {name} has reported to the trainer"
    if not agent.status.takes_models:
        return f"{name} trusts no key; start it with --trust"
    if not broker.connected:
        return "the trainer cannot reach the broker, and will send it when that is back"
    if agent.silent:
        return f"{name} is not online"
    if agent.status.problems.get("refused_labels"):
        return f"{name} has refused labels; check that it trusts this trainer's key"
    return f"{name} has not answered yet"


def forget(store: Store, name: str) -> None:
    """With its devices. It stays forgotten until it runs again."""
    with store:
        agent = find(store, name)
        if agent is None:
            raise UserError(f"there is no agent {name}")
        store.insert("forgotten_agents", "REPLACE", name=name, status_time=agent.status.time)
        store.run("DELETE FROM agents WHERE name = ?", name)
        store.run("DELETE FROM devices WHERE agent = ?", name)
