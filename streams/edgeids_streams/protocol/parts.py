"""Splits a message that is over a broker's size limit into parts, and joins them again.

A part is `EIDP`, the format (1), the first 16 bytes of the whole message's SHA-256, the part's index and the
number of parts (each 16 bits, big-endian), and then its slice of the message.
"""

import hashlib
import struct
from collections.abc import Hashable
from typing import NamedTuple

MAGIC = b"EIDP\x01"
MAX_JOINED_BYTES = 4 << 20
MAX_PARTS = 4096
MAX_WAITING_BYTES = 16 << 20  # Of all the messages that still lack a part.

_HEADER = struct.Struct("!5s16sHH")
_BOOKKEEPING_BYTES = 512  # Charged for each waiting part, so that tiny parts cannot fill the memory either.


class Part(NamedTuple):
    digest: bytes
    number: int
    total: int
    data: bytes


def _digest(message: bytes) -> bytes:
    return hashlib.sha256(message).digest()[:16]


def split(message: bytes, max_bytes: int) -> list[bytes]:
    """Returns parts of at most `max_bytes`. Raises ValueError if no receiver would join them."""
    step = max_bytes - _HEADER.size
    if len(message) > min(MAX_JOINED_BYTES, step * MAX_PARTS):
        raise ValueError(f"a message of {len(message):,} bytes is too large to send in parts")
    digest = _digest(message)
    starts = range(0, len(message), step)
    return [
        _HEADER.pack(MAGIC, digest, number, len(starts)) + message[start : start + step]
        for number, start in enumerate(starts)
    ]


def is_part(payload: bytes) -> bool:
    return payload.startswith(MAGIC)


def parse(payload: bytes) -> Part:
    if len(payload) <= _HEADER.size:
        raise ValueError("a part is cut short")
    _, digest, number, total = _HEADER.unpack_from(payload)
    if not number < total <= MAX_PARTS:
        raise ValueError(f"there can be no part {number} of {total}")
    return Part(digest, number, total, payload[_HEADER.size :])


class Joiner:
    """Takes parts in any order, with repeats. When it is full, it forgets the message that has waited longest."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, dict[int, bytes]] = {}
        self._bytes = 0

    def add(self, sender: Hashable, part: Part) -> bytes | None:
        """Returns the message once it is complete. Raises ValueError if it is too large or damaged."""
        key = (sender, part.digest, part.total)
        slices = self._waiting.setdefault(key, {})
        if part.number not in slices:
            slices[part.number] = part.data
            self._bytes += len(part.data) + _BOOKKEEPING_BYTES
        if len(slices) < part.total:
            while self._bytes > MAX_WAITING_BYTES:
                self._forget(next(iter(self._waiting)))
            return None
        self._forget(key)
        if sum(map(len, slices.values())) > MAX_JOINED_BYTES:
            raise ValueError(f"its parts come to more than the limit of {MAX_JOINED_BYTES >> 20} MB")
        message = b"".join(slices[number] for number in range(part.total))
        if _digest(message) != part.digest:
            raise ValueError("its parts do not match their digest")
        return message

    def _forget(self, key: Hashable) -> None:
        self._bytes -= sum(len(data) + _BOOKKEEPING_BYTES for data in self._waiting.pop(key).values())
