"""The pages, rendered on the server."""

import csv
import io
import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import flask
import msgspec
from flask import g, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from edgeids_streams.protocol.alert import Severity, protocol_name
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.console.api import PREVIEW_SECONDS, number, wanted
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
from edgeids_trainer.training.corrections import false_alarm_reach

PAGE, BARS = 50, 48
MAX_EXPORT = 100_000
SEVERITIES = {int(severity): severity.word for severity in Severity}
_AGE_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))
_REPORT_FIELDS = ("agent", "host", "label", "since", "until", "to", "port", "everywhere")
_EXPORTED = ["id", "gateway", "class", "host", "severity", "state", "seen", "flows", "reason", "verdict"]

blueprint = flask.Blueprint("pages", __name__)
blueprint.add_app_template_filter(protocol_name)


@blueprint.app_template_filter()
def utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


@blueprint.app_template_filter()
def ago(seconds: float) -> str:
    age = max(time.time() - seconds, 0)
    size, unit = next(((size, unit) for size, unit in _AGE_UNITS if age >= 2 * size), (1, "s"))
    return f"{age // size:.0f} {unit} ago"


@blueprint.app_context_processor
def _shared() -> dict[str, Any]:
    return {"severities": SEVERITIES, "now": time.time()}


def _back() -> ResponseReturnValue:
    """To the page that the form was on, and never to another site."""
    parts = urlsplit(request.referrer or "/")
    return flask.redirect("/" + parts.path.lstrip("/\\") + (f"?{parts.query}" if parts.query else ""), 303)


@blueprint.errorhandler(UserError)
def _mistake(error: UserError) -> ResponseReturnValue:
    if request.method == "GET":
        return flask.render_template("error.html", message=str(error)), 400
    flask.flash(str(error)[:300], "error")
    return _back()


@blueprint.errorhandler(HTTPException)
def _refusal(error: HTTPException) -> ResponseReturnValue:
    return flask.render_template("error.html", message=error.description), error.code or 500


def _classes() -> tuple[str, ...]:
    return versions.current(g.store).bundle.manifest.classes[1:]


@blueprint.get("/")
def index() -> str:
    chosen, page = wanted("to review"), max(number("page", 1, 10**6), 1)
    start, step, bars = incident_search.timeline(g.store, chosen, BARS)
    found = {
        "rows": incident_search.listing(g.store, chosen, PAGE, PAGE * (page - 1)),
        "total": sum(map(sum, bars)),
    }
    query = {key: value for key in ("gateway", "class", "host", "state", "hours") if (value := request.args.get(key))}
    chart = {"start": start, "step": step, "bars": bars, "peak": max(*map(sum, bars), 1)}
    choices = {"classes": _classes(), "agents": agents.names(g.store), "states": incident_search.STATES}
    return flask.render_template(
        "incidents.html", chosen=chosen, page=page, size=PAGE, query=query, **found, **chart, **choices
    )


@blueprint.get("/incidents.csv")
def export() -> flask.Response:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(_EXPORTED)
    for row in incident_search.listing(g.store, wanted("to review"), MAX_EXPORT):
        row["seen"] = datetime.fromtimestamp(row["seen"], UTC).isoformat()
        writer.writerow(_inert(row[key]) for key in _EXPORTED)
    return flask.Response(
        buffer.getvalue(),
        mimetype="text/csv",
        headers={"Content-Disposition": "attachment; filename=incidents.csv"},
    )


def _inert(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in tuple("\t\r\n"))
        else cell
    )


@blueprint.get("/incidents/<path:alert_id>")
def incident(alert_id: str) -> str:
    found = incidents.find(g.store, alert_id) or flask.abort(404, "There is no such incident. It may have aged out.")
    alert = incidents.latest_alert(g.store, alert_id)
    return flask.render_template(
        "incident.html",
        incident=found,
        alert=alert,
        reach=alert and alert.flow and false_alarm_reach(alert).text,
        labels=label_progress.listing(g.store, alert_id),
        classes=_classes(),
    )


@blueprint.post("/act")
def act() -> ResponseReturnValue:
    """One action, on one incident or on a selection."""
    action, chosen = request.form.get("action", ""), request.form.getlist("id")
    if not chosen:
        raise UserError("Select an incident first.")
    with g.store:
        for alert_id in chosen:
            if action == "acknowledge":
                review.acknowledge(g.store, alert_id)
            elif action == "snooze":
                review.snooze(g.store, alert_id, number("hours", 24, review.MAX_SNOOZE_HOURS))
            else:
                label = request.form.get("class", "") if action == "class" else action
                asked = LabelRequest(label=label, alert=alert_id, everywhere="everywhere" in request.form)
                label_requests.give(g.store, asked)
    done = {"acknowledge": "Acknowledged", "snooze": "Snoozed"}.get(action, "Labelled")
    flask.flash(f"{done} {len(chosen)} incident{'s' * (len(chosen) > 1)}.")
    return _back()


@blueprint.route("/labels", methods=["GET", "POST"])
def label_list() -> ResponseReturnValue:
    choices = {"agents": agents.names(g.store), "classes": _classes()}
    if request.method == "GET":
        return flask.render_template("labels.html", labels=label_progress.listing(g.store), **choices)
    if revoked := request.form.get("revoke"):
        undo.revoke(g.store, revoked)
        flask.flash("The label is revoked.")
        return _back()
    asked = {name: text for name in _REPORT_FIELDS if (text := request.form.get(name, "").strip())}
    if "confirmed" in request.form:
        label_requests.give(g.store, _label_request(asked))
        flask.flash("The label is given, and waits for its agent.")
        return flask.redirect("/labels", 303)
    try:
        preview = label_requests.PendingPreview(g.store, _label_request(asked)).result(PREVIEW_SECONDS)
    except UserError as error:
        return flask.render_template("label_preview.html", asked=asked, trouble=str(error), **choices)
    return flask.render_template("label_preview.html", asked=asked, preview=preview, **choices)


def _label_request(asked: dict[str, str]) -> LabelRequest:
    try:
        return msgspec.convert(asked, LabelRequest, strict=False)
    except msgspec.ValidationError:
        raise UserError("a report needs a class, and its port must be a number") from None


@blueprint.route("/fleet", methods=["GET", "POST"])
def fleet() -> ResponseReturnValue:
    if request.method == "POST":
        agents.forget(g.store, request.form.get("forget", ""))
        return _back()
    return flask.render_template("fleet.html", agents=agents.listing(g.store, versions.current_version(g.store)))


@blueprint.route("/models", methods=["GET", "POST"])
def models() -> ResponseReturnValue:
    if request.method == "GET":
        progress = retraining.progress(g.store)
        return flask.render_template("models.html", models=versions.listing(g.store), progress=progress)
    if version := number("rollback", 0, 10**9):
        flask.flash(f"Version {version} is published again, as version {undo.roll_back(g.store, version)}.")
    else:
        retraining.ask(g.store)
    return _back()
