"""Pairs DNS questions with their answers."""

import functools
import re
import struct
from collections import OrderedDict

from edgeids_streams.records.addresses import V4_PREFIX
from edgeids_streams.records.names import Lookup

ANSWER_TIMEOUT = 5.0
MAX_WAITING = 4096
MAX_ANSWERS = 64

_HEADER = struct.Struct("!HHH")  # The id, the flags, and the number of questions.
_HEADER_SIZE = 12
_MAX_LABEL = 63
_MAX_NAME = 255
_TYPE_AND_CLASS_SIZE = 4
_MAX_QUESTION_END = _HEADER_SIZE + _MAX_NAME + _TYPE_AND_CLASS_SIZE
_RECORD_HEADER = struct.Struct("!H6xH")  # The type, and the size of the data.
_IS_RESPONSE = 0x8000
_OPCODE = 0x7800
_RESPONSE_CODE = 0xF
_TYPE_A = 1
_TYPE_AAAA = 28
_TYPE_ANY = 255
_ADDRESS_QUERIES = frozenset({_TYPE_A, _TYPE_AAAA, _TYPE_ANY})
_ADDRESS_PREFIXES = {(_TYPE_A, 4): V4_PREFIX, (_TYPE_AAAA, 16): b""}  # By a record's type and size.
_COMPRESSED_NAME = 0xC0
_NEEDS_NO_ESCAPES = re.compile(rb"[\w.*/+=-]+")


class LookupTracker:
    """A look-up has the time of its question, and is complete at its answer or after ANSWER_TIMEOUT."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[tuple[bytes, int, bytes, int, str], Lookup] = OrderedDict()
        self._complete: list[Lookup] = []
        self._next_expiry = 0.0

    def add(self, time: float, src: bytes, sport: int, dst: bytes, dport: int, message: bytes) -> None:
        """Passes over whatever is not a standard query or its response, since other protocols use port 53 too."""
        if len(message) <= _HEADER_SIZE:
            return
        transaction_id, flags, questions = _HEADER.unpack_from(message)
        if flags & _OPCODE or questions != 1:
            return
        # The first zero ends the name, unless a label holds one.
        section = message[_HEADER_SIZE : message.find(0, _HEADER_SIZE, _MAX_QUESTION_END) + 5]
        question = _parse_question(section) or _parse_question(message[_HEADER_SIZE:_MAX_QUESTION_END])
        if question is None:
            return
        name, query_type, size = question
        if time > self._next_expiry or len(self._waiting) > MAX_WAITING:
            self._expire(time)
        if not flags & _IS_RESPONSE:
            lookup = Lookup(time=time, client=src, resolver=dst, name=name, query_type=query_type)
            self._waiting.setdefault((src, sport, dst, transaction_id, name), lookup)  # A retry is the same look-up.
            return
        answers = _addresses(message, _HEADER_SIZE + size) if query_type in _ADDRESS_QUERIES else ()
        asked = self._waiting.pop((dst, dport, src, transaction_id, name), None)
        # An answer whose question was not seen may be reflected at a victim. It can only give addresses a name.
        if asked or answers:
            lookup = asked or Lookup(time=time, client=dst, resolver=src, name=name, query_type=query_type)
            lookup.response_code = flags & _RESPONSE_CODE
            lookup.answers = answers
            self._complete.append(lookup)

    def take(self, now: float) -> list[Lookup]:
        """The look-ups that are complete by that time."""
        self._expire(now)
        complete = self._complete
        self._complete = []
        return complete

    def _expire(self, now: float) -> None:
        self._next_expiry = now + ANSWER_TIMEOUT
        while self._waiting:
            oldest = next(iter(self._waiting.values()))
            if abs(now - oldest.time) <= ANSWER_TIMEOUT and len(self._waiting) <= MAX_WAITING:
                self._next_expiry = oldest.time + ANSWER_TIMEOUT
                break
            self._complete.append(self._waiting.popitem(last=False)[1])


@functools.lru_cache(1024)
def _parse_question(section: bytes) -> tuple[str, int, int] | None:
    """The name, type and size of the question that the section begins with."""
    labels = []
    position = 0
    while position < len(section) and 0 < section[position] <= _MAX_LABEL:
        end = position + 1 + section[position]
        labels.append(section[position + 1 : end])
        position = end
    size = position + 1 + _TYPE_AND_CLASS_SIZE
    if size > len(section) or section[position] or position >= _MAX_NAME:  # A first name has nothing to point to.
        return None
    return _text(labels), section[position + 1] << 8 | section[position + 2], size


def _text(labels: list[bytes]) -> str:
    joined = b".".join(labels)
    if _NEEDS_NO_ESCAPES.fullmatch(joined) and joined.count(b".") == len(labels) - 1:
        return joined.decode().lower()  # The same as below, which goes byte by byte.
    import dns.name

    return dns.name.Name([*labels, b""]).to_text(omit_final_dot=True).lower().removeprefix(".")


def _addresses(message: bytes, position: int) -> tuple[bytes, ...]:
    """The addresses in the answer section, as far as it was captured.

    The records' own names are stepped over, not read. That is far quicker than parsing the message, and
    follows no compression pointer, so no message can be made slow to read.
    """
    found = []
    try:
        for _ in range(min(message[6] << 8 | message[7], MAX_ANSWERS)):
            while 0 < message[position] < _COMPRESSED_NAME:
                position += 1 + message[position]
            position += 2 if message[position] else 1
            type_and_size = _RECORD_HEADER.unpack_from(message, position)
            start = position + _RECORD_HEADER.size
            position = start + type_and_size[1]
            if type_and_size in _ADDRESS_PREFIXES and position <= len(message):
                found.append(_ADDRESS_PREFIXES[type_and_size] + message[start:position])
    except (IndexError, struct.error):
        pass  # The rest was cut off.
    return tuple(found)
