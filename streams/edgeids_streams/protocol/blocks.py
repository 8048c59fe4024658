"""What a responder tells the trainer about its blocks."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from edgeids_streams.protocol.fields import Count, Format, Text
from edgeids_streams.protocol.group_settings import SettingsStatus

MAX_REPORTED_BLOCKS = 2000

Mode = Literal["enforcing", "logging", "paused"]
BlockState = Literal["in force", "not in force", "not verified", "only logged"]
Time = Annotated[float, Meta(ge=0, le=2**37)]


class ReportedBlock(Struct, frozen=True, kw_only=True, rename={"class_name": "class"}):
    gateway: Text
    alert_id: Text
    class_name: Text
    src: Text
    match: Text
    since: Time
    until: Time
    state: BlockState
    reason: Text = ""  # Why it is not in force.


class BlockReport(Struct, frozen=True, kw_only=True):
    format: Format = 1
    group: Text
    kind: Text
    software_version: Text = ""
    time: Time = 0
    running: bool = True
    mode: Mode
    total: Count  # It may be more than are listed.
    blocks: Annotated[list[ReportedBlock], Meta(max_length=MAX_REPORTED_BLOCKS)]
    settings: SettingsStatus | None = None  # None if it trusts no key.
