"""An operator's labels. Every change of a label's state is made here.

`state` follows the agent's answer and the gate. `withdrawn` is the operator's side, and a label stands while it is
empty. Whether a label is learnt is not stored here: it follows from the versions that hold it.
"""

import time
from collections.abc import Collection
from typing import Any

import msgspec

from edgeids_streams.protocol.messages import FeatureRows, Label, Scope
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import review
from edgeids_trainer.store.database import Store
from edgeids_trainer.training.corrections import REPLAYED, Correction
from edgeids_trainer.training.roles import INTERIM

WAITING = "waiting"  # For its agent's answer.
UNANSWERED = "unanswered"  # Its agent could not act on it.
APPLIED = "applied"  # Its agent acts on it, and it changes no model.
TAKEN = "taken"  # Its agent acts on it, and the group's model should hold it.
REJECTED = "rejected"  # Its agent acts on it, and the gate or a trial refused it.
REVOKED = "revoked"
ROLLED_BACK = "rolled back"

# For each state, those that it can be reached from.
_PREVIOUS_STATES = {
    UNANSWERED: (WAITING,),
    APPLIED: (WAITING, UNANSWERED, TAKEN),
    TAKEN: (WAITING, UNANSWERED, REJECTED),
    REJECTED: (TAKEN,),
}

MAX_STANDING = 5000
MAX_ENDED = 5000
MAX_REPLAYED = 1000  # Messages of replayed rows.
MAX_DEVICE_ONLY_CHECKED = 200
_CORRECTION_COLUMNS = "id, label, agent, everywhere, narrow, rows, scopes, ordinary"
_STANDS = f"withdrawn IS NULL AND state != '{UNANSWERED}'"
_TO_LEARN = f"state = '{TAKEN}' AND withdrawn IS NULL"
_PENDING = f"{_TO_LEARN} AND id NOT IN (SELECT label_id FROM model_labels WHERE version = ? AND role != '{INTERIM}')"
COLUMNS = "id, agent, alert_id, host, label, issued, state, withdrawn, note, used_in, row_count, everywhere, reach"


def add(store: Store, agent: str, label: Label, host: str | None, everywhere: bool) -> None:
    if store.value(f"SELECT count(*) FROM labels WHERE {_STANDS} AND label != ?", REPLAYED) >= MAX_STANDING:
        raise UserError(f"{MAX_STANDING} labels stand, which is the limit; revoke some, or use an allow-list")
    store.insert(
        "labels",
        id=label.id,
        agent=agent,
        alert_id=label.alert_id,
        host=host,
        label=label.label,
        issued=label.issued,
        state=WAITING,
        everywhere=everywhere,
        request=msgspec.json.encode(label),
    )
    _show_on_incident(store, label.id)


def add_replayed(store: Store, label_id: str, agent: str, rows: FeatureRows) -> None:
    store.insert(
        "labels",
        "INSERT OR IGNORE",
        id=label_id,
        agent=agent,
        label=REPLAYED,
        issued=time.time(),
        state=TAKEN,
        row_count=len(rows.values),
        rows=msgspec.json.encode(rows),
    )


def replayed_rows_since(store: Store, agent: str, since: float) -> int:
    query = "SELECT total(row_count) FROM labels WHERE agent = ? AND label = ? AND issued > ?"
    return int(store.value(query, agent, REPLAYED, since))


def stored(store: Store, label_id: str) -> dict[str, Any] | None:
    return store.row(f"SELECT {COLUMNS} FROM labels WHERE id = ?", label_id)


def request_of(store: Store, label_id: str) -> Label:
    return msgspec.json.decode(store.value("SELECT request FROM labels WHERE id = ?", label_id), type=Label)


def on_alert(store: Store, alert_id: str) -> list[dict[str, Any]]:
    """Those that stand, and those that a rollback could make stand again."""
    query = f"SELECT {COLUMNS} FROM labels WHERE alert_id = ? AND state != ? AND withdrawn IS NOT ?"
    return store.rows(query, alert_id, UNANSWERED, REVOKED)


def change_state(store: Store, label_id: str, state: str, note: str | None = None) -> bool:
    """Whether that change is allowed from the state that the label is in."""
    previous = _PREVIOUS_STATES[state]
    allowed = f"id = ? AND state IN ({', '.join('?' * len(previous))})"
    changed = store.run(f"UPDATE labels SET state = ?, note = ? WHERE {allowed}", state, note, label_id, *previous)
    _show_on_incident(store, label_id)
    return bool(changed)


def record_answer(store: Store, correction: Correction) -> None:
    if change_state(store, correction.id, TAKEN if correction.reach.changes_model else APPLIED):
        store.update(
            "labels",
            "id",
            correction.id,
            reach=correction.reach.text,
            row_count=len(correction.rows.values),
            rows=msgspec.json.encode(correction.rows),
            scopes=msgspec.json.encode(correction.scopes),
            ordinary=msgspec.json.encode(correction.ordinary),
        )


