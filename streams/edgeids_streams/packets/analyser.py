"""The way from frames to flows and names, which capture files and live interfaces share."""

import math
from collections import Counter
from collections.abc import Iterator

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.packets.copies import CopyFilter
from edgeids_streams.packets.decoder import decode
from edgeids_streams.packets.fragments import FragmentPorts
from edgeids_streams.packets.frames import Buffer, Frames
from edgeids_streams.packets.meter import FlowMeter
from edgeids_streams.packets.names.reader import NameReader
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
        self._last_time = 0.0

    def add(self, buffer: Buffer, frames: Frames) -> None:
        for start in range(0, len(frames), MAX_FRAMES_AT_ONCE):
            packets, arp = decode(buffer, frames[start : start + MAX_FRAMES_AT_ONCE], self.skipped)
            self.understood += len(packets) + len(arp)
            self._fragments.fill(packets)
            packets = self._copies.remove_copies(buffer, packets)
            if self._with_names:
                self._names.append(self.name_reader.read(buffer, packets, arp))
            if self._with_flows:
                self._meter.add(packets)
        self.frames += len(frames)
        self._last_time = float(frames.time[-1])

    def results(self, now: float | None = None) -> Iterator[Flows | Names]:
        """What is complete by the last packet, or on a live link, by the time `now`."""
        yield from self._take_names(self._last_time if now is None else now)
        if (records := self._meter.expire(now)) and (flows := self._assembly.add(records, one_way=False)):
            yield flows

    def finish(self) -> Iterator[Flows | Names]:
        yield from self._take_names(math.inf)
        if (records := self._meter.flush()) and (flows := self._assembly.add(records, one_way=False)):
            yield flows
        if flows := self._assembly.release(0):
            yield flows

    def _take_names(self, now: float) -> Iterator[Names]:
        names = Names.join([*self._names, self.name_reader.lookups(now)])
        self._names = []
        if names:
            yield names
