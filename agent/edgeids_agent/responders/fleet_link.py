"""A responder's exchange with the trainer: it reports its blocks, and follows the group's allow-list and lifts."""

import time
from concurrent.futures import Future

import msgspec

from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.learning.group_settings import SettingsUpdates, allow_rules
from edgeids_agent.learning.model_updates import load_trust
from edgeids_agent.responders.blocks import Block
from edgeids_agent.responders.ledger import Ledger
from edgeids_agent.responders.settings import ResponderSettings
from edgeids_streams import __version__
from edgeids_streams.brokers.interface import Broker, Subscription
from edgeids_streams.protocol.blocks import MAX_REPORTED_BLOCKS, BlockReport, BlockState, Mode, ReportedBlock
from edgeids_streams.protocol.fields import MAX_TEXT
from edgeids_streams.protocol.group_settings import GroupSettings
from edgeids_streams.protocol.topics import BLOCKS, LABELS
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.timers import Every

HEARTBEAT_SECONDS = 30


class FleetLink:
    def __init__(
        self, settings: ResponderSettings, kind: str, ledger: Ledger, allowed: AllowList, problems: Problems
    ) -> None:
        self._settings = settings
        self._kind = kind
        self._ledger = ledger
        self._allowed = allowed
        self._problems = problems
        self._heartbeat = Every(HEARTBEAT_SECONDS)
        self._reported: object = None
        self._last_error = ""
        self._receipt: Future[None] | None = None
        self.broker: Broker | None = None
        trust = load_trust(settings.trust)
        self._updates = SettingsUpdates(trust, settings.group, settings.state_dir, problems, self._follow)

    @property
    def subscriptions(self) -> list[Subscription]:
        """On Kafka the trainer sends the settings once for all, under any one name."""
        name = None if self._settings.broker.is_kafka else self._settings.name
        return [Subscription(LABELS, name)] if self._settings.trust else []

    def receive(self, message: bytes) -> None:
        """The channel's other messages are for an agent."""
        if self._updates.takes(message):
            self._updates.offer(message)

    def _follow(self, settings: GroupSettings) -> None:
        self._allowed.set_group_rules(allow_rules(settings))
        alert_ids = {lift.alert_id for lift in settings.lifts if lift.responder == self._settings.name}
        for block in self._ledger.lift(lambda block: block.alert_id in alert_ids):
            log.info("lifted the block on %s: the operator asked the trainer to", block.match)

    def report(self, running: bool = True) -> None:
        """Publishes the blocks at each heartbeat, each connection and each change."""
        self._updates.save()
        if not (self.broker and self.broker.connected) or (running and self._is_sending()):
            return
        report = self._current_report(running)
        if not self._heartbeat.due() and (report, self.broker.connections) == self._reported:
            return
        self._reported = (report, self.broker.connections)
        payload = msgspec.json.encode(msgspec.structs.replace(report, time=time.time()))
        self._receipt = self.broker.publish(BLOCKS, self._settings.name, payload)

    def _is_sending(self) -> bool:
        """Also logs a refusal, once: an ACL that lacks the topic refuses every report."""
        if self._receipt is None or not self._receipt.done():
            return self._receipt is not None
        error = str(self._receipt.exception() or "")
        if error and error != self._last_error:
            self._problems.report("delivery_errors", f"the console cannot list this responder's blocks: {error}")
        self._last_error = error
        self._receipt = None
        return False

    def _current_report(self, running: bool) -> BlockReport:
        blocks = self._ledger.active()
        mode: Mode = "enforcing" if self._settings.enforce else "logging"
        verified = self._ledger.verified if running else {}
        return BlockReport(
            group=self._settings.group,
            kind=self._kind,
            software_version=__version__,
            running=running,
            mode="paused" if self._ledger.paused else mode,
            total=len(blocks),
            blocks=[self._describe(block, verified.get(str(block.match))) for block in blocks[-MAX_REPORTED_BLOCKS:]],
            settings=self._updates.status,
        )

    def _describe(self, block: Block, cause: str | None) -> ReportedBlock:
        """`cause` is why the last inspection missed the block: empty if it was found, and None if it is newer."""
        state: BlockState
        if not self._settings.enforce:
            state = "only logged"
        elif cause is None:
            state = "not verified"
        else:
            state = "not in force" if cause else "in force"
        return ReportedBlock(
            gateway=block.gateway,
            alert_id=block.alert_id[:MAX_TEXT],
            class_name=block.class_name[:MAX_TEXT],
            src=block.match.src,
            match=str(block.match),
            since=block.since,
            until=block.until,
            state=state,
            reason=(cause or "")[:MAX_TEXT],
        )
