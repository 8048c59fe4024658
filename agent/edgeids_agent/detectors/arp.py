"""Finds ARP sweeps and spoofing. It keeps its own short memory of claims, since the directory ignores doubtful ones."""

import math
from dataclasses import dataclass, field

from cachetools import LRUCache

from edgeids_agent.detectors.device_findings import Allowance, flow_finding
from edgeids_agent.detectors.device_kinds import ARP_SPOOFING, ARP_SWEEP
from edgeids_agent.detectors.interface import BatchResult, Detected, Detector, DetectorContext
from edgeids_agent.devices.descriptions import duration_text
from edgeids_agent.devices.device import HOUR
from edgeids_agent.devices.site import Site
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import incident_key
from edgeids_agent.incidents.kinds import Kind
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.names import AddressClaim, ArpMessage, Names

SWEEP_TARGETS = 40  # Addresses that no device has.
SWEEP_SECONDS = 300
ANSWER_SECONDS = 10
CONTEST_SECONDS = 600
CONTEST_CHANGES = 3  # A failover or a replaced device changes an address's MAC once or twice.
ANNOUNCING_SECONDS = 60  # A host that takes over an address announces it for a few seconds only.
ANNOUNCEMENTS = 15
PERSISTENT_REPLIES = 5
MAX_INCIDENTS = 16  # Of each kind within an hour. The rest are summed up in one.
MAX_GATEWAYS = 64

_NO_ADDRESS = addresses.V4_PREFIX + bytes(4)  # The sender of a probe, which claims nothing.


@dataclass(slots=True)
class _Address:
    owner: str  # The MAC that has the best claim to it.
    latest: str
    contest_began: float = 0
    changes: int = 0
    challenges: int = 0


@dataclass(slots=True)
class _Sender:
    address: bytes = b""  # The last one that it claimed with no doubt about it.
    unasked: ArpMessage | None = None  # Its last reply that no request had called for.
    sweep_began: float = 0
    targets: set[bytes] = field(default_factory=set)


@dataclass
class _Link:
    addresses: LRUCache[bytes, _Address] = field(default_factory=lambda: LRUCache(2048))
    senders: LRUCache[str, _Sender] = field(default_factory=lambda: LRUCache(256))
    asked_at: LRUCache[bytes, float] = field(default_factory=lambda: LRUCache(512))
    routing_since: LRUCache[str, float] = field(default_factory=lambda: LRUCache(256))  # By MAC.


class ArpDetector(Detector):
    takes = (Names,)

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._links: LRUCache[str, _Link] = LRUCache(MAX_GATEWAYS)
        self._allowance = Allowance(HOUR)

    def detect(self, batch: Names, earlier: BatchResult, clock_ms: int) -> Detected:
        if not batch.arp and not batch.claims:
            return Detected()
        if earlier.gateway not in self._links:
            self._links[earlier.gateway] = _Link()
        watch = _Watch(self._links[earlier.gateway], self.context.devices.site(earlier.gateway))
        records: list[AddressClaim | ArpMessage] = [*batch.claims, *batch.arp]
        for record in sorted(records, key=lambda record: record.time):
            if isinstance(record, AddressClaim):
                watch.on_claim(record)
            elif record.sender != _NO_ADDRESS:
                watch.on_message(record)

        findings: list[Finding] = []
        for kind, mac, flow, severity, reason in watch.reports:
            key = incident_key(earlier.gateway, kind, mac)
            if key in self.context.suppression:  # Before it can use up the allowance.
                continue
            is_known = key in self.context.tracker.open or any(finding.key == key for finding in findings[-64:])
            if not is_known and not self._allowance.take((earlier.gateway, kind), flow.start, MAX_INCIDENTS):
                key = incident_key(earlier.gateway, kind)
            findings.append(_finding(kind, key, mac, flow, clock_ms, severity, reason))
        return Detected(findings)


def _finding(
    kind: Kind, key: int, mac: str, flow: ExampleFlow, clock_ms: int, severity: Severity, reason: str
) -> Finding:
    finding = flow_finding(kind, key, flow, clock_ms, severity, reason)
    finding.details = {"mac": mac}
    finding.one_target = kind is ARP_SPOOFING
    return finding


