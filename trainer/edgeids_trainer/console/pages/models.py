"""The group's models: their history, a candidate's trial, retraining and rolling back."""

from collections import Counter

import flask
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_trainer.console import inputs, messages
from edgeids_trainer.store import agents, label_progress, labels, retraining, undo, versions

PAGE_SIZE = 10
LABELS_NAMED = 6

blueprint = flask.Blueprint("models", __name__)


@blueprint.get("/models")
def index() -> str:
    page = inputs.Page.asked_for(versions.count(g.store), PAGE_SIZE)
    models = versions.listing(g.store, page.size, page.offset)
    fleet = agents.every(g.store)
    return flask.render_template(
        "models.html",
        page=page,
        models=models,
        named={model["version"]: label_progress.held_by(g.store, model["version"], LABELS_NAMED) for model in models},
        current=versions.current_version(g.store),
        is_unsent=versions.is_unsent(g.store),
        running=Counter(agent.status.model_version for agent in fleet),
        fleet_size=len(fleet),
        progress=retraining.progress(g.store),
    )


@blueprint.post("/models/retrain")
def retrain() -> ResponseReturnValue:
    retraining.ask(g.store)
    return flask.redirect("/models", 303)


@blueprint.route("/models/<int:number>/rollback", methods=["GET", "POST"])
def roll_back(number: int) -> ResponseReturnValue:
    """The form says which version was the latest when it was shown, so that sending it twice acts once."""
    if request.method != "POST":
        set_aside, restored = undo.changes_of_rollback(g.store, versions.find(g.store, number))
        return flask.render_template(
            "confirm_rollback.html",
            number=number,
            current=versions.current_version(g.store),
            on_trial=versions.version_on_trial(g.store),
            latest=versions.latest_number(g.store),
            set_aside=len(set_aside),
            named=[labels.stored(g.store, label_id) for label_id in sorted(set_aside)[:LABELS_NAMED]],
            restored=len(restored),
        )
    with g.store:
        latest = versions.latest_number(g.store)
        if latest == inputs.number("latest", 0):
            latest = undo.roll_back(g.store, number)
        elif versions.find(g.store, latest).cause != undo.rollback_cause(number):
            text = f"nothing was rolled back, because version {latest} came meanwhile; look at that first"
            return messages.go_to("/models", text, failed=True)
    return messages.go_to("/models", f"Rolled back to version {number}, as version {latest}.{messages.unless_sent()}")
