"""Adds up flagged flows by host, so that one odd flow is no incident and a slow attack becomes one."""

import numpy as np

from edgeids_agent.detectors import flow_kinds
from edgeids_agent.detectors.flagged import FlaggedFlows
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, mix

PERIOD_MS = 3_600_000
FULL_WEIGHT = 16  # Of a flow with a score of 1.
PACKETS_PER_FLOW = 250  # Where a kind counts packets, a flow counts once more for each so many.
MAX_EXTRA_FLOWS = 48
HTTP_PORT = 80
HTTPS_PORT = 443

_FLOWS_NEEDED = flow_kinds.by_number(lambda kind: kind.flows_needed, int)
_COUNTS_PACKETS = flow_kinds.by_number(lambda kind: kind.counts_packets, bool)
_BY_HOST = flow_kinds.by_number(lambda kind: kind.grouped_by == "host", bool)
_BY_PORT = flow_kinds.by_number(lambda kind: kind.grouped_by == "port", bool)


class Evidence:
    def __init__(self, bits: int) -> None:
        self.table = HashTable(bits)

    def add(self, flagged: FlaggedFlows, era: np.ndarray, threshold: float) -> np.ndarray:
        """For each row, how many flows have been flagged, or 0 while they are not enough for an incident."""
        update = BatchUpdate(self.table, mix(flagged.incident_key, _group(flagged), era))
        age = update.age("period", update.sort((flagged.clock_ms // PERIOD_MS).astype(np.uint32)))
        weights = update.sort(np.array([np.rint(_weight(flagged, threshold)), np.ones(len(flagged))], np.int32))
        total, count = update.unsort(update.windowed_sum("sums", weights, age).view(np.uint32))
        return count * (total >= _FLOWS_NEEDED[flagged.kind] * FULL_WEIGHT)


def _weight(flagged: FlaggedFlows, threshold: float) -> np.ndarray:
    confidence = (flagged.score - threshold) / (1 - threshold)
    weight = np.where(flagged.kind == flow_kinds.ANOMALY.number, 1, confidence**2) * FULL_WEIGHT
    counts_packets = _COUNTS_PACKETS[flagged.kind]
    weight *= 1 + counts_packets * np.minimum(flagged.flows.src_packets // PACKETS_PER_FLOW, MAX_EXTRA_FLOWS)
    weight *= counts_packets | ~flagged.flows.continued  # A long flow's later reports are not new evidence.
    return weight


def _group(flagged: FlaggedFlows) -> np.ndarray:
    """Within one host's flows of one kind, what must be the same for them to add up."""
    port = flagged.flows.dport
    by_port = _BY_PORT[flagged.kind] & (port != HTTP_PORT) & (port != HTTPS_PORT)
    return np.where(by_port, port, flagged.target) * ~_BY_HOST[flagged.kind]
