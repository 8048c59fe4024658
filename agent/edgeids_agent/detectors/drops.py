"""Reports what a lock dropped as a change of that device, which the operator can accept."""

from dataclasses import dataclass

from edgeids_agent.detectors.device_findings import Allowance, flow_finding
from edgeids_agent.detectors.device_kinds import DEVIATION
from edgeids_agent.detectors.interface import BatchResult, Detected, Detector, DetectorContext
from edgeids_agent.devices.columns import NO_ROW
from edgeids_agent.devices.conversations import Conversation
from edgeids_agent.devices.device import HOUR, Device, Standing
from edgeids_agent.devices.site import Site
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import incident_key
from edgeids_agent.locks.habits import ALWAYS, permits_of
from edgeids_agent.locks.link import Drop
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.protocol.devices import port_text
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMPV6

MAX_INCIDENTS = 8  # For each direction of a device within an hour. The rest are summed up in one.


@dataclass
class Drops:
    time: float
    drops: list[Drop]

    def __len__(self) -> int:
        return len(self.drops)


class DropDetector(Detector):
    takes = (Drops,)

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._allowance = Allowance(HOUR)

    def detect(self, batch: Drops, earlier: BatchResult, clock_ms: int) -> Detected:
        site = self.context.devices.site(earlier.gateway)
        findings = []
        for drop in batch.drops:
            for inbound, own, other in ((False, drop.src, drop.dst), (True, drop.dst, drop.src)):
                device = site.device_at(addresses.pack(own))
                if not device or not site.directory.table.is_locked[device.row]:
                    continue
                is_local = other in self.context.local or addresses.is_group_address(other)
                attempt = Conversation(inbound, drop.protocol, drop.port, addresses.pack(other), is_local, batch.time)
                if not _is_permitted(site, device, attempt):
                    findings.append(self._finding(earlier.gateway, site, device, own, attempt, clock_ms))
        return Detected(findings)

    def _finding(
        self, gateway: str, site: Site, device: Device, own: str, attempt: Conversation, clock_ms: int
    ) -> Finding:
        """A deviation for the same service has the same key, so a source that also sees the attempt adds to it."""
        row = site.profiles.find_or_add(device, attempt)
        service = site.profiles.services[row] if row != NO_ROW else site.profiles.service_of(device, attempt)
        if row != NO_ROW:
            _note_change(site, device, row, attempt.start)
        other = addresses.unpack(attempt.other)
        peer = site.device_at(attempt.other)
        name = peer.label if peer else device.name_for(attempt.other)
        other_end = f"{name} ({other})" if name and name != other else other
        reason = (
            f"the lock on {device.label} dropped a connection {'from' if attempt.inbound else 'to'} {other_end} "
            f"on {port_text(attempt.protocol, attempt.port)}"
        )
        key = incident_key(gateway, DEVIATION, device.identity, tuple(service))
        owner = (gateway, device.row, attempt.inbound)
        if key not in self.context.tracker.open and not self._allowance.take(owner, attempt.start, MAX_INCIDENTS):
            key = incident_key(gateway, DEVIATION, device.identity, "dropped", attempt.inbound)
            reason = f"one of many: {reason}"
        flow = ExampleFlow(
            src=own,
            dst=other,
            start=attempt.start,
            duration=0,
            sport=attempt.port if attempt.inbound else 0,
            dport=0 if attempt.inbound else attempt.port,
            proto=attempt.protocol,
            src_packets=int(not attempt.inbound),
            dst_packets=int(attempt.inbound),
            src_bytes=0,
            dst_bytes=0,
        )
        severity = Severity.LOW if attempt.inbound else Severity.MEDIUM
        finding = flow_finding(DEVIATION, key, flow, clock_ms, severity, reason)
        finding.details = {"change": "dropped"}
        return finding


def _is_permitted(site: Site, device: Device, attempt: Conversation) -> bool:
    """A first packet may be dropped before the responder has the address that the device has just looked up."""
    by_name_or_always = [*permits_of(site, device), *(permit for permit in ALWAYS if permit.protocol != ICMPV6)]
    return attempt.is_within(by_name_or_always, device)


def _note_change(site: Site, device: Device, row: int, time: float) -> None:
    """The profile may take the attempt for a habit that the lock does not allow. It must be there to accept."""
    table = site.profiles.table
    table.last_seen[row] = max(table.last_seen[row], time)
    is_learnt = table.is_accepted[row] or (table.flows[row] and not device.declared)
    if table.standing[row] == Standing.HABIT and not is_learnt:
        table.standing[row] = Standing.NEW
