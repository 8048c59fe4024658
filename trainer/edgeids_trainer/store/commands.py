"""The labels and commands that agents have yet to answer. The outbox signs and sends them."""

import secrets
import time
from dataclasses import dataclass

import msgspec

from edgeids_streams.protocol.commands import Command, Preview
from edgeids_streams.protocol.messages import Feedback, Label
from edgeids_trainer.store.database import Store

LABEL = "label"
COMMAND = "command"
PREVIEW = "preview"  # A command whose answer is kept, for whoever asked.

RESEND_SECONDS = 20  # Under an agent's heartbeat, so that each heartbeat brings another try.
UNKNOWN_AGENT_RESEND_SECONDS = 600
PREVIEW_SECONDS = 600


@dataclass(frozen=True)
class Outgoing:
    agent: str
    kind: str
    payload: bytes


def new_id() -> str:
    return secrets.token_hex(6)


def send_label(store: Store, agent: str, label: Label) -> None:
    _add(store, agent, LABEL, label)


def send(store: Store, agent: str, command: Command) -> str:
    """Gives the command its id, and returns that."""
    command = msgspec.structs.replace(command, id=new_id(), issued=time.time())
    _add(store, agent, PREVIEW if isinstance(command, Preview) else COMMAND, command)
    return command.id


def _add(store: Store, agent: str, kind: str, message: Label | Command) -> None:
    payload = msgspec.json.encode(message)
    store.insert("commands", "REPLACE", id=message.id, agent=agent, kind=kind, issued=message.issued, payload=payload)


def cancel(store: Store, command_id: str) -> None:
    store.run("DELETE FROM commands WHERE id = ?", command_id)


def take_unsent(store: Store) -> list[Outgoing]:
    """Marks them as sent, so that of the service and a command line only one sends each."""
    unsent = "sent IS NULL AND answer IS NULL"
    if not store.value(f"SELECT EXISTS (SELECT 1 FROM commands WHERE {unsent})"):
        return []
    with store:
        rows = store.rows(f"SELECT agent, kind, payload FROM commands WHERE {unsent} ORDER BY rowid")
        store.run(f"UPDATE commands SET sent = ? WHERE {unsent}", time.time())
    return [Outgoing(**row) for row in rows]


def resend(store: Store, agent: str) -> None:
    """For an agent that is online. Either the message or its answer may have been lost."""
    overdue = time.time() - RESEND_SECONDS
    store.run("UPDATE commands SET sent = NULL, tries = tries + 1 WHERE agent = ? AND sent < ?", agent, overdue)


def resend_to_unknown_agents(store: Store) -> None:
    """A gateway whose flows another agent reads has no status of its own."""
    overdue = time.time() - UNKNOWN_AGENT_RESEND_SECONDS
    store.run("UPDATE commands SET sent = NULL WHERE sent < ? AND agent NOT IN (SELECT name FROM agents)", overdue)


def give_up(store: Store, agent: str, tries: int) -> list[str]:
    """Drops what was sent again this often with no answer, and gives the ids."""
    rows = store.rows("DELETE FROM commands WHERE agent = ? AND tries >= ? RETURNING id", agent, tries)
    return [row["id"] for row in rows]


def any_unanswered(store: Store, agent: str) -> bool:
    return bool(store.value("SELECT EXISTS (SELECT 1 FROM commands WHERE agent = ? AND answer IS NULL)", agent))


def record_answer(store: Store, agent: str, feedback: Feedback) -> bool:
    """Whether anything waited for this answer."""
    kind = store.value("SELECT kind FROM commands WHERE id = ? AND agent = ?", feedback.label_id, agent)
    if kind == PREVIEW:
        store.update("commands", "id", feedback.label_id, answer=msgspec.json.encode(feedback))
    elif kind:
        cancel(store, str(feedback.label_id))
    return kind is not None


def answer_to(store: Store, command_id: str) -> Feedback | None:
    answer = store.value("SELECT answer FROM commands WHERE id = ?", command_id)
    return None if answer is None else msgspec.json.decode(answer, type=Feedback)


def prune(store: Store) -> None:
    store.run("DELETE FROM commands WHERE kind = ? AND issued < ?", PREVIEW, time.time() - PREVIEW_SECONDS)
