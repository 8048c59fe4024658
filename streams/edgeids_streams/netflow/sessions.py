"""Splits datagrams into data sets, with the templates of each transport session kept apart (RFC 7011, section 8)."""

import struct
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from cachetools import LRUCache

from edgeids_streams.netflow import iana
from edgeids_streams.netflow.elements import Elements
from edgeids_streams.netflow.templates import (
    FIRST_DATA_SET,
    IPFIX_OPTIONS_SET,
    Template,
    TemplateCache,
    Texts,
    parse_templates,
)
from edgeids_streams.runtime.problems import Problems

MAX_TEMPLATES = 256
MAX_SAMPLERS = 1024
MAX_HELD_BYTES = 1 << 19  # Data that waits for its template.
HELD_OVERHEAD = 256  # What a held set costs beyond its bytes.
MAX_SESSIONS = 256

_V5_HEADER = struct.Struct("!HHIIIIHH")
_V9_HEADER = struct.Struct("!HHIIII")
_IPFIX_HEADER = struct.Struct("!HHIII")
_V5_SAMPLING_MASK = 0x3FFF
_SFLOW = (5).to_bytes(4, "big")
# The fixed record of version 5, as the elements that later versions name.
_V5_TEMPLATE = Template(
    (
        (iana.SRC_IPV4, 4),
        (iana.DST_IPV4, 4),
        (iana.PADDING, 8),
        (iana.PACKETS, 4),
        (iana.OCTETS, 4),
        (iana.START_UPTIME, 4),
        (iana.END_UPTIME, 4),
        (iana.SRC_PORT, 2),
        (iana.DST_PORT, 2),
        (iana.PADDING, 1),
        (iana.TCP_FLAGS, 1),
        (iana.PROTOCOL, 1),
        (iana.PADDING, 9),
    )
)

Value = TypeVar("Value")


class Header(NamedTuple):
    """What a datagram's header says. `uptime` is in milliseconds, or negative if unknown."""

    domain: str
    exported: float
    uptime: int
    sampling: int = 0


class DataSet(NamedTuple):
    template: Template
    header: Header
    body: bytes  # Whole records of the template's size.
    texts: Texts


class _Held(NamedTuple):
    header: Header
    template_id: int
    body: bytes
    arrived: float


