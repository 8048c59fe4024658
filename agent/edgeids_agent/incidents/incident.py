"""An incident, and the alert that reports its state."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from edgeids_agent.incidents.coverage import Coverage
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.kinds import Kind, find_kind
from edgeids_agent.incidents.summary import Summary, port_key
from edgeids_streams.protocol.alert import Alert, ExampleFlow, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import split_protocol_and_port

_STORED_NAMES = {
    "kind_number": "kind",
    "class_name": "label",
    "protocol_and_port": "door",
    "alerted_flows": "told_flows",
    "alerted_ms": "told_ms",
    "alerted_severity": "told_severity",
}


class Incident(msgspec.Struct, kw_only=True, rename=_STORED_NAMES):
    """Times that end in `_ms` are on the gateway's clock. Other fields mean what they do in a Finding."""

    id: str
    key: int = 0
    gateway: str
    kind_number: int
    class_name: str
    first_seen: float
    last_seen: float
    last_ms: int = 0
    flow: ExampleFlow | None = None
    reason: str = ""
    coverage: Coverage | None = None
    summary: Summary | None = None
    stated_severity: Severity | None = None
    details: dict[str, str] = {}

    flows: int = 0
    scored: int = 0  # The flows whose scores are in `score_sum`.
    score_sum: float = 0.0
    inbound: bool = False
    handshake: bool = False
    target: int = 0
    protocol_and_port: int = 0
    one_target: bool = True
    one_port: bool = True

    revision: int = 0
    alerted_flows: int = 0
    alerted_ms: int = 0
    alerted_severity: int = 0  # The highest that an alert has had, or 0 before the first.

    @classmethod
    def opened_by(cls, finding: Finding, gateway: str) -> "Incident":
        incident = cls(
            id=incident_id(gateway, finding.key, finding.start),
            key=finding.key,
            gateway=gateway,
            kind_number=finding.kind.number,
            class_name=finding.kind.class_name,
            first_seen=min(finding.start, finding.earlier_start or finding.start),
            last_seen=finding.start,
            coverage=finding.coverage,
            summary=finding.summary,
            flows=finding.earlier_count,
            target=finding.target,
            protocol_and_port=finding.protocol_and_port,
        )
        incident.add(finding)
        return incident

    def add(self, finding: Finding) -> None:
        if finding.addition:
            self.summary = self.summary or Summary(earlier_flows=self.flows)  # Format 1 stored none.
            self.summary.add(finding.addition)
        self.flows += finding.count
        self.scored += finding.count
        self.score_sum += finding.score_sum
        self.last_ms = finding.clock_ms
        self.last_seen = max(finding.end, self.last_seen) if self.summary else finding.end
        self.inbound = finding.inbound
        self.flow = finding.flow or self.flow
        self.reason = finding.reason or self.reason
        self.one_target &= finding.one_target and finding.target == self.target
        self.one_port &= finding.one_port and finding.protocol_and_port == self.protocol_and_port
        self.handshake |= finding.handshake
        if finding.severity:
            self.stated_severity = min(finding.severity, self.stated_severity or Severity.LOW)
        if finding.details:
            self.details = self.details | finding.details

    def describe(self) -> None:
        """Brings `flow` and `reason` up to date with the summary."""
        if self.summary:
            self.flow = self.summary.read_example()[0]
            self.reason = self.kind.describe(self.summary, self.last_seen - self.first_seen)

    def spanning_flows(self) -> Iterator[ExampleFlow]:
        """Flows that span its peers and its ports. A rule that matches them all covers the whole incident."""
        if self.flow is None:
            return
        yield self.flow
        peers = self.summary.peers.known_values() if self.summary else []
        ports = list(map(port_key, self.summary.ports.known_values())) if self.summary else []
        # It may be known to have many, from flows that are not in the summary. A neighbour stands in for those.
        if len(peers) < 2 and (self.about_victim or not self.one_target):
            peer = addresses.pack(self.flow.src if self.about_victim else self.flow.dst)
            peers = [peer[:-1] + bytes([peer[-1] ^ 1])]
        if len(ports) < 2 and not self.one_port:
            ports = [self.protocol_and_port ^ 1]
        for peer in peers:
            yield msgspec.structs.replace(self.flow, **{"src" if self.about_victim else "dst": addresses.unpack(peer)})
        for protocol, port in map(split_protocol_and_port, ports):
            yield msgspec.structs.replace(self.flow, proto=protocol, dport=port)

    @property
    def family(self) -> int:
        """Shared by the flow detector's incidents of one gateway, host and kind."""
        return self.coverage.family if self.coverage else self.key

    @property
    def kind(self) -> Kind:
        return find_kind(self.kind_number, self.class_name)

    @property
    def score(self) -> float:
        return self.score_sum / max(self.scored, 1)

    @property
    def severity(self) -> Severity:
        return self.stated_severity or self.kind.severity(self.score, self.inbound)

    @property
    def about_victim(self) -> bool:
        return self.kind.about_victim

    @property
    def host(self) -> str:
        """The address that it is about."""
        if self.flow is None:
            return ""
        return self.flow.dst if self.about_victim else self.flow.src


class Event(NamedTuple):
    """A change of state that calls for an alert. `incident` is a copy, as it stood then."""

    state: str
    incident: Incident
    earlier_severity: Severity | None = None  # The highest of its earlier alerts.

    def to_alert(self, model_version: int) -> Alert:
        incident = self.incident
        kind = incident.kind
        alert = Alert(
            alert_id=incident.id,
            class_name=incident.class_name,
            severity=incident.severity,
            time=incident.last_seen,
            state=self.state,
            revision=incident.revision,
            gateway=incident.gateway,
            signature=f"edgeids: {kind.name}",
            signature_id=kind.signature_id,
            category=kind.category,
            technique=kind.technique,
            reason=incident.reason,
            score=incident.score,
            flows=incident.flows,
            first_seen=incident.first_seen,
            model_version=model_version,
            flow=incident.flow,
            about_victim=kind.about_victim,
            inbound=incident.inbound,
            handshake=incident.handshake,
            one_target=incident.one_target,
            one_port=incident.one_port,
        )
        return msgspec.structs.replace(alert, **incident.details) if incident.details else alert


def incident_id(*parts: object) -> str:
    """The same input gives the same id, so an alert raised again after a crash is known as a repeat."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def incident_key(gateway: str, kind: Kind, *grouped_by: object) -> int:
    """The key for findings that share a gateway, a kind and whatever else the kind groups by."""
    return int(incident_id(gateway, kind.signature_id, *grouped_by), 16)
