"""The responder's run loop: it turns alerts into blocks in the ledger, and lifts them."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from cachetools import TTLCache

from edgeids_agent.detectors.registry import class_names
from edgeids_agent.devices import networks
from edgeids_agent.devices.leases import Leases
from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.options import default_state
from edgeids_agent.responders.blocks import Block
from edgeids_agent.responders.enforcement import Enforcement
from edgeids_agent.responders.enforcer import Enforcer
from edgeids_agent.responders.fleet_link import FleetLink
from edgeids_agent.responders.gateways import Gateway
from edgeids_agent.responders.ledger import Ledger
from edgeids_agent.responders.lock_enforcement import LockEnforcement
from edgeids_agent.responders.policy import Policy, Refusal, StaleAlert
from edgeids_agent.responders.protection import Protection
from edgeids_agent.responders.settings import ResponderSettings
from edgeids_streams import brokers
from edgeids_streams.brokers.interface import Session, Subscription
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import ONGOING_STATES, WITHDRAWN_STATES, Alert, Severity
from edgeids_streams.protocol.topics import ALERTS, LABELS
from edgeids_streams.readers.reader import Reader
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import claim
from edgeids_streams.runtime.timers import Every
from edgeids_streams.runtime.watchdog import Watchdog
from edgeids_streams.sources.follow import Follower
from edgeids_streams.sources.source import SourceContext

MAX_VICTIMS = 1000
MAX_WAIT_SECONDS = 0.25


class _LineReader(Reader):
    def _read(self, chunk: bytes) -> Iterator[Any]:
        yield [line for line in chunk.split(b"\n") if line]


class Responder:
    def __init__(self, settings: ResponderSettings, enforcer: Enforcer) -> None:
        if not (settings.broker.url or settings.source or settings.agent_dir):
            raise UserError("a responder needs a --broker, or the agent's alert file as its --source")
        self._settings = settings
        self._problems = Problems()
        self._inbox = Inbox()
        local = networks.local_networks(settings.local)
        gateways = [Gateway.parse(text, local) for text in settings.gateway or [settings.name]]
        self._gateways = {gateway.name: gateway for gateway in gateways}
        self._protection = Protection(settings.broker.servers, settings.protect)
        self._policy = Policy(
            protected=self._protection.networks,
            shielded=Networks(networks.own_addresses() if enforcer.shields_own_services else []),
            allowed=AllowList(class_names(), settings.allow, settings.allow_file),
            min_severity=Severity(settings.block_severity),
            block_seconds=settings.block_seconds,
            max_blocks=settings.max_blocks,
            max_blocks_a_minute=settings.blocks_a_minute,
        )
        self._leases = Leases(settings.leases, self._problems)
        self._victims: TTLCache[str, bool] = TTLCache(MAX_VICTIMS, settings.block_seconds)
        self._lock = claim(settings.state_dir, "responder")
        self._ledger = Ledger(settings.state_dir, create=True)
        self._fleet = FleetLink(settings, enforcer.kind, self._ledger, self._policy.allowed, self._problems)
        self._enforcement = self._start_enforcement(enforcer)
        self._locks = LockEnforcement(
            enforcer if settings.enforce else None,
            enforcer.kind,
            settings.agent_dir or default_state(f"agent-{settings.name}"),
            self._ledger,
            self._gateways,
            self._problems,
        )
        self._closers = self._listen(enforcer.kind)

    def _start_enforcement(self, enforcer: Enforcer) -> Enforcement | None:
        wanted = enforcer.kind if self._settings.enforce else ""
        if self._ledger.enforcer != wanted:
            if self._ledger.enforcer == enforcer.kind:
                enforcer.apply([], self._gateways)
            self._ledger.clear()  # Blocks that were only logged must not come into force.
            self._ledger.enforcer = wanted
        if not wanted:
            return None
        return Enforcement(enforcer, self._ledger, self._gateways, self._settings.block_seconds, self._problems)

    def _listen(self, kind: str) -> list[Callable[[], None]]:
        """Gives the functions that stop it again."""
        settings = self._settings
        closers = []
        if settings.source:
            context = SourceContext("", InputSpec(), self._inbox, self._problems)
            follower = Follower(settings.source, context, None, _LineReader)
            follower.start()
            closers.append(follower.stop)
        if settings.broker.url:
            names = [None] if settings.broker.is_kafka else list(self._gateways)
            subscriptions = [*(Subscription(ALERTS, name) for name in names), *self._fleet.subscriptions]
            session = Session(f"edgeids-{kind}-{settings.name}", subscriptions)
            self._fleet.broker = brokers.connect(settings.broker, session, self._inbox, self._problems)
            closers.append(self._fleet.broker.close)
        return closers

    def run(self, stopping: Callable[[], bool]) -> None:
        """Blocks outlast it, until they expire."""
        mode = "enforcing" if self._enforcement else "only logging, until --enforce is given"
        log.info("obeying %s; %s", ", ".join(self._gateways), mode)
        watchdog = Watchdog()
        each_second = Every(1)
        while not stopping():
            watchdog.feed()
            deliveries = self._inbox.take(MAX_WAIT_SECONDS)
            for delivery in deliveries:
                self._receive(delivery)
            if each_second.due():
                self._fleet.report()
                self._review()
            if self._enforcement:
                self._enforcement.step()
            self._locks.step()
            for delivery in deliveries:
                if delivery.done:
                    delivery.done()
        self._fleet.report(running=False)
        self._inbox.close()
        for close in self._closers:
            close()

    def _receive(self, delivery: Delivery) -> None:
        if delivery.channel == ALERTS:
            self._act_on(delivery.content, sender=delivery.name)
        elif delivery.channel == LABELS:
            self._fleet.receive(delivery.content)
        elif delivery.channel:
            for line in delivery.content or ():
                self._act_on(line, sender=None)

    def _act_on(self, payload: bytes, sender: str | None) -> None:
        """The broker's topic says who sent an alert. The local agent's file speaks for this gateway."""
        try:
            alert = eve.decode(payload)
            if sender is None:
                sender = alert.agent if self._settings.gateway else self._settings.name
            if sender not in self._gateways:
                if sender not in ("fleet", "trainer"):
                    self._problems.report("foreign_alerts", f"{sender!r} is not a --gateway to obey")
            elif alert.state in WITHDRAWN_STATES:
                self._lift(
                    lambda block: block.gateway == sender and block.alert_id == alert.alert_id,
                    f"its alert was {alert.state}",
                )
            elif alert.state in ONGOING_STATES and alert.flow:
                self._consider(self._gateways[sender], alert)
        except ValueError as error:
            self._problems.report("bad_alerts", f"an alert was skipped: {error}")

    def _consider(self, gateway: Gateway, alert: Alert) -> None:
        now = time.time()
        if alert.class_name == "flood":
            self._victims[addresses.canonical(alert.dest_ip)] = True
        try:
            if self._ledger.paused:
                raise Refusal("enforcement is paused")
            blocks = self._ledger.relevant_to(addresses.canonical(alert.src_ip))
            block = self._policy.decide(gateway, alert, blocks, self._victims, now)
        except StaleAlert as refusal:
            self._problems.report("stale_alerts", f"no block for alert {alert.alert_id}: {refusal}")
        except Refusal as refusal:
            log.info("no block for alert %s: %s", alert.alert_id, refusal)
        else:
            self._ledger.add(block)
            verb = "blocking" if self._enforcement else "would block"
            cause = f"{block.class_name}, alert {block.alert_id}"
            log.info("%s %s for %.0f s (%s)", verb, block.match, block.until - now, cause)

    def _lift(self, matches: Callable[[Block], object], why: str) -> None:
        for block in self._ledger.lift(matches):
            log.info("lifted the block on %s: %s", block.match, why)

    def _review(self) -> None:
        """Lifts the blocks that the policy would no longer make."""
        protection_changed = self._protection.refresh()
        self._policy.protected = self._protection.networks
        if self._policy.allowed.reload(self._problems) or protection_changed:
            self._lift(self._policy.forbids, "it is now allowed or protected")
        if moved := self._leases.refresh():
            self._lift(lambda block: block.match.src in moved, "the address has passed to another device")
