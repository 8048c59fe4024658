"""Changes that wait a few minutes: others of the device's kind may make them too, or it may prove to be a computer."""

from collections.abc import Callable

import msgspec

from edgeids_agent.detectors.device_findings import SiteBatch, flow_finding
from edgeids_agent.detectors.device_kinds import DEVIATION
from edgeids_agent.devices.device import SETTLED
from edgeids_agent.devices.site import Devices, Site
from edgeids_agent.incidents.findings import Finding
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.records import addresses

WAIT_SECONDS = 300
MAX_WAITING = 256


class Waiting(msgspec.Struct, kw_only=True):
    gateway: str
    due: float  # On the site's clock.
    clock_ms: int  # The gateway's, at its latest batch. It goes on when records stop, and the site's does not.
    key: int
    flow: ExampleFlow
    reason: str
    change: str
    flows: int = 0


class WaitingChanges:
    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self.by_key: dict[int, Waiting] = {}

    def begin_batch(self, seen: SiteBatch) -> None:
        for waiting in self.by_key.values():
            if waiting.gateway == seen.gateway:
                waiting.clock_ms = seen.clock_ms

    def add(self, seen: SiteBatch, finding: Finding, flow: ExampleFlow) -> None:
        """With no room, the change does not wait."""
        if len(self.by_key) < MAX_WAITING:
            self.by_key[finding.key] = Waiting(
                gateway=seen.gateway,
                due=finding.end + min(WAIT_SECONDS, seen.site.limits.learning_hour),
                clock_ms=seen.clock_ms,
                key=finding.key,
                flow=flow,
                reason=finding.reason,
                change=finding.details["change"],
            )

    def release(self, clock_ms: Callable[[str], float]) -> list[tuple[str, Finding]]:
        released = []
        for waiting in list(self.by_key.values()):
            site = self._devices.site(waiting.gateway)
            idle_seconds = (clock_ms(waiting.gateway) - waiting.clock_ms) / 1000
            if site.now + idle_seconds >= waiting.due:
                del self.by_key[waiting.key]
                if _still_stands(site, waiting.flow):
                    released.append((waiting.gateway, _finding_of(waiting)))
        return released


def _still_stands(site: Site, flow: ExampleFlow) -> bool:
    """Not if the change has been accepted meanwhile, or its device is now general-purpose or learning again."""
    device = site.device_at(addresses.pack(flow.src), flow.start)
    is_accepted = site.profiles.table.is_accepted[site.row_for_flow(flow)]
    return not is_accepted and (device is None or site.status(device) == SETTLED)


def _finding_of(waiting: Waiting) -> Finding:
    finding = flow_finding(DEVIATION, waiting.key, waiting.flow, waiting.clock_ms, Severity.MEDIUM, waiting.reason)
    finding.details = {"change": waiting.change}
    finding.earlier_count = waiting.flows - 1
    return finding
