"""What a service that is no habit means: which change it is, how severe, and how to say it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edgeids_agent.devices.descriptions import habits_text
from edgeids_agent.devices.device import ANY_ADDRESS, OUTSIDE_CLIENTS, Device, Service, Standing
from edgeids_agent.devices.site import Site
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, ICMPV6, TCP, UDP
from edgeids_streams.records.ports import DNS_PORT, HTTPS_PORT, NTP_PORT, WEB_PORTS

SMALL_PACKET_BYTES = 120  # An ordinary ping, NTP request or DNS question is no larger.
MISSING_DOMAIN_SECONDS = 600
SAME_KIND_OVERLAP = 0.6  # The share of two devices' habits that both have.
RHYTHM_GAPS = 5
RHYTHM_JITTER = 0.35
MIN_RHYTHM_SECONDS = 2


@dataclass(frozen=True)
class Change:
    site: Site
    device: Device
    service: Service
    row: int
    flow: ExampleFlow  # With the device as its source.

    @property
    def standing(self) -> int:
        return int(self.site.profiles.table.standing[self.row])

    @property
    def is_local(self) -> bool:
        return bool(self.site.profiles.table.is_local[self.row])

    @property
    def is_answered(self) -> bool:
        return bool(self.site.profiles.table.first_answered[self.row] < math.inf)

    @property
    def peer(self) -> Device | None:
        return self.site.device_at(addresses.pack(self.flow.dst), self.flow.start)

    @property
    def name(self) -> str:
        """The alert's `change`."""
        if self.standing == Standing.GUARDED:
            return "new-device"
        if self.service.inbound:
            return "new-listener"
        habits = self.site.profiles.habits(self.device)
        used = [habit for habit in habits if not habit.inbound and habit.port not in (0, DNS_PORT, NTP_PORT)]
        if not used and any(habit.inbound and habit.port for habit in habits):
            return "server-turned-client"
        is_known = any(habit.destination == self.service.destination for habit in habits)
        return "new-service" if is_known else "new-destination"

    def is_probe_of(self, scans: Iterable[ExampleFlow]) -> bool:
        """Whether it is only a failed probe of one of these scans. A probe that was answered is news."""
        own = (scan for scan in scans if scan.src == self.flow.src)
        return not self.is_answered and any(self.flow.dport == scan.dport or self.flow.dst == scan.dst for scan in own)

    def severity(self) -> Severity | None:
        """Before any further evidence. None if it is no news of this device."""
        if self.service.inbound:
            return self._severity_as_server()
        if self._is_another_time_server():
            return None
        if self.standing == Standing.UNNAMED or self._is_upkeep() or self._is_known_website():
            return Severity.LOW
        return Severity.MEDIUM

    def _severity_as_server(self) -> Severity | None:
        if self.service.protocol in (ICMP, ICMPV6) and self._has_small_packets():
            return None
        if self.service.destination == OUTSIDE_CLIENTS:
            return Severity.MEDIUM
        devices = self.site.directory.table
        client = self.peer
        if client and self.flow.start >= devices.settles_at[client.row]:
            return None  # The client changed, and has its own alert.
        is_stranger = client is None or (devices.is_newcomer[client.row] and not devices.general_purpose[client.row])
        return Severity.MEDIUM if is_stranger else Severity.LOW

    def _has_small_packets(self) -> bool:
        return self.flow.src_bytes <= SMALL_PACKET_BYTES * max(self.flow.src_packets, 1)

    def _has_habit_on_its_port(self) -> bool:
        return any(habit[:3] == self.service[:3] for habit in self.site.profiles.habits(self.device))

    def _is_another_time_server(self) -> bool:
        """Pools hand out other servers all the time, under their own names and under their users'."""
        is_time = self.service.protocol == UDP and self.service.port == NTP_PORT and self._has_small_packets()
        return is_time and self._has_habit_on_its_port()

    def _is_known_website(self) -> bool:
        """A domain that it already uses, now over HTTP, HTTPS or QUIC instead. With no name, only QUIC for HTTPS."""
        if self.service.port not in WEB_PORTS or self.is_local:
            return False
        habits = self.site.profiles.habits(self.device)
        if self.device.name_for(addresses.pack(self.flow.dst)):
            return any(habit.destination == self.service.destination for habit in habits)
        over_tcp = self.service._replace(protocol=TCP)
        is_quic = self.service.protocol == UDP and self.service.port == HTTPS_PORT
        return is_quic and (over_tcp in habits or over_tcp._replace(destination=ANY_ADDRESS) in habits)

    def _is_upkeep(self) -> bool:
        """What devices do when their link is down or their clock is due: try another time server, resolver or ping."""
        if not self._has_small_packets():
            return False
        if self.service.protocol == UDP and self.service.port == NTP_PORT:
            return True
        if self.service.protocol == UDP and self.service.port == DNS_PORT:
            is_shared = len(self.site.profiles.users(self.service)) > 0
            return not self.is_answered or is_shared or self._has_habit_on_its_port()
        if self.service.protocol in (ICMP, ICMPV6):
            habits = self.site.profiles.habits(self.device)
            is_known = any(habit.destination == self.service.destination for habit in habits)
            is_gateway = any(habit.inbound and habit.port == DNS_PORT for habit in habits)
            return is_known or not self.is_answered or (self.is_local and is_gateway)
        return False

    def missing_domain(self) -> str:
        """A domain that the settled device first asked for just before, and that did not exist."""
        settled_at = self.site.directory.table.settles_at[self.device.row]
        first_seen = self.site.profiles.table.first_seen[self.row]
        for domain, time in self.device.missing_domains:
            if time >= settled_at and abs(time - first_seen) < MISSING_DOMAIN_SECONDS:
                return domain
        return ""

    def devices_of_its_kind(self) -> np.ndarray:
        """The rows of other devices with much the same outside habits. MACs and DHCP names are only claims."""
        table = self.site.profiles.table
        outside = (table.standing == Standing.HABIT) & ~table.is_local & (table.service_hash != 0)
        own = table.service_hash[outside & (table.device == self.device.row)]
        counts = np.bincount(table.device[outside])
        shared = np.bincount(table.device[outside & np.isin(table.service_hash, own)], minlength=len(counts))
        alike = np.flatnonzero((shared > 0) & (shared >= SAME_KIND_OVERLAP * (counts + len(own) - shared)))
        return np.asarray(alike[alike != self.device.row])

    def reason(self) -> str:
        peer = self.peer
        other = self.flow.dst
        if peer and peer.label != other:
            other = f"{peer.label} ({other})"
        elif name := self.device.name_for(addresses.pack(other)):
            other = f"{name} ({other})"
        label = self.device.label
        port = self.service.port_text
        if self.standing == Standing.GUARDED:
            return f"the new device {label} used {other} on {port}, which until then only settled devices had"
        before = habits_text(self.site, self.device, float(self.site.profiles.table.first_seen[self.row]))
        if self.standing == Standing.SUSPECT:
            return f"{label} used {other} on {port} again, having first done so under an incident; {before}"
        if self.service.inbound:
            return f"{label} served {other} on {port} for the first time; {before}"
        caveat = ", while no names were arriving" if self.standing == Standing.UNNAMED else ""
        return (
            f"{label} {'used' if self.is_answered else 'tried'} {other} on {port} for the first time{caveat}; {before}"
        )


def rhythm_of(starts: np.ndarray) -> float:
    """The period of the first run of evenly spaced connections among these, or 0 if there is none."""
    gaps = np.diff(starts)
    gaps = gaps[gaps >= MIN_RHYTHM_SECONDS]
    if len(gaps) < RHYTHM_GAPS:
        return 0
    runs = np.lib.stride_tricks.sliding_window_view(gaps, RHYTHM_GAPS)
    periods = runs.mean(axis=1)
    even = periods[(abs(runs - periods[:, None]) <= RHYTHM_JITTER * periods[:, None]).all(axis=1)]
    return float(even[0]) if len(even) else 0
