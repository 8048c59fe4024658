"""Reports a settled device's first-ever services, and uploads far beyond its habit."""

import math
from collections.abc import Callable

import msgspec
import numpy as np
from cachetools import LRUCache

from edgeids_agent.detectors.changes import RHYTHM_GAPS, Change, rhythm_of
from edgeids_agent.detectors.device_findings import Allowance, SiteBatch
from edgeids_agent.detectors.device_kinds import DEVIATION, NEW_DEVICE, UPLOAD
from edgeids_agent.detectors.interface import BatchResult, Detected, Detector, DetectorContext
from edgeids_agent.detectors.unlearning import unlearn
from edgeids_agent.detectors.waiting_changes import Waiting, WaitingChanges
from edgeids_agent.devices.columns import NO_ROW, Groups
from edgeids_agent.devices.descriptions import duration_text, size_text
from edgeids_agent.devices.device import DAY, HOUR, Reported, Standing
from edgeids_agent.devices.purpose import GENERAL_PURPOSE_VARIETY
from edgeids_agent.devices.volumes import Upload
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import incident_key
from edgeids_agent.state.checkpoint import SavedState
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.records.flows import Flows

# A device's further changes within the hour are summed up in one incident.
MAX_ANSWERED_CHANGES = 8
MAX_UNANSWERED_CHANGES = 3
MANY_DEVICES = 3
MANY_SERVICES = "many-services"
BUSIEST_SERVICE_FACTOR = 2  # An upload must also be so many times the peak of any of the device's services.


