"""NetFlow v5, v9 (RFC 3954) and IPFIX (RFC 7011): datagrams in, records out. It does no I/O."""

import struct
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import msgspec

from edgeids_streams.netflow import elements
from edgeids_streams.netflow.elements import Clock, DataSet, Template
from edgeids_streams.records.exported import Records
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

MAX_TEMPLATES = 256
MAX_FIELDS = 256
MAX_EARLY_BYTES = 1 << 19  # Data that waits for its template.
MAX_SAMPLERS = 1024

# The fixed record of version 5, as the elements that later versions name; 0 is padding.
_V5 = Template(
    (
        (8, 4),
        (12, 4),
        (0, 8),
        (2, 4),
        (1, 4),
        (22, 4),
        (21, 4),
        (7, 2),
        (11, 2),
        (0, 1),
        (6, 1),
        (4, 1),
        (0, 9),
    )
)


class TemplateCache(msgspec.Struct):
    """What an exporter has said about itself, worth keeping across a restart. Keys hold the domain."""

    templates: dict[str, Template] = {}
    sampling: dict[str, float] = {}
    booted: dict[str, float] = {}


class _Early(NamedTuple):
    key: str
    data: DataSet


class Exporter:
    """The decoder for one exporter's datagrams."""

    def __init__(self, origin: str, problems: Problems, knowledge: TemplateCache | None = None) -> None:
        self._origin, self._problems = origin, problems
        self.knowledge = knowledge or TemplateCache()
        self.changed = False
        self._early: deque[_Early] = deque()
        self._early_bytes = 0

    def decode(self, datagrams: list[bytes]) -> Records | None:
        sets: list[tuple[Template, DataSet]] = []
        for datagram in datagrams:
            try:
                sets.extend(self._sets(datagram))
            except (struct.error, ValueError, IndexError) as error:
                reason = error if isinstance(error, ValueError) else "it is cut short"
                self._problems.report(BAD_RECORDS, f"{self._origin}: a bad datagram: {reason}")
        # Exporters alternate between templates, so each one's sets are decoded together.
        order = sorted(range(len(sets)), key=lambda at: (id(sets[at][0]), sets[at][1].clock.domain))
        parts, positions = [], []
        for _, group in groupby(order, lambda at: (id(sets[at][0]), sets[at][1].clock.domain)):
            members = list(group)
            template, first = sets[members[0]]
            data = [sets[at][1] for at in members]
            decoded = elements.records(template, data, members, self._rates(first.clock.domain))
            if decoded:
                parts.append(decoded[0])
                positions.append(decoded[1])
        return elements.in_order(parts, positions) if parts else None

    def _rates(self, domain: str) -> dict[int, float]:
        known = self.knowledge.sampling.items()
        return {int(key.rpartition("/")[2]): rate for key, rate in known if key.startswith(domain + "/")}

    def _sets(self, datagram: bytes) -> Iterator[tuple[Template, DataSet]]:
        (version,) = struct.unpack_from("!H", datagram)
        if version == 5:
            count, uptime, seconds, nanoseconds, _, _, sampling = struct.unpack_from("!HIIIIHH", datagram, 2)
            if len(datagram) < 24 + count * _V5.size:
                raise ValueError("it is cut short")
            clock = Clock("5", seconds + nanoseconds / 1e9, uptime, sampling & 0x3FFF)
            yield _V5, DataSet(datagram[24 : 24 + count * _V5.size], clock)
            return
        if version == 9:
            uptime, seconds, _, source = struct.unpack_from("!IIII", datagram, 4)
            at, end, domain = 20, len(datagram), f"9/{source}"
        elif version == 10:
            end, seconds, _, source = struct.unpack_from("!HIII", datagram, 2)
            at, domain, uptime = 16, f"10/{source}", -1
        else:
            raise ValueError(f"version {version} is not NetFlow 5 or 9, nor IPFIX")
        while at + 4 <= end:
            kind, size = struct.unpack_from("!HH", datagram, at)
            if size == 0 and kind == 0:  # Padding.
                return
            if size < 4 or at + size > len(datagram):
                raise ValueError("a set's length is wrong")
            body, at = datagram[at + 4 : at + size], at + size
            if kind < 4:
                yield from self._learn_templates(body, domain, kind)
            elif kind > 255:
                yield from self._data(f"{domain}/{kind}", DataSet(body, Clock(domain, seconds, uptime, 0)))

    def _data(self, key: str, data: DataSet) -> Iterator[tuple[Template, DataSet]]:
        template = self.knowledge.templates.get(key)
        if template is None:
            self._hold(key, data)
            return
        template, body = template.fixed(data.body)
        if template.options:
            self._learn_options(template, body, data.clock.domain)
        else:
            booted = self.knowledge.booted.get(data.clock.domain)
            clock = data.clock
            if booted and clock.uptime < 0:
                clock = clock._replace(uptime=round((clock.exported - booted) * 1000) % 2**32)
            yield template, DataSet(body, clock)

    def _hold(self, key: str, data: DataSet) -> None:
        self._early.append(_Early(key, data))
        self._early_bytes += len(data.body) + 256
        while self._early_bytes > MAX_EARLY_BYTES:
            self._early_bytes -= len(self._early.popleft().data.body) + 256
            self._problems.report("dropped_sets", f"{self._origin}: data was dropped; its template never came")

    def _learn_templates(self, body: bytes, domain: str, kind: int) -> Iterator[tuple[Template, DataSet]]:
        at = 0
        while at + 4 <= len(body):
            number, count = struct.unpack_from("!HH", body, at)
            at += 4
            if number < 256 or count == 0:  # Padding, or a withdrawal, which has no force over UDP.
                continue
            scopes = 0
            if kind == 1:  # Version 9 gives the bytes of its scopes and options, and numbers scopes apart.
                scopes = count // 4
                count = scopes + struct.unpack_from("!H", body, at)[0] // 4
            at += 2 * (kind % 2)
            if count > MAX_FIELDS:
                raise ValueError(f"a template has {count} fields; the limit is {MAX_FIELDS}")
            fields = []
            for index in range(count):
                element, size = struct.unpack_from("!HH", body, at)
                at += 4
                if kind > 1 and element & 0x8000:
                    element = elements.enterprise(struct.unpack_from("!I", body, at)[0], element & 0x7FFF)
                    at += 4
                fields.append((element if index >= scopes else 0, size))
            yield from self._remember(f"{domain}/{number}", Template(tuple(fields), options=kind % 2 == 1))

    def _remember(self, key: str, template: Template) -> Iterator[tuple[Template, DataSet]]:
        known = self.knowledge.templates
        if known.get(key) == template:
            return
        if not any(size for _, size in template.fields):
            raise ValueError("a template's records are empty")
        known.pop(key, None)
        known[key], self.changed = template, True
        if len(known) > MAX_TEMPLATES:
            del known[next(iter(known))]
            message = f"{self._origin} is past the limit of {MAX_TEMPLATES} templates; the oldest was dropped"
            self._problems.report("dropped_templates", message)
        due = [early for early in self._early if early.key == key]
        self._early = deque(early for early in self._early if early.key != key)
        self._early_bytes -= sum(len(early.data.body) + 256 for early in due)
        for early in due:
            yield from self._data(*early)

    def _learn_options(self, template: Template, body: bytes, domain: str) -> None:
        found = elements.Elements(template, body)
        before = dict(self.knowledge.sampling), dict(self.knowledge.booted)
        rates = found.sampling_rate()
        if rates is not None:
            for sampler, rate in zip(found.sampler().tolist(), rates.tolist(), strict=True):
                if len(self.knowledge.sampling) < MAX_SAMPLERS:
                    self.knowledge.sampling[f"{domain}/{int(sampler)}"] = rate
        booted = found.number(elements.BOOTED)
        if booted is not None and len(booted) and len(self.knowledge.booted) < MAX_SAMPLERS:
            self.knowledge.booted[domain] = float(booted[-1]) / 1000
        self.changed |= before != (self.knowledge.sampling, self.knowledge.booted)
