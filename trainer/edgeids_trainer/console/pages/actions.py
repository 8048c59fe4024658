"""What the buttons do to one incident or to a selection. Each says what it did, and how to take that back."""

from collections import Counter

import flask
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_agent.devices.descriptions import duration_text
from edgeids_agent.views.wording import counted, sentence
from edgeids_streams.protocol.messages import RIGHT
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.console import inputs, messages
from edgeids_trainer.console.messages import Undo
from edgeids_trainer.store import incident_search, label_requests, labels, review, undo
from edgeids_trainer.store.label_requests import LabelRequest

MAX_SELECTED = 500
_GIVEN_AS = {BENIGN: "a false alarm", RIGHT: "a confirmed attack"}

blueprint = flask.Blueprint("actions", __name__)


@blueprint.post("/act")
def act() -> ResponseReturnValue:
    chosen = list(dict.fromkeys(request.form.getlist("id")))
    action = inputs.text("action")
    if not 0 < len(chosen) <= MAX_SELECTED:
        raise UserError(f"select at most {MAX_SELECTED} incidents" if chosen else "select an incident first")
    with g.store:
        match action:
            case "":
                raise UserError("choose what to do with the selected incidents")
            case "acknowledge":
                return _acknowledge(chosen)
            case "unacknowledge":
                return _unacknowledge(chosen)
            case "snooze":
                return _snooze(chosen, inputs.number("hours", 24, review.MAX_SNOOZE_HOURS))
            case "unsnooze":
                return _snooze(chosen, 0)
            case "revoke":
                return _revoke(chosen)
            case "class":
                return _label(chosen, inputs.text("class"))
            case _:
                return _label(chosen, action)


def _named(ids: list[str]) -> str:
    """One incident by what it is, and several by their number."""
    found = incident_search.with_ids(g.store, ids) if len(ids) == 1 else []
    if found and found[0]["host"]:
        return f"1 incident ({found[0]['class']}, {found[0]['host']})"
    return counted(len(ids), "incident")


def _acknowledge(ids: list[str]) -> ResponseReturnValue:
    for alert_id in ids:
        review.acknowledge(g.store, alert_id)
    return messages.go_back(f"Acknowledged {_named(ids)}.", undo=Undo("unacknowledge", ids))


def _unacknowledge(ids: list[str]) -> ResponseReturnValue:
    for alert_id in ids:
        review.unacknowledge(g.store, alert_id)
    return messages.go_back(f"Took back the acknowledgement of {_named(ids)}.")


def _snooze(ids: list[str], hours: int) -> ResponseReturnValue:
    taken = list({other for alert_id in ids for other in review.snooze(g.store, alert_id, hours)})
    if not hours:
        return messages.go_back(f"Ended the snooze of {_named(taken)}.")
    period = counted(hours, "hour") if hours < 48 else duration_text(3600 * hours)
    text = f"Snoozed {_named(taken)} for {period}. That covers the same hosts and classes, now and later."
    return messages.go_back(text, undo=Undo("unsnooze", ids))


def _label(ids: list[str], label: str) -> ResponseReturnValue:
    """An incident that cannot take the label is left out, and does not stop the others."""
    given = {}
    refusals: Counter[str] = Counter()
    for alert_id in ids:
        earlier = {row["id"] for row in labels.on_alert(g.store, alert_id)}
        try:
            label_id = label_requests.give(g.store, LabelRequest(label=label, alert=alert_id))
        except UserError as error:
            refusals[str(error).replace(f"alert {alert_id} is", "a fleet or health alert is")] += 1
        else:
            given[alert_id] = None if label_id in earlier else label_id
    left_out = "".join(f" {sentence(f'{count} left out: {reason}')}" for reason, count in refusals.items())
    if not given:
        return messages.go_back(f"Nothing was labelled.{left_out}", failed=True)
    new_labels = [label_id for label_id in given.values() if label_id]
    waits = messages.unless_sent({row["agent"] for row in incident_search.with_ids(g.store, list(given))})
    text = f"Labelled {_named(list(given))} as {_GIVEN_AS.get(label, label)}.{left_out}{waits}"
    return messages.go_back(text, undo=Undo("revoke", new_labels) if new_labels else None)


def _revoke(label_ids: list[str]) -> ResponseReturnValue:
    for label_id in label_ids:
        undo.revoke(g.store, label_id)
    return messages.go_back(f"Revoked {counted(len(label_ids), 'label')}.{messages.unless_sent()}")
