"""Reads DNS messages. Headers and questions are read a column at a time."""

import functools
import string
import struct
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer
from edgeids_streams.packets.names.payloads import Spans
from edgeids_streams.records.addresses import V4_PREFIX

MAX_ANSWERS = 64

_HEADER = np.dtype([("id", ">u2"), ("flags", ">u2"), ("questions", ">u2"), ("answers", ">u2"), ("others", "V4")])
_MAX_LABEL = 63
_MAX_NAME = 255
_QUESTION_TAIL = 5  # The zero that ends the name, the type and the class.
_IS_RESPONSE = 0x8000
_OPCODE = 0x7800
_RESPONSE_CODE = 0xF
_TYPE_A = 1
_TYPE_AAAA = 28
_TYPE_ANY = 255
_IPV4_SIZE = 4
_IPV6_SIZE = 16
_COMPRESSED_NAME = 0xC0
_RECORD_HEADER = struct.Struct("!H6xH")  # The type, and the size of the data.
_RECORD_HEADER_SIZE = _RECORD_HEADER.size
_DOT = ord(".")
_NEED_NO_ESCAPES = (string.ascii_letters + string.digits + "_*/+=-").encode()


@dataclass
class DnsMessages:
    """Standard queries and their responses. A query's `response_code` is None."""

    row: np.ndarray
    transaction_id: np.ndarray
    is_response: np.ndarray
    name: list[str]
    query_type: list[int]
    response_code: list[int | None]
    answers: list[tuple[bytes, ...]]


def read_messages(buffer: Buffer, spans: Spans) -> DnsMessages:
    """Passes over whatever is not a standard query or its response, since other protocols use port 53 too."""
    header = buffer.read(_HEADER, spans.start)
    name_start = spans.start + _HEADER.itemsize
    name_limit = np.minimum(name_start + _MAX_NAME - 1, spans.end - _QUESTION_TAIL)
    name_end = _skip_labels(buffer, name_start, name_limit)
    is_valid = (header["flags"] & _OPCODE == 0) & (header["questions"] == 1) & (name_end <= name_limit)
    is_valid &= buffer.read("u1", name_end) == 0  # A first name has nothing to point to.

    spans = spans[is_valid]
    header = header.compress(is_valid)
    name_end = name_end[is_valid]
    is_response = header["flags"] & _IS_RESPONSE != 0
    query_type = buffer.number(">u2", name_end + 1)
    asks_for_address = (query_type == _TYPE_A) | (query_type == _TYPE_AAAA) | (query_type == _TYPE_ANY)
    rows = np.flatnonzero(is_response & asks_for_address & (header["answers"] > 0))
    sections = buffer.slices(name_end[rows] + _QUESTION_TAIL, spans.end[rows])
    counts = np.minimum(header["answers"][rows], MAX_ANSWERS)
    answers: list[tuple[bytes, ...]] = [()] * len(spans)
    for row, section, count in zip(rows.tolist(), sections, counts.tolist(), strict=True):
        answers[row] = _addresses(section, count)
    response_code = (header["flags"] & _RESPONSE_CODE).astype(object)
    response_code[~is_response] = None
    return DnsMessages(
        row=spans.row,
        transaction_id=header["id"].astype(np.uint16),
        is_response=is_response,
        name=list(map(_name_text, buffer.slices(name_start[is_valid], name_end))),
        query_type=query_type.tolist(),
        response_code=response_code.tolist(),
        answers=answers,
    )


def _skip_labels(buffer: Buffer, start: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Where each name has its first byte that begins no label, or else a position past its limit."""
    end = start.copy()
    rows = np.arange(len(start))
    while len(rows):
        position = end.take(rows)
        size = buffer.number("u1", position)
        is_label = (size > 0) & (size <= _MAX_LABEL) & (position <= limit.take(rows))
        rows = rows[is_label]
        end[rows] = (position + 1 + size)[is_label]
    return end


@functools.lru_cache(1024)
def _name_text(labels: bytes) -> str:
    """Each of the labels follows its size."""
    dotted = bytearray(labels)
    count = 0
    position = 0
    while position < len(labels):
        dotted[position] = _DOT
        position += 1 + labels[position]
        count += 1
    if len(dotted.translate(None, _NEED_NO_ESCAPES)) == count:
        return dotted[1:].decode().lower()  # The same as below, which goes byte by byte.
    import dns.name

    name, _ = dns.name.from_wire(labels + b"\0", 0)
    return name.to_text(omit_final_dot=True).lower()


def _addresses(section: bytes, count: int) -> tuple[bytes, ...]:
    """The addresses among the first `count` records of an answer section, as far as it was captured.

    The records' own names are stepped over, not read. That is far quicker than parsing the message, and
    follows no compression pointer, so no message can be made slow to read.
    """
    found = []
    position = 0
    try:
        for _ in range(count):
            while 0 < (label_size := section[position]) < _COMPRESSED_NAME:
                position += 1 + label_size
            position += 2 if label_size else 1
            record_type, size = _RECORD_HEADER.unpack_from(section, position)
            start = position + _RECORD_HEADER_SIZE
            position = start + size
            if position > len(section):
                break
            if record_type == _TYPE_A and size == _IPV4_SIZE:
                found.append(V4_PREFIX + section[start:position])
            elif record_type == _TYPE_AAAA and size == _IPV6_SIZE:
                found.append(section[start:position])
    except (IndexError, struct.error):
        pass  # The rest was cut off.
    return tuple(found)
