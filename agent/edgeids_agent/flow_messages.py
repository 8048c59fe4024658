"""Decodes the messages on the flows topic, with a reader for each gateway, and logs their records against a crash."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from cachetools import LRUCache

from edgeids_agent.state.input_log import InputLog
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.reader import MAX_MESSAGE, AnyBatch, Reader, gathered
from edgeids_streams.readers.shared_decoding import decode_together
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

MAX_READERS = 1024
MAX_RUN_BATCHES = 32  # About half a minute of a trickle.
MAX_RUN_ROWS = 4096  # Over all gateways.


class FlowMessages:
    def __init__(self, input_spec: InputSpec, log: InputLog, problems: Problems) -> None:
        self.log = log
        self._input_spec = input_spec
        self._problems = problems
        self._readers: LRUCache[str, Reader] = LRUCache(MAX_READERS)
        self._holding: dict[str, Reader] = {}  # Those with one-way records that wait for their replies.

    def decode(self, messages: Mapping[str, list[bytes]]) -> Iterator[tuple[str, AnyBatch]]:
        """Takes each gateway's messages, and gives each batch with its gateway."""
        known = {self._readers[gateway]: payloads for gateway, payloads in messages.items() if gateway in self._readers}
        shared = decode_together(known) if len(known) > 1 else {}
        for gateway, payloads in messages.items():
            reader = self._reader(gateway)
            batches = reader.take_decoded(shared[reader]) if reader in shared else self._read(gateway, payloads)
            yield from ((gateway, batch) for batch in self._assembled(gateway, self._logged(gateway, batches)))

    def _read(self, gateway: str, payloads: list[bytes]) -> Iterator[AnyBatch]:
        if max(map(len, payloads)) > MAX_MESSAGE:
            self._problems.report(
                BAD_RECORDS, f"a message from {gateway!r} is over the limit of {MAX_MESSAGE >> 20} MB"
            )
            payloads = [payload for payload in payloads if len(payload) <= MAX_MESSAGE]
        return self._reader(gateway).messages(payloads)

    def release(self, waited: float) -> Iterator[tuple[str, AnyBatch]]:
        """What has waited that many seconds for its reply, with its gateway."""
        for gateway, reader in list(self._holding.items()):
            if reader.waiting:
                yield from ((gateway, late) for late in reader.release(waited))
            else:
                del self._holding[gateway]

    def replay(self) -> Iterator[tuple[str, AnyBatch]]:
        """What came between the last checkpoint and a crash. Call it before `decode`."""
        for gateway, batches in _in_runs(self.log.read()):
            names = [batch for batch in batches if isinstance(batch, Names)]
            if names:
                yield gateway, Names.join(names)
            flows = [batch for batch in batches if isinstance(batch, Flows)]
            yield from ((gateway, ready) for ready in self._assembled(gateway, flows))

    def restart_log(self) -> None:
        """After a checkpoint, which lacks only the records that still wait for their replies."""
        self.log.restart()
        for gateway, reader in self._holding.items():
            if held := reader.assembly.held:
                self.log.append(gateway, held)

    def _reader(self, gateway: str) -> Reader:
        if gateway not in self._readers:
            origin = f"flows from {gateway!r}"
            self._readers[gateway] = Reader(origin, self._input_spec, self._problems, assemble=False)
        self._holding[gateway] = self._readers[gateway]
        return self._readers[gateway]

    def _logged(self, gateway: str, batches: Iterable[AnyBatch]) -> Iterator[AnyBatch]:
        for batch in batches:
            if not isinstance(batch, Rows):  # A table's rows leave nothing in the windows.
                self.log.append(gateway, batch)
            yield batch

    def _assembled(self, gateway: str, batches: Iterable[AnyBatch]) -> Iterator[AnyBatch]:
        assembly = self._reader(gateway).assembly
        return gathered(assembly.take(batch) if isinstance(batch, Flows) else batch for batch in batches)


def _in_runs(entries: Iterable[tuple[str, Flows | Names]]) -> Iterator[tuple[str, list[Flows | Names]]]:
    """Each gateway's batches, several at a time. One by one, hours of small batches would take minutes to replay."""
    runs: dict[str, list[Flows | Names]] = defaultdict(list)
    rows = 0
    for gateway, batch in entries:
        runs[gateway].append(batch)
        rows += len(batch)
        if len(runs[gateway]) >= MAX_RUN_BATCHES or rows >= MAX_RUN_ROWS:
            yield from runs.items()
            runs.clear()
            rows = 0
    yield from runs.items()
