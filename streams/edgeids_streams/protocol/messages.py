"""The messages between agents and a trainer, as JSON. docs/messages.md describes each field."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from edgeids_streams.protocol.alert import protocol_name
from edgeids_streams.protocol.devices import DeviceReport
from edgeids_streams.protocol.fields import Count, Format, Port, ProtocolAndPort, Text
from edgeids_streams.protocol.group_settings import SettingsStatus
from edgeids_streams.records.flows import split_protocol_and_port

MAX_ROWS = 1000
RIGHT = "right"  # A label that confirms whatever class the alert had.

MAIN_MODEL = ""  # What rows call the bundle's own model, as opposed to one of its companions.
MAX_CONVERSATIONS = 100

M = TypeVar("M")


class FeatureRows(Struct):
    """Named values from before encoding. `labels` gives a class for each row, of the model that they are for."""

    names: Annotated[list[Text], Meta(max_length=1000)] = []
    values: Annotated[list[list[float | None]], Meta(max_length=MAX_ROWS)] = []
    words: dict[Text, list[Text]] = {}
    labels: list[Text] = []
    model: Text = MAIN_MODEL

    def __post_init__(self) -> None:
        if any(len(row) != len(self.names) for row in self.values):
            raise ValueError("a row does not have a value for each name")
        if any(len(column) != len(self.values) for column in (self.labels, *self.words.values())):
            raise ValueError("a column does not have a value for each row")


class Samples(Struct, kw_only=True):
    """Rows with the labels that the model gave them, and why each was chosen."""

    format: Format = 1
    group: Text
    model_version: Count
    rows: FeatureRows
    reasons: list[Literal["alerted", "uncertain", "ordinary"]]

    def __post_init__(self) -> None:
        if len(self.reasons) != len(self.rows.values):
            raise ValueError("there is not a reason for each row")


class Scope(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The service that a labelled flow went to. `address` and `domain` are digests, and 0 where there is none."""

    protocol_and_port: ProtocolAndPort
    address: Count = 0
    domain: Count = 0
    flagged_as: Text = ""  # The class that it was flagged as, if it was.
    many_targets: bool = False  # Of the behaviour that it is part of.
    many_ports: bool = False
    other_devices: Count = 0  # How many others on its gateway use the service.


class Conversation(Struct, kw_only=True):
    """One service that a host used, as a preview lists it. `reason` says why it is chosen or left out."""

    destination: Text
    domain: Text = ""
    protocol_and_port: ProtocolAndPort
    flows: Count
    chosen: bool
    reason: Text = ""

    @property
    def service(self) -> str:
        protocol, port = split_protocol_and_port(self.protocol_and_port)
        return f"{protocol_name(protocol)} {port}" if port else protocol_name(protocol)


class Feedback(Struct, kw_only=True):
    """The answer to a label or a command, or with no `label_id`, rows with true labels from a replayed data set."""

    format: Format = 1
    group: Text
    model_version: Count
    label_id: Text | None = None
    refusal: Text | None = None
    rows: FeatureRows = msgspec.field(default_factory=FeatureRows)
    scopes: Annotated[list[Scope], Meta(max_length=MAX_ROWS)] = []  # One for each row, if there are rows.
    # With a missed attack: rows of the gateway's other conversations, which must stay unflagged.
    ordinary: FeatureRows = msgspec.field(default_factory=FeatureRows)
    conversations: Annotated[list[Conversation], Meta(max_length=MAX_CONVERSATIONS)] = []  # Only in a preview.
    devices: DeviceReport | None = None  # In a message of its own, with no rows.

    def __post_init__(self) -> None:
        if self.scopes and self.rows.values and len(self.scopes) != len(self.rows.values):
            raise ValueError("there is not a scope for each row")


class Label(Struct, kw_only=True, omit_defaults=True):
    """An operator's verdict on an alert or on a host's traffic, or the withdrawal of an earlier one."""

    format: Format
    id: Text
    issued: float
    label: Text = ""
    alert_id: Text | None = None
    host: Text | None = None
    since: float | None = None
    until: float | None = None
    to: Text | None = None  # With `host`: only its flows to this address, network or domain,
    port: Port | None = None  # and only those to this port.
    revokes: Text | None = None


class TrialReport(Struct, kw_only=True):
    """What a candidate, run in shadow, would have done with an agent's recent rows."""

    version: Count
    passed: Count = 0  # Rows that the running model let pass,
    would_flag: Count = 0  # and those of them that the candidate flags.
    flagged: Count = 0  # Rows that the running model flagged,
    would_miss: Count = 0  # and those of them that the candidate lets pass.
    refusal: Text | None = None  # Why the agent cannot run it at all.


class ResendAnswer(Struct, kw_only=True, frozen=True):
    """Each alert that was asked for, up to the number `through`, has been replaced by one with a later number."""

    request: Text
    through: Count
    resent: Count


class JournalStatus(Struct, kw_only=True, frozen=True):
    """The broker has taken every alert that the agent numbered, up to `sent`. See resending.py."""

    id: Text
    sent: Count
    answer: ResendAnswer | None = None


class Status(Struct, kw_only=True):
    format: Format = 1
    state: Literal["online", "stopped", "lost"] = "online"
    group: Text = "default"
    time: float = 0
    software_version: Text = ""  # Empty from 0.1.0, which did not send it.
    model_version: Count
    takes_models: bool = False
    pinned: Count | None = None
    declined: Text | None = None
    flows: Count = 0
    rate: float = 0
    lag: float = 0
    incidents: Count = 0
    spool: Count = 0
    problems: Annotated[dict[Text, Count], Meta(max_length=64)] = {}
    instance: Text = ""  # New for each process, so that two agents with one name can be told apart.
    takes_commands: bool = False
    quieting: Text = ""  # A digest of the ids of the false-alarm labels that it follows.
    trial: TrialReport | None = None
    journal: JournalStatus | None = None
    settings: SettingsStatus | None = None  # None if it takes no group settings.

    @property
    def drops(self) -> int:
        return sum(count for kind, count in self.problems.items() if kind.startswith("dropped"))


MAX_STATUS = 1 << 15
MAX_MESSAGE = 1 << 21


def parse(payload: bytes, kind: type[M]) -> M:
    """Raises ValueError for anything that is not such a message."""
    if len(payload) > (limit := MAX_STATUS if kind is Status else MAX_MESSAGE):
        raise ValueError(f"it is over the limit of {limit} bytes")
    try:
        return msgspec.json.decode(payload, type=kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
