"""The group's allow-list and rules, and which agents and responders follow them."""

from collections import Counter

import flask
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.console import inputs, messages
from edgeids_trainer.store import group_settings

PAGE_SIZE = 100

blueprint = flask.Blueprint("settings", __name__)


@blueprint.get("/settings")
def index() -> str:
    current = group_settings.current(g.store)
    return _page({"allow": current.allow, "rules": current.rules, "based_on": current.version})


@blueprint.post("/settings")
def publish() -> ResponseReturnValue:
    """After a mistake, the form keeps what was typed."""
    allow = request.form.get("allow", "")
    rules = request.form.get("rules", "")
    based_on = inputs.number("based_on", 0)
    before = group_settings.current(g.store).version
    try:
        version = group_settings.publish(g.store, allow, rules, based_on)
    except UserError as error:
        return _page({"allow": allow, "rules": rules, "based_on": based_on}, str(error))
    if version == before:
        return messages.go_to("/settings", "Nothing has changed.")
    return messages.go_to("/settings", f"Saved as version {version}.{messages.unless_sent()}")


def _page(form: dict[str, object], error: str = "") -> str:
    holders = group_settings.holders(g.store)
    page = inputs.Page.asked_for(len(holders), PAGE_SIZE)
    return flask.render_template(
        "settings.html",
        form=form,
        error=error,
        current=group_settings.current(g.store),
        counts=Counter(holder["state"] for holder in holders),
        page=page,
        rows=holders[page.offset : page.end],
    )
