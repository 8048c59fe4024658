"""The fleet's agents."""

import flask
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_trainer.console import inputs, messages
from edgeids_trainer.store import agents, connection, devices, versions

PAGE_SIZE = 100

blueprint = flask.Blueprint("fleet", __name__)


@blueprint.get("/fleet")
def index() -> str:
    every = agents.listing(g.store, versions.current_version(g.store))
    search = inputs.text("search")
    matching = [agent for agent in every if search.casefold() in agent["name"].casefold()]
    page = inputs.Page.asked_for(len(matching), PAGE_SIZE)
    return flask.render_template(
        "fleet.html",
        every=every,
        search=search,
        page=page,
        rows=matching[page.offset : page.end],
        device_counts=devices.count_by_agent(g.store),
    )


@blueprint.route("/fleet/<name>/forget", methods=["GET", "POST"])
def forget(name: str) -> ResponseReturnValue:
    agent = agents.find(g.store, name)
    if agent is None:
        return messages.go_to("/fleet", f"{name} is forgotten.")
    if request.method == "POST":
        agents.forget(g.store, name)
        return messages.go_to("/fleet", f"{name} is forgotten.")
    return flask.render_template(
        "confirm_forget.html",
        agent=agent,
        condition=agent.condition(connection.current(g.store)),
        device_count=devices.count_by_agent(g.store).get(name, 0),
    )
