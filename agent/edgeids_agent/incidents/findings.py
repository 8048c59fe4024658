"""What detectors hand to the incident tracker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_agent.incidents.coverage import Coverage
from edgeids_agent.incidents.kinds import Kind
from edgeids_agent.incidents.summary import Addition, Summary
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.protocol.messages import MAIN_MODEL
from edgeids_streams.records.flows import Flows

_NO_ROWS = np.empty(0, np.intp)


class Origin(NamedTuple):
    """Whose traffic a row sums up. `destination` is a domain, an address, or empty."""

    host: bytes
    destination: str
    time: float


@dataclass(kw_only=True)
class ScoredRows:
    """Rows that a model scored. Samples and the answers to labels are drawn from them."""

    model: str = MAIN_MODEL  # Or a companion's name.
    gateway: str
    scorer: Scorer
    features: Features
    verdicts: Verdicts
    behaviour: np.ndarray  # The key by which suppression knows each flagged row, and 0 for the others.
    flows: Flows | None = None  # The flow behind each row, where rows come from flows.
    origins: Sequence[Origin] = ()  # One for each row, where they come from look-ups.


class Finding(msgspec.Struct, kw_only=True, gc=False):
    """What one batch adds to one incident. Findings with the same `key` belong to the same incident."""

    kind: Kind
    key: int  # From `incident_key`, or any other 64-bit hash that includes the gateway and the kind.
    start: float  # In epoch seconds, as the records give them.
    end: float
    clock_ms: int  # On the gateway's clock.

    flow: ExampleFlow | None = None  # Its source is the offender.
    reason: str = ""
    severity: Severity | None = None  # With none, the kind works it out from the score.
    details: dict[str, str] = {}  # More fields of the Alert, such as `domain`.

    count: int = 1
    score_sum: float = 1.0
    may_open: bool = True  # If not, it only adds to an incident that is open.
    earlier_count: int = 0  # Flagged rows that led up to it, and that count if it opens an incident,
    earlier_start: float | None = None  # and when they began.

    inbound: bool = False
    handshake: bool = False  # The offender completed one, so its address is not forged.
    target: int = 0  # A hash of its destination.
    protocol_and_port: int = 0
    one_target: bool = True
    one_port: bool = True

    # The flow detector gives these in place of `flow` and `reason`, which are made only when an alert is due.
    coverage: Coverage | None = None
    summary: Summary | None = None  # For the incident that it opens.
    addition: Addition | None = None

    scored: ScoredRows | None = None
    rows: np.ndarray = _NO_ROWS  # Its rows in `scored`, in order.
