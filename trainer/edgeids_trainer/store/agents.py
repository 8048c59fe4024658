"""The fleet's agents, each with its latest status."""

import time
from dataclasses import dataclass

import msgspec

from edgeids_streams.protocol.messages import Status
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store.database import Store

SILENT_SECONDS = 120
MAX_AGENTS = 10_000


@dataclass(frozen=True)
class Agent:
    name: str
    seen: float
    status: Status

    @property
    def silent(self) -> bool:
        return self.status.state != "online" or time.time() - self.seen > SILENT_SECONDS


def record_status(store: Store, name: str, status: Status) -> None:
    known = find(store, name)
    if not known and store.value("SELECT count(*) FROM agents") >= MAX_AGENTS:
        raise ValueError(f"the fleet is at its limit of {MAX_AGENTS} agents")
    if known and status.state == "lost":  # A last will was written when the agent connected, so it is out of date.
        status = msgspec.structs.replace(known.status, state="lost")
    # A retained status comes again with each subscription, and is no sign of life.
    seen = known.seen if known and known.status.time == status.time else time.time()
    store.insert("agents", "REPLACE", name=name, seen=seen, status=msgspec.json.encode(status))


def find(store: Store, name: str) -> Agent | None:
    return next(iter(_select(store, "name = ?", name)), None)


def every(store: Store) -> list[Agent]:
    return _select(store, "1")


def _select(store: Store, condition: str, *values: object) -> list[Agent]:
    rows = store.rows(f"SELECT name, seen, status FROM agents WHERE {condition} ORDER BY name", *values)
    return [Agent(row["name"], row["seen"], msgspec.json.decode(row["status"], type=Status)) for row in rows]


def last_seen(store: Store) -> dict[str, float]:
    return {row["name"]: row["seen"] for row in store.rows("SELECT name, seen FROM agents ORDER BY name")}


def names(store: Store) -> list[str]:
    return list(last_seen(store))


def listing(store: Store, current_version: int) -> list[dict[str, object]]:
    """For the console, with the agents that need attention first."""
    rows = []
    for agent in every(store):
        row = {"name": agent.name, "seen": agent.seen} | msgspec.to_builtins(agent.status)
        row["drops"] = agent.status.drops
        row["silent"] = agent.silent
        row["outdated"] = agent.status.model_version < current_version
        rows.append(row)
    return sorted(rows, key=lambda row: (not row["silent"], not row["outdated"]))


def forget(store: Store, name: str) -> None:
    if not store.run("DELETE FROM agents WHERE name = ?", name):
        raise UserError(f"there is no agent {name}")
