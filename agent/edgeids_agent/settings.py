"""The agent's settings. docs/settings.md describes each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from edgeids_streams.brokers.interface import PORTS, BrokerSettings
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.sinks.outputs import OutputSettings

LIVE_SCHEMES = ("netflow", "interface", "conntrack", "names")


class DetectionSettings(Struct, frozen=True, kw_only=True):
    """What `scan`, `evaluate` and the agent share."""

    model: str = "builtin"
    local: Sequence[str] = ()
    allow: Sequence[str] = ()
    allow_file: str | None = None
    rule: Sequence[str] = ()
    rule_file: str | None = None
    learn_hours: float = 24
    max_devices: int = 2048
    quiet_after: float | None = None
    window_bits: int = 15


class AgentSettings(Struct, frozen=True, kw_only=True):
    detection: DetectionSettings
    expected: InputSpec
    broker: BrokerSettings | None
    access: BrokerSettings  # The account and the TLS files, for a broker that is a source.
    name: str
    group: str
    source: Sequence[str]
    exporter: Sequence[str]
    outputs: OutputSettings
    state_dir: Path
    spool_mb: float
    trust: Sequence[str]
    pin: int | None
    samples_mb: float
    devices_mb: float
    quieting: bool
    replayed_labels: bool
    leases: str | None
    silence: float
    metrics: str

    @property
    def client_id(self) -> str:
        """Its MQTT session, or its own consumer group on Kafka."""
        return f"edgeids-agent-{self.name}"

    @property
    def flow_consumers(self) -> str:
        """The consumer group in which the agents of a group share flows on Kafka."""
        return f"edgeids-agents-{self.group}"

    @property
    def flow_brokers(self) -> list[BrokerSettings]:
        """The brokers that flows come from."""
        if not self.source:
            return [self.broker] if self.broker else []
        return [replace(self.access, url=url) for url in self.source if _is_broker(url)]

    @property
    def all_brokers(self) -> list[BrokerSettings]:
        brokers = [self.broker, *self.flow_brokers] if self.broker else self.flow_brokers
        return list({str(broker): broker for broker in brokers}.values())

    @property
    def own_sources(self) -> list[str]:
        return [url for url in self.source if not _is_broker(url)]

    @property
    def input_is_logged(self) -> bool:
        """Whether all records come from brokers, so that the input log has all that a checkpoint lacks."""
        return not self.own_sources

    @property
    def sources_are_live(self) -> bool:
        """Whether none can have a backlog of old records, as a file or a broker can."""
        return not self.flow_brokers and all(url.partition("://")[0] in LIVE_SCHEMES for url in self.source)


def _is_broker(url: str) -> bool:
    return url.partition("://")[0] in PORTS
