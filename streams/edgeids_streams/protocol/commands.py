"""What a trainer tells one agent, other than a label. Each is signed, and sent again until the agent answers it."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.protocol.messages import Count, Format, Label, Text
from edgeids_streams.protocol.messages import parse as parse_message


class _Command(Struct, kw_only=True, tag_field="command"):
    format: Format = 1
    id: Text = ""
    issued: float = 0


class Preview(_Command, tag="preview"):
    """Asks what this label would be about. The agent changes nothing."""

    label: Label


class Standing(_Command, tag="standing"):
    """The ids of all this agent's false-alarm labels that stand. It keeps quiet for these and no others."""

    labels: list[Text]


class EndTrial(_Command, tag="end-trial"):
    version: Count


class Notice(_Command, tag="notice"):
    """Something that only the trainer can know, for the agent's log."""

    text: Text


class ChangeDevice(_Command, tag="device"):
    """Names a device, accepts its changes, or has it learn again."""

    request: DeviceRequest


Command = Preview | Standing | EndTrial | Notice | ChangeDevice


def digest_of_labels(label_ids: Iterable[str]) -> str:
    """What `Status.quieting` holds, so that a trainer can see whether an agent follows the labels that stand."""
    return hashlib.sha256(" ".join(sorted(label_ids)).encode()).hexdigest()[:16]


def is_command(payload: bytes) -> bool:
    """Labels travel on the same topic, and have no `command` key."""
    return bool(parse_message(payload, _Tagged).command) if payload.startswith(b"{") else False


def parse(payload: bytes) -> Command:
    """Raises ValueError for anything that is not a command."""
    return parse_message(payload, Command)  # type: ignore[arg-type]


class _Tagged(Struct):
    command: str = ""
