"""dnsmasq's query log (`log-queries`), which is also Pi-hole's, in its own file or in syslog.

A question has one line, and each record of its answer another. The lines of one answer stand together.
"""

import re
import time
from datetime import datetime

from msgspec.structs import replace

from edgeids_streams.formats.names import fields
from edgeids_streams.formats.names.reader import NameReader
from edgeids_streams.parsing.values import MONTHS
from edgeids_streams.records import addresses
from edgeids_streams.records.names import AddressClaim, Lookup

MAX_PREFIX = 200  # The time, host and priority before the program's name.
DAY = 86400
UNDER_HALF_A_YEAR = 180 * DAY
A_RECORD = fields.query_type("A")
AAAA_RECORD = fields.query_type("AAAA")
_YEAR_OFFSETS = (0, -1, 1, -2, -3, -4)  # From the year of the reference time, the likeliest first.

PROGRAM = re.compile(rb"(?:dnsmasq(?:-dhcp)?|pihole-FTL)(?:\[\d+\])?: ")
# With `log-queries=extra`, a message starts with a serial number and the client's socket.
_EXTRA = re.compile(r"(?:(?:UDP|TCP) )?\d+ \S+/\d+ ")
_QUESTION = re.compile(r"query\[([^\]]+)\] (\S+) from (\S+)")
_FORWARDED = re.compile(r"forwarded (\S+) to ([^#\s]+)")
_LEASE = re.compile(r"(?:\d+ )?DHCPACK\([^)]*\) (\S+) (\S+) ?(\S*)")
_BLOCKED = re.compile(r"blocked|blacklisted|denied")
_IPV4 = re.compile(r"[\d.]{7,15}")
_IPV6 = re.compile(r"[\da-f]*:[\da-f:.]+")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?")
_SYSLOG_TIME = re.compile(r"([A-Z][a-z]{2}) +(\d\d?) (\d\d):(\d\d):(\d\d)(?:\.\d+)?(?: (\d{4}) )?")


