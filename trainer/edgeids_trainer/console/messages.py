"""The message that an action leaves for the page after it."""

from collections.abc import Iterable

import flask
import msgspec
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_agent.views.wording import sentence
from edgeids_trainer.console.inputs import referring_page
from edgeids_trainer.store import agents, connection, sessions

REFRESH_HEADER = "X-Refresh"  # console.js sends it, so that a refresh does not take another tab's message.
MAX_LENGTH = 2000


class Undo(msgspec.Struct):
    """The `action` on the incidents page that takes something back, and the ids to give it."""

    action: str
    ids: list[str]


class Message(msgspec.Struct):
    text: str
    failed: bool = False
    undo: Undo | None = None


def go_to(path: str, text: str, failed: bool = False, undo: Undo | None = None) -> ResponseReturnValue:
    message = Message(sentence(text[:MAX_LENGTH]) if failed else text[:MAX_LENGTH], failed, undo)
    sessions.leave_message(g.store, g.session, msgspec.json.encode(message))
    return flask.redirect(path, 303)


def go_back(text: str, failed: bool = False, undo: Undo | None = None) -> ResponseReturnValue:
    return go_to(referring_page(), text, failed, undo)


def take() -> Message | None:
    if REFRESH_HEADER in request.headers or not g.get("session"):
        return None
    stored = sessions.take_message(g.store, g.session)
    return msgspec.json.decode(stored, type=Message) if stored else None


def unless_sent(agent_names: Iterable[str] = ()) -> str:
    """To end a message about something that agents must be told. It says why that cannot happen yet."""
    broker = connection.current(g.store)
    if not broker.connected:
        return " Nothing is sent until the broker is back."
    for name in agent_names:
        agent = agents.find(g.store, name)
        if agent is None or agent.silent or not agent.status.takes_models:
            return f" It waits: {agents.why_unanswered(agent, name, broker)}."
    return ""
