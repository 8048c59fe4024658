"""Finds tunnels over DNS and ICMP from flows alone: in one long flow, or in many flows of large packets."""

from collections import Counter

import msgspec
import numpy as np
from cachetools import LRUCache

from edgeids_agent.detectors.companion import CompanionDetector, Host, spell_seconds
from edgeids_agent.detectors.dns import DNS_TUNNEL
from edgeids_agent.detectors.fair_cache import FairCache
from edgeids_agent.detectors.flow_kinds import HOUR
from edgeids_agent.detectors.interface import BatchResult, Detected, DetectorContext
from edgeids_agent.incidents.findings import Finding, ScoredRows
from edgeids_agent.incidents.incident import incident_key
from edgeids_agent.incidents.kinds import Kind, register
from edgeids_agent.incidents.snapshots import example_flows
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models import companions
from edgeids_models.features import tunnels
from edgeids_models.features.tunnels import MIN_ECHO_BYTES, MIN_PACKETS, MIN_QUESTION_BYTES, Totals
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, ICMPV6, UDP, Flows
from edgeids_streams.records.hash_table import address_key
from edgeids_streams.records.names import Names
from edgeids_streams.records.number_set import NumberSet
from edgeids_streams.records.ports import DNS_PORT

ICMP_TUNNEL = register(
    Kind(
        signature_id=9100033,
        name="ICMP tunnel",
        class_name="command-and-control",
        category="Malware Command and Control Activity Detected",
        technique="T1095",
        quiet_seconds=HOUR,
    )
)
MAX_PAIRS = 2048
IDLE_SECONDS = 600  # After such a pause, short flows add up from nothing.
MIN_SECONDS = 3  # A sampling exporter reports one packet as a thousand that took no time.
MAX_STEP_PACKETS = 1000  # Short flows are scored each time their packets double, or grow by this.
# Where so many of a flow's packets were seen as questions, the model that reads names knows better.
SEEN_QUESTIONS_SHARE = 0.25
_ANY_RESOLVER = b""
_IPV6_EXTRA = 20
_ECHO_TYPES = NumberSet([0, 8])  # 0 also stands for an exporter that gives no type.
_ECHO_TYPES_V6 = NumberSet([0, 128, 129])


class _Sums(msgspec.Struct, array_like=True, gc=False):
    start: float
    end: float
    requests: float
    replies: float
    request_bytes: float
    reply_bytes: float
    flows: int = 1
    due: float = MIN_PACKETS

    def add(self, flow: "_Sums") -> None:
        self.end = max(self.end, flow.end)
        self.flows += 1
        self.requests += flow.requests
        self.replies += flow.replies
        self.request_bytes += flow.request_bytes
        self.reply_bytes += flow.reply_bytes

    def totals(self, icmp: bool) -> tuple[float, ...]:
        volumes = (self.requests, self.replies, self.request_bytes, self.reply_bytes)
        return (icmp, self.flows, self.end - self.start, *volumes)


