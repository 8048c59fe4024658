"""An operator's labels, from their signing to the model that learns them.

waiting > taken > learnt. One may also end as unanswered (the agent could not), rejected (by the gate),
revoked, or rolled back.
"""

import hashlib
import re
import secrets
import time
from datetime import datetime
from typing import Any

import msgspec

from edgeids_models import signing
from edgeids_streams.brokers.interface import checked_name
from edgeids_streams.protocol.messages import RIGHT, Feedback, Label
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.keys import signing_key
from edgeids_trainer.store import versions
from edgeids_trainer.store.database import Store

WAITING, TAKEN, LEARNT, UNANSWERED, REJECTED, REVOKED = [
    "waiting",
    "taken",
    "learnt",
    "unanswered",
    "rejected",
    "revoked",
]
REPLAYED, REVOCATION = "replayed", "revocation"
MAX_ROWS_A_LABEL = 100
MAX_REPLAYED_A_DAY = 5000  # Rows, from one agent.
MAX_KEPT = 5000
_WORDS = {"wrong": BENIGN, "false-alarm": BENIGN, "normal": BENIGN, "confirmed": RIGHT}
_SHOWN = "id, agent, alert_id, host, label, issued, state, note, used_in, row_count"


def give(
    store: Store,
    label: str,
    alert: str | None,
    agent: str | None = None,
    host: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> str:
    """Signs a label for an alert, or for a host's flows, and gives its id. The outbox sends it."""
    if alert and not (host or since or until):
        return _on_alert(store, label, alert, agent)
    if agent and host and not alert:
        return _on_host(store, label, agent, host, _moment(since), _moment(until))
    raise UserError("a label is either for an alert, or for an agent and a host")


def _on_alert(store: Store, word: str, alert_id: str, agent: str | None) -> str:
    """It takes the place of any earlier label on the alert."""
    incident = store.row("SELECT agent, host, class FROM incidents WHERE id = ?", alert_id)
    agents = store.rows("SELECT name FROM agents LIMIT 2")
    # An alert from before the trainer's first start is known only to its agent.
    agent = incident["agent"] if incident else agent or (agents[0]["name"] if len(agents) == 1 else None)
    if agent is None or len(alert_id) > 64:
        raise UserError(f"there is no alert {alert_id}; if it is older than the trainer, name its --agent")
    if incident and (incident["class"] == "health" or agent == "fleet"):
        raise UserError(f"alert {alert_id} is no model's verdict, so a label has nothing to correct")
    label = _class(store, word, (RIGHT,))
    with store:
        for earlier in store.rows(
            "SELECT id, label FROM labels WHERE alert_id = ? AND state IN (?, ?, ?)",
            alert_id,
            WAITING,
            TAKEN,
            LEARNT,
        ):
            if earlier["label"] == label:
                return str(earlier["id"])
            revoke(store, earlier["id"])
        store.run("UPDATE incidents SET verdict = ? WHERE id = ?", label, alert_id)
        return _issue(store, agent, label, {"alert_id": alert_id}, incident["host"] if incident else None)


def _on_host(store: Store, word: str, agent: str, host: str, since: float | None, until: float | None) -> str:
    try:
        host = addresses.unpack(addresses.pack(host.strip()))
    except ValueError as error:
        raise UserError(f"the host {host!r} {error}") from None
    if since and until and since > until:
        raise UserError("the time range ends before it begins")
    return _issue(store, checked_name(agent), _class(store, word), {"host": host, "since": since, "until": until}, host)


def revoke(store: Store, label_id: str) -> None:
    """Its agent stops quieting for it, and the next model is trained without it."""
    with store:
        label = find(store, label_id)
        if label["state"] == REVOKED:
            return
        store.run("UPDATE labels SET state = ?, rows = NULL WHERE id = ?", REVOKED, label_id)
        store.run("UPDATE incidents SET verdict = NULL WHERE id = ?", label["alert_id"])
        if label["used_in"]:
            store.set_note("retrain", f"label {label_id} was revoked")
        if label["label"] != REPLAYED:
            _issue(store, label["agent"], REVOCATION, {"revokes": label_id}, None)


def _moment(text: str | None) -> float | None:
    """A time as an operator writes it: a date and time, epoch seconds, or an age such as 2h."""
    if not text:
        return None
    if age := re.fullmatch(r"(\d+)([smhd])", text):
        return time.time() - int(age[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[age[2]]
    try:
        return float(text) if re.fullmatch(r"\d{1,10}(\.\d+)?", text) else datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise UserError(
            f"{text!r} is no time; write 2024-01-31T12:00:00Z, epoch seconds, or an age such as 2h"
        ) from None


def _class(store: Store, word: str, more: tuple[str, ...] = ()) -> str:
    classes = (*versions.current(store)[1].manifest.classes, *more)
    label = _WORDS.get(word.lower(), word.lower())
    if label not in classes:
        raise UserError(f"{word!r} is no label here; use one of {', '.join(classes)}")
    return label


def _issue(store: Store, agent: str, label: str, about: dict[str, Any], host: str | None) -> str:
    message = Label(format=1, id=secrets.token_hex(6), issued=time.time(), label=label, **about)
    signed = signing.sign(signing_key(store.folder), signing.label_purpose(agent), msgspec.json.encode(message))
    store.insert(
        "labels",
        id=message.id,
        agent=agent,
        alert_id=message.alert_id,
        host=host,
        label=label,
        issued=message.issued,
        state=WAITING,
        message=signed,
    )
    return message.id


def find(store: Store, label_id: str) -> dict[str, Any]:
    found = store.row(f"SELECT {_SHOWN} FROM labels WHERE id = ?", label_id)
    if found is None:
        raise UserError(f"there is no label {label_id}")
    return found


def listing(store: Store, alert_id: str | None = None, limit: int = 200) -> list[dict[str, Any]]:
    where, values = ("alert_id = ?", alert_id) if alert_id else ("label != ?", REVOCATION)
    return store.rows(f"SELECT {_SHOWN} FROM labels WHERE {where} ORDER BY rowid DESC LIMIT ?", values, limit)


def take_feedback(store: Store, agent: str, feedback: Feedback, replayed: bool) -> None:
    """Raises ValueError for feedback that answers no label of this agent's, or says more than the label did."""
    rows, count = msgspec.json.encode(feedback.rows), len(feedback.rows.values)
    if feedback.label_id is None:
        if not replayed:
            raise ValueError("it answers no label, and --replayed-labels is off")
        since = time.time() - 86400
        so_far = store.value(
            "SELECT total(row_count) FROM labels WHERE agent = ? AND label = ? AND issued > ?",
            agent,
            REPLAYED,
            since,
        )
        if so_far + count > MAX_REPLAYED_A_DAY:
            raise ValueError(f"it is past the limit of {MAX_REPLAYED_A_DAY} rows a day")
        name = hashlib.sha256(rows).hexdigest()[:12]
        store.insert(
            "labels",
            "INSERT OR IGNORE",
            id=name,
            agent=agent,
            label=REPLAYED,
            issued=time.time(),
            state=TAKEN,
            row_count=count,
            rows=rows,
        )
        return
    label = store.row("SELECT label, state FROM labels WHERE id = ? AND agent = ?", feedback.label_id, agent)
    if label is None:
        raise ValueError("it answers no label that was sent to this agent")
    if label["state"] != WAITING:  # Delivery is at least once.
        return
    if label["label"] == REVOCATION:
        store.run("DELETE FROM labels WHERE id = ?", feedback.label_id)
        return
    if feedback.refusal or not count:
        store.run(
            "UPDATE labels SET state = ?, note = ? WHERE id = ?",
            UNANSWERED,
            feedback.refusal,
            feedback.label_id,
        )
        store.run(
            "UPDATE incidents SET verdict = NULL WHERE id = (SELECT alert_id FROM labels WHERE id = ?)",
            feedback.label_id,
        )
        return
    said = set(feedback.rows.labels)
    if count > MAX_ROWS_A_LABEL or (BENIGN in said if label["label"] == RIGHT else said != {label["label"]}):
        raise ValueError("its rows are too many, or are not labelled as the operator said")
    store.run(
        "UPDATE labels SET state = ?, row_count = ?, rows = ? WHERE id = ?",
        TAKEN,
        count,
        rows,
        feedback.label_id,
    )


def pending(store: Store) -> int:
    """Corrections that no model has been tried on: a label is one, and so is each replayed row."""
    return int(store.value("SELECT total(iif(label = ?, row_count, 1)) FROM labels WHERE state = ?", REPLAYED, TAKEN))


def prune(store: Store) -> None:
    """What is no longer learnt from goes first, then replayed rows, then the oldest."""
    order = "state IN ('waiting', 'taken', 'learnt') DESC, label = 'replayed', issued DESC"
    store.run(
        f"DELETE FROM labels WHERE rowid IN (SELECT rowid FROM labels ORDER BY {order} LIMIT -1 OFFSET ?)",
        MAX_KEPT,
    )
