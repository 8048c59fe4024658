"""The JSON API. docs/console.md lists it."""

from typing import Any, TypeVar

import flask
import msgspec
from flask import g, request
from werkzeug.exceptions import HTTPException

from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import (
    agents,
    incident_search,
    incidents,
    label_progress,
    label_requests,
    retraining,
    review,
    undo,
    versions,
)
from edgeids_trainer.store.label_requests import LabelRequest

MAX_PAGE = 1000
PREVIEW_SECONDS = 10

blueprint = flask.Blueprint("api", __name__, url_prefix="/api")
T = TypeVar("T")
Answer = Any


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Feedback(LabelRequest, kw_only=True):
    dry_run: bool = False


class _Snooze(_Body):
    hours: float


class _Rollback(_Body):
    version: int | None = None


def _body(kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data() or b"{}", type=kind)
    except (ValueError, RecursionError) as error:
        raise UserError(f"the request's JSON is wrong: {error}") from None


def number(name: str, default: int, highest: int) -> int:
    text = request.values.get(name) or str(default)
    if not text.isdecimal() or len(text) > 12 or int(text) > highest:
        raise UserError(f"{name} is a whole number from 0 to {highest}")
    return int(text)


def wanted(state: str = "all") -> incident_search.Filter:
    gateway, name, host = (request.args.get(name, "").strip() for name in ("gateway", "class", "host"))
    return incident_search.Filter(
        gateway=gateway,
        class_name=name,
        host=host,
        state=request.args.get("state") or state,
        hours=number("hours", 0, 10**6),
    )


@blueprint.errorhandler(UserError)
@blueprint.errorhandler(OverflowError)
def _mistake(error: Exception) -> Answer:
    return {"error": str(error)}, 400


@blueprint.errorhandler(HTTPException)
def _refusal(error: HTTPException) -> Answer:
    return {"error": error.description}, error.code


@blueprint.get("/incidents")
def list_incidents() -> Answer:
    return incident_search.listing(g.store, wanted(), number("limit", 100, MAX_PAGE), number("offset", 0, 10**9))


@blueprint.get("/incidents/<path:alert_id>")
def incident(alert_id: str) -> Answer:
    found = incidents.find(g.store, alert_id) or flask.abort(404, "there is no such incident")
    return found | {"labels": label_progress.listing(g.store, alert_id)}


@blueprint.post("/incidents/<alert_id>/acknowledge")
def acknowledge(alert_id: str) -> Answer:
    review.acknowledge(g.store, alert_id)
    return incident(alert_id)


@blueprint.post("/incidents/<alert_id>/snooze")
def snooze(alert_id: str) -> Answer:
    review.snooze(g.store, alert_id, _body(_Snooze).hours)
    return incident(alert_id)


@blueprint.post("/feedback")
def feedback() -> Answer:
    asked = _body(_Feedback)
    if asked.dry_run:
        return msgspec.to_builtins(label_requests.PendingPreview(g.store, asked).result(PREVIEW_SECONDS))
    return label_progress.find(g.store, label_requests.give(g.store, asked)), 202


@blueprint.get("/labels")
def list_labels() -> Answer:
    return label_progress.listing(g.store, limit=number("limit", 200, MAX_PAGE), offset=number("offset", 0, 10**9))


@blueprint.route("/labels/<label_id>", methods=["GET", "DELETE"])
def label(label_id: str) -> Answer:
    if request.method == "DELETE":
        undo.revoke(g.store, label_id)
    return label_progress.find(g.store, label_id)


@blueprint.get("/agents")
def list_agents() -> Answer:
    return agents.listing(g.store, versions.current_version(g.store))


@blueprint.delete("/agents/<name>")
def forget(name: str) -> Answer:
    agents.forget(g.store, name)
    return {}


@blueprint.get("/models")
def models() -> Answer:
    return versions.listing(g.store)


@blueprint.post("/models/retrain")
def retrain() -> Answer:
    retraining.ask(g.store)
    return {}, 202


@blueprint.post("/models/rollback")
def roll_back() -> Answer:
    return {"version": undo.roll_back(g.store, _body(_Rollback).version)}
