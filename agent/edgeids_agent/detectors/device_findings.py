"""Builds the findings of the detectors that work from profiles and rules."""

import zlib
from dataclasses import dataclass

import msgspec
import numpy as np
from cachetools import LRUCache

from edgeids_agent.devices.site import Site, Usage
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.kinds import Kind
from edgeids_agent.incidents.services import protocol_and_port_of
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import TCP, Flows, State


def flow_finding(kind: Kind, key: int, flow: ExampleFlow, clock_ms: int, severity: Severity, reason: str) -> Finding:
    return Finding(
        kind=kind,
        key=key,
        start=flow.start,
        end=flow.start + flow.duration,
        clock_ms=clock_ms,
        flow=flow,
        reason=reason,
        severity=severity,
        target=zlib.crc32(flow.dst.encode()),
        protocol_and_port=protocol_and_port_of(flow),
    )


@dataclass(frozen=True)
class SiteBatch:
    """A batch of flows, with what its site made of it."""

    gateway: str
    site: Site
    flows: Flows
    usage: Usage
    clock_ms: int

    def example(self, row: int, swapped: bool = False) -> ExampleFlow:
        flows = self.flows
        near, far = ("dst", "src") if swapped else ("src", "dst")
        columns = vars(flows)
        return ExampleFlow(
            src=addresses.unpack(columns[near][row]),
            dst=addresses.unpack(columns[far][row]),
            start=float(flows.start[row]),
            duration=float(flows.duration[row]),
            sport=int((flows.dport if swapped else flows.sport)[row]),
            dport=int((flows.sport if swapped else flows.dport)[row]),
            proto=int(flows.proto[row]),
            src_packets=int(columns[f"{near}_packets"][row]),
            dst_packets=int(columns[f"{far}_packets"][row]),
            src_bytes=int(columns[f"{near}_bytes"][row]),
            dst_bytes=int(columns[f"{far}_bytes"][row]),
        )

    def conversation_flow(self, conversation: int) -> ExampleFlow:
        """With the device as its source."""
        talk = self.usage.conversations
        return self.example(int(talk.flow[conversation]), swapped=not talk.own_is_source[conversation])

    def finding(self, kind: Kind, key: int, row: int, flow: ExampleFlow, severity: Severity, reason: str) -> Finding:
        """For one flow of the batch."""
        finding = flow_finding(kind, key, flow, self.clock_ms, severity, reason)
        if flow.proto == TCP and self.flows.state[row] != State.PARTIAL:
            finding.handshake = min(flow.src_packets, flow.dst_packets) > 2
        return finding

    def followed_by(self, first: Finding, later_rows: np.ndarray) -> list[Finding]:
        """An incident opens on its first flow, whatever else the batch holds. A second finding adds the rest."""
        if not len(later_rows):
            return [first]
        count = int((~self.flows.continued[later_rows]).sum())
        end = float((self.flows.start[later_rows] + self.flows.duration[later_rows]).max())
        return [first, msgspec.structs.replace(first, end=max(end, first.end), count=count, score_sum=float(count))]


class Allowance:
    """Counts incidents over a period, so that beyond a few they can be summed up in one."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._counts: LRUCache[object, tuple[float, int]] = LRUCache(maxsize=1024)

    def take(self, owner: object, time: float, limit: int) -> bool:
        since, count = self._counts.get(owner, (time, 0))
        if abs(time - since) > self._period:
            since = time
            count = 0
        if count < limit:
            self._counts[owner] = (since, count + 1)
        return count < limit
