"""One pass of recorded input through a fresh pipeline, for `edgeids scan`, `edgeids devices` and `import edgeids`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from edgeids_agent.detectors.interface import BatchResult
from edgeids_agent.detectors.registry import build_pipeline
from edgeids_agent.incidents.findings import ScoredRows
from edgeids_agent.incidents.incident import Event
from edgeids_agent.settings import DetectionSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers.files import NO_FLOWS, read_paths
from edgeids_streams.readers.ordered import read_in_order
from edgeids_streams.readers.reader import AnyBatch, Batch
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems


class Scan:
    """The input is one gateway's. `scorer` stands in for the model that the settings name."""

    def __init__(self, detection: DetectionSettings, scorer: Scorer | None = None) -> None:
        self.problems = Problems()
        self.pipeline = build_pipeline(detection, scorer or Scorer(Bundle.load(detection.model)), self.problems)
        self.count = 0  # Of the flows or rows that were read.
        self.on_result: Callable[[BatchResult], object] = lambda _: None  # Called before a batch's events.

    def read(self, paths: Sequence[str], expected: InputSpec, by_time: bool) -> Iterator[AnyBatch]:
        """Incidents need the records in the order of time. Verdicts keep the order of the input."""
        read = read_in_order if by_time else read_paths
        for batch in read(paths, self.pipeline.main.input_spec(expected), self.problems):
            if not isinstance(batch, Names):
                self.count += len(batch)
            yield batch

    def events(self, batches: Iterable[AnyBatch]) -> Iterator[Event]:
        any_event = False
        for event in self._all_events(batches):
            any_event = True
            yield event
        if not any_event:  # Names alone are no ground for an all-clear.
            self.require_flows()

    def scored(self, batches: Iterable[AnyBatch]) -> Iterator[tuple[Batch, ScoredRows]]:
        """Each batch of flows or rows, with the main model's features and verdicts."""
        for batch in batches:
            result = self.pipeline.process(batch)
            if not isinstance(batch, Names) and len(batch):
                yield batch, result.scored[0]
        self.require_flows()

    def require_flows(self) -> None:
        if NO_FLOWS in self.problems.conditions:
            raise UserError(self.problems.conditions[NO_FLOWS])

    def _all_events(self, batches: Iterable[AnyBatch]) -> Iterator[Event]:
        for events in map(self._process, batches):
            yield from events
        yield from self.pipeline.finish()

    def _process(self, batch: AnyBatch) -> list[Event]:
        """The batch's features are freed before the next batch is read."""
        result = self.pipeline.process(batch)
        self.on_result(result)
        return result.events + self.pipeline.tick()
