"""The JSON API. docs/console.md lists it."""

from typing import Any, TypeVar

import flask
import msgspec
from flask import g, request

from edgeids_streams.protocol.devices import DeviceRequest, ServicePort
from edgeids_streams.protocol.fields import Text
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.console import inputs
from edgeids_trainer.store import (
    agents,
    blocks,
    device_requests,
    devices,
    group_settings,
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


class _DeviceChange(_Body):
    name: Text = ""
    to: Text | None = None
    port: ServicePort | None = None


class _Settings(_Body):
    allow: str | list[str] | None = None
    rules: str | list[str] | None = None
    based_on: int | None = None


def _body(kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data() or b"{}", type=kind)
    except (ValueError, RecursionError) as error:
        raise UserError(f"the request's JSON is wrong: {error}") from None


def _page(default_limit: int) -> dict[str, Any]:
    return {"limit": inputs.number("limit", default_limit, MAX_PAGE), "offset": inputs.number("offset", 0)}


@blueprint.get("/incidents")
def list_incidents() -> Answer:
    return incident_search.listing(g.store, inputs.incident_filter(), **_page(100))


@blueprint.get("/incidents/<path:alert_id>")
def incident(alert_id: str) -> Answer:
    found = incidents.find(g.store, alert_id) or flask.abort(404, "there is no such incident")
    return found | {"labels": label_progress.listing(g.store, alert_id)}


@blueprint.route("/incidents/<alert_id>/acknowledge", methods=["POST", "DELETE"])
def acknowledge(alert_id: str) -> Answer:
    if request.method == "POST":
        review.acknowledge(g.store, alert_id)
    else:
        review.unacknowledge(g.store, alert_id)
    return incident(alert_id)


@blueprint.post("/incidents/<alert_id>/snooze")
def snooze(alert_id: str) -> Answer:
    review.snooze(g.store, alert_id, _body(_Snooze).hours)
    return incident(alert_id)


@blueprint.get("/devices")
def list_devices() -> Answer:
    return devices.listing(g.store, inputs.device_filter(), order=inputs.text("order") or "name", **_page(100))


@blueprint.get("/devices/<path:gateway>/<device_id>")
def device(gateway: str, device_id: str) -> Answer:
    found = inputs.named_device(gateway, device_id)
    summary = found.summary
    return msgspec.to_builtins(summary) | {
        "gateway": found.gateway,
        "agent": found.agent,
        "vendor": found.vendor,
        "received": found.received,
        "traffic": [msgspec.structs.asdict(hour) for hour in summary.traffic],
        "incidents": devices.incidents(g.store, found, MAX_PAGE),
        "requests": msgspec.to_builtins(device_requests.listing(g.store, found)),
    }


@blueprint.post("/devices/<path:gateway>/<device_id>/<any(accept, relearn, name):action>")
def change_device(gateway: str, device_id: str, action: Any) -> Answer:
    change = DeviceRequest(action=action, device=device_id, **msgspec.structs.asdict(_body(_DeviceChange)))
    found = inputs.named_device(gateway, device_id)
    device_requests.send(g.store, found, change)
    return msgspec.to_builtins(device_requests.listing(g.store, found)[0]), 202


@blueprint.post("/feedback")
def feedback() -> Answer:
    asked = _body(_Feedback)
    if asked.dry_run:
        return msgspec.to_builtins(label_requests.PendingPreview(g.store, asked).result(PREVIEW_SECONDS))
    return label_progress.find(g.store, label_requests.give(g.store, asked)), 202


@blueprint.get("/labels")
def list_labels() -> Answer:
    return label_progress.listing(g.store, **_page(200))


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


@blueprint.get("/blocks")
def list_blocks() -> Answer:
    page = _page(MAX_PAGE)
    return blocks.listing(g.store)[page["offset"] :][: page["limit"]]


@blueprint.delete("/blocks/<responder>/<path:alert_id>")
def lift(responder: str, alert_id: str) -> Answer:
    return {"blocks": blocks.lift(g.store, responder, alert_id)}, 202


@blueprint.get("/settings")
def settings() -> Answer:
    current = group_settings.current(g.store)
    lists = {"allow": current.allow.splitlines(), "rules": current.rules.splitlines()}
    return {"version": current.version, "issued": current.issued, **lists, "holders": group_settings.holders(g.store)}


@blueprint.route("/settings", methods=["PUT", "POST"])
def publish_settings() -> Answer:
    asked = _body(_Settings)
    with g.store:
        current = group_settings.current(g.store)
        allow = _lines(asked.allow, current.allow)
        group_settings.publish(g.store, allow, _lines(asked.rules, current.rules), asked.based_on)
    return settings(), 202


def _lines(given: str | list[str] | None, current: str) -> str:
    """A list that is left out stays as it is."""
    if given is None:
        return current
    return given if isinstance(given, str) else "\n".join(given)


@blueprint.get("/models")
def models() -> Answer:
    return versions.listing(g.store, **_page(MAX_PAGE))


@blueprint.post("/models/retrain")
def retrain() -> Answer:
    retraining.ask(g.store)
    return {}, 202


@blueprint.post("/models/rollback")
def roll_back() -> Answer:
    return {"version": undo.roll_back(g.store, _body(_Rollback).version)}