class _Watch:
    """One batch's pass over a link."""

    def __init__(self, link: _Link, site: Site) -> None:
        self._link = link
        self._site = site
        self.reports: list[tuple[Kind, str, ExampleFlow, Severity, str]] = []

    def on_claim(self, claim: AddressClaim) -> None:
        if claim.origin in ("dhcp", "lease"):
            self._link.addresses[claim.address] = _Address(owner=claim.mac, latest=claim.mac)
        elif claim.mac in self._site.directory.routers and claim.address not in self._site.directory.by_address:
            self._link.routing_since.setdefault(claim.mac, claim.time)

    def on_message(self, message: ArpMessage) -> None:
        link = self._link
        mac = message.sender_mac
        sender = link.senders.get(mac) or link.senders.setdefault(mac, _Sender())
        is_announcement = message.target in (message.sender, _NO_ADDRESS)
        was_asked = abs(message.time - link.asked_at.get(message.sender, -HOUR)) <= ANSWER_SECONDS
        is_unasked = message.is_reply and not is_announcement and not was_asked
        if not message.is_reply and not is_announcement:
            link.asked_at[message.target] = message.time
            self._count_request(sender, message)

        address = self._address(message)
        if mac != address.latest or mac != address.owner:
            self._on_contest(sender, address, message, is_unasked)
        elif is_unasked:
            sender.unasked = message
            if sender.address == message.sender:
                sender.address = b""
            self._check_impersonation(sender)
        elif not message.is_reply and not (sender.unasked and sender.unasked.sender == message.sender):
            sender.address = message.sender
            self._check_impersonation(sender)

    def _address(self, message: ArpMessage) -> _Address:
        address = self._link.addresses.get(message.sender)
        if address is None:
            device = self._site.device_at(message.sender, message.time)
            owner = device.mac if device and device.mac else message.sender_mac
            address = self._link.addresses[message.sender] = _Address(owner=owner, latest=owner)
        return address

    def _on_contest(self, sender: _Sender, address: _Address, message: ArpMessage, is_unasked: bool) -> None:
        mac = message.sender_mac
        if abs(message.time - address.contest_began) > CONTEST_SECONDS:
            if mac == address.latest and address.changes == 1 and address.challenges < ANNOUNCEMENTS and not is_unasked:
                address.owner = mac  # It took the address over, and nobody objected.
            address.contest_began = message.time
            address.changes = address.challenges = 0
        if mac != address.latest:
            address.changes += 1
            address.latest = mac
        if mac == address.owner:
            return
        if is_unasked or message.target in (message.sender, _NO_ADDRESS):
            address.challenges += 1
        keeps_announcing = (
            address.challenges >= ANNOUNCEMENTS and message.time - address.contest_began > ANNOUNCING_SECONDS
        )
        if is_unasked or keeps_announcing or address.changes >= CONTEST_CHANGES:
            own_address = self._own_address(sender, message)
            is_certain = is_unasked and address.challenges >= PERSISTENT_REPLIES and bool(own_address)
            reason = f"{mac} claimed {addresses.unpack(message.sender)}, which belongs to {address.owner}"
            self._report_spoofing(own_address, message, Severity.HIGH if is_certain else Severity.MEDIUM, reason)

    def _own_address(self, sender: _Sender, message: ArpMessage) -> bytes:
        device = self._site.directory.by_mac.get(message.sender_mac)
        known = [sender.address, *(device.addresses if device else ())]
        ipv4 = [address for address in known if address.startswith(addresses.V4_PREFIX)]
        return next((address for address in ipv4 if address != message.sender), b"")

    def _check_impersonation(self, sender: _Sender) -> None:
        """The true owner need not have been heard: a router forwards for the hosts, and seldom speaks for itself."""
        unasked = sender.unasked
        if not unasked or sender.address in (b"", unasked.sender):
            return
        directory = self._site.directory
        # A spoofer that succeeds goes on to forward as a router does, so only those from before its reply count.
        routers = {mac for mac in directory.routers if self._link.routing_since.get(mac, -math.inf) < unasked.time}
        if unasked.sender_mac not in routers and any(mac not in directory.by_mac for mac in routers):
            reason = (
                f"{unasked.sender_mac}, which has {addresses.unpack(sender.address)}, told a host unasked that it "
                f"also has {addresses.unpack(unasked.sender)}"
            )
            self._report_spoofing(sender.address, unasked, Severity.MEDIUM, reason)
        sender.unasked = None

    def _report_spoofing(self, own_address: bytes, message: ArpMessage, severity: Severity, reason: str) -> None:
        """A spoofer with no address of its own has 0.0.0.0, so that the host that it imitates is not blamed."""
        deceived = message.sender if message.target == _NO_ADDRESS else message.target
        flow = ExampleFlow(addresses.unpack(own_address or _NO_ADDRESS), addresses.unpack(deceived), message.time)
        self.reports.append((ARP_SPOOFING, message.sender_mac, flow, severity, reason))

    def _count_request(self, sender: _Sender, message: ArpMessage) -> None:
        if message.target in self._site.directory.by_address:
            return
        if abs(message.time - sender.sweep_began) > SWEEP_SECONDS:
            sender.sweep_began = message.time
            sender.targets = set()
        sender.targets.add(message.target)
        if len(sender.targets) < SWEEP_TARGETS:
            return
        # A router asks on behalf of whoever sends through it.
        is_router = message.sender_mac in self._site.directory.routers
        took = duration_text(max(message.time - sender.sweep_began, 1))
        flow = ExampleFlow(addresses.unpack(message.sender), addresses.unpack(message.target), message.time)
        reason = f"ARP requests for {SWEEP_TARGETS} unused addresses within {took}"
        self.reports.append(
            (ARP_SWEEP, message.sender_mac, flow, Severity.LOW if is_router else Severity.MEDIUM, reason)
        )
        sender.targets = set()
