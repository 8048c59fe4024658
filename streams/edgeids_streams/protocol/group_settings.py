"""A group's allow-list, rules and lifted blocks. They are signed for the group, and travel on the labels channel."""

from msgspec import Struct

from edgeids_streams.protocol.fields import Count, Format, Text

_START = b'{"settings":'


class Lift(Struct, frozen=True, kw_only=True):
    """Ends the blocks that one responder made for one alert."""

    responder: Text
    alert_id: Text
    issued: float


class GroupSettings(Struct, frozen=True, kw_only=True):
    settings: Count  # The version, for people. As the first key, it tells this message from a label.
    format: Format = 1
    group: Text
    issued: float  # It orders the versions, since a trainer that was restored from a backup uses numbers again.
    allow: list[Text] = []
    rules: list[Text] = []
    lifts: list[Lift] = []


class SettingsStatus(Struct, frozen=True, kw_only=True):
    """The settings that an agent or a responder follows, and the latest that it refused."""

    version: Count = 0
    issued: float = 0
    refused: float = 0  # When those were issued.
    refusal: Text = ""


def is_settings(payload: bytes) -> bool:
    return payload.startswith(_START)


def purpose(group: str) -> str:
    """What the signature covers beside the payload."""
    return f"settings/{group}"
