"""How training differs between a model of flows and a model of table rows."""

from dataclasses import dataclass
from typing import Literal

from edgeids_models.features.registry import PORT_CODE

KindName = Literal["flows", "table"]


@dataclass(frozen=True, kw_only=True)
class InputKind:
    """A recipe's own sizes and schedules are in a table in that recipe, by this `name`."""

    name: KindName
    scaling: str | None  # Overrides the recipe's.
    benign_weight: float  # Of a benign row in the loss, where an attack's is 1.
    has_empty_cells: bool
    ignored_inputs: tuple[str, ...]  # Randomized in training, so that only a later correction gives them meaning.
    max_flagged_benign: float | None  # The share of held-out benign rows that sets the threshold. None keeps 0.5.
    novelty_centres: int
    novelty_weighs_features: bool
    keeps_real_rows: bool  # Whether a kit may hold rows of real data, or only centres of them.


FLOWS = InputKind(
    name="flows",
    scaling="log",  # Heavy tails ruin int8, and every count of a flow has one.
    benign_weight=2.0,  # Attacks are far commoner among the examples than on a network.
    has_empty_cells=False,
    ignored_inputs=PORT_CODE,
    max_flagged_benign=0.004,
    novelty_centres=96,
    novelty_weighs_features=False,
    keeps_real_rows=False,
)
TABLE = InputKind(
    name="table",
    scaling=None,
    benign_weight=1.0,
    has_empty_cells=True,
    ignored_inputs=(),
    max_flagged_benign=None,
    novelty_centres=768,
    novelty_weighs_features=True,
    keeps_real_rows=True,
)
INPUT_KINDS = {kind.name: kind for kind in (FLOWS, TABLE)}
