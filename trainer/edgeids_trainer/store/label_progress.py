"""What became of each label, as an operator sees it. It follows from the label, the versions and its agent."""

from functools import cache
from typing import Any

from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import agents, connection, labels, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.training.roles import AGREES, FOLLOWS

ON_TRIAL = "on trial"
PUBLISHED = "published"  # The current model holds it, and its own gateway does not run that yet.
PARTLY_LEARNT = "partly learnt"
LEARNT = "learnt"


def find(store: Store, label_id: str) -> dict[str, Any]:
    row = labels.stored(store, label_id)
    if row is None:
        raise UserError(f"there is no label {label_id}")
    return _Progress(store).of(row)


def listing(
    store: Store, alert_id: str | None = None, limit: int = 200, offset: int = 0, version: int | None = None
) -> list[dict[str, Any]]:
    """Newest first: all of them, or those on an alert, or those that a version holds."""
    condition, values = _chosen(alert_id, version)
    query = f"SELECT {labels.COLUMNS} FROM labels WHERE {condition} ORDER BY rowid DESC LIMIT ? OFFSET ?"
    return list(map(_Progress(store).of, store.rows(query, *values, limit, offset)))


def held_by(store: Store, version: int | None, limit: int) -> list[dict[str, Any]]:
    """The latest labels in a version, without their progress."""
    held = (
        "SELECT labels.rowid FROM model_labels JOIN labels ON id = label_id WHERE version = ? ORDER BY 1 DESC LIMIT ?"
    )
    return store.rows(
        f"SELECT {labels.COLUMNS} FROM labels WHERE rowid IN ({held}) ORDER BY rowid DESC", version, limit
    )


def count(store: Store, version: int | None = None) -> int:
    condition, values = _chosen(None, version)
    return int(store.value(f"SELECT count(*) FROM labels WHERE {condition}", *values))


def _chosen(alert_id: str | None, version: int | None) -> tuple[str, list[object]]:
    if alert_id:
        return "alert_id = ?", [alert_id]
    if version:
        return "id IN (SELECT label_id FROM model_labels WHERE version = ?)", [version]
    return "1", []


class _Progress:
    def __init__(self, store: Store) -> None:
        self._current = versions.current_version(store)
        self._broker = connection.current(store)
        self._on_trial = versions.version_on_trial(store)
        self._held_by = cache(lambda version: versions.labels_in(store, version))
        self._agent = cache(lambda name: agents.find(store, name))

    def of(self, row: dict[str, Any]) -> dict[str, Any]:
        withdrawn = row.pop("withdrawn")
        note = None
        if withdrawn:
            row["state"] = withdrawn
            row["note"] = None
        elif row["state"] == labels.WAITING:
            note = agents.why_unanswered(self._agent(row["agent"]), row["agent"], self._broker)
        elif row["state"] == labels.TAKEN:
            row["state"], note = self._in_models(row["id"], row["agent"])
        row["note"] = note or row["note"]
        row["everywhere"] = bool(row["everywhere"])
        return row

    def _in_models(self, label_id: str, name: str) -> tuple[str, str | None]:
        holding = self._held_by(self._current).get(label_id)
        if holding is None:
            if label_id in self._held_by(self._on_trial):
                return ON_TRIAL, f"version {self._on_trial} runs in shadow on a few gateways"
            return labels.TAKEN, None
        if holding.role == AGREES:
            return LEARNT, "the running model already agrees"
        agent = self._agent(name)
        if agent and label_id not in self._held_by(agent.status.model_version):
            note = f"{name} still runs version {agent.status.model_version}"
            if not self._broker.connected:
                return labels.TAKEN, f"version {self._current} holds it, but the broker is away, and {note}"
            return PUBLISHED, f"{note}: {agent.status.declined}" if agent.status.declined else note
        if holding.share_right <= 0.5:
            return PARTLY_LEARNT, f"the model is right about {holding.share_right:.0%} of its rows"
        return LEARNT, "the running model already agrees" if holding.role == FOLLOWS else None
