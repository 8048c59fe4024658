"""Replays a whole capture in batches of the size that an agent meets."""

from collections.abc import Iterator

from edgeids_models.features.matrix import Features
from edgeids_models.features.windows import Windows
from edgeids_streams.records.flows import Flows

BATCH_ROWS = 8192


def batches(flows: Flows) -> Iterator[tuple[int, Flows]]:
    """Each batch, with the number of its first row."""
    for first_row in range(0, len(flows), BATCH_ROWS):
        yield first_row, flows[first_row : first_row + BATCH_ROWS]


def flow_features(flows: Flows) -> Features:
    """The features that an agent which starts with empty windows computes."""
    windows = Windows()
    return Features.join([windows.update(batch)[0] for _, batch in batches(flows)])
