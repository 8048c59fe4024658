"""The group's models: every version, the labels that each holds, and every candidate that was refused.

The current model is the published version with the highest number. A version on trial becomes published or
withdrawn. Its `base` is the imported model that it was made from, and its `parent` is what a rollback returns to.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from edgeids_models.bundle import Bundle
from edgeids_streams.protocol.parts import MAX_JOINED_BYTES
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import agents
from edgeids_trainer.store.database import Store
from edgeids_trainer.training.kit import Kit
from edgeids_trainer.training.roles import Holding

PUBLISHED = "published"
ON_TRIAL = "on trial"
WITHDRAWN = "withdrawn"

MAX_KEPT = 100  # Published versions, and as many refused or withdrawn ones.
MAX_LEAP = 1000
RESEND_SECONDS = 600
_NEVER_SENT = -1  # In place of a time, for the model that agents have from the start.
_ENVELOPE_BYTES = 1024  # The signature, and the broker's own headers.
_CURRENT = f"(SELECT max(version) FROM models WHERE stage = '{PUBLISHED}')"


@dataclass(frozen=True)
class Version:
    number: int
    stage: str
    base: int
    parent: int | None
    cause: str
    bundle: Bundle
    labels: dict[str, Holding]


@dataclass(frozen=True)
class Draft:
    """A model that is to get a version number. With no `base`, it is its own."""

    bundle: Bundle
    cause: str
    base: int | None
    parent: int | None
    labels: Mapping[str, Holding] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)
    figures: Mapping[str, Any] = field(default_factory=dict)
    kit: bytes | None = None
    undoes: bool = False  # It takes back a label or a model, so no agent may decline it for what it flags.


def current_version(store: Store) -> int:
    """The version that the group's agents should run, or 0 before there is one."""
    return int(store.value(f"SELECT {_CURRENT}") or 0)


def current(store: Store) -> Version:
    if number := current_version(store):
        return find(store, number)
    raise UserError("the trainer has no model yet")


def latest_number(store: Store) -> int:
    """Of any version, published or not."""
    return int(store.value("SELECT max(version) FROM models") or 0)


def attack_classes(store: Store) -> tuple[str, ...]:
    """Of the current model."""
    return Bundle.parse(store.value(f"SELECT bundle FROM models WHERE version = {_CURRENT}")).manifest.classes[1:]


def version_on_trial(store: Store) -> int | None:
    return store.value("SELECT version FROM models WHERE stage = ?", ON_TRIAL)


def is_published(store: Store, number: int) -> bool:
    return bool(store.value("SELECT 1 FROM models WHERE version = ? AND stage = ?", number, PUBLISHED))


def find(store: Store, number: int) -> Version:
    row = store.row("SELECT stage, base, parent, cause, bundle FROM models WHERE version = ?", number)
    if row is None:
        raise UserError(f"there is no model version {number}")
    row["bundle"] = Bundle.parse(row["bundle"])
    return Version(number=number, labels=labels_in(store, number), **row)


def labels_in(store: Store, number: int | None) -> dict[str, Holding]:
    rows = store.rows("SELECT label_id, role, share_right FROM model_labels WHERE version = ?", number)
    return {row["label_id"]: Holding(row["role"], row["share_right"]) for row in rows}


def kit_bytes(store: Store, number: int) -> bytes | None:
    return store.value("SELECT kit FROM models WHERE version = ?", number)


def kit_of(store: Store, base: Version) -> Kit | None:
    stored = kit_bytes(store, base.number)
    return None if stored is None else Kit.parse(stored, base.bundle)


def add_first(store: Store, draft: Draft) -> int:
    """Records the model that agents already run, under its own number. It is not sent."""
    number = draft.bundle.manifest.version
    _insert(store, number, draft, draft.bundle.to_bytes())
    store.update("models", "version", number, stage=PUBLISHED, sent=_NEVER_SENT)
    return number


def add(store: Store, draft: Draft, on_trial: bool = False) -> int:
    """Gives the draft the next number, in place of any version that is on trial. The outbox signs and sends it."""
    with store:
        number = _next_number(store)
        if draft.undoes:
            store.set_note("undone_at", number)
        body = draft.bundle.changed(version=number, undone_at=store.note("undone_at", 0)).to_bytes()
        if len(body) > MAX_JOINED_BYTES - _ENVELOPE_BYTES and not draft.undoes:
            raise UserError(f"the bundle is {len(body):,} bytes, over the limit of {MAX_JOINED_BYTES:,} for a message")
        if replaced := version_on_trial(store):
            withdraw(store, replaced, f"version {number} took its place")
        _insert(store, number, draft, body)
        if not on_trial:
            publish(store, number)
    return number


