"""Templates, which say how an exporter lays out its records."""

import struct
from collections.abc import Iterator
from functools import cached_property

import msgspec

from edgeids_streams.netflow import iana

MAX_FIELDS = 256
VARIABLE_LENGTH = 65535
FIRST_DATA_SET = 256  # A set with a lower id holds templates.
V9_OPTIONS_SET = 1
IPFIX_TEMPLATE_SET = 2
IPFIX_OPTIONS_SET = 3
_ENTERPRISE_BIT = 0x8000
_LONG_LENGTH = 255  # In place of a variable field's length: the length is in the next two bytes.

Texts = list[dict[int, bytes]]


class Template(msgspec.Struct, frozen=True, dict=True):
    fields: tuple[tuple[int, int], ...]  # Each one's element and size.
    options: bool = False

    @cached_property
    def size(self) -> int:
        return sum(size for _, size in self.fields)

    @cached_property
    def _fixed_part(self) -> "Template | None":
        """The template with no bytes for its text and its fields of variable length, if it has any."""
        fields = tuple((element, 0 if _is_set_aside(element, size) else size) for element, size in self.fields)
        if fields == self.fields:
            return None
        has_bytes = any(size for _, size in fields)
        return Template(fields if has_bytes else (*fields, (iana.PADDING, 1)), self.options)

    def fits(self, body: bytes) -> bool:
        """Whether a set could be of this template: whole records, and no more than padding after them."""
        if any(size == VARIABLE_LENGTH for _, size in self.fields):
            return True
        rest = len(body) % self.size
        return len(body) >= self.size and rest < 4 and not body[len(body) - rest :].strip(b"\0")

    def split(self, body: bytes) -> tuple["Template", bytes, Texts]:
        """A set as records of one size, their template, and the text fields of each record if there are any."""
        fixed = self._fixed_part
        if fixed is None:
            return self, body[: len(body) - len(body) % self.size], []
        shortest = sum(1 if size == VARIABLE_LENGTH else size for _, size in self.fields)
        at = 0
        records = bytearray()
        texts = []
        while at + shortest <= len(body):
            text = {}
            for element, size in self.fields:
                length = size
                if size == VARIABLE_LENGTH:
                    length, at = _variable_length(body, at)
                if element in iana.TEXTS:
                    text[element] = body[at : at + length]
                elif size != VARIABLE_LENGTH:
                    records += body[at : at + length]
                at += length
            texts.append(text)
        if at > len(body):
            raise ValueError("a record runs past the end of its set")
        return fixed, bytes(records).ljust(len(texts) * fixed.size, b"\0"), texts


def _is_set_aside(element: int, size: int) -> bool:
    return size == VARIABLE_LENGTH or element in iana.TEXTS


def _variable_length(body: bytes, at: int) -> tuple[int, int]:
    """A field's length, and where its value starts."""
    if body[at] < _LONG_LENGTH:
        return body[at], at + 1
    return struct.unpack_from("!H", body, at + 1)[0], at + 3


class TemplateCache(msgspec.Struct):
    """What an exporter has said about itself, which is kept across a restart.

    Each key starts with a domain, as `VERSION/SOURCE_ID:PORT`. Release 0.1.0 stored it without the port.
    """

    templates: dict[str, Template] = {}  # By DOMAIN/TEMPLATE_ID
    sampling: dict[str, float] = {}  # By DOMAIN/SAMPLER_ID
    booted: dict[str, float] = {}  # By DOMAIN


def parse_templates(body: bytes, set_id: int) -> Iterator[tuple[int, Template]]:
    """Each template in a set, with its id."""
    is_options = set_id in (V9_OPTIONS_SET, IPFIX_OPTIONS_SET)
    at = 0
    while at + 4 <= len(body):
        template_id, count = struct.unpack_from("!HH", body, at)
        at += 4
        if template_id < FIRST_DATA_SET or count == 0:  # Padding, or a withdrawal, which has no force over UDP.
            continue
        scopes = 0
        if set_id == V9_OPTIONS_SET:  # Version 9 gives the bytes of its scopes and options, and numbers scopes apart.
            scopes = count // 4
            count = scopes + struct.unpack_from("!H", body, at)[0] // 4
        if is_options:
            at += 2
        if count > MAX_FIELDS:
            raise ValueError(f"a template has {count} fields; the limit is {MAX_FIELDS}")
        fields = []
        for index in range(count):
            element, size = struct.unpack_from("!HH", body, at)
            at += 4
            if set_id >= IPFIX_TEMPLATE_SET and element & _ENTERPRISE_BIT:
                element = iana.of_enterprise(struct.unpack_from("!I", body, at)[0], element & ~_ENTERPRISE_BIT)
                at += 4
            if size:
                fields.append((element if index >= scopes else iana.PADDING, size))
        if not fields:
            raise ValueError("a template's records are empty")
        yield template_id, Template(tuple(fields), is_options)