class DeviationDetector(Detector):
    """It runs after the other detectors, since what they have flagged is not to be learnt."""

    takes = (Flows,)

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._allowance = Allowance(HOUR)
        self._waiting = WaitingChanges(context.devices)
        self._latest_starts: LRUCache[int, np.ndarray] = LRUCache(maxsize=1024)

    def detect(self, batch: Flows, earlier: BatchResult, clock_ms: int) -> Detected:
        site = self.context.devices.site(earlier.gateway)
        assert site.usage is not None
        seen = SiteBatch(earlier.gateway, site, batch, site.usage, clock_ms)
        self._waiting.begin_batch(seen)
        calling_home = unlearn(seen, earlier)
        used = seen.usage.conversation_service
        uploads = {int(used[upload.conversation]): upload for upload in seen.usage.volumes.uploads}
        uploads = {row: upload for row, upload in uploads.items() if self._is_beyond_habit(seen, upload)}

        table = site.profiles.table
        if not uploads and (table.standing[used] == Standing.HABIT.value).all():
            return Detected()

        findings = []
        changed = self._changed_services(seen)
        scans = _scans_in(earlier) if changed else set()
        # Once a device's changes are being summed up, the rest of a flood of them is only counted.
        sums: dict[tuple[int, bool], tuple[Finding, list[np.ndarray]]] = {}
        for place in np.argsort(changed.rows[changed.firsts]).tolist():
            conversations = changed.rows[changed.firsts[place] : changed.lasts[place] + 1]
            row = int(changed.distinct[place])
            owner = (int(table.device[row]), bool(table.first_answered[row] < math.inf))
            if owner in sums and row not in uploads and table.reported[row] == Reported.NOT_YET.value:
                table.reported[row] = Reported.WITH_OTHER_SERVICES
                sums[owner][1].append(seen.usage.conversations.flow[conversations])
                continue
            if scans and self._change(seen, int(conversations[0])).is_probe_of(scans):
                continue
            found = self._on_change(seen, conversations, uploads.pop(row, None), row in calling_home)
            if found and found[0].details["change"] == MANY_SERVICES:
                sums.setdefault(owner, (found[0], []))
            findings += found
        for first, later in sums.values():
            findings += seen.followed_by(first, np.concatenate(later))[1:] if later else []
        return Detected(findings + [self._on_upload(seen, upload) for upload in uploads.values()])

    def _changed_services(self, seen: SiteBatch) -> Groups:
        table = seen.site.profiles.table
        devices = seen.site.directory.table
        used = seen.usage.conversation_service
        rows = np.flatnonzero(table.standing[used] != Standing.HABIT)
        services = used[rows]
        starts = seen.usage.conversations.start[rows]
        is_settled = starts >= devices.settles_at[table.device[services]]
        # What a narrow device did before it turned to browsing is reported, however long the batch.
        narrow = [row for row in seen.site.profiles.unsettled if not devices.may_be_computer[row]]
        if narrow:
            is_settled |= np.isin(table.device[services], narrow) & (table.standing[services] == Standing.NEW)
        # While another detector reports a service, that it was never learnt is no news.
        is_reported = (table.standing[services] == Standing.SUSPECT) & (starts < table.last_flagged[services] + DAY)
        is_guarded = (table.standing[services] == Standing.GUARDED) & ~devices.general_purpose[table.device[services]]
        changed = np.full(len(used), NO_ROW)
        changed[rows] = np.where((is_settled & ~is_reported) | is_guarded, services, NO_ROW)
        return Groups(changed)

    def _change(self, seen: SiteBatch, conversation: int) -> Change:
        row = int(seen.usage.conversation_service[conversation])
        device = seen.site.directory.by_row[int(seen.site.profiles.table.device[row])]
        return Change(seen.site, device, seen.site.profiles.services[row], row, seen.conversation_flow(conversation))

    def _on_change(
        self, seen: SiteBatch, conversations: np.ndarray, upload: Upload | None, calls_home: bool
    ) -> list[Finding]:
        change = self._change(seen, int(conversations[0]))
        kind = NEW_DEVICE if change.standing == Standing.GUARDED else DEVIATION
        severity = Severity.MEDIUM if upload else change.severity()
        if severity is None or self._is_allowed(seen, change, kind.class_name):
            return []
        rows = seen.usage.conversations.flow[conversations]
        key = incident_key(seen.gateway, kind, change.device.identity, tuple(change.service))
        finding = seen.finding(kind, key, int(rows[0]), change.flow, severity, change.reason())
        finding.details = {"change": change.name}

        if key in self.context.suppression and not upload:  # Before it can use up the device's allowance.
            return []
        if severity == Severity.LOW:  # A device's notices share one incident.
            finding.key = incident_key(seen.gateway, kind, change.device.identity, int(severity))
            return seen.followed_by(finding, rows[1:])

        table = seen.site.profiles.table
        missing_domain = "" if change.is_local else change.missing_domain()
        is_urgent = bool(upload or missing_domain)
        if is_urgent:
            table.reported[change.row] = Reported.ALONE
            self._waiting.by_key.pop(key, None)
        elif table.reported[change.row] == Reported.NOT_YET:
            self._choose_incident(seen, change, finding)
        if key in self._waiting.by_key:
            self._waiting.by_key[key].flows += len(rows)
            return []
        if table.reported[change.row] != Reported.ALONE:
            return seen.followed_by(self._summed_up(seen, change, finding), rows[1:])

        findings = seen.followed_by(finding, rows[1:])
        if missing_domain:
            _raise_to_high(findings, f"just before, it asked for {missing_domain}, which does not exist")
        elif upload:
            at_once = upload.conversation == conversations[0]
            _raise_to_high(findings if at_once else findings[-1:], f"it sent {size_text(upload.bytes_this_hour)} there")
        elif kind is DEVIATION and not change.service.inbound:
            if period := self._rhythm(key, seen.flows.start[rows[~seen.flows.continued[rows]]]):
                _raise_to_high(findings[-1:], f"it connects every {duration_text(period)}")
            elif calls_home:
                _raise_to_high(findings[-1:], "it looks like command and control")
        return findings

    def _is_allowed(self, seen: SiteBatch, change: Change, class_name: str) -> bool:
        flow = change.flow
        if change.service.inbound:  # Rules are written from the client to the server.
            flow = msgspec.structs.replace(flow, src=flow.dst, dst=flow.src, dport=flow.sport)
        return self.context.allowed.allows_flow(flow, class_name, seen.site)

    def _choose_incident(self, seen: SiteBatch, change: Change, finding: Finding) -> None:
        table = seen.site.profiles.table
        may_be_an_update = change.standing == Standing.NEW and not (change.is_local or change.service.inbound)
        alike = change.devices_of_its_kind() if may_be_an_update else np.empty(0, int)
        if len(alike) >= MANY_DEVICES - 1:
            same = np.flatnonzero((table.service_hash == hash(change.service)) & np.isin(table.device, alike))
            if len(same) >= MANY_DEVICES - 1:
                self._join_devices(seen, change, [change.row, *same.tolist()])
                return
        may_be_browsing = may_be_an_update and seen.site.directory.table.may_be_computer[change.device.row]
        answered_limit = GENERAL_PURPOSE_VARIETY if may_be_browsing else MAX_ANSWERED_CHANGES
        limit = answered_limit if change.is_answered else MAX_UNANSWERED_CHANGES
        if not self._allowance.take((seen.gateway, change.device.row, change.is_answered), change.flow.start, limit):
            table.reported[change.row] = Reported.WITH_OTHER_SERVICES
            return
        table.reported[change.row] = Reported.ALONE
        if len(alike) >= MANY_DEVICES - 1 or may_be_browsing:
            self._waiting.add(seen, finding, change.flow)

    def _join_devices(self, seen: SiteBatch, change: Change, rows: list[int]) -> None:
        table = seen.site.profiles.table
        table.reported[rows] = Reported.WITH_OTHER_DEVICES
        for device_row in table.device[rows].tolist() if self._waiting.by_key else ():
            device = seen.site.directory.by_row[device_row]
            self._waiting.by_key.pop(
                incident_key(seen.gateway, DEVIATION, device.identity, tuple(change.service)), None
            )

    def _summed_up(self, seen: SiteBatch, change: Change, finding: Finding) -> Finding:
        table = seen.site.profiles.table
        if table.reported[change.row] == Reported.WITH_OTHER_DEVICES:
            count = (table.service_hash == hash(change.service)).sum()
            finding.key = incident_key(seen.gateway, finding.kind, tuple(change.service))
            finding.severity = Severity.LOW
            finding.reason = f"{count} devices of one kind began to use {change.service}, as after a firmware update"
            finding.details = {"change": "many-devices"}
        else:
            finding.key = incident_key(seen.gateway, finding.kind, change.device.identity, int(finding.severity or 0))
            finding.reason = f"one of many changes: {finding.reason}"
            finding.details = {"change": MANY_SERVICES}
        return finding

    def _rhythm(self, key: int, starts: np.ndarray) -> float:
        starts = np.sort(np.concatenate([self._latest_starts.get(key, starts[:0]), starts]))
        self._latest_starts[key] = starts[-4 * RHYTHM_GAPS :].copy()
        return rhythm_of(starts)

    def _is_beyond_habit(self, seen: SiteBatch, upload: Upload) -> bool:
        table = seen.site.profiles.table
        change = self._change(seen, upload.conversation)
        rows = np.array([change.row, *change.device.services.values()])
        peaks = table.peak_sent_in_an_hour[rows[table.is_local[rows] == change.is_local]]
        return bool(upload.bytes_this_hour > BUSIEST_SERVICE_FACTOR * peaks.max())

    def _on_upload(self, seen: SiteBatch, upload: Upload) -> Finding:
        change = self._change(seen, upload.conversation)
        peak = float(seen.site.profiles.table.peak_sent_in_an_hour[change.row])
        reason = (
            f"{change.device.label} sent {size_text(upload.bytes_this_hour)} within an hour to {change.service}; "
            f"in its busiest hour while it learnt, it sent {size_text(peak)} there"
        )
        key = incident_key(seen.gateway, UPLOAD, change.device.identity, tuple(change.service))
        row = int(seen.usage.conversations.flow[upload.conversation])
        finding = seen.finding(UPLOAD, key, row, change.flow, Severity.MEDIUM, reason)
        finding.details = {"change": "upload"}
        return finding

    def release(self, clock_ms: Callable[[str], float]) -> list[tuple[str, Finding]]:
        return self._waiting.release(clock_ms)

    def save(self) -> SavedState:
        return SavedState(values={"waiting_changes": list(self._waiting.by_key.values())})

    def restore(self, state: SavedState) -> None:
        self._waiting.by_key = {waiting.key: waiting for waiting in state.value("waiting_changes", list[Waiting], [])}


def _scans_in(result: BatchResult) -> set[ExampleFlow]:
    """A flow of each scan that is being reported."""
    scans = (incident for incident, _ in result.assigned if incident.class_name == "scan")
    return {incident.flow for incident in scans if incident.flow and incident.severity <= Severity.MEDIUM}


def _raise_to_high(findings: list[Finding], evidence: str) -> None:
    for finding in findings:
        finding.severity = Severity.HIGH
        finding.reason = f"{finding.reason}; {evidence}"