class Sessions:
    """One exporter's. A session is a source port, since several programs on one host may use the same template ids."""

    def __init__(self, origin: str, problems: Problems, cache: TemplateCache) -> None:
        self._origin = origin
        self._problems = problems
        self.cache = cache
        self.changed = False
        self._held: deque[_Held] = deque()
        self._held_bytes = 0
        self._overdue = 0  # The held sets, from the oldest, that have been reported.
        self._last_data: LRUCache[str, float] = LRUCache(MAX_SESSIONS)
        self._borrowed: LRUCache[tuple[str, int], str] = LRUCache(MAX_TEMPLATES)

    @property
    def waiting(self) -> bool:
        return len(self._held) > self._overdue

    def sets(self, datagram: bytes, port: int) -> Iterator[DataSet]:
        """Raises ValueError, IndexError or struct.error at a fault."""
        version = int.from_bytes(datagram[:2], "big")
        if version == 5:
            yield _version_5(datagram)
            return
        if version == 9:
            _, _, uptime, seconds, _, source = _V9_HEADER.unpack_from(datagram)
            at = _V9_HEADER.size
            end = len(datagram)
        elif version == 10:
            _, end, seconds, _, source = _IPFIX_HEADER.unpack_from(datagram)
            at = _IPFIX_HEADER.size
            uptime = -1
        elif datagram.startswith(_SFLOW):
            raise ValueError("it is sFlow; collect that with goflow2, and give the agent its JSON")
        else:
            raise ValueError(f"version {version} is not NetFlow 5 or 9, nor IPFIX")
        header = Header(f"{version}/{source}:{port}", seconds, uptime)
        while at + 4 <= end:
            set_id, size = struct.unpack_from("!HH", datagram, at)
            if size == 0 and set_id == 0:  # Padding.
                return
            if size < 4 or at + size > len(datagram):
                raise ValueError("a set's length is wrong")
            body = datagram[at + 4 : at + size]
            at += size
            if set_id >= FIRST_DATA_SET:
                yield from self._data(_Held(header, set_id, body, time.monotonic()))
            elif set_id <= IPFIX_OPTIONS_SET:
                for template_id, template in parse_templates(body, set_id):
                    yield from self._learn(header.domain, template_id, template)

    def overdue_sets(self, waited: float) -> Iterator[DataSet]:
        """Reports the data that has waited that long for its template, or reads it with an earlier session's."""
        arrived_by = time.monotonic() - waited
        while self.waiting and (held := self._held[self._overdue]).arrived <= arrived_by:
            if lender := self._lender(held):
                self._borrowed[held.header.domain, held.template_id] = lender
                del self._held[self._overdue]
                self._held_bytes -= _cost(held)
                yield from self._data(held)
            else:
                self._overdue += 1
                message = (
                    f"{self._origin} sends data for template {held.template_id}, which it has not sent; "
                    "the data waits for it. Have the exporter send its templates more often"
                )
                self._problems.report("sets_without_template", message)

    def sampling_rates(self, domain: str) -> dict[int, float]:
        rates = self.cache.sampling.items()
        return {int(key.rpartition("/")[2]): rate for key, rate in rates if key.startswith(domain + "/")}

    def _lender(self, held: _Held) -> str | None:
        """The domain whose template the data must be of, if the exporter seems only to have changed its port.

        That is so if the other sessions agree on the template, it fits the data, and they have fallen silent.
        """
        source = held.header.domain.partition(":")[0]
        lenders = {}
        for key, template in self.cache.templates.items():
            domain, _, template_id = key.rpartition("/")
            if domain.partition(":")[0] == source and int(template_id) == held.template_id:
                if self._last_data.get(domain, 0) > held.arrived and domain not in self._borrowed.values():
                    return None
                lenders[template] = domain
        if len(lenders) != 1:
            return None
        template, domain = lenders.popitem()
        return domain if template.fits(held.body) else None

    def _data(self, data: _Held) -> Iterator[DataSet]:
        header = data.header
        template = self.cache.templates.get(f"{header.domain}/{data.template_id}")
        if template:
            self._last_data[header.domain] = data.arrived
        elif lender := self._borrowed.get((header.domain, data.template_id)):
            header = header._replace(domain=lender)
            template = self.cache.templates.get(f"{lender}/{data.template_id}")
        if template is None:
            self._hold(data)
            return
        template, body, texts = template.split(data.body)
        if template.options:
            self._learn_options(Elements(template, body), header.domain)
            return
        if header.uptime < 0 and (booted := self.cache.booted.get(header.domain)):
            header = header._replace(uptime=round((header.exported - booted) * 1000) % 2**32)
        yield DataSet(template, header, body, texts)

    def _hold(self, data: _Held) -> None:
        self._borrowed.pop((data.header.domain, data.template_id), None)
        self._held.append(data)
        self._held_bytes += _cost(data)
        while self._held_bytes > MAX_HELD_BYTES:
            self._held_bytes -= _cost(self._held.popleft())
            self._overdue = max(self._overdue - 1, 0)
            self._problems.report("dropped_sets", f"{self._origin}: data was dropped; its template never came")

    def _learn(self, domain: str, template_id: int, template: Template) -> Iterator[DataSet]:
        if self._store(self.cache.templates, f"{domain}/{template_id}", template, MAX_TEMPLATES):
            message = f"{self._origin} is past the limit of {MAX_TEMPLATES} templates; the oldest was dropped"
            self._problems.report("dropped_templates", message)
        is_due = [(held.header.domain, held.template_id) == (domain, template_id) for held in self._held]
        if not any(is_due):
            return
        due = [held for held, wanted in zip(self._held, is_due, strict=True) if wanted]
        self._held = deque(held for held, wanted in zip(self._held, is_due, strict=True) if not wanted)
        self._held_bytes -= sum(map(_cost, due))
        self._overdue -= sum(is_due[: self._overdue])
        for held in due:
            yield from self._data(held)

    def _learn_options(self, elements: Elements, domain: str) -> None:
        if (rates := elements.sampling_rate()) is not None:
            for sampler, rate in zip(elements.sampler().tolist(), rates.tolist(), strict=True):
                self._store(self.cache.sampling, f"{domain}/{int(sampler)}", rate, MAX_SAMPLERS)
        if (booted := elements.optional(iana.BOOT_MILLISECONDS)) is not None and len(booted):
            self._store(self.cache.booted, domain, float(booted[-1]) / 1000, MAX_SESSIONS)

    def _store(self, stored: dict[str, Value], key: str, value: Value, limit: int) -> bool:
        """Returns whether the entry that was announced longest ago had to go. The dict is saved as JSON."""
        before = stored.pop(key, None)
        stored[key] = before if before is not None and before == value else value
        self.changed = self.changed or before != value
        if len(stored) <= limit:
            return False
        del stored[next(iter(stored))]
        return True


def _cost(held: _Held) -> int:
    return len(held.body) + HELD_OVERHEAD


def _version_5(datagram: bytes) -> DataSet:
    _, count, uptime, seconds, nanoseconds, _, _, sampling = _V5_HEADER.unpack_from(datagram)
    end = _V5_HEADER.size + count * _V5_TEMPLATE.size
    if len(datagram) < end:
        raise ValueError("it is cut short")
    header = Header("5", seconds + nanoseconds / 1e9, uptime, sampling & _V5_SAMPLING_MASK)
    return DataSet(_V5_TEMPLATE, header, datagram[_V5_HEADER.size : end], [])
