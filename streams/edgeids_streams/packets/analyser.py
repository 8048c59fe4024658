"""The way from frames to flows and names, which capture files and live interfaces share."""

import math
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.packets.copies import CopyFilter
from edgeids_streams.packets.decoder import decode
from edgeids_streams.packets.fragments import FragmentPorts
from edgeids_streams.packets.frames import Buffer, Frames
from edgeids_streams.packets.meter import FlowMeter
from edgeids_streams.packets.names.reader import NameReader
from edgeids_streams.records.exported import LATEST_TIME, Records
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import Problems

MAX_FRAMES_AT_ONCE = 1 << 15


class PacketAnalyser:
    """Names come out before flows, so that a look-up is known before the flow that used it."""

    def __init__(
        self, origin: str, problems: Problems, with_flows: bool = True, with_names: bool = True, live: bool = False
    ) -> None:
        self.frames = 0
        self.understood = 0  # IP packets and ARP messages.
        self.skipped: Counter[str] = Counter()  # Frames that were not understood, by cause.
        self.name_reader = NameReader(limit_rate=live)
        self._with_flows = with_flows
        self._with_names = with_names
        self._fragments = FragmentPorts()
        self._copies = CopyFilter()
        self._meter = FlowMeter()
        self._assembly = Assembly(origin, problems)
        self._names: list[Names] = []
        self._records: list[Records] = []

    @property
    def waiting(self) -> int:
        """How many records and names `results` has to give."""
        return sum(map(len, self._records)) + sum(map(len, self._names))

    def add(self, buffer: Buffer, frames: Frames) -> None:
        self.frames += len(frames)
        is_timely = (frames.time >= 0) & (frames.time <= LATEST_TIME)
        if not is_timely.all():
            self.skipped["the timestamp is impossible"] += int(np.count_nonzero(~is_timely))
            frames = frames[is_timely]
        if not frames:
            return
        for start in range(0, len(frames), MAX_FRAMES_AT_ONCE):
            packets, arp = decode(buffer, frames[start : start + MAX_FRAMES_AT_ONCE], self.skipped)
            self.understood += len(packets) + len(arp)
            self._fragments.fill(packets)
            packets = self._copies.remove_copies(buffer, packets)
            if self._with_names:
                self._names.append(self.name_reader.read(buffer, packets, arp))
            if self._with_flows:
                self._meter.add(packets)
        self._names.append(self.name_reader.lookups(float(frames.time[-1])))
        self._collect(self._meter.expire())

    def advance(self, now: float) -> None:
        """On a silent link, only the time of day can end a flow or a look-up."""
        self._names.append(self.name_reader.lookups(now))
        self._collect(self._meter.expire(now))

    def results(self) -> Iterator[Flows | Names]:
        """What is complete so far."""
        names = Names.join([Names(), *self._names])
        self._names.clear()
        if names:
            names.lookups.sort(key=attrgetter("time"))
            yield names
        if self._records:
            flows = self._assembly.add(Records.join(self._records), one_way=False)
            self._records = []
            if flows:
                yield flows

    def finish(self) -> Iterator[Flows | Names]:
        self._names.append(self.name_reader.lookups(math.inf))
        self._collect(self._meter.flush())
        yield from self.results()

    def _collect(self, records: Records | None) -> None:
        if records:
            self._records.append(records)
