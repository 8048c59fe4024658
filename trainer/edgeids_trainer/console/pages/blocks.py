"""What the responders block, and lifting a block."""

from collections import Counter

import flask
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_agent.views.wording import counted
from edgeids_trainer.console import inputs, messages
from edgeids_trainer.store import blocks

PAGE_SIZE = 50
MAX_RESPONDERS_LISTED = 20
_SEARCHED = ("responder", "gateway", "match", "class", "alert_id")

blueprint = flask.Blueprint("blocks", __name__)


@blueprint.get("/blocks")
def index() -> str:
    search = inputs.text("search")
    every = blocks.listing(g.store)
    rows = every
    for word in search.casefold().split():
        rows = [block for block in rows if word in " ".join(block[name] for name in _SEARCHED).casefold()]
    page = inputs.Page.asked_for(len(rows), PAGE_SIZE)
    responders = sorted(blocks.responders(g.store), key=lambda row: (not row["silent"], row["mode"] == "enforcing"))
    return flask.render_template(
        "blocks.html",
        search=search,
        counts=Counter(block["state"] for block in every),
        unlisted=sum(responder["unlisted"] for responder in responders),
        page=page,
        rows=rows[page.offset : page.end],
        responders=responders[:MAX_RESPONDERS_LISTED],
        responder_count=len(responders),
    )


@blueprint.route("/blocks/<responder>/<path:alert_id>/lift", methods=["GET", "POST"])
def lift(responder: str, alert_id: str) -> ResponseReturnValue:
    if request.method == "POST":
        count = blocks.lift(g.store, responder, alert_id)
        text = f"{responder} is asked to lift {counted(count, 'block')}. Each stays listed until it has."
        return messages.go_to("/blocks", text + messages.unless_sent())
    rows = [row for row in blocks.listing(g.store) if (row["responder"], row["alert_id"]) == (responder, alert_id)]
    if not rows:
        return messages.go_to("/blocks", "That block has ended.")
    return flask.render_template("confirm_lift.html", responder=responder, rows=rows)
