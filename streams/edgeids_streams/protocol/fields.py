"""The bounded types that messages' fields are made of."""

from typing import Annotated, Literal

from msgspec import Meta

MAX_TEXT = 256

Format = Literal[1]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Port = Annotated[int, Meta(ge=0, le=65535)]
ProtocolAndPort = Annotated[int, Meta(ge=0, lt=1 << 24)]
