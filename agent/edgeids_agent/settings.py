"""The agent's settings. docs/configuration.md describes each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgeids_agent.detectors.pipeline import Detector
from edgeids_agent.devices.networks import local_networks, own_addresses, resolve
from edgeids_agent.incidents.allowlist import AllowList, Rule
from edgeids_agent.incidents.tracker import Incidents
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.brokers.interface import PORTS, BrokerSettings
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.problems import Problems


@dataclass(frozen=True)
class Detection:
    """What `scan`, `evaluate` and the agent share."""

    model: str
    local: Sequence[str]
    allow: Sequence[str]
    allow_file: str | None
    quiet_after: float | None
    window_bits: int

    def detector(self, scorer: Scorer, problems: Problems, updates: bool) -> Detector:
        allowed = AllowList((*scorer.manifest.classes, "anomaly"), self.allow, self.allow_file)
        incidents = Incidents(problems, self.quiet_after, updates)
        return Detector(scorer, incidents, local_networks(self.local), allowed, self.window_bits)


@dataclass(frozen=True)
class Settings:
    detection: Detection
    expected: InputSpec
    broker: BrokerSettings | None
    access: BrokerSettings  # The account and the TLS files, for a broker that is a source.
    name: str
    group: str
    source: Sequence[str]
    exporter: Sequence[str]
    output: Sequence[str]
    webhook_severity: int
    state_dir: Path
    spool_mb: float
    trust: Sequence[str]
    pin: int | None
    samples_mb: float
    quieting: bool
    replayed_labels: bool
    leases: str | None
    silence: float
    metrics: str

    @property
    def flow_brokers(self) -> list[BrokerSettings]:
        urls = [url for url in self.source if url.partition("://")[0] in PORTS]
        return [replace(self.access, url=url) for url in urls] if self.source else [*filter(None, [self.broker])]

    @property
    def own_sources(self) -> list[str]:
        return [url for url in self.source if url.partition("://")[0] not in PORTS]

    def own_traffic(self) -> list[Rule]:
        """Rules for this machine's traffic to its brokers: an agent that retries one looks like a bot calling home."""
        rules = []
        for broker in [*filter(None, [self.broker]), *self.flow_brokers]:
            for host, port in broker.servers:
                rules.append(Rule(Networks(own_addresses()), Networks(resolve(host)), port))
        return rules
