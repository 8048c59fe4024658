"""Checks what an operator asks for, and gives or previews the label."""

import ipaddress
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from edgeids_models.companions import LOOKUP_CLASSES
from edgeids_streams.protocol.alert import HEALTH_CLASS
from edgeids_streams.protocol.commands import Preview
from edgeids_streams.protocol.messages import RIGHT, Conversation, Label
from edgeids_streams.protocol.topics import checked_name
from edgeids_streams.records import addresses
from edgeids_streams.records.class_names import class_key
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import agents, commands, connection, labels, moments, undo, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.training.corrections import Correction

MAX_ALERT_ID_LENGTH = 64
MAX_PORT = 65535
_SYNONYMS = {"wrong": BENIGN, "false-alarm": BENIGN, "normal": BENIGN, "confirmed": RIGHT}
_DOMAIN = re.compile(r"(?=.{1,253}$)([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")
_POLL_SECONDS = 0.05


class LabelRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A label is for an `alert`, or for a `host`'s flows on an `agent`."""

    label: str
    alert: str | None = None
    agent: str | None = None
    host: str | None = None
    since: str | None = None
    until: str | None = None
    to: str | None = None
    port: int | None = None
    everywhere: bool = False


@dataclass(frozen=True)
class LabelPreview:
    agent: str
    label: str
    rows: int
    reach: str
    conversations: list[Conversation]


class RefusedByAgent(UserError):
    """The agent answered a preview, and has nothing that the label could be about."""


def is_labelable(incident: Mapping[str, Any]) -> bool:
    """A fleet or health alert is no model's verdict."""
    return incident["class"] != HEALTH_CLASS and incident["agent"] != "fleet"


def check(store: Store, request: LabelRequest) -> None:
    """Raises UserError for whatever `give` would refuse."""
    _checked(store, request)


def give(store: Store, request: LabelRequest) -> str:
    """Gives the label's id. On an alert, it takes the place of any earlier label. The outbox sends it."""
    with store:
        agent, label, host = _checked(store, request)
        for earlier in labels.on_alert(store, label.alert_id) if label.alert_id else ():
            same = earlier["label"] == label.label and earlier["everywhere"] == request.everywhere
            if same and not earlier["withdrawn"] and earlier["state"] != labels.REJECTED:
                return str(earlier["id"])
            undo.revoke(store, earlier["id"])
        labels.add(store, agent, label, host, request.everywhere)
        commands.send_label(store, agent, label)
    return label.id


class PendingPreview:
    """Asks the agent what a label would be about. The outbox sends the question, and nothing else changes."""

    def __init__(self, store: Store, request: LabelRequest) -> None:
        self._store = store
        self._everywhere = request.everywhere
        self._agent, self._label, _ = _checked(store, request)
        known = agents.find(store, self._agent)
        if known and not known.status.takes_models:
            raise UserError(f"{self._agent} trusts no key, so it takes no labels; start it with --trust")
        if known and not known.status.takes_commands:
            raise UserError(f"{self._agent} is too old to preview a label; upgrade it")
        if not connection.current(store).connected:
            raise UserError(f"the trainer cannot reach the broker, so it cannot ask {self._agent}")
        self._command_id = commands.send(store, self._agent, Preview(label=self._label))

    def result(self, seconds: float) -> LabelPreview:
        deadline = time.monotonic() + seconds
        while not (answer := commands.answer_to(self._store, self._command_id)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        commands.cancel(self._store, self._command_id)
        if answer is None:
            raise UserError(f"{self._agent} did not answer within {seconds:g} s; it and the trainer must be running")
        if answer.refusal and not answer.conversations:
            raise RefusedByAgent(f"{self._agent} could not take this label: {answer.refusal}")
        correction = Correction("", self._label.label, answer.rows, answer.scopes, everywhere=self._everywhere)
        return LabelPreview(
            agent=self._agent,
            label=self._label.label,
            rows=len(answer.rows.values),
            reach=f"It would be refused: {answer.refusal}." if answer.refusal else correction.reach.text,
            conversations=answer.conversations,
        )


def _checked(store: Store, request: LabelRequest) -> tuple[str, Label, str | None]:
    """The agent that is to get the label, the label, and the host that it is about."""
    label = Label(format=1, id=commands.new_id(), issued=time.time())
    chooses_flows = request.host or request.since or request.until or request.to or request.port is not None
    if request.alert and not chooses_flows:
        return _for_alert(store, request, request.alert, label)
    if not request.agent or not request.host or request.alert:
        raise UserError("a label is either for an alert, or for an agent and a host")
    try:
        label.host = addresses.canonical(request.host.strip())
    except ValueError as error:
        raise UserError(f"the host {request.host!r} {error}") from None
    takes_flows = versions.current(store).bundle.manifest.kind == "flows"
    label.label = _class_name(store, request.label, *(LOOKUP_CLASSES if takes_flows else ()))
    label.since = moments.parse(request.since)
    label.until = moments.parse(request.until)
    if label.since and label.until and label.since > label.until:
        raise UserError("the time range ends before it begins")
    if request.port is not None and not 0 <= request.port <= MAX_PORT:
        raise UserError(f"a port is a number from 0 to {MAX_PORT}")
    label.port = request.port
    label.to = checked_destination(request.to) if request.to else None
    known = agents.find(store, request.agent)
    if (label.to or label.port is not None) and known and known.status.takes_models and not known.status.takes_commands:
        raise UserError(f"{request.agent} is too old to choose flows by destination or port; upgrade it")
    return checked_name(request.agent), label, label.host


def _for_alert(store: Store, request: LabelRequest, alert_id: str, label: Label) -> tuple[str, Label, str | None]:
    label.alert_id = alert_id
    incident = store.row("SELECT agent, host, class FROM incidents WHERE id = ?", alert_id)
    if incident:
        if not is_labelable(incident):
            raise UserError(f"alert {alert_id} is no model's verdict, so a label has nothing to correct")
        confirms = request.label.lower() == incident["class"] and incident["class"] not in _classes(store)
        label.label = RIGHT if confirms else _class_name(store, request.label, RIGHT)
        return incident["agent"], label, incident["host"]
    # An alert from before the trainer's first start is known only to its agent.
    names = [request.agent] if request.agent else agents.names(store)
    if len(names) != 1 or len(alert_id) > MAX_ALERT_ID_LENGTH:
        raise UserError(f"there is no alert {alert_id}; if it is older than the trainer, name its --agent")
    label.label = _class_name(store, request.label, RIGHT)
    return checked_name(names[0]), label, None


def _classes(store: Store) -> tuple[str, ...]:
    return versions.current(store).bundle.manifest.classes


def _class_name(store: Store, word: str, *more: str) -> str:
    choices = (*_classes(store), *more)
    spellings = {class_key(choice): choice for choice in choices}
    key = class_key(word)
    name = spellings.get(key) or spellings.get(_SYNONYMS.get(key, ""))
    if name is None:
        raise UserError(f"{word!r} is no label here; use one of {', '.join(choices)}")
    return name


def checked_destination(text: str) -> str:
    text = text.strip().lower().removesuffix(".")
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        if _DOMAIN.fullmatch(text):
            return text
    raise UserError(f"the destination {text!r} is no address, network or domain")
