"""How a trainer gets the alerts that the broker lost. docs/messages.md describes the exchange.

An agent numbers the alerts that it sends, and its status gives the last number. The trainer asks for the numbers that
it lacks, and the agent sends the latest alert of each such incident again, under a new number.
"""

import re
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from edgeids_streams.protocol.messages import Count, Format, Text, parse

MAX_RANGES = 100
MAX_RESENT = 500

_METADATA = b'"metadata":{'
_SEQUENCE = re.compile(rb'"sequence":\["([0-9a-f]{16}):(\d{1,15})"\]')
_REQUEST_START = b'{"resend":'


class Sequence(NamedTuple):
    journal: str  # Random, and new with each state folder.
    number: int


class ResendRequest(Struct, kw_only=True):
    """It travels on the labels channel. It is not signed, since it changes nothing that an agent decides."""

    resend: Annotated[list[tuple[Count, Count]], Meta(min_length=1, max_length=MAX_RANGES)]  # First and last numbers.
    format: Format = 1
    id: Text
    journal: Text
    limit: Annotated[int, Meta(ge=1, le=MAX_RESENT)]  # The most alerts to send.


def numbered(alert: bytes, sequence: Sequence) -> bytes:
    """Adds `sequence` to the metadata of an alert that `eve.encode` wrote."""
    entry = f'"sequence":["{sequence.journal}:{sequence.number}"],'.encode()
    return alert.replace(_METADATA, _METADATA + entry, 1)


def sequence_of(alert: bytes) -> Sequence | None:
    """Works on an alert that is otherwise refused, which must not be asked for again and again."""
    found = _SEQUENCE.search(alert)
    return Sequence(found[1].decode(), int(found[2])) if found else None


def encode_request(request: ResendRequest) -> bytes:
    return msgspec.json.encode(request)


def is_request(payload: bytes) -> bool:
    return payload.startswith(_REQUEST_START)


def decode_request(payload: bytes) -> ResendRequest:
    return parse(payload, ResendRequest)
