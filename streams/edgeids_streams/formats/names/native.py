"""Our own JSON for names, which `replay` publishes beside the flows. docs/inputs.md describes it."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from edgeids_streams.formats.names import fields
from edgeids_streams.formats.names.reader import NameReader
from edgeids_streams.records.addresses import unpack
from edgeids_streams.records.names import AddressClaim, ArpMessage, Lookup, Names, ServerName

_Number = Annotated[int, Meta(ge=0, le=0xFFFF)]


class _Line(Struct, tag_field="names", kw_only=True, omit_defaults=True, gc=False):
    time: float | str


class _Lookup(_Line, tag="lookup"):
    client: str
    resolver: str
    name: str
    query_type: _Number = 0
    response_code: _Number | None = None
    answers: tuple[str, ...] = ()


class _ServerName(_Line, tag="server"):
    client: str
    server: str
    port: _Number
    name: str


class _Claim(_Line, tag="mac"):
    address: str
    mac: str
    origin: Literal["dhcp", "lease", "neighbour", "frame"] = "frame"
    hostname: str = ""


class _Arp(_Line, tag="arp"):
    is_reply: bool
    sender_mac: str
    sender: str
    target: str


_DECODER = msgspec.json.Decoder(_Lookup | _ServerName | _Claim | _Arp)
_ADDRESS_FIELDS = ("client", "resolver", "server", "address", "sender", "target")
_MAC_FIELDS = ("mac", "sender_mac")
_NAME_FIELDS = ("name", "hostname")
# Each list of a batch, with the type of its records and of their lines.
_KINDS: dict[str, tuple[type[Struct], type[_Line]]] = {
    "lookups": (Lookup, _Lookup),
    "server_names": (ServerName, _ServerName),
    "claims": (AddressClaim, _Claim),
    "arp": (ArpMessage, _Arp),
}
_KIND_OF_LINE = {line_type: (kind, record_type) for kind, (record_type, line_type) in _KINDS.items()}


class NativeNames(NameReader):
    def _read_line(self, line: bytes) -> None:
        if b'"names"' not in line:
            raise KeyError("src")
        written = _DECODER.decode(line)
        record = msgspec.structs.asdict(written)
        for key, value in record.items():
            if key in _ADDRESS_FIELDS:
                record[key] = fields.address(value)
            elif key in _NAME_FIELDS:
                record[key] = fields.domain(value)
            elif key in _MAC_FIELDS:
                record[key] = fields.mac(value)
                if not record[key]:
                    raise ValueError(f"{value[:60]!r} is not a host's MAC")
            elif key == "answers":
                record[key] = fields.answers(value)
        record["time"] = fields.epoch_seconds(written.time)
        kind, record_type = _KIND_OF_LINE[type(written)]
        getattr(self._names, kind).append(record_type(**record))


def name_lines(names: Names) -> list[bytes]:
    """The batch as JSON lines, in time order."""
    lines = []
    for kind, (_, line_type) in _KINDS.items():
        for record in getattr(names, kind):
            line = {key: getattr(record, key) for key in line_type.__struct_fields__}
            line |= {key: unpack(line[key]) for key in _ADDRESS_FIELDS if key in line}
            if "answers" in line:
                line["answers"] = tuple(map(unpack, line["answers"]))
            lines.append(line_type(**line))
    return list(map(msgspec.json.encode, sorted(lines, key=lambda line: line.time)))
