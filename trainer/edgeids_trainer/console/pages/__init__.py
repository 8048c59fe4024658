"""The pages, rendered on the server. Each module is one section of the console."""

from typing import Any
from urllib.parse import urlencode

import flask
from flask import g, request

from edgeids_agent.views import environment, wording
from edgeids_trainer.console import messages
from edgeids_trainer.console.pages import actions, blocks, devices, fleet, incidents, labels, models, settings
from edgeids_trainer.store import connection

_SECTIONS = (incidents, actions, devices, fleet, blocks, settings, labels, models)


def add_to(app: flask.Flask) -> None:
    shared = flask.Blueprint(
        "views",
        __name__,
        static_folder=environment.STATIC,
        static_url_path="/views",
        template_folder=environment.TEMPLATES,
    )
    app.register_blueprint(shared)
    for section in _SECTIONS:
        app.register_blueprint(section.blueprint)
    environment.prepare(app.jinja_env)
    app.jinja_env.globals.update(
        when=wording.relative_time,
        incident_url=lambda alert_id: flask.url_for("incidents.incident", alert_id=alert_id),
        device_url=lambda gateway, device_id: flask.url_for("devices.device", gateway=gateway, device_id=device_id),
        time_left=wording.time_left,
        url_with=_url_with,
        take_message=messages.take,
        broker=lambda: connection.current(g.store),
        csrf_token=lambda: g.get("csrf", ""),
    )


def _url_with(path: str | None = None, **changes: Any) -> str:
    """This page's query with some changes, from its first page."""
    query = request.args.to_dict() | {"page": None} | changes
    encoded = urlencode({name: value for name, value in query.items() if value})
    return (path or request.path) + (f"?{encoded}" if encoded else "")
