"""The list of incidents, its export, and one incident."""

import flask
from flask import g

from edgeids_trainer.console import export, inputs
from edgeids_trainer.store import agents, device_requests, devices, incident_search, incidents, label_progress, versions
from edgeids_trainer.store.label_requests import is_labelable
from edgeids_trainer.training.corrections import false_alarm_reach

PAGE_SIZE = 50
TIMELINE_BARS = 60

blueprint = flask.Blueprint("incidents", __name__)


@blueprint.get("/")
def index() -> str:
    chosen = inputs.incident_filter(incident_search.TO_REVIEW)
    timeline = incident_search.timeline(g.store, chosen, TIMELINE_BARS)
    page = inputs.Page.asked_for(timeline.total, PAGE_SIZE)
    classes = versions.attack_classes(g.store)
    return flask.render_template(
        "incidents.html",
        chosen=chosen,
        is_filtered=chosen != incident_search.Filter(state=incident_search.TO_REVIEW),
        timeline=timeline,
        page=page,
        rows=incident_search.listing(g.store, chosen, page.size, page.offset) if page.total else [],
        classes=classes,
        seen_classes=sorted({*classes, *incident_search.classes(g.store), chosen.class_name} - {""}),
        agents=agents.names(g.store),
        states=incident_search.STATES,
    )


@blueprint.get("/incidents.csv")
def as_csv() -> flask.Response:
    rows = incident_search.every(g.store, inputs.incident_filter(incident_search.TO_REVIEW))
    headers = {"Content-Disposition": "attachment; filename=incidents.csv"}
    return flask.Response(export.csv_chunks(rows), mimetype="text/csv", headers=headers)


@blueprint.get("/incidents/<path:alert_id>")
def incident(alert_id: str) -> str:
    found = incidents.find(g.store, alert_id)
    alert = incidents.latest_alert(g.store, alert_id)
    if found is None or alert is None:
        flask.abort(404, "There is no such incident. It may have aged out.")
    device = devices.of_alert(g.store, found["agent"], alert)
    return flask.render_template(
        "incident.html",
        incident=found | {"device_gateway": device and device.gateway},
        alert=alert,
        device=device,
        around=devices.surroundings(g.store, found["agent"], alert_id),
        requests=device_requests.listing(g.store, device) if device else [],
        labelable=is_labelable(found),
        reach=alert.flow and false_alarm_reach(alert).text,
        labels=label_progress.listing(g.store, alert_id),
        classes=versions.attack_classes(g.store),
    )
