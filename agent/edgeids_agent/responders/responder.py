"""The responder's run loop: alerts in, the ledger kept, and the enforcer held to it."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgeids_agent.devices import networks
from edgeids_agent.devices.leases import Leases
from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.responders.ledger import Ledger
from edgeids_agent.responders.policy import Block, Gateway, Policy, Refusal
from edgeids_streams import brokers
from edgeids_streams.brokers.interface import BrokerSettings, Session, Subscription
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import ONGOING_STATES, WITHDRAWN_STATES, Alert
from edgeids_streams.protocol.topics import ALERTS
from edgeids_streams.readers.reader import Reader
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import FLOW_CLASSES
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import claim
from edgeids_streams.runtime.timers import Every
from edgeids_streams.runtime.watchdog import Watchdog
from edgeids_streams.sources.follow import Follower
from edgeids_streams.sources.source import SourceContext

MAX_VICTIMS = 1000
_RESOLVERS = ("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/dnsmasq/resolv.conf")

Enforcer = Callable[[Sequence[Block], dict[str, Gateway]], None]


@dataclass(frozen=True)
class Settings:
    broker: BrokerSettings
    source: str | None
    name: str
    gateway: Sequence[str]
    local: Sequence[str]
    protect: Sequence[str]
    allow: Sequence[str]
    allow_file: str | None
    leases: str | None
    enforce: bool
    block_seconds: float
    max_blocks: int
    blocks_a_minute: int
    state_dir: Path


class _LineReader(Reader):
    def _read(self, chunk: bytes) -> Iterator[Any]:
        yield [line for line in chunk.split(b"\n") if line]


class Responder:
    def __init__(self, settings: Settings, kind: str, enforcer: Enforcer) -> None:
        if not (settings.broker.url or settings.source):
            raise UserError("a responder needs a --broker, or the agent's alert file as its --source")
        self._settings, self._enforcer, self._problems, self._inbox = settings, enforcer, Problems(), Inbox()
        local = networks.local_networks(settings.local)
        self._gateways = {
            one.name: one for one in (Gateway.parse(text, local) for text in settings.gateway or [settings.name])
        }
        allowed = AllowList((*FLOW_CLASSES, "anomaly"), settings.allow, settings.allow_file)
        self._named = {address for host, _ in settings.broker.servers for address in networks.resolve(host)}
        self._policy = Policy(
            self._protected(),
            allowed,
            settings.block_seconds,
            settings.max_blocks,
            settings.blocks_a_minute,
            Networks(networks.own_addresses() * (kind == "nftables")),
        )
        self._lock, self._ledger = (
            claim(settings.state_dir, "responder"),
            Ledger(settings.state_dir, create=True),
        )
        if self._ledger["enforcer"] != (mode := kind * settings.enforce):
            if self._ledger["enforcer"] == kind:
                enforcer([], self._gateways)
            self._ledger.clear()  # What was only logged must not start to bite.
            self._ledger["enforcer"] = mode
        self._leases, self._victims = Leases(settings.leases, self._problems), dict[str, float]()
        self._enforced: object = None
        self._closers: list[Callable[[], None]] = []
        self._listen(kind)

    def _listen(self, kind: str) -> None:
        settings = self._settings
        if settings.source:
            follower = Follower(
                settings.source, SourceContext("", InputSpec(), self._inbox, self._problems), None, _LineReader
            )
            follower.start()
            self._closers.append(follower.stop)
        if settings.broker.url:
            names = [None] if settings.broker.is_kafka else list(self._gateways)
            session = Session(f"edgeids-{kind}-{settings.name}", [Subscription(ALERTS, name) for name in names])
            self._closers.append(brokers.connect(settings.broker, session, self._inbox, self._problems).close)

    def _protected(self) -> Networks:
        """This machine, its routers and name servers, the broker, and whatever the operator adds."""
        texts = (Path(path).read_text(errors="replace") for path in _RESOLVERS if Path(path).exists())
        servers = [found for text in texts for found in re.findall(r"^nameserver\s+([\da-fA-F.:]+)", text, re.M)]
        return Networks(
            [
                *networks.own_addresses(),
                *(hop for _, hop in networks.default_routes()),
                *servers,
                *self._named,
                *self._settings.protect,
            ]
        )

    def run(self, stopping: Callable[[], bool]) -> None:
        """Blocks outlast it, until they expire."""
        log.info(
            "obeying %s; %s",
            ", ".join(self._gateways),
            "enforcing" if self._settings.enforce else "only logging, until --enforce is given",
        )
        watchdog, each_second, each_minute = Watchdog(), Every(1), Every(60)
        while not stopping():
            watchdog.feed()
            deliveries = self._inbox.take(timeout=0.25)
            for delivery in (one for one in deliveries if one.channel):
                for payload in [delivery.content] if isinstance(delivery.content, bytes) else delivery.content or ():
                    self._take(delivery.name if delivery.channel == ALERTS else None, payload)
            if each_second.due():
                self._review(each_minute.due())
            self._enforce()
            for delivery in deliveries:
                if delivery.done:
                    delivery.done()
        self._inbox.close()
        for close in self._closers:
            close()

    def _take(self, sender: str | None, payload: bytes) -> None:
        """The broker's topic says who sent an alert. The local agent's file speaks for this gateway."""
        try:
            alert = eve.decode(payload)
            own = sender is None and not self._settings.gateway
            gateway = self._gateways.get(self._settings.name if own else sender if sender is not None else alert.agent)
            if gateway and alert.state in WITHDRAWN_STATES:
                self._lift(
                    lambda block: (block.gateway, block.alert_id) == (gateway.name, alert.alert_id),
                    f"its alert was {alert.state}",
                )
            elif gateway and alert.state in ONGOING_STATES:
                self._consider(gateway, alert)
            elif not gateway and sender not in ("fleet", "trainer"):
                self._problems.report("foreign_alerts", f"{sender or alert.agent!r} is not a --gateway to obey")
        except (ValueError, OverflowError) as error:
            self._problems.report("bad_alerts", f"an alert was skipped: {error}")

    def _consider(self, gateway: Gateway, alert: Alert) -> None:
        now = time.time()
        self._victims = {host: until for host, until in list(self._victims.items())[-MAX_VICTIMS:] if until > now}
        if alert.class_name == "flood":
            self._victims[alert.dest_ip] = now + self._settings.block_seconds
        try:
            if self._ledger["paused"]:
                raise Refusal("enforcement is paused")
            block = self._policy.decide(gateway, alert, self._ledger.blocks(), list(self._victims), now)
        except Refusal as refusal:
            log.info("no block for alert %s: %s", alert.alert_id, refusal)
            return
        self._ledger.add(block)
        verb = "blocking" if self._settings.enforce else "would block"
        log.info(
            "%s %s for %.0f s (%s, alert %s)",
            verb,
            block.match,
            block.until - now,
            block.label,
            block.alert_id,
        )

    def _lift(self, test: Callable[[Block], object], why: str) -> None:
        for block in self._ledger.lift(test):
            log.info("lifted the block on %s: %s", block.match, why)

    def _review(self, routes_too: bool) -> None:
        if routes_too:
            self._policy.protected = self._protected()
        if self._policy.allowed.reload(self._problems) or routes_too:
            self._lift(self._policy.forbids, "it is now allowed or protected")
        if moved := self._leases.refresh():
            self._lift(lambda block: block.match.src in moved, "the address has passed to another device")

    def _enforce(self) -> None:
        if self._settings.enforce and (stamp := self._ledger.stamp()) != self._enforced:
            try:
                self._enforcer(self._ledger.active(), self._gateways)
                self._enforced = stamp
            except UserError as error:
                if self._enforced is None:
                    raise
                self._problems.report("enforcer_errors", str(error))
