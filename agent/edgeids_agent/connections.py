"""Everything outside that an agent talks to: brokers, sources and outputs."""

import math
import time
from collections import OrderedDict
from collections.abc import Container, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import groupby
from typing import Any

import msgspec

from edgeids_agent.settings import Settings
from edgeids_agent.state.spool import BROKER, Destination
from edgeids_streams import brokers
from edgeids_streams.assembly.assembler import MAX_WAIT
from edgeids_streams.brokers.interface import FLOWS, LABELS, MODELS, STATUS, Broker, Session, Subscription
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol.messages import Status
from edgeids_streams.readers.reader import MAX_MESSAGE, Batch, Reader
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems
from edgeids_streams.sinks.outputs import Output, open_output
from edgeids_streams.sources import open_source
from edgeids_streams.sources.source import SourceContext

MAX_READERS = 1024


class Links:
    def __init__(
        self,
        settings: Settings,
        expected: InputSpec,
        states: dict[str, bytes | None],
        version: int,
        problems: Problems,
    ) -> None:
        self._settings, self._expected, self._problems = settings, expected, problems
        self.inbox = Inbox()
        self._readers: OrderedDict[str, Reader] = OrderedDict()
        self._began = time.monotonic()
        self._heard: float | None = None
        context = SourceContext(settings.name, expected, self.inbox, problems)
        self.sources = [open_source(url, context, states.get(url), settings.exporter) for url in settings.own_sources]
        outputs = settings.output or ([] if settings.broker else ["-"])
        self.outputs = [open_output(url, settings.webhook_severity) for url in outputs]

        client, feeds = f"edgeids-agent-{settings.name}", settings.flow_brokers
        flows = Subscription(FLOWS, settings.name, shared=f"edgeids-agents-{settings.group}")
        self.broker: Broker | None = None
        if settings.broker:
            # On Kafka it may serve any gateway, so it must see every label.
            labels = Subscription(LABELS, None if settings.broker.is_kafka else settings.name)
            wanted = [] if settings.source else [flows]
            if settings.trust:
                wanted += [Subscription(MODELS, settings.group), labels]
            will = msgspec.json.encode(Status(state="lost", group=settings.group, model_version=version))
            self.broker = brokers.connect(
                settings.broker,
                Session(client, wanted, will=(STATUS, settings.name, will)),
                self.inbox,
                problems,
            )
        self._feeds = [
            brokers.connect(feed, Session(f"{client}-source-{number}", [flows]), self.inbox, problems)
            for number, feed in enumerate(feeds if settings.source else [])
        ]
        for source in self.sources:
            source.start()

    def destinations(self) -> list[Destination]:
        found = [Destination(output.label, partial(_to_output, output)) for output in self.outputs]
        if broker := self.broker:
            found.append(Destination(BROKER, broker.publish, lambda: broker.connected, window=32))
        return found

    def sender(self, gateway: str) -> str:
        """The name to publish a gateway's messages under. MQTT's ACL lets an agent use only its own."""
        on_kafka = self._settings.broker and self._settings.broker.is_kafka
        return gateway.partition("@")[0] if on_kafka else self._settings.name

    def states(self) -> dict[str, bytes | None]:
        return {source.url: source.state for source in self.sources}

    def silences(self, alerted: Container[tuple[str, str]]) -> dict[tuple[str, str], float]:
        """Seconds since each input gave a record. One that was silent before a restart still is."""
        heard = {source.url: source.heard for source in self.sources}
        if self._settings.flow_brokers:
            heard["the flows topic"] = self._heard
        name, now = self._settings.name, time.monotonic()
        return {
            (name, thing): math.inf if when is None and (name, thing) in alerted else now - (when or self._began)
            for thing, when in heard.items()
        }

    def batches(self, deliveries: list[Delivery]) -> Iterator[tuple[str, Batch]]:
        """Each gateway's deliveries, decoded together."""
        arrived: dict[str, list[Any]] = {}
        for delivery in deliveries:
            if delivery.channel == FLOWS and len(delivery.content):
                arrived.setdefault(delivery.name[:128] or self._settings.name, []).append(delivery.content)
        for gateway, contents in arrived.items():
            for kind, alike in groupby(contents, type):
                parts = list(alike)
                batches = self._decode(gateway, parts) if kind is bytes else [type(parts[0]).join(parts)]
                yield from ((gateway, batch) for batch in batches)
        for gateway, reader in self._readers.items():
            if reader.assembly.waiting and (late := reader.assembly.release(0 if self.inbox.closed else MAX_WAIT)):
                yield gateway, late

    def _decode(self, gateway: str, payloads: list[bytes]) -> Iterator[Batch]:
        if gateway not in self._readers:
            self._readers[gateway] = Reader(f"flows from {gateway!r}", self._expected, self._problems)
            if len(self._readers) > MAX_READERS:
                self._readers.popitem(last=False)
        self._readers.move_to_end(gateway)
        if max(map(len, payloads)) > MAX_MESSAGE:
            self._problems.report(
                BAD_RECORDS, f"a message from {gateway!r} is over the limit of {MAX_MESSAGE >> 20} MB"
            )
            payloads = [payload for payload in payloads if len(payload) <= MAX_MESSAGE]
        for batch in self._readers[gateway].messages(payloads):
            self._heard = time.monotonic()
            yield batch

    def stop_input(self) -> None:
        self.inbox.close()
        for source in self.sources:
            source.stop()

    def close(self) -> None:
        for broker in filter(None, [*self._feeds, self.broker]):
            broker.close()


def _to_output(output: Output, channel: str, name: str, alert: bytes) -> Future[None]:
    return output.send(alert)