def narrow(store: Store, correction: Correction, reason: str) -> None:
    """No network is trained on the label from now on. `correction` is already marked as narrow."""
    store.update("labels", "id", correction.id, narrow=True, reach=correction.reach.text, note=reason)


def revoke(store: Store, label_id: str) -> None:
    store.update("labels", "id", label_id, withdrawn=REVOKED, rows=None, scopes=None, ordinary=None)
    _show_on_incident(store, label_id)
    _reconsider_contradictions(store, label_id)


def set_rolled_back(store: Store, label_id: str, rolled_back: bool) -> None:
    """A revoked label stays revoked."""
    withdrawn = ROLLED_BACK if rolled_back else None
    store.run("UPDATE labels SET withdrawn = ? WHERE id = ? AND withdrawn IS NOT ?", withdrawn, label_id, REVOKED)
    _show_on_incident(store, label_id)


def _reconsider_contradictions(store: Store, label_id: str) -> None:
    """The note of a label that was rejected for contradicting another names that one."""
    for row in store.rows("SELECT id FROM labels WHERE state = ? AND instr(note, ?)", REJECTED, label_id):
        change_state(store, row["id"], TAKEN)


def _show_on_incident(store: Store, label_id: str) -> None:
    """An incident's verdict is the latest label on it that stands."""
    latest = f"SELECT label FROM labels WHERE alert_id = incidents.id AND {_STANDS} ORDER BY rowid DESC LIMIT 1"
    store.run(
        f"UPDATE incidents SET verdict = ({latest}) WHERE id = (SELECT alert_id FROM labels WHERE id = ?)", label_id
    )
    if false_alarm := store.row("SELECT agent, host FROM labels WHERE id = ? AND label = ?", label_id, BENIGN):
        review.undo_retractions(store, **false_alarm)


def standing_false_alarms(store: Store, agent: str) -> list[str]:
    rows = store.rows(f"SELECT id FROM labels WHERE agent = ? AND label = ? AND {_STANDS}", agent, BENIGN)
    return [row["id"] for row in rows]


def withdrawn_ids(store: Store, how: str | None = None) -> set[str]:
    return {row["id"] for row in store.rows("SELECT id FROM labels WHERE withdrawn = ifnull(?, withdrawn)", how)}


def ever_published(store: Store) -> set[str]:
    return {row["id"] for row in store.rows("SELECT id FROM labels WHERE used_in IS NOT NULL")}


def all_ids(store: Store) -> set[str]:
    return {row["id"] for row in store.rows("SELECT id FROM labels")}


def corrections(store: Store, only: Collection[str] | None = None) -> list[Correction]:
    """The standing labels that the group's model should hold, oldest first."""
    rows = store.rows(f"SELECT {_CORRECTION_COLUMNS} FROM labels WHERE {_TO_LEARN} ORDER BY rowid")
    return [_correction(row) for row in rows if only is None or row["id"] in only]


def device_only(store: Store) -> list[Correction]:
    """The latest standing false alarms that reach no other device."""
    condition = f"state = '{APPLIED}' AND withdrawn IS NULL AND label = '{BENIGN}' AND row_count"
    query = f"SELECT {_CORRECTION_COLUMNS} FROM labels WHERE {condition} ORDER BY rowid DESC LIMIT ?"
    return list(map(_correction, store.rows(query, MAX_DEVICE_ONLY_CHECKED)))


def _correction(row: dict[str, Any]) -> Correction:
    return Correction(
        id=row["id"],
        label=row["label"],
        agent=row["agent"],
        rows=msgspec.json.decode(row["rows"], type=FeatureRows),
        scopes=msgspec.json.decode(row["scopes"] or b"[]", type=list[Scope]),
        ordinary=msgspec.json.decode(row["ordinary"] or b"{}", type=FeatureRows),
        everywhere=bool(row["everywhere"]),
        narrow=bool(row["narrow"]),
    )


def pending(store: Store, version: int) -> int:
    """The corrections that this version has yet to hold. A label is one, and so is each replayed row."""
    return int(
        store.value(f"SELECT total(iif(label = ?, row_count, 1)) FROM labels WHERE {_PENDING}", REPLAYED, version)
    )


def any_overdue(store: Store, version: int) -> bool:
    """Whether this version lacks a label that has had its turn already, and so need not wait for others."""
    query = f"SELECT EXISTS (SELECT 1 FROM labels WHERE {_PENDING} AND (used_in IS NOT NULL OR narrow))"
    return bool(store.value(query, version))


def prune(store: Store) -> None:
    """An operator's label stays while it stands, and while a version that could be restored holds it."""
    held = "id IN (SELECT label_id FROM model_labels)"
    oldest = "SELECT rowid FROM labels WHERE {} ORDER BY rowid DESC LIMIT -1 OFFSET ?"
    ended = oldest.format(f"NOT ({_STANDS}) AND NOT {held}")
    replayed = oldest.format(f"label = '{REPLAYED}' AND withdrawn IS NULL")
    store.run(f"DELETE FROM labels WHERE rowid IN ({ended})", MAX_ENDED)
    store.run(f"DELETE FROM labels WHERE rowid IN ({replayed})", MAX_REPLAYED)
