"""Zeek's dns, ssl, quic, http and dhcp logs, as TSV or JSON. Its other logs hold no names, and are no fault."""

import csv
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from edgeids_streams.formats.names import fields
from edgeids_streams.formats.names.reader import NameReader
from edgeids_streams.parsing.values import bare_name
from edgeids_streams.records.names import AddressClaim, Lookup, Names, ServerName

Record = dict[str, Any]

_USED_FIELDS = """ts id.orig_h id.resp_h id.resp_p query qtype rcode answers server_name host mac assigned_addr
assigned_ip client_addr host_name msg_types""".split()
_CONN_FIELDS = {"connstate", "origpkts", "origipbytes", "respipbytes", "missedbytes"}
_UNSET = (None, "", "-", "(empty)")
_MIN_FIELDS = 3  # In a record of any log.
_DECODER = msgspec.json.Decoder(Record)


def _dns(record: Record, names: Names) -> None:
    if "query" not in record or fields.whole_number(record.get("id.resp_p", 0)) in fields.LOCAL_NAME_PORTS:
        return
    answers = record.get("answers", ())
    lookup = Lookup(
        time=fields.epoch_seconds(record["ts"]),
        client=fields.address(record["id.orig_h"]),
        resolver=fields.address(record["id.resp_h"]),
        name=fields.domain(record["query"]),
        query_type=fields.whole_number(record.get("qtype", 0)),
        response_code=fields.whole_number(record["rcode"]) if "rcode" in record else None,
        answers=fields.answers(answers.split(",") if isinstance(answers, str) else answers),
    )
    names.lookups.append(lookup)


def _server_name(record: Record, names: Names) -> None:
    if name := fields.server_name(record.get("server_name") or record.get("host")):
        server_name = ServerName(
            time=fields.epoch_seconds(record["ts"]),
            client=fields.address(record["id.orig_h"]),
            server=fields.address(record["id.resp_h"]),
            port=fields.whole_number(record["id.resp_p"]),
            name=name,
        )
        names.server_names.append(server_name)


def _dhcp(record: Record, names: Names) -> None:
    mac = fields.mac(record.get("mac", ""))
    acknowledged = "ACK" in record.get("msg_types", "ACK")  # An offer may never be taken up.
    assigned = record.get("assigned_addr") or record.get("assigned_ip")
    address = fields.known_address(assigned if acknowledged and assigned else record.get("client_addr"))
    if mac and address:
        claim = AddressClaim(
            time=fields.epoch_seconds(record["ts"]),
            address=address,
            mac=mac,
            origin="dhcp",
            hostname=fields.domain(record.get("host_name", "")),
        )
        names.claims.append(claim)


def is_conn_log(headings: Sequence[str]) -> bool:
    return not _CONN_FIELDS.isdisjoint(map(bare_name, headings))


class _Plan(NamedTuple):
    """How a log with certain headings is read."""

    read: Callable[[Record, Names], None] | None  # None for a log that holds no names.
    positions: dict[str, int]  # Of each field that `read` may use.
    is_other_log: bool  # It is one of Zeek's, and not the log of connections.

    def add_record(self, cells: Sequence[Any], names: Names) -> None:
        if self.read:
            self.read({name: cell for name, at in self.positions.items() if (cell := cells[at]) not in _UNSET}, names)


@lru_cache(64)
def _plan(headings: tuple[str, ...]) -> _Plan:
    positions = {bare_name(heading): position for position, heading in enumerate(headings)}
    used = {name: positions[bare_name(name)] for name in _USED_FIELDS if bare_name(name) in positions}
    is_other_log = "_path" in headings or ("ts" in used and len(headings) >= _MIN_FIELDS and not is_conn_log(headings))
    read = None
    if "query" in used and "id.orig_h" in used and not positions.keys().isdisjoint(("transid", "qtype", "answers")):
        read = _dns
    elif "id.orig_h" in used and ("server_name" in used or "host" in used):
        read = _server_name
    elif "mac" in used and not used.keys().isdisjoint(("assigned_addr", "assigned_ip", "client_addr")):
        read = _dhcp
    return _Plan(read, used, is_other_log)


def holds_names(headings: Sequence[str]) -> bool:
    return _plan(tuple(headings)).read is not None


class ZeekTableNames(NameReader):
    def __init__(self, headings: Sequence[str], separator: str) -> None:
        super().__init__()
        self._headings = tuple(headings)
        self._plan = _plan(self._headings)
        self._separator = separator

    def _read_line(self, line: bytes) -> None:
        if line.startswith(b"#"):
            return
        text = line.decode(errors="replace")
        try:
            # Zeek quotes nothing, but a spreadsheet does.
            cells = text.split("\t") if self._separator == "\t" else next(csv.reader([text], delimiter=self._separator))
        except csv.Error as error:
            raise ValueError(str(error)) from None
        if len(cells) < len(self._headings):
            raise ValueError(f"it has {len(cells)} fields, not {len(self._headings)}")
        self._plan.add_record(cells, self._names)


class ZeekJsonNames(NameReader):
    """Takes the records of a stream of Zeek's JSON that are no flows."""

    def _read_line(self, line: bytes) -> None:
        record = _DECODER.decode(line)
        plan = _plan(tuple(record))
        if record.get("_path") == "conn" or not plan.is_other_log:
            raise KeyError("orig_pkts")
        plan.add_record(list(record.values()), self._names)
