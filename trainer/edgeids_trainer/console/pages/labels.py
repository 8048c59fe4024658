"""The list of labels, a label's preview before it is given, and its revocation."""

from collections.abc import Callable
from dataclasses import dataclass, field

import flask
import msgspec
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_agent.views.wording import label_word
from edgeids_streams.records import addresses
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.console import inputs, messages
from edgeids_trainer.console.api import PREVIEW_SECONDS
from edgeids_trainer.store import agents, devices, incidents, label_progress, label_requests, moments, undo, versions
from edgeids_trainer.store.label_requests import MAX_PORT, LabelPreview, LabelRequest, RefusedByAgent

PAGE_SIZE = 50
_FIELDS = ("alert", "agent", "host", "label", "since", "until", "to", "port", "everywhere")

blueprint = flask.Blueprint("labels", __name__)


@dataclass
class Form:
    """What the operator typed, and what came of it."""

    asked: dict[str, str]
    errors: dict[str, str] = field(default_factory=dict)  # By field, or under "" for the whole form.
    preview: LabelPreview | None = None
    no_preview: str = ""  # Why, if the label can be given all the same.

    def request(self) -> LabelRequest:
        try:
            return msgspec.convert(self.asked, LabelRequest, strict=False)
        except msgspec.ValidationError as error:
            raise UserError(f"the form is incomplete: {error}") from None


def _choices() -> dict[str, object]:
    return {"agents": agents.names(g.store), "classes": versions.attack_classes(g.store)}


def _typed() -> dict[str, str]:
    return {name: text for name in _FIELDS if (text := inputs.text(name))}


@blueprint.get("/labels")
def index() -> str:
    version = inputs.number("version", 0)
    page = inputs.Page.asked_for(label_progress.count(g.store, version), PAGE_SIZE)
    return flask.render_template(
        "labels.html",
        form=Form({"since": "1h"} | _typed()),
        version=version,
        page=page,
        labels=label_progress.listing(g.store, limit=page.size, offset=page.offset, version=version),
        **_choices(),
    )


@blueprint.post("/labels")
def give() -> ResponseReturnValue:
    """The first step shows what the label would be about, and only the second gives it."""
    form = Form(_typed())
    alert_id = form.asked.get("alert")
    if not alert_id:
        form.errors = _errors_by_field(form.asked)
    try:
        if not form.errors and "confirmed" in request.form:
            return _give(form.request())
        if not form.errors:
            _preview(form)
    except UserError as error:
        form.errors[""] = f"{error}{_where_host_is(form.asked)}"
    incident = incidents.find(g.store, alert_id) if alert_id else None
    return flask.render_template("label_preview.html", form=form, incident=incident, **_choices())


def _give(asked: LabelRequest) -> ResponseReturnValue:
    label = label_progress.find(g.store, label_requests.give(g.store, asked))
    page = flask.url_for("incidents.incident", alert_id=asked.alert) if asked.alert else "/labels"
    text = f"Gave the label “{label_word(label['label'])}” for {label['host']} at {label['agent']}."
    return messages.go_to(
        page, text + messages.unless_sent([label["agent"]]), undo=messages.Undo("revoke", [label["id"]])
    )


def _preview(form: Form) -> None:
    asked = form.request()
    label_requests.check(g.store, asked)
    try:
        form.preview = label_requests.PendingPreview(g.store, asked).result(PREVIEW_SECONDS)
    except RefusedByAgent:
        raise
    except UserError as error:
        form.no_preview = str(error)


def _errors_by_field(asked: dict[str, str]) -> dict[str, str]:
    checks: dict[str, Callable[[str], object]] = {
        "agent": _check_agent,
        "host": _check_host,
        "since": moments.parse,
        "until": moments.parse,
        "to": label_requests.checked_destination,
        "port": _check_port,
    }
    errors = {name: f"name the {name}" for name in ("agent", "host") if name not in asked}
    for name in checks.keys() & asked.keys():
        try:
            checks[name](asked[name])
        except UserError as error:
            errors[name] = str(error)
    return errors


def _check_agent(name: str) -> None:
    if agents.find(g.store, name) is None:
        raise UserError(f"no agent named {name[:64]!r} has reported to the trainer")


def _check_host(text: str) -> None:
    try:
        addresses.canonical(text)
    except ValueError as error:
        raise UserError(f"{text[:64]!r} {error}") from None


def _check_port(text: str) -> None:
    if not (text.isascii() and text.isdecimal() and len(text) <= len(str(MAX_PORT)) and int(text) <= MAX_PORT):
        raise UserError(f"a port is a number from 0 to {MAX_PORT}")


def _where_host_is(asked: dict[str, str]) -> str:
    """For a report that went to the wrong agent."""
    if "host" not in asked:
        return ""
    if devices.listing(g.store, devices.Filter(search=asked["host"], gateway=asked.get("agent", "")), limit=1):
        return ""
    elsewhere = devices.listing(g.store, devices.Filter(search=asked["host"]), limit=3)
    names = ", ".join(dict.fromkeys(device["agent"] for device in elsewhere))
    return f". A device with that address is behind {names}" if names else ""


@blueprint.route("/labels/<label_id>/revoke", methods=["GET", "POST"])
def revoke(label_id: str) -> ResponseReturnValue:
    label = label_progress.find(g.store, label_id)
    before = versions.current_version(g.store)
    if request.method != "POST":
        is_held = label_id in versions.labels_in(g.store, before)
        return flask.render_template(
            "confirm_revoke.html", label=label, held_in=is_held and before, back=inputs.referring_page()
        )
    undo.revoke(g.store, label_id)
    after = versions.current_version(g.store)
    text = "The label is revoked." + (f" Version {after} is without it." if after != before else "")
    return messages.go_to(inputs.local_path(inputs.text("back") or "/labels"), text + messages.unless_sent())