def _insert(store: Store, number: int, draft: Draft, body: bytes) -> None:
    store.insert(
        "models",
        version=number,
        stage=ON_TRIAL,
        created=time.time(),
        cause=draft.cause,
        recipe=draft.bundle.manifest.recipe,
        base=draft.base or number,
        parent=draft.parent,
        data=msgspec.json.encode(draft.data),
        figures=msgspec.json.encode(draft.figures),
        bundle=body,
        kit=draft.kit,
    )
    hold(store, number, draft.labels)


def _next_number(store: Store) -> int:
    """Above what agents report too, so that a trainer restored from a backup is still obeyed."""
    latest = store.value("SELECT max(version) FROM models") or 1
    reported = (agent.status.model_version for agent in agents.every(store))
    return 1 + max([latest, *(number for number in reported if number < latest + MAX_LEAP)])


def hold(store: Store, number: int, labels: Mapping[str, Holding]) -> None:
    """Records that the version holds these labels."""
    for label_id, holding in labels.items():
        store.insert(
            "model_labels",
            "REPLACE",
            version=number,
            label_id=label_id,
            role=holding.role,
            share_right=holding.share_right,
        )
    if is_published(store, number):
        _record_first_use(store, number)


def publish(store: Store, number: int) -> None:
    store.update("models", "version", number, stage=PUBLISHED)
    _record_first_use(store, number)


def _record_first_use(store: Store, number: int) -> None:
    held = "SELECT label_id FROM model_labels WHERE version = ?1 AND role != 'agrees'"
    store.run(f"UPDATE labels SET used_in = ?1 WHERE used_in IS NULL AND id IN ({held})", number)


def withdraw(store: Store, number: int, reason: str) -> None:
    store.update("models", "version", number, stage=WITHDRAWN, refusal=reason)


def refuse(store: Store, cause: str, reason: str, data: Mapping[str, Any], figures: Mapping[str, Any]) -> None:
    store.insert(
        "models",
        created=time.time(),
        cause=cause,
        refusal=reason,
        data=msgspec.json.encode(data),
        figures=msgspec.json.encode(figures),
    )


def take_unsent(store: Store) -> bytes | None:
    """The current bundle if the broker has yet to get it. It is marked as sent."""
    if not is_unsent(store):
        return None
    unsent = f"version = {_CURRENT} AND sent IS NULL"
    return store.value(f"UPDATE models SET sent = ? WHERE {unsent} RETURNING bundle", time.time())


def resend(store: Store, after: float = RESEND_SECONDS) -> None:
    """A broker may have lost its retained message, or let it age out."""
    store.run(f"UPDATE models SET sent = NULL WHERE version = {_CURRENT} AND sent BETWEEN 0 AND ?", time.time() - after)


def is_unsent(store: Store) -> bool:
    """Whether the broker has yet to get the current model."""
    return bool(store.value(f"SELECT 1 FROM models WHERE version = {_CURRENT} AND sent IS NULL"))


def count(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM models"))


def listing(store: Store, limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
    """Newest first. `stage` is null for a candidate that was refused before it got a number."""
    rows = store.rows(
        "SELECT version, stage, created, cause, recipe, parent, refusal, data, figures, trial, length(bundle) AS bytes "
        "FROM models ORDER BY rowid DESC LIMIT ? OFFSET ?",
        limit,
        offset,
    )
    current_number = current_version(store)
    for row in rows:
        for key in ("data", "figures", "trial"):
            row[key] = msgspec.json.decode(row[key] or b"null")
        row["current"] = row["version"] == current_number
        row["labels"] = store.column("SELECT label_id FROM model_labels WHERE version = ?", row["version"])
    return rows


def prune(store: Store) -> None:
    """Keeps the latest, and whatever retraining, a default rollback or an agent's pin could need."""
    with store:
        rows = store.rows("SELECT rowid, version, stage, base, parent FROM models ORDER BY rowid DESC")
        published = [row for row in rows if row["stage"] == PUBLISHED]
        others = [row for row in rows if row["stage"] != PUBLISHED]
        needed = {store.value("SELECT max(version) FROM models")}
        needed |= {row["parent"] for row in published[:1]}
        needed |= {agent.status.pinned for agent in agents.every(store)}
        needed.discard(None)
        kept = published[:MAX_KEPT] + others[:MAX_KEPT] + [row for row in rows if row["version"] in needed]
        bases = {row["base"] for row in kept} - {None}
        kept_rows = {row["rowid"] for row in kept}
        for row in rows:
            if row["rowid"] not in kept_rows and row["version"] not in bases:
                store.run("DELETE FROM models WHERE rowid = ?", row["rowid"])
                store.run("DELETE FROM model_labels WHERE version = ?", row["version"])