class FlowTunnelDetector(CompanionDetector):
    takes = (Flows, Names)
    companion = companions.FLOW_TUNNELS

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._sums: FairCache[Host, tuple[bytes, bool], _Sums] = FairCache(MAX_PAIRS)
        self._questions: LRUCache[tuple[Host, bytes], int] = LRUCache(MAX_PAIRS)  # To each resolver.

    def detect(self, batch: Flows | Names, earlier: BatchResult, clock_ms: int) -> Detected:
        gateway = earlier.gateway
        if isinstance(batch, Names):
            pairs = Counter((lookup.client, lookup.resolver) for lookup in batch.lookups)
            pairs.update((lookup.client, _ANY_RESOLVER) for lookup in batch.lookups)
            for (client, resolver), count in pairs.items():
                key = ((gateway, client), resolver)
                self._questions[key] = self._questions.get(key, 0) + count
            return Detected()
        flows = self._candidates(batch)
        due = self._totals(flows, gateway) if len(flows) else {}
        if not due:
            return Detected()
        totals = Totals(*np.array(list(due.values())).T)
        scored = self.score(gateway, tunnels.describe(totals), flows[np.array(list(due))])
        flagged = np.flatnonzero(scored.verdicts.label).tolist()
        findings = [_finding(scored, row, totals, clock_ms) for row in flagged]
        return Detected([finding for finding in findings if not self._is_forwarded(gateway, finding)], scored)

    def _is_forwarded(self, gateway: str, finding: Finding) -> bool:
        """A local resolver passes its client's tunnel on, perhaps from another address. Only the client is to blame."""
        assert finding.flow is not None
        has_own_lookups = ((gateway, addresses.pack(finding.flow.src)), _ANY_RESOLVER) in self._questions
        if finding.kind is not DNS_TUNNEL or has_own_lookups or finding.key in self.context.tracker.open:
            return False
        return any(
            (incident.gateway, incident.class_name) == (gateway, DNS_TUNNEL.class_name)
            and "domain" in incident.details
            and incident.flow is not None
            and incident.flow.dst in self.context.local
            for incident in self.context.tracker.open.values()
        )

    def _candidates(self, flows: Flows) -> Flows:
        """Few flows are long enough or large enough, so the rest of the work may go flow by flow."""
        long = flows.src_packets >= MIN_PACKETS
        dns = (flows.dport == DNS_PORT) & (flows.proto == UDP)
        wanted = dns & (long | (flows.src_bytes >= MIN_QUESTION_BYTES * flows.src_packets))
        wanted |= flows.is_icmp & (long | (flows.src_bytes >= MIN_ECHO_BYTES * flows.src_packets))
        wanted &= flows.src_packets > 0
        if not wanted.any():
            return flows[:0]
        flows = flows[wanted]
        echo = (flows.proto == ICMP) & _ECHO_TYPES.holds(flows.sport)
        echo |= (flows.proto == ICMPV6) & _ECHO_TYPES_V6.holds(flows.sport)
        inbound = self.context.local.holds(flows.dst) & ~self.context.local.holds(flows.src)
        return flows[(echo | ~flows.is_icmp) & ~inbound]

    def _totals(self, flows: Flows, gateway: str) -> dict[int, tuple[float, ...]]:
        """The fields of Totals for each row that is due a score."""
        extra = _IPV6_EXTRA * ~addresses.is_v4(flows.src)
        columns = (
            flows.is_icmp,
            flows.continued,
            flows.start,
            flows.end,
            flows.src_packets,
            flows.dst_packets,
            flows.src_bytes - extra * flows.src_packets,
            flows.dst_bytes - extra * flows.dst_packets,
        )
        ends = zip(addresses.packed(flows.src), addresses.packed(flows.dst), strict=True)
        rows = zip(ends, *(column.tolist() for column in columns), strict=True)
        due = {}
        for row, ((client, server), icmp, continued, *numbers) in enumerate(rows):
            host = (gateway, client)
            sums = _Sums(*numbers)
            if sums.requests < MIN_PACKETS:
                if continued or sums.request_bytes < sums.requests * (MIN_ECHO_BYTES if icmp else MIN_QUESTION_BYTES):
                    continue
                sums = self._add_up(host, (server, icmp), sums)
                if sums.requests < sums.due:
                    continue
                sums.due = sums.requests + min(sums.requests, MAX_STEP_PACKETS)
            if sums.end - sums.start >= MIN_SECONDS and (icmp or not self._was_read(host, server, sums.requests)):
                due[row] = sums.totals(icmp)
        return due

    def _add_up(self, host: Host, key: tuple[bytes, bool], flow: _Sums) -> _Sums:
        sums = self._sums.get(host, key)
        if sums is None or abs(flow.start - sums.end) > IDLE_SECONDS:
            return self._sums.add(host, key, flow)
        sums.add(flow)
        return sums

    def _was_read(self, host: Host, server: bytes, requests: float) -> bool:
        # A local resolver's own log gives its upstream server, and not its address.
        resolver = _ANY_RESOLVER if addresses.unpack(server) in self.context.local else server
        return self._questions.get((host, resolver), 0) >= SEEN_QUESTIONS_SHARE * requests

    def forget(self, gateway: str, address: str) -> None:
        self._sums.drop((gateway, addresses.pack(address)))

    def save(self) -> SavedState:
        return SavedState(values={"tunnel_sums": list(self._sums), "questions": list(self._questions.items())})

    def restore(self, state: SavedState) -> None:
        for host, key, sums in state.value("tunnel_sums", list[tuple[Host, tuple[bytes, bool], _Sums]], []):
            self._sums.add(host, key, sums)
        self._questions.update(state.value("questions", list[tuple[tuple[Host, bytes], int]], []))


def _finding(scored: ScoredRows, row: int, totals: Totals, clock_ms: int) -> Finding:
    assert scored.flows is not None
    latest = scored.flows[row : row + 1]
    (flow,) = example_flows(latest)
    if totals.icmp[row]:
        kind = ICMP_TUNNEL
        packets = "ICMP echo requests"
    else:
        kind = DNS_TUNNEL
        packets = "DNS questions"
    reason = (
        f"{totals.requests[row]:,.0f} {packets} to {flow.dst} in {spell_seconds(totals.seconds[row])}, "
        f"of {scored.features['request_size'][row]:,.0f} bytes on average, "
        f"with {totals.replies[row]:,.0f} replies of {scored.features['reply_size'][row]:,.0f}"
    )
    # Either end of a tunnel may seem to have begun a flow.
    key = incident_key(scored.gateway, kind, *sorted([flow.src, flow.dst]))
    scored.behaviour[row] = key
    return Finding(
        kind=kind,
        key=key,
        start=flow.start,
        end=flow.start + flow.duration,
        clock_ms=clock_ms,
        flow=flow,
        reason=reason,
        severity=Severity.MEDIUM,  # Sizes alone are no ground for blocking.
        score_sum=float(scored.verdicts.score[row]),
        target=int(address_key("", latest.dst)[0]),
        protocol_and_port=int(latest.protocol_and_port[0]),
        scored=scored,
        rows=np.array([row]),
    )
