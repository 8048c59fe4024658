"""What a detector is: it takes batches and returns findings, and can save and restore its state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from edgeids_agent.devices.site import Devices
from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.incidents.findings import Finding, ScoredRows
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.incidents.suppression import Suppression
from edgeids_agent.incidents.tracker import IncidentTracker
from edgeids_agent.settings import DetectionSettings
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.problems import Problems


@dataclass(frozen=True, kw_only=True)
class DetectorContext:
    """What all detectors share. They read the tracker, and only the pipeline changes it."""

    settings: DetectionSettings
    local: Networks
    devices: Devices  # They have seen each batch before any detector does.
    allowed: AllowList
    suppression: Suppression
    tracker: IncidentTracker
    problems: Problems


class Arrived(NamedTuple):
    batch: Any
    gateway: str
    source: str  # Each of a gateway's sources has its own clock.


class Detected(NamedTuple):
    findings: Sequence[Finding] = ()
    scored: ScoredRows | None = None  # From a detector that has a model.


@dataclass
class BatchResult:
    """What the detectors have made of one batch so far. The main model's rows are the first in `scored`."""

    gateway: str
    source: str = ""  # Which of the gateway's sources the batch is from.
    scored: list[ScoredRows] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    assigned: list[tuple[Incident, Finding]] = field(default_factory=list)

    def under_incident(self, scored: ScoredRows) -> np.ndarray:
        """For each of those rows, whether an incident took it in."""
        taken = np.zeros(len(scored.features), bool)
        for _, finding in self.assigned:
            if finding.scored is scored:
                taken[finding.rows] = True
        return taken


class Detector(ABC):
    """Only `takes` and `detect` are required. docs/extending.md has an example."""

    takes: ClassVar[tuple[type, ...]]  # The types of batch that it is given.

    def __init__(self, context: DetectorContext) -> None:
        self.context = context

    @abstractmethod
    def detect(self, batch: Any, earlier: BatchResult, clock_ms: int) -> Detected:
        """`earlier` is from the detectors before it. `clock_ms` is the gateway's clock, as those left it."""

    def reload(self) -> None:
        """Reads any file of its own again, if that has changed."""
        return

    def release(self, clock_ms: Callable[[str], float]) -> list[tuple[str, Finding]]:
        """Held-back findings whose time has come, each with its gateway. After the last record, time is infinite."""
        return []

    def save(self) -> SavedState:
        return SavedState()

    def restore(self, state: SavedState) -> None:
        """Takes its own names from the state of the whole agent. They may be missing."""
        return

    def forget(self, gateway: str, address: str) -> None:
        """The address has passed to another device, which inherits nothing."""
        return

    def use_model(self, scorer: Scorer) -> None:
        """Called before the first batch, and for each new bundle."""
        return


class ModelDetector(Detector):
    """The detector that runs a bundle's main model. It comes first, and keeps each gateway's clock."""

    unit: ClassVar[str]  # What its records are called.
    max_newly_flagged: ClassVar[float]  # The share of recent ordinary rows that a new model may flag.
    scorer: Scorer

    def use_model(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def prepare(self, arrivals: Sequence[Arrived]) -> None:
        """Comes before `detect` is called for each of these, so that their fixed costs can be shared."""
        return

    def input_spec(self, chosen: InputSpec) -> InputSpec:
        """The user's choices about the input, with what the model needs of it."""
        return self.scorer.expects(chosen)

    @property
    @abstractmethod
    def gateways(self) -> Collection[str]:
        """Those that it keeps state for."""

    @abstractmethod
    def clock_ms(self, gateway: str, idle_seconds: float = 0) -> int:
        """The gateway's time, that long after its last record."""

    def resume_clock(self, gateway: str) -> None:
        """The gateway has incidents that its flows will go on with, even if no checkpoint holds its clock."""
        return

    @abstractmethod
    def true_classes(self, batch: Any, scored: ScoredRows) -> np.ndarray:
        """The class numbers that the records came labelled with, and -1 where they had none."""
