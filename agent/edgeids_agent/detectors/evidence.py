"""Adds up flagged flows by host, so that one odd flow is no incident and a slow attack becomes one."""

from typing import NamedTuple

import numpy as np

from edgeids_agent.detectors import flow_kinds
from edgeids_agent.detectors.flagged import FlaggedFlows
from edgeids_agent.incidents.kinds import CONFIDENT_SCORE
from edgeids_streams.records.fair_table import FairTable, owner_ids
from edgeids_streams.records.hash_table import mix
from edgeids_streams.records.ports import HTTP_PORT, HTTPS_PORT
from edgeids_streams.records.window_update import Visitors, WindowUpdate

PERIOD_SECONDS = 3600
FULL_WEIGHT = 16  # Of a flow with a confident score.
PACKETS_PER_FLOW = 250  # Where a kind counts packets, a flow counts once more for each so many.
MAX_EXTRA_FLOWS = 48

_WEIGHT_NEEDED = flow_kinds.by_number(lambda kind: kind.flows_needed * FULL_WEIGHT, int)
_QUIET_SECONDS = flow_kinds.by_number(lambda kind: kind.quiet_seconds, int)
_COUNTS_PACKETS = flow_kinds.by_number(lambda kind: kind.counts_packets, bool)
_BY_HOST = flow_kinds.by_number(lambda kind: kind.grouped_by == "host", bool)
_BY_PORT = flow_kinds.by_number(lambda kind: kind.grouped_by == "port", bool)


class Weighed(NamedTuple):
    """For each flagged flow, the evidence up to and including it."""

    share: np.ndarray  # The flow's own weight, as a share of what opens an incident.
    enough: np.ndarray
    flows: np.ndarray  # Flagged flows since a pause that would have closed an incident,
    began: np.ndarray  # and the start of the first of them.


class Evidence:
    def __init__(self, bits: int) -> None:
        self.table = FairTable(bits, growth=8)

    def add(self, flagged: FlaggedFlows, era: np.ndarray, gateway_id: int, threshold: float) -> Weighed:
        keys = mix(flagged.host_and_kind, _group(flagged), era)
        self.table.inherit(keys, keys)
        update = WindowUpdate(self.table, keys)
        update.record(
            Visitors(
                seconds=(flagged.clock_ms // 1000).astype(np.uint32),
                gateway=np.full(len(flagged), gateway_id, np.uint32),
                owner=owner_ids(flagged.subject),
                one_off_source=update.unsort(update.fresh),
            )
        )
        weight = np.rint(_weight(flagged, threshold)).astype(np.int32)
        total = update.windowed_sum("weight", update.sort(weight)[None], update.age(PERIOD_SECONDS))[0]
        pause = update.seconds.astype(np.int64) - update.seconds_before
        paused = update.fresh | (pause > _QUIET_SECONDS[update.sort(flagged.kind)])
        needed = _WEIGHT_NEEDED[flagged.kind]
        enough = update.unsort(total).view(np.uint32) >= needed
        # A flood that has ended is no evidence for the next.
        since_pause = update.unsort(update.totals("since_pause", update.sort(weight)[None], paused)[0])
        enough &= (since_pause >= needed) | ~_COUNTS_PACKETS[flagged.kind]
        return Weighed(
            share=weight / needed,
            enough=enough,
            flows=update.unsort(update.totals("count", np.ones((1, len(flagged)), np.int64), paused)[0]),
            began=update.unsort(update.held("began", update.sort(flagged.flows.start), paused)),
        )


def _weight(flagged: FlaggedFlows, threshold: float) -> np.ndarray:
    full_score = max(CONFIDENT_SCORE, (1 + threshold) / 2)
    confidence = np.minimum((flagged.score - threshold) / (full_score - threshold), 1)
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
