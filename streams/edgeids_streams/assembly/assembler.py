"""Takes one exporter's records to flows: pairs the two directions, finds who began, and joins interim records."""

import math
import time

import numpy as np

from edgeids_streams.assembly.biflow import BiflowMatcher
from edgeids_streams.assembly.direction import Direction
from edgeids_streams.assembly.stitching import FlowStitcher
from edgeids_streams.assembly.unseen_replies import UnseenReplies
from edgeids_streams.records.exported import MAX_COUNT, VOLUMES, InterimRecords, OneWayRecords, Records
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems

MAX_WAIT = 3.0  # Seconds for which a live one-way record waits for its reply.
MIN_SCALED_SAMPLES = 3  # One or two sampled packets say nothing of a flow's size.


class Assembly:
    """`origin` names the exporter in the health alert that says that it misses a direction."""

    def __init__(self, origin: str = "the input", problems: Problems | None = None) -> None:
        self._origin = origin
        self._problems = problems or Problems()
        self._matcher = BiflowMatcher()
        self._direction = Direction()
        self._stitcher = FlowStitcher()
        self._unseen = UnseenReplies()

    @property
    def waiting(self) -> int:
        return len(self._matcher)

    @property
    def held(self) -> InterimRecords | None:
        """The records that wait, in a form that `take` pairs as before."""
        waiting = self._matcher.waiting
        return InterimRecords(**vars(waiting)) if waiting else None

    def take(self, batch: Flows) -> Flows:
        """Does what the batch's type calls for. Plain flows are assembled already."""
        if not isinstance(batch, Records):
            return batch
        interim = isinstance(batch, InterimRecords)
        return self.add(batch, isinstance(batch, OneWayRecords), interim, may_be_split=interim)

    def add(self, records: Records, one_way: bool = True, interim: bool = True, may_be_split: bool = False) -> Flows:
        """A `one_way` record waits for its other direction. With `interim`, a flow may come in parts.

        `may_be_split` is for a two-way exporter that logs the directions apart when only one has a VLAN tag.
        """
        if one_way or may_be_split:
            self._matcher.add(records, time.monotonic(), drop_duplicates=one_way)
            return self.release(math.inf)
        return self._to_flows(records, interim)

    def release(self, waited: float) -> Flows:
        """The flows that are complete, or have waited that many seconds."""
        ready = self._matcher.release(time.monotonic() - waited)
        return self._to_flows(ready, interim=True) if ready else Flows.empty()

    def _to_flows(self, records: Records, interim: bool) -> Flows:
        if not len(records):
            return records.flows()
        self._check_directions(records)
        oriented = self._direction.orient(records, self._unseen.one_direction)
        records = self._stitcher.add(oriented.records) if interim else _mark_lone_replies(oriented.records)
        self._unseen.estimate(records, exempt=oriented.notice | oriented.reflected)
        records.continued = records.continued | oriented.notice
        _scale_samples(records)
        return records.flows()

    def _check_directions(self, records: Records) -> None:
        self._unseen.observe(records)
        subject = f"the replies in {self._origin}"
        if not self._unseen.one_direction:
            self._problems.end(subject)
            return
        self._problems.begin(
            subject,
            f"{self._origin} shows only one direction of most connections, so a missing reply no longer counts as "
            "evidence; export both directions, from the LAN's side or with the addresses before and after NAT",
        )


def _mark_lone_replies(records: Records) -> Records:
    records.continued = records.continued | (records.src_packets == 0) & (records.dst_packets > 0)
    return records


def _scale_samples(records: Records) -> None:
    if (records.sampling == 1).all():
        return
    rate = np.where(records.src_packets + records.dst_packets >= MIN_SCALED_SAMPLES, records.sampling, 1)
    for name in VOLUMES:
        setattr(records, name, np.minimum(np.rint(getattr(records, name) * rate), MAX_COUNT))
