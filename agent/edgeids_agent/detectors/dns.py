"""Finds tunnels and domain generators in each client's DNS questions."""

import math
from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from cachetools import LRUCache
from msgspec import Struct

from edgeids_agent.detectors.companion import CompanionDetector, Host, spell_seconds
from edgeids_agent.detectors.fair_cache import FairCache
from edgeids_agent.detectors.flow_kinds import HOUR
from edgeids_agent.detectors.interface import BatchResult, Detected, DetectorContext
from edgeids_agent.incidents.findings import Finding, Origin, ScoredRows
from edgeids_agent.incidents.incident import incident_key
from edgeids_agent.incidents.kinds import Kind, register
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models import companions
from edgeids_models.features import lookups
from edgeids_models.features.lookups import Averages, Subdomains, Suspects
from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import UDP
from edgeids_streams.records.hash_table import address_key
from edgeids_streams.records.names import Lookup, Names
from edgeids_streams.records.ports import DNS_PORT

DNS_TUNNEL = register(
    Kind(
        signature_id=9100031,
        name="DNS tunnel",
        class_name="dns-tunnel",
        category="Malware Command and Control Activity Detected",
        technique="T1071.004",
        quiet_seconds=6 * HOUR,
    )
)
GENERATED_DOMAINS = register(
    Kind(
        signature_id=9100032,
        name="generated domains",
        class_name="generated-domains",
        category="Malware Command and Control Activity Detected",
        technique="T1568.002",
        quiet_seconds=6 * HOUR,
    )
)
MAX_DOMAINS = 4096
MAX_CLIENTS = 2048
MAX_RESOLVERS = 256
# High takes so many names with such a score, which no web page and no typing mistake gives.
HIGH_NAMES = 128
HIGH_SCORE = 0.97
_QUOTED_CHARACTERS = 60


class _Checkpoint(NamedTuple):
    lookup: Lookup
    domain: str
    averages: Averages
    names: int  # How many the averages had counted.
    row: list[float]


class _LookupDetector(CompanionDetector):
    """Scores a client's averages at checkpoints, and reports those that are flagged twice in a row."""

    takes = (Names,)
    kind: ClassVar[Kind]

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._resolvers: LRUCache[Host, bool] = LRUCache(MAX_RESOLVERS)

    @abstractmethod
    def _add(self, gateway: str, lookup: Lookup) -> _Checkpoint | None:
        """Takes one question. Gives a checkpoint if it brought a new name to the averages."""

    @abstractmethod
    def _reason(self, checkpoint: _Checkpoint, values: dict[str, float]) -> str: ...

    def detect(self, batch: Names, earlier: BatchResult, clock_ms: int) -> Detected:
        gateway = earlier.gateway
        due = []
        latest = {}
        for lookup in batch.lookups:
            if checkpoint := self._add(gateway, lookup):
                latest[id(checkpoint.averages)] = checkpoint
                if checkpoint.row:
                    due.append(checkpoint)
        for resolver in {lookup.resolver for lookup in batch.lookups}:
            self._resolvers[gateway, resolver] = True
        findings: list[Finding] = []
        scored = None
        if due:
            rows = np.array([checkpoint.row for checkpoint in due], np.float32)
            scored = self.score(gateway, Features(self.companion.features, rows.T))
            scored.origins = [Origin(it.lookup.client, it.domain, it.lookup.time) for it in due]
            for row, checkpoint in enumerate(due):
                if finding := self._opening(checkpoint, scored, row, clock_ms, findings):
                    findings.append(finding)
        for checkpoint in latest.values():
            if 0 < checkpoint.averages.reported < checkpoint.names:
                finding = self._finding(gateway, checkpoint, clock_ms)
                finding.may_open = False
                findings.append(finding)
        return Detected(findings, scored)

    def _opening(
        self, checkpoint: _Checkpoint, scored: ScoredRows, row: int, clock_ms: int, earlier: list[Finding]
    ) -> Finding | None:
        averages = checkpoint.averages
        lookup = checkpoint.lookup
        previous = averages.score
        averages.score = float(scored.verdicts.score[row])
        score = min(previous, averages.score)
        if score < scored.scorer.manifest.threshold:
            return None
        client = addresses.unpack(lookup.client)
        local = self.context.local
        if client not in local and addresses.unpack(lookup.resolver) in local:
            return None  # An outsider's questions to a name server here.
        # A resolver asks on behalf of others, and blocking it would cut off the whole site.
        is_resolver = (scored.gateway, lookup.client) in self._resolvers
        if is_resolver and self._is_forwarding(scored.gateway, client, earlier):
            return None
        values = dict(zip(self.companion.features, checkpoint.row, strict=True))
        certain = checkpoint.names >= HIGH_NAMES and score >= HIGH_SCORE and values["popular_domain"] < 0.5
        finding = self._finding(scored.gateway, checkpoint, clock_ms)
        finding.severity = Severity.HIGH if certain and not is_resolver else Severity.MEDIUM
        finding.reason = self._reason(checkpoint, values) + ("; it is a resolver for others" if is_resolver else "")
        finding.details = {"domain": checkpoint.domain or lookups.question_domain(lookup.name)}
        finding.scored = scored
        finding.rows = np.array([row])
        scored.behaviour[row] = finding.key
        return finding

    def _is_forwarding(self, gateway: str, resolver: str, findings: list[Finding]) -> bool:
        """Whether one of its own clients is already named for this."""
        incidents = self.context.tracker.open.values()
        flows = [finding.flow for finding in findings]
        flows += [incident.flow for incident in incidents if incident.gateway == gateway and incident.kind is self.kind]
        return any(flow and flow.dst == resolver != flow.src for flow in flows)

    def _finding(self, gateway: str, checkpoint: _Checkpoint, clock_ms: int) -> Finding:
        """Counts the names up to this one that no finding has counted yet."""
        lookup = checkpoint.lookup
        averages = checkpoint.averages
        count = max(checkpoint.names - averages.reported, 1)
        averages.reported = checkpoint.names
        client = addresses.unpack(lookup.client)
        resolver = addresses.unpack(lookup.resolver)
        return Finding(
            kind=self.kind,
            key=incident_key(gateway, self.kind, client, checkpoint.domain),
            start=lookup.time,
            end=lookup.time,
            clock_ms=clock_ms,
            flow=ExampleFlow(src=client, dst=resolver, start=lookup.time, dport=DNS_PORT, proto=UDP),
            count=count,
            score_sum=averages.score * count,
            target=int(address_key("", addresses.column([resolver]))[0]),
            protocol_and_port=UDP << 16 | DNS_PORT,
        )