class DnsmasqNames(NameReader):
    """A time with no year takes the year that puts it nearest to `near`, or else the latest that is not to come."""

    def __init__(self, near: float | None) -> None:
        super().__init__()
        self._near = near
        self._resolver = addresses.pack("127.0.0.1")  # The log names only the upstream server, once it forwards.
        self._header = b""  # The last line up to its message. Most lines begin as the one before.
        self._prefix = b""  # The part of the header before the program's name.
        self._last_time = (b"", 0.0)
        self._alias = ""  # The name asked for, while the answer follows its CNAMEs.
        self._answering: tuple[str, int] | None = None  # The name and type of the answer's last line.
        self._being_answered: list[Lookup] = []
        self._askers: dict[str, list[tuple[str, int, bytes]]] = {}

    def _read_line(self, line: bytes) -> None:
        if not (self._header and line.startswith(self._header)):
            program = PROGRAM.search(line, 0, MAX_PREFIX)
            if not program:
                return  # Another program's line in syslog.
            self._header = line[: program.end()]
            self._prefix = line[: program.start()]
        message = line[len(self._header) :].decode("utf-8", "replace").rstrip()
        if extra := _EXTRA.match(message):
            message = message[extra.end() :]
        subject, is_answer, value = message.partition(" is ")
        if is_answer:
            source, _, name = subject.rpartition(" ")
            self._answer(source, fields.domain(name), value)
            return
        self._alias = ""
        self._answering = None
        if question := _QUESTION.match(message):
            self._ask(self._time(self._prefix), *question.groups())
        elif forwarded := _FORWARDED.match(message):
            self._resolver = fields.known_address(forwarded[2]) or self._resolver
            for key in self._askers.get(fields.domain(forwarded[1]), ()):
                self._unanswered[key][1].resolver = self._resolver
        elif lease := _LEASE.match(message):
            self._lease(self._time(self._prefix), *lease.groups())

    def _ask(self, when: float, query_type: str, name: str, client: str) -> None:
        lookup = Lookup(
            time=when,
            client=fields.address(client),
            resolver=self._resolver,
            name=fields.domain(name),
            query_type=fields.query_type(query_type),
        )
        key = (lookup.name, lookup.query_type, lookup.client)
        self._await_answer(key, lookup)
        self._askers.setdefault(lookup.name, []).append(key)

    def _answer(self, source: str, name: str, value: str) -> None:
        if value == "<CNAME>":
            self._alias = self._alias or name
            self._answering = None
            return
        address = fields.known_address(value)
        query_type = _type_of_answer(value)
        if self._answering == (name, query_type) and address:
            self._add_address(address)
            return
        asked = self._alias or name
        self._alias = ""
        self._answering = (name, query_type)
        self._being_answered = self._questions_for(asked, query_type)
        # Pi-hole can say that a blocked name does not exist.
        status = "REFUSED" if _BLOCKED.search(source) else value
        for lookup in self._being_answered:
            lookup.response_code = fields.RESPONSE_CODES.get(status, 0)
            lookup.answers = (address,) if address else ()
        self._names.lookups += self._being_answered

    def _add_address(self, address: bytes) -> None:
        if not self._names.lookups:  # The answer's first lines have already been passed on.
            self._being_answered = [replace(lookup, answers=()) for lookup in self._being_answered]
            self._names.lookups += self._being_answered
        for lookup in self._being_answered:
            lookup.answers = (*lookup.answers, address)[: fields.MAX_ANSWERS]

    def _questions_for(self, name: str, query_type: int) -> list[Lookup]:
        """Takes the waiting questions that an answer settles. One of unknown type is for the oldest."""
        keys = self._askers.pop(name, None)
        if not keys:
            return []
        query_type = query_type or keys[0][1]
        settled = []
        for key in keys:
            if key[1] != query_type:
                self._askers.setdefault(name, []).append(key)
            elif lookup := self._answered(key):
                settled.append(lookup)
        return settled

    def _give_up(self, key: tuple[str, int, bytes]) -> None:  # type: ignore[override]
        name = key[0]
        self._askers[name].remove(key)
        if not self._askers[name]:
            del self._askers[name]
        super()._give_up(key)

    def _lease(self, when: float, address: str, mac: str, hostname: str) -> None:
        if mac := fields.mac(mac):
            claim = AddressClaim(
                time=when, address=fields.address(address), mac=mac, origin="dhcp", hostname=fields.domain(hostname)
            )
            self._names.claims.append(claim)

    def _time(self, prefix: bytes) -> float:
        if not prefix:  # dnsmasq's standard error has no times.
            return time.time()
        if prefix != self._last_time[0]:
            self._last_time = (prefix, self._parse_time(prefix.decode(errors="replace")))
        return self._last_time[1]

    def _parse_time(self, prefix: str) -> float:
        if iso := _ISO_TIME.search(prefix):
            return fields.epoch_seconds(iso[0])
        stamp = _SYSLOG_TIME.search(prefix)
        if not stamp or stamp[1].lower() not in MONTHS:
            raise ValueError(f"{prefix[:60]!r} is not a time")
        month = MONTHS.index(stamp[1].lower()) + 1
        day, hour, minute, second = map(int, stamp.groups()[1:5])
        reference = time.time() if self._near is None else self._near
        this_year = datetime.fromtimestamp(reference).year
        candidates = []
        for year in [int(stamp[6])] if stamp[6] else [this_year + offset for offset in _YEAR_OFFSETS]:
            try:
                candidate = datetime(year, month, day, hour, minute, second).timestamp()
            except ValueError:
                continue  # The 29th of February.
            if self._near is None and not stamp[6] and candidate >= reference + DAY:
                continue
            candidates.append(candidate)
            if abs(candidate - reference) < UNDER_HALF_A_YEAR:  # No other year can be nearer.
                break
        if not candidates:
            raise ValueError(f"{stamp[0]!r} is no real date and time")
        return fields.epoch_seconds(min(candidates, key=lambda candidate: abs(candidate - reference)))


def _type_of_answer(value: str) -> int:
    """0 where the answer does not show the question's type."""
    if value.endswith("IPv4") or _IPV4.fullmatch(value):
        return A_RECORD
    if value.endswith("IPv6") or _IPV6.fullmatch(value):
        return AAAA_RECORD
    return 0
