"""Low notices about the site's devices: one is new, one has fallen silent, or many have lost their services."""

import numpy as np

from edgeids_agent.detectors.device_findings import Allowance, SiteBatch, flow_finding
from edgeids_agent.detectors.device_kinds import DEVIATION, NEW_DEVICE, OUTAGE, SILENCE
from edgeids_agent.detectors.interface import BatchResult, Detected, Detector, DetectorContext
from edgeids_agent.devices.descriptions import duration_text, habits_text
from edgeids_agent.devices.device import GENERAL_PURPOSE, HOUR, Device, Standing
from edgeids_agent.devices.presence import Silence
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import incident_key
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import Flows

# Further ones within the hour are summed up in one incident.
MAX_NEW_DEVICES = 10
MAX_SILENT_DEVICES = 3
OUTAGE_DEVICES = 3
OUTAGE_SECONDS = 600


def _is_fleeting(address: str) -> bool:
    """A new IPv6 or link-local address is usually an old host's next temporary one."""
    return ":" in address or address.startswith("169.254.")


def _would_be_missed(device: Device) -> bool:
    return bool(device.services) and (bool(device.mac) or not _is_fleeting(device.address))


class NoticeDetector(Detector):
    takes = (Flows,)

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._allowance = Allowance(HOUR)
        self._losses: dict[str, dict[int, float]] = {}  # For each gateway, when devices lately lost a service.

    def detect(self, batch: Flows, earlier: BatchResult, clock_ms: int) -> Detected:
        site = self.context.devices.site(earlier.gateway)
        assert site.usage is not None
        seen = SiteBatch(earlier.gateway, site, batch, site.usage, clock_ms)
        return Detected(
            [*self._new_devices(seen), *self._silent_devices(seen), *self._browsing_devices(seen), *self._outage(seen)]
        )

    def _new_devices(self, seen: SiteBatch) -> list[Finding]:
        findings = []
        summed_up: list[Finding] = []
        for conversation in seen.usage.arrivals:
            flow = seen.conversation_flow(conversation)
            device = seen.site.device_at(addresses.pack(flow.src), flow.start)
            standing = seen.site.profiles.table.standing[seen.usage.conversation_service[conversation]]
            if device is None or standing == Standing.GUARDED or (_is_fleeting(flow.src) and not device.mac):
                continue
            if self._allowance.take((seen.gateway, NEW_DEVICE), flow.start, MAX_NEW_DEVICES):
                key = incident_key(seen.gateway, NEW_DEVICE, device.identity)
                reason = f"{device.label} is new on this network"
                findings.append(flow_finding(NEW_DEVICE, key, flow, seen.clock_ms, Severity.LOW, reason))
            elif summed_up:
                summed_up[0].count += 1
                summed_up[0].score_sum += 1
            else:
                reason = f"over {MAX_NEW_DEVICES} new devices appeared within an hour, such as {device.label}"
                key = incident_key(seen.gateway, NEW_DEVICE)
                summed_up.append(flow_finding(NEW_DEVICE, key, flow, seen.clock_ms, Severity.LOW, reason))
        return findings + summed_up

    def _silent_devices(self, seen: SiteBatch) -> list[Finding]:
        by_row = seen.site.directory.by_row
        silences = [silence for silence in seen.usage.silences if _would_be_missed(by_row[silence.device_row])]
        if len(silences) > MAX_SILENT_DEVICES:
            reason = f"{len(silences)} devices fell silent together"
            return [_outage_finding(seen, _silence_as_flow(seen, silences[0]), reason)]
        return [self._silent_device(seen, silence) for silence in silences]

    def _silent_device(self, seen: SiteBatch, silence: Silence) -> Finding:
        now = silence.since + silence.seconds
        flow = _silence_as_flow(seen, silence)
        if not self._allowance.take((seen.gateway, SILENCE), now, MAX_SILENT_DEVICES):
            return _outage_finding(seen, flow, f"over {MAX_SILENT_DEVICES} devices fell silent within an hour")
        device = seen.site.directory.by_row[silence.device_row]
        reason = (
            f"{device.label} was silent for {duration_text(silence.seconds)}, and had never been for over "
            f"{duration_text(max(silence.longest_gap, seen.site.presence.harmless_gap))}; "
            f"{habits_text(seen.site, device, silence.since)}"
        )
        key = incident_key(seen.gateway, SILENCE, device.identity)
        finding = flow_finding(SILENCE, key, flow, seen.clock_ms, Severity.LOW, reason)
        finding.details = {"change": "silent"}
        return finding

    def _browsing_devices(self, seen: SiteBatch) -> list[Finding]:
        findings = []
        for row in seen.site.profiles.unsettled:
            device = seen.site.directory.by_row[row]
            reason = (
                f"{device.label} had settled, and has now browsed the web as a computer does; its new destinations "
                "are no longer reported, unless you have it learn again"
            )
            flow = ExampleFlow(src=device.address, dst=device.address, start=seen.site.now)
            key = incident_key(seen.gateway, DEVIATION, device.identity, GENERAL_PURPOSE)
            findings.append(flow_finding(DEVIATION, key, flow, seen.clock_ms, Severity.LOW, reason))
            findings[-1].details = {"change": GENERAL_PURPOSE}
        return findings

    def _outage(self, seen: SiteBatch) -> list[Finding]:
        if not seen.usage.volumes.losses:
            return []
        lost = np.array(sorted(seen.usage.volumes.losses))
        services = seen.usage.conversation_service[lost]
        devices = seen.site.profiles.table.device[services]
        lately = self._losses.setdefault(seen.gateway, {})
        findings: list[Finding] = []
        for conversation, row, device in zip(lost.tolist(), services.tolist(), devices.tolist(), strict=True):
            time = float(seen.usage.conversations.end[conversation])
            lately.pop(device, None)
            lately[device] = time
            while abs(time - next(iter(lately.values()))) > OUTAGE_SECONDS:
                del lately[next(iter(lately))]
            if len(lately) >= OUTAGE_DEVICES:
                example = seen.site.profiles.services[row]
                reason = f"{len(lately)} devices lost services that used to answer, such as {example}"
                findings[1:] = [_outage_finding(seen, seen.conversation_flow(conversation), reason)]
        return findings


def _outage_finding(seen: SiteBatch, example: ExampleFlow, reason: str) -> Finding:
    return flow_finding(OUTAGE, incident_key(seen.gateway, OUTAGE), example, seen.clock_ms, Severity.LOW, reason)


def _silence_as_flow(seen: SiteBatch, silence: Silence) -> ExampleFlow:
    address = seen.site.directory.by_row[silence.device_row].address
    return ExampleFlow(src=address, dst=address, start=silence.since, duration=silence.seconds)
