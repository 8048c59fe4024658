"""The messages between agents and a trainer, as JSON. docs/messages.md describes each field."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

MAX_ROWS = 1000
RIGHT = "right"  # A label that confirms whatever class the alert had.

Format = Literal[1]
Text = Annotated[str, Meta(max_length=256)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
M = TypeVar("M")


class FeatureRows(Struct):
    """Named values from before encoding. `labels` gives a class for each row."""

    names: Annotated[list[Text], Meta(max_length=1000)] = []
    values: Annotated[list[list[float | None]], Meta(max_length=MAX_ROWS)] = []
    words: dict[Text, list[Text]] = {}
    labels: list[Text] = []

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


class Feedback(Struct, kw_only=True):
    """Rows with their true labels: the answer to a label, or with no `label_id`, from a replayed data set."""

    format: Format = 1
    group: Text
    model_version: Count
    label_id: Text | None = None
    refusal: Text | None = None
    rows: FeatureRows = msgspec.field(default_factory=FeatureRows)


class Label(Struct, kw_only=True, omit_defaults=True):
    """An operator's word on an alert or on a host's traffic, or the withdrawal of an earlier one."""

    format: Format
    id: Text
    issued: float
    label: Text = ""
    alert_id: Text | None = None
    host: Text | None = None
    since: float | None = None
    until: float | None = None
    revokes: Text | None = None


class Status(Struct, kw_only=True):
    format: Format = 1
    state: Literal["online", "stopped", "lost"] = "online"
    group: Text = "default"
    time: float = 0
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

    @property
    def drops(self) -> int:
        return sum(count for kind, count in self.problems.items() if kind.startswith("dropped"))


class AlertBody(Struct):
    severity: Annotated[int, Meta(ge=1, le=255)]
    metadata: dict[str, list[str]]
    rev: Count = 1
    signature: str = ""


class Alert(Struct):
    """The parts of an EVE alert that our own subscribers read."""

    timestamp: Text
    alert: AlertBody
    host: Text = ""
    src_ip: Text = ""
    dest_ip: Text = ""
    dest_port: Annotated[int, Meta(ge=0, le=65535)] = 0
    proto: Text = ""

    def __post_init__(self) -> None:
        if not 0 < len(self["alert_id"]) <= 64 or not self["class"]:
            raise ValueError("its metadata lacks alert_id or class")

    def __getitem__(self, key: str) -> str:
        return next(iter(self.alert.metadata.get(key, ())), "")


MAX_ALERT = 1 << 15
MAX_MESSAGE = 1 << 21


def parse(payload: bytes, kind: type[M]) -> M:
    """Raises ValueError for anything that is not such a message."""
    if len(payload) > (limit := MAX_ALERT if kind in (Alert, Status) else MAX_MESSAGE):
        raise ValueError(f"it is over the limit of {limit} bytes")
    try:
        return msgspec.json.decode(payload, type=kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
