"""Sends the trainer summaries of the devices, within a daily budget. News goes first, and refreshes take the rest."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec

from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.devices import summaries
from edgeids_agent.devices.device import DAY, HOUR, Device
from edgeids_agent.devices.requests import changes_of
from edgeids_agent.devices.site import Site
from edgeids_agent.settings import AgentSettings
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.protocol.devices import DeviceReport, DeviceSummary, Surroundings
from edgeids_streams.protocol.messages import Feedback
from edgeids_streams.protocol.topics import FEEDBACK
from edgeids_streams.runtime.timers import Every

CHECK_SECONDS = 5
UNCHANGED_CHECK_SECONDS = 60  # Refreshes fall due even when nothing happens.
DEVICES_IN_A_REPORT = 50
INCIDENTS_IN_A_REPORT = 10
SAVED_SHARE = 0.5  # Of a day's budget: the most that can be saved up, and spent at once.
RESERVED_SHARE = 0.25  # Of a day's budget: refreshes leave this much for news.
NEWSWORTHY_CHANGES = 8
ACTIVE_REFRESH_SECONDS = 60
IDLE_REFRESH_SECONDS = 6 * HOUR  # For a trainer that has missed a report.
SURROUNDINGS_AFTER_SECONDS = (0, 600, summaries.SURROUNDING_SECONDS)  # From an incident's start.


class _Sent(NamedTuple):
    at: float
    outline: int
    last_seen: float


@dataclass
class _Gateway:
    sent: dict[str, _Sent] = field(default_factory=dict)  # By device id.
    has_listed_devices: bool = False


class DeviceReporter:
    """`send` takes a channel, a name and a payload, and `sender` gives the name for a gateway's messages."""

    def __init__(
        self,
        settings: AgentSettings,
        pipeline: Pipeline,
        send: Callable[[str, str, bytes], object],
        sender: Callable[[str], str],
        is_connected: Callable[[], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._group = settings.group
        self._daily_bytes = settings.devices_mb * 1e6
        self._pipeline = pipeline
        self._send = send
        self._sender = sender
        self._is_connected = is_connected
        self._clock = clock
        self._checks = Every(CHECK_SECONDS)
        self._changes_reported: int | None = None
        self._budget = SAVED_SHARE * self._daily_bytes
        self._now = clock()
        self._gateways: dict[str, _Gateway] = {}
        self._surroundings_sent: dict[str, int] = {}  # How many times, by incident id.

    def report_if_due(self, changes: int) -> None:
        """`changes` is a count that rises whenever a device may have changed."""
        if not self._checks.due():
            return
        if changes != self._changes_reported or self._clock() - self._now >= UNCHANGED_CHECK_SECONDS:
            is_up_to_date = self.report()
            self._changes_reported = changes if is_up_to_date else None

    def report(self) -> bool:
        """Whether there was nothing to send.

        Nothing is spooled while the broker is away, since a later summary says it all.
        """
        if not self._daily_bytes or not self._is_connected():
            return False
        earned = (self._clock() - self._now) * self._daily_bytes / DAY
        self._now = self._clock()
        self._budget = min(self._budget + earned, SAVED_SHARE * self._daily_bytes)
        open_ids = {incident.id for incident in self._pipeline.tracker.open.values()}
        self._surroundings_sent = {id_: count for id_, count in self._surroundings_sent.items() if id_ in open_ids}
        budget_before = self._budget
        for gateway, site in self._pipeline.context.devices.sites.items():
            if self._budget > 0 and site.now > -math.inf:
                self._report_site(gateway, site)
        return self._budget == budget_before

    def _report_site(self, gateway: str, site: Site) -> None:
        state = self._gateways.setdefault(gateway, _Gateway())
        devices = {device.identity: device for device in summaries.devices_with_flows(site)}
        report = DeviceReport(gateway=gateway, time=site.now)
        if not state.has_listed_devices or state.sent.keys() - devices.keys():
            report.known = list(devices)
            state.sent = {id_: sent for id_, sent in state.sent.items() if id_ in devices}
            state.has_listed_devices = True
        report.surroundings = list(islice(self._due_surroundings(gateway, site), INCIDENTS_IN_A_REPORT))
        due = self._due_devices(site, devices, state)[:DEVICES_IN_A_REPORT]
        report.devices = [self._summary(site, device, state) for device in due]
        if report.devices or report.surroundings or report.known is not None:
            feedback = Feedback(group=self._group, model_version=self._pipeline.model_version, devices=report)
            payload = msgspec.json.encode(feedback)
            self._budget -= len(payload)
            self._send(FEEDBACK, self._sender(gateway), payload)

    def _due_devices(self, site: Site, devices: dict[str, Device], state: _Gateway) -> list[Device]:
        """Those that have changed, then those that are new, and then those that were sent longest ago."""
        may_refresh = self._budget > RESERVED_SHARE * self._daily_bytes
        with_changes = set(site.profiles.table.device[site.profiles.table.is_change()].tolist())
        changed = []
        new = []
        stale = []
        for id_, device in devices.items():
            sent = state.sent.get(id_)
            if sent is None:
                # A flood of made-up devices must not take the reserve.
                if may_refresh or site.directory.is_established(device):
                    new.append(device)
            elif sent.outline != _outline(site, device, device.row in with_changes):
                changed.append(device)
            elif may_refresh:
                is_active = site.directory.table.last_seen[device.row] > sent.last_seen
                if self._now - sent.at >= (ACTIVE_REFRESH_SECONDS if is_active else IDLE_REFRESH_SECONDS):
                    stale.append(device)
        return changed + new + sorted(stale, key=lambda device: state.sent[device.identity].at)

    def _summary(self, site: Site, device: Device, state: _Gateway) -> DeviceSummary:
        summary = summaries.summarize(site, device)
        sent = state.sent.get(summary.id)
        if sent and self._now - sent.at < IDLE_REFRESH_SECONDS:
            summary.traffic = [hour for hour in summary.traffic if hour.start + HOUR > sent.last_seen]
        state.sent[summary.id] = _Sent(self._now, _outline(site, device), summary.last_seen)
        return summary

    def _due_surroundings(self, gateway: str, site: Site) -> Iterator[Surroundings]:
        for incident in self._pipeline.tracker.open.values():
            if incident.gateway != gateway or incident.flow is None or incident.severity > Severity.MEDIUM:
                continue
            due = sum(max(site.now - incident.first_seen, 0) >= wait for wait in SURROUNDINGS_AFTER_SECONDS)
            if due > self._surroundings_sent.get(incident.id, 0):
                self._surroundings_sent[incident.id] = due
                found = summaries.surroundings(
                    site, incident.id, incident.flow, incident.first_seen, incident.about_victim
                )
                if found:
                    yield found


def _outline(site: Site, device: Device, may_have_changes: bool = True) -> int:
    """A hash of what is news when it changes. Only a first few changes are, or a scanner would be news for ever."""
    table = site.directory.table
    changes = tuple(changes_of(site, device)[:NEWSWORTHY_CHANGES]) if may_have_changes else ()
    facts = (device.name, device.hostname, device.addresses, site.status(device), changes)
    return hash((*facts, bool(table.is_silent[device.row]), float(table.first_seen[device.row])))
