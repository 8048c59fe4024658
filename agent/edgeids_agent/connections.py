"""Everything outside that an agent talks to: brokers, sources and outputs."""

import math
import time
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import groupby
from typing import Any

import msgspec

from edgeids_agent.detectors.interface import Arrived
from edgeids_agent.flow_messages import FlowMessages
from edgeids_agent.settings import AgentSettings
from edgeids_agent.state.checkpoint import SavedState
from edgeids_agent.state.input_log import InputLog
from edgeids_agent.state.spool import Destination
from edgeids_streams import brokers
from edgeids_streams.assembly.assembler import MAX_WAIT
from edgeids_streams.brokers.interface import Broker, Session, Subscription
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol.messages import Status
from edgeids_streams.protocol.topics import FLOWS, LABELS, MODELS, STATUS
from edgeids_streams.readers.reader import AnyBatch
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.sinks.outputs import OutputSettings, open_outputs
from edgeids_streams.sources import open_source
from edgeids_streams.sources.source import SourceContext

GATHER_SECONDS = 0.75  # Most of the second that an alert may take.
_TO_STDOUT = OutputSettings(output=["-"])


class Connections:
    def __init__(
        self, settings: AgentSettings, input_spec: InputSpec, saved: SavedState, model_version: int, problems: Problems
    ) -> None:
        self._settings = settings
        log = InputLog(settings.state_dir / "input.log", saved.value("generation", int, 0), problems)
        self.messages = FlowMessages(input_spec, log, problems)
        self._started = time.monotonic()
        self._last_message: float | None = None
        self.inbox = Inbox(GATHER_SECONDS)

        context = SourceContext(settings.name, input_spec, self.inbox, problems)
        states = saved.value("sources", dict[str, bytes | None], {})
        self.sources = [open_source(url, context, states.get(url), settings.exporter) for url in settings.own_sources]
        self.outputs = open_outputs(settings.outputs if settings.outputs.output or settings.broker else _TO_STDOUT)

        client_id = settings.client_id
        flows = Subscription(FLOWS, settings.name, shared=settings.flow_consumers)
        self.broker: Broker | None = None
        if settings.broker:
            subscriptions = [] if settings.source else [flows]
            # On Kafka it may serve any gateway, so it must see every label. With no trust it takes none, but requests
            # to send alerts again come on that channel too.
            name = None if settings.broker.is_kafka else settings.name
            subscriptions.append(Subscription(LABELS, name, essential=bool(settings.trust)))
            if settings.trust:
                subscriptions.append(Subscription(MODELS, settings.group))
            will = msgspec.json.encode(Status(state="lost", group=settings.group, model_version=model_version))
            session = Session(client_id, subscriptions, will=(STATUS, settings.name, will))
            self.broker = brokers.connect(settings.broker, session, self.inbox, problems)
        self._source_brokers = [
            brokers.connect(broker, Session(f"{client_id}-source-{number}", [flows]), self.inbox, problems)
            for number, broker in enumerate(settings.flow_brokers if settings.source else [])
        ]
        for source in self.sources:
            source.start()

    def destinations(self) -> list[Destination]:
        found = [Destination.for_output(output) for output in self.outputs]
        return [*found, Destination.for_broker(self.broker)] if self.broker else found

    @property
    def flow_kafka(self) -> Broker | None:
        """The Kafka cluster that flows come from, if there is one."""
        flow_brokers = self._source_brokers if self._settings.source else [self.broker]
        return next((broker for broker in flow_brokers if broker and broker.settings.is_kafka), None)

    def sender(self, gateway: str) -> str:
        """The name to publish a gateway's messages under. MQTT's ACL lets an agent use only its own."""
        on_kafka = self._settings.broker and self._settings.broker.is_kafka
        return gateway.partition("@")[0] if on_kafka else self._settings.name

    def save(self) -> SavedState:
        return SavedState(values={"sources": {source.url: source.state for source in self.sources}})

    def silences(self, alerted: Container[tuple[str, str]]) -> dict[tuple[str, str], float]:
        """Seconds since each input gave a record. One that was silent before a restart still is."""
        last_seen = {source.url: source.heard for source in self.sources}
        if self._settings.flow_brokers:
            last_seen["the flows topic"] = self._last_message
        name = self._settings.name
        now = time.monotonic()
        return {
            (name, subject): math.inf if when is None and (name, subject) in alerted else now - (when or self._started)
            for subject, when in last_seen.items()
        }

    def batches(self, deliveries: list[Delivery]) -> Iterator[Arrived]:
        """The deliveries from each of each gateway's sources, decoded together."""
        payloads: dict[str, list[bytes]] = defaultdict(list)
        decoded: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for delivery in deliveries:
            if delivery.channel == FLOWS and len(delivery.content):
                gateway = delivery.name[:128] or self._settings.name
                (decoded[gateway, delivery.source] if delivery.source else payloads[gateway]).append(delivery.content)
        for (gateway, url), batches in decoded.items():
            for _, group in groupby(batches, type):
                alike = list(group)
                yield Arrived(alike[0].join(alike), gateway, self._source_name(url))
        for arrived in self._from_brokers(self.messages.decode(payloads)):
            self._last_message = time.monotonic()
            yield arrived
        yield from self._from_brokers(self.messages.release(0 if self.inbox.closed else MAX_WAIT))

    def replayed(self) -> Iterator[Arrived]:
        """What brokers delivered between the last checkpoint and a crash."""
        return self._from_brokers(self.messages.replay())

    def _from_brokers(self, batches: Iterator[tuple[str, AnyBatch]]) -> Iterator[Arrived]:
        return (Arrived(batch, gateway, self._source_name("")) for gateway, batch in batches)

    def _source_name(self, url: str) -> str:
        """The first source's is empty, so that it keeps its windows when its URL changes. Brokers have no URL here."""
        first = self.sources[0].url if self.sources else ""
        return "" if url == first else url or "brokers"

    def stop_input(self) -> None:
        self.inbox.close()
        for source in self.sources:
            source.stop()

    def close(self) -> None:
        for broker in filter(None, [*self._source_brokers, self.broker]):
            broker.close()
        self.messages.log.close()