def _checkpoint(lookup: Lookup, domain: str, averages: Averages, row: list[float]) -> _Checkpoint:
    return _Checkpoint(lookup, domain, averages, averages.count, row)


def _pace(values: dict[str, float]) -> str:
    return f"about {spell_seconds(math.expm1(values['log_gap']))} apart"


def _quoted(name: str) -> str:
    return name if len(name) <= _QUOTED_CHARACTERS else f"...{name[-_QUOTED_CHARACTERS:]}"


class DnsTunnelDetector(_LookupDetector):
    companion = companions.DNS_TUNNELS
    kind = DNS_TUNNEL

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._domains: FairCache[Host, str, Subdomains] = FairCache(MAX_DOMAINS)

    def _add(self, gateway: str, lookup: Lookup) -> _Checkpoint | None:
        parts = lookups.question_parts(lookup.name)
        if parts is None or not parts.subdomain:
            return None
        host = (gateway, lookup.client)
        asked = self._domains.get(host, parts.domain) or self._domains.add(host, parts.domain, Subdomains())
        if not asked.add(lookup, parts.subdomain):
            return None
        return _checkpoint(lookup, parts.domain, asked.averages, asked.row(parts) if asked.averages.is_due else [])

    def _reason(self, checkpoint: _Checkpoint, values: dict[str, float]) -> str:
        return (
            f"{checkpoint.names:,} different names under {checkpoint.domain or 'no registered domain'}, "
            f"{_pace(values)}, with {values['length']:.0f} characters before the domain, "
            f"such as {_quoted(checkpoint.lookup.name)}"
        )

    def forget(self, gateway: str, address: str) -> None:
        self._domains.drop((gateway, addresses.pack(address)))

    def save(self) -> SavedState:
        return SavedState(values={"subdomains": [entry for entry in self._domains if entry[2].averages.count]})

    def restore(self, state: SavedState) -> None:
        for host, domain, asked in state.value("subdomains", list[tuple[Host, str, Subdomains]], []):
            self._domains.add(host, domain, asked)


class _Seen(Struct, gc=False):
    time: float
    was_suspect: bool = False


class GeneratedDomainsDetector(_LookupDetector):
    companion = companions.GENERATED_DOMAINS
    kind = GENERATED_DOMAINS

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._seen: FairCache[Host, int, _Seen] = FairCache(MAX_DOMAINS)
        self._clients: LRUCache[Host, Suspects] = LRUCache(MAX_CLIENTS)

    def _add(self, gateway: str, lookup: Lookup) -> _Checkpoint | None:
        parts = lookups.question_parts(lookup.name)
        if parts is None or not parts.is_listed or "." not in parts.domain:
            return None
        host = (gateway, lookup.client)
        mark = hash(parts.domain)
        seen = self._seen.get(host, mark)
        is_new = seen is None
        seen = seen or self._seen.add(host, mark, _Seen(lookup.time))
        # A generator may go through one list all day. Each round counts, so that its incident stays open.
        if seen.was_suspect and abs(lookup.time - seen.time) < lookups.IDLE_SECONDS:
            return None
        suspects = self._clients.get(host)
        if not lookups.is_suspect(lookup, parts, is_new):
            if suspects and is_new:
                suspects.other_domains += 1
            return None
        seen.was_suspect = True
        seen.time = lookup.time
        suspects = suspects or self._clients.setdefault(host, Suspects())
        suspects.add(lookup, parts)
        return _checkpoint(lookup, "", suspects.averages, suspects.row() if suspects.averages.is_due else [])

    def _reason(self, checkpoint: _Checkpoint, values: dict[str, float]) -> str:
        return (
            f"{checkpoint.names:,} domains that look generated, {_pace(values)}, "
            f"{values['no_such_domain']:.0%} nonexistent, such as {_quoted(checkpoint.lookup.name)}"
        )

    def forget(self, gateway: str, address: str) -> None:
        host = (gateway, addresses.pack(address))
        self._seen.drop(host)
        self._clients.pop(host, None)

    def save(self) -> SavedState:
        return SavedState(values={"suspect_domains": list(self._clients.items())})

    def restore(self, state: SavedState) -> None:
        self._clients.update(state.value("suspect_domains", list[tuple[Host, Suspects]], []))
