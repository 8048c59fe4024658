"""Reads files in the order of their records' times, whatever the order of the files and of their rows."""

import math
import select
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers.files import read_numbered, read_paths
from edgeids_streams.readers.reader import BATCH_ROWS, AnyBatch
from edgeids_streams.readers.sorter import Sorter
from edgeids_streams.readers.stored_rows import FlowRows, NameRows
from edgeids_streams.records.exported import OneWayRecords
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import Problems

PIPE_PATIENCE_SECONDS = 1.0  # A pipe that has kept the reader waiting so long in all is live.
NAMES_LEAD_SECONDS = 3600  # Names come at most about so long before the flows of their time,
MIN_BATCH_ROWS = 500  # unless flows are so sparse that batches would be smaller than this.
_ASSEMBLED = 2**31 - 1  # In place of a file's number.


def read_in_order(paths: Sequence[str], expected: InputSpec, problems: Problems) -> Iterator[AnyBatch]:
    """What `read_paths` gives, merged by time, and cut into the same batches for any order of the input.

    Names come before the flows that end after them. Once a pipe turns out to be live, the rest of it is passed
    on as it comes.
    """
    if expected.kind == "table":
        yield from read_paths(paths, expected, problems)
        return
    origin = paths[0] if len(paths) == 1 and paths[0] != "-" else "the input"
    merger = _Merger(origin, problems)
    batches = read_numbered(paths, expected, problems, assemble=False)
    patience = PIPE_PATIENCE_SECONDS if list(paths) == ["-"] and not sys.stdin.seekable() else math.inf
    for file_number, batch in batches:
        assert isinstance(batch, Flows | Names)
        merger.add(batch, file_number)
        if patience < math.inf and (patience := patience - _wait_for_pipe(patience)) <= 0:
            break
    yield from merger.merged()
    for _, batch in batches:
        yield from merger.assembled([batch], last=False) if isinstance(batch, Flows) else [batch]
    yield from merger.waiting()


def _wait_for_pipe(seconds: float) -> float:
    """How long it took standard input to have more."""
    if select.select([sys.stdin], [], [], 0)[0]:
        return 0
    began = time.monotonic()
    return time.monotonic() - began if select.select([sys.stdin], [], [], seconds)[0] else seconds


class _SortedFlows:
    """Batches of one type. The two directions of a flow are closest together by their starts."""

    def __init__(self, example: Flows) -> None:
        self._codec = FlowRows(example, by_start=isinstance(example, OneWayRecords))
        self.sorter = Sorter(self._codec)

    def add(self, batch: Flows, file_number: int) -> None:
        self.sorter.add(self._codec.pack(batch), file_number)

    def batches(self) -> Iterator[Flows]:
        return map(self._codec.unpack, _in_batches(self.sorter.sorted()))


class _Merger:
    """Records are sorted before they are assembled, since pairing and stitching depend on their order too."""

    def __init__(self, origin: str, problems: Problems) -> None:
        self._origin = origin
        self._problems = problems
        self._flows: dict[type[Flows], _SortedFlows] = {}
        self._assemblies: dict[type[Flows], Assembly] = {}
        self._name_rows = NameRows()
        self._names = Sorter(self._name_rows)

    def add(self, batch: Flows | Names, file_number: int) -> None:
        if isinstance(batch, Names):
            self._names.add(self._name_rows.pack(batch), file_number)
        elif len(batch):
            if type(batch) not in self._flows:
                self._flows[type(batch)] = _SortedFlows(batch)
            self._flows[type(batch)].add(batch, file_number)

    def merged(self) -> Iterator[Flows | Names]:
        flows = self._merged_flows()
        yield from _interleaved(flows, self._names, self._name_rows) if self._names.count else flows
        if duplicates := sum(part.sorter.duplicates for part in self._flows.values()):
            message = "the files overlap; a record that several of them hold counts once"
            self._problems.report("duplicate_records", message, duplicates)

    def _merged_flows(self) -> Iterator[Flows]:
        if len(self._flows) == 1 and OneWayRecords not in self._flows:
            (only,) = self._flows.values()
            yield from self.assembled(only.batches())
            return
        finished = self._flows.setdefault(Flows, _SortedFlows(Flows.empty()))
        for batch_type, part in self._flows.items():
            if batch_type is not Flows:
                for flows in self.assembled(part.batches()):
                    finished.add(flows, _ASSEMBLED)
        yield from finished.batches()

    def assembled(self, batches: Iterable[Flows], last: bool = True) -> Iterator[Flows]:
        for batch in batches:
            if type(batch) not in self._assemblies:
                self._assemblies[type(batch)] = Assembly(self._origin, self._problems)
            if flows := self._assemblies[type(batch)].take(batch):
                yield flows
        if last:
            yield from self.waiting()

    def waiting(self) -> Iterator[Flows]:
        """The records whose replies never came."""
        return filter(len, (assembly.release(0) for assembly in self._assemblies.values()))


def _in_batches(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """BATCH_ROWS rows at a time."""
    parts: list[np.ndarray] = []
    missing = BATCH_ROWS
    for piece in pieces:
        while len(piece) >= missing:
            parts.append(piece[:missing])
            piece = piece[missing:]
            missing = BATCH_ROWS
            yield _take_joined(parts)
        parts.append(piece)
        missing -= len(piece)
    if missing < BATCH_ROWS:
        yield _take_joined(parts)


def _take_joined(parts: list[np.ndarray]) -> np.ndarray:
    """Empties the list, so that the parts are freed while the batch is in use."""
    joined = np.concatenate(parts)
    parts.clear()
    return joined


def _interleaved(batches: Iterable[Flows], names: Sorter, codec: NameRows) -> Iterator[Flows | Names]:
    pieces = ((piece, codec.times(piece)) for piece in _in_batches(names.sorted()))
    rows, times = next(pieces)

    def names_until(limit: float) -> Iterator[Names]:
        nonlocal rows, times
        while len(rows) and (count := int(times.searchsorted(limit, side="right"))):
            yield codec.unpack(rows[:count])
            rest = (rows[count:], times[count:])
            rows, times = rest if count < len(rows) else next(pieces, rest)

    for flows in batches:
        reached = np.maximum.accumulate(flows.end)
        first = 0
        while first < len(flows):
            within_lead = int(reached.searchsorted(reached[first] + NAMES_LEAD_SECONDS))
            stop = min(max(within_lead, first + MIN_BATCH_ROWS), len(flows))
            yield from names_until(reached[stop - 1])
            yield flows[first:stop]
            first = stop
    yield from names_until(math.inf)
