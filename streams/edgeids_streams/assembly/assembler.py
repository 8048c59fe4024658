"""Takes one gateway's records, of any exporter, to flows."""

import math
import time

from edgeids_streams.assembly.biflow import BiflowMatcher
from edgeids_streams.assembly.stitching import FlowStitcher
from edgeids_streams.records.exported import Records
from edgeids_streams.records.flows import Flows

MAX_WAIT = 3.0  # Seconds for which a live one-way record waits for its reply.


class Assembly:
    def __init__(self) -> None:
        self._pairing = BiflowMatcher()
        self._joining = FlowStitcher()

    @property
    def waiting(self) -> int:
        return len(self._pairing)

    def add(self, records: Records, one_way: bool = True, interim: bool = True) -> Flows:
        if one_way:
            self._pairing.add(records, time.monotonic())
            return self.release(math.inf)
        return self._joining.add(records, one_way=False) if interim else records.flows()

    def release(self, waited: float) -> Flows:
        """The flows that are complete, or have waited that many seconds."""
        ready = self._pairing.release(time.monotonic() - waited)
        return self._joining.add(ready, one_way=True) if ready else Flows.empty()
