"""Reads a live interface: flows and names with `interface://eth0`, or names alone with `names://eth0`."""

import contextlib
import time

from edgeids_streams.packets.analyser import PacketAnalyser
from edgeids_streams.packets.bpf import name_filter
from edgeids_streams.packets.ring import BLOCK_TIMEOUT, PacketRing
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sources.source import Source, SourceContext

GATHER_SECONDS = 0.1  # Packets are decoded a batch at a time, so a batch is left to grow.
TICK_SECONDS = 1.0
TCP_BYTES = 192  # How much is captured of a TCP packet that holds no name.
OTHER_BYTES = 1600  # Any other may be a tunnel, with a name inside.
FLOW_RING_BLOCKS = 64
NAME_RING_BLOCKS = 32


class Interface(Source):
    def __init__(self, url: str, context: SourceContext, state: bytes | None) -> None:
        super().__init__(url, context, state)
        scheme, _, self._interface = url.partition("://")
        with_flows = scheme == "interface"
        if not self._interface:
            raise UserError(f"{url} needs the name of an interface, as in {scheme}://eth0")
        try:
            if with_flows:
                self._ring = PacketRing(self._interface, name_filter(TCP_BYTES, OTHER_BYTES), FLOW_RING_BLOCKS)
            else:
                self._ring = PacketRing(self._interface, name_filter(0, 0), NAME_RING_BLOCKS)
        except PermissionError:
            raise UserError(f"cannot capture from {url}: it needs CAP_NET_RAW") from None
        except (OSError, ValueError) as error:
            raise UserError(f"cannot capture from {url}: {error}") from None
        self._analyser = PacketAnalyser(url, context.problems, with_flows=with_flows, live=True)

    def check(self) -> None:
        with contextlib.closing(self._ring):
            if not self._ring.is_up():
                raise UserError(f"the interface {self._interface} is down")

    def _run(self) -> None:
        with contextlib.closing(self._ring):
            while not self._stop.is_set():
                if not self._ring.has_packets():
                    self._stop.wait(GATHER_SECONDS)
                    self._ring.wait(TICK_SECONDS)
                self._step()
            time.sleep(BLOCK_TIMEOUT)  # For the kernel to hand over its last block.
            self._step()
        for batch in self._analyser.finish():
            self._deliver(batch)

    def _step(self) -> None:
        read_until = time.time() - 2 * BLOCK_TIMEOUT
        if captured := self._ring.read():
            self._analyser.add(*captured)
        if not self._ring.has_packets():
            self._analyser.advance(read_until)
        for batch in self._analyser.results():
            self._deliver(batch)
        self._report_problems()

    def _report_problems(self) -> None:
        problems = self._context.problems
        if self._ring.is_up():
            problems.end(self.url)
        else:
            problems.begin(self.url, f"the interface {self._interface} is down, so nothing is captured")
        if dropped := self._ring.dropped():
            problems.report("dropped_packets", f"{self.url}: packets come faster than they are read", dropped)
        if over_limit := self._analyser.name_reader.over_limit:
            problems.report("dropped_names", f"{self.url}: a flood of names is read only in part", over_limit)
            self._analyser.name_reader.over_limit = 0
        for cause, count in self._analyser.skipped.items():
            problems.report("skipped_packets", f"{self.url}: {cause}", count)
        self._analyser.skipped.clear()
