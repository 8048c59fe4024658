"""NetFlow v5, v9 (RFC 3954) and IPFIX (RFC 7011): datagrams in, records out. It does no I/O."""

import struct
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from edgeids_streams.assembly.dialects import sampling_rate
from edgeids_streams.netflow.counters import CountedRecords, Counters
from edgeids_streams.netflow.elements import Elements
from edgeids_streams.netflow.flow_records import Headers, RecordBuilder, why_no_flows
from edgeids_streams.netflow.names import add_names
from edgeids_streams.netflow.sessions import DataSet, Sessions
from edgeids_streams.netflow.templates import TemplateCache
from edgeids_streams.records.exported import Records
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

UNUSABLE_RECORDS = "unusable_records"
MIN_UNUSABLE = 100  # So many records in a row that are no flows raise a health alert.


class Exporter:
    """The decoder for one exporter. `sampling`, if given, replaces the rate that the exporter announces."""

    def __init__(
        self, origin: str, problems: Problems, cache: TemplateCache | None = None, sampling: float | None = None
    ) -> None:
        self._origin = origin
        self._problems = problems
        self._sampling = sampling
        self.sessions = Sessions(origin, problems, cache or TemplateCache())
        self._builder = RecordBuilder()
        self._counters = Counters()
        self._names = Names()
        self._unusable = 0
        self._reported: set[str] = set()

    def decode(self, datagrams: Sequence[bytes], ports: Sequence[int] = ()) -> Records | None:
        """`ports` gives each datagram's source port."""
        sets: list[DataSet] = []
        for datagram, port in zip(datagrams, ports or [0] * len(datagrams), strict=True):
            sets += self._checked(self.sessions.sets(datagram, port))
        return self._records(sets)

    def decode_overdue(self, waited: float) -> Records | None:
        """What can still be read of the data that has waited that many seconds for its template."""
        return self._records(list(self._checked(self.sessions.overdue_sets(waited))))

    def take_names(self) -> Names:
        """The names in the records that were decoded since the last call."""
        names = self._names
        self._names = Names()
        names.sort()
        return names

    def _checked(self, sets: Iterable[DataSet]) -> Iterator[DataSet]:
        try:
            yield from sets
        except (struct.error, ValueError, IndexError) as error:
            reason = error if isinstance(error, ValueError) else "it is cut short"
            self._problems.report(BAD_RECORDS, f"{self._origin}: a bad datagram: {reason}")

    def _records(self, sets: list[DataSet]) -> Records | None:
        # Exporters alternate between templates, so the sets of each one are decoded together.
        groups: dict[tuple[int, str], list[int]] = {}
        for position, data in enumerate(sets):
            if data.body:
                groups.setdefault((id(data.template), data.header.domain), []).append(position)
        usable = []
        for positions in groups.values():
            members = [sets[position] for position in positions]
            elements = Elements(members[0].template, b"".join(data.body for data in members))
            if reason := why_no_flows(elements):
                self._note_unusable(reason, elements.count)
            else:
                self._builder.learn_outside_addresses(elements)
                usable.append((positions, members, elements))
        if not usable:
            return None

        parts = []
        order = []
        for positions, members, elements in usable:
            counts = [len(data.body) // data.template.size for data in members]
            parts.append(self._builder.build(elements, self._headers(elements, members, counts)))
            add_names(elements, [text for data in members for text in data.texts], parts[-1], self._names)
            order.append(np.repeat(positions, counts))
        joined = CountedRecords.join(parts)
        if len(parts) > 1:
            joined = joined[np.concatenate(order).argsort(kind="stable")]
        records = self._counters.normalise(joined)
        if len(records):
            self._unusable = 0
            self._problems.end(self._origin)
        return records

    def _headers(self, elements: Elements, members: list[DataSet], counts: list[int]) -> Headers:
        exported, uptime, sampling = np.array([data.header[1:] for data in members], float).T.repeat(counts, axis=1)
        if self._sampling:
            return Headers(exported, uptime, np.full(elements.count, self._sampling, np.float32))
        if (in_records := elements.sampling_rate()) is not None:
            sampling = in_records
        elif rates := self.sessions.sampling_rates(members[0].header.domain):
            samplers, which = np.unique(elements.sampler(), return_inverse=True)
            usual = rates.get(0, next(iter(rates.values())) if len(rates) == 1 else 1)
            sampling = np.array([rates.get(int(sampler), usual) for sampler in samplers])[which]
        return Headers(exported, uptime, sampling_rate(sampling))

    def _note_unusable(self, reason: str, count: int) -> None:
        message = f"{self._origin} sends {reason}"
        if reason in self._reported:  # Many exporters send such records all day, beside their flows.
            self._problems.counts[UNUSABLE_RECORDS] += count
        else:
            self._problems.report(UNUSABLE_RECORDS, message, count)
            self._reported.add(reason)
        self._unusable += count
        if self._unusable >= MIN_UNUSABLE:
            self._problems.begin(self._origin, message)
