"""The agent's run loop."""

import gc
import time
from collections import deque
from collections.abc import Callable, Sized
from dataclasses import dataclass, field

from edgeids_agent.announcer import Announcer
from edgeids_agent.checkpointer import Checkpointer
from edgeids_agent.connections import Connections
from edgeids_agent.detectors.interface import BatchResult
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.housekeeping import Housekeeping
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.learning.group_settings import SettingsUpdates
from edgeids_agent.learning.learner import Learner
from edgeids_agent.state.database import Store
from edgeids_agent.state.journal import Journal
from edgeids_agent.state.spool import Spool
from edgeids_agent.telemetry.activity import Activity
from edgeids_agent.telemetry.metrics import Metrics
from edgeids_agent.telemetry.monitor import HealthMonitor
from edgeids_agent.telemetry.status import StatusReporter
from edgeids_streams.protocol import resending
from edgeids_streams.protocol.topics import LABELS, MODELS
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Delivery
from edgeids_streams.runtime.watchdog import Watchdog

MAX_WAIT_SECONDS = 1
IDLE_WAIT_SECONDS = 2
IDLE_AFTER_SECONDS = 4  # By then, no record still waits for its reply.
DRAIN_SECONDS = 3
MAX_UNACKNOWLEDGED = 50_000


@dataclass(kw_only=True)
class Loop:
    connections: Connections
    pipeline: Pipeline
    history: IncidentHistory
    announcer: Announcer
    learner: Learner
    housekeeping: Housekeeping
    store: Store
    spool: Spool
    journal: Journal
    group_settings: SettingsUpdates
    health: HealthMonitor
    checkpointer: Checkpointer
    activity: Activity
    status: StatusReporter
    metrics: Metrics
    _last_input: float = field(default_factory=time.monotonic)
    _unacknowledged: deque[Callable[[], object]] = field(default_factory=lambda: deque(maxlen=MAX_UNACKNOWLEDGED))

    def run(self, stopping: Callable[[], bool]) -> None:
        watchdog = Watchdog()
        self._replay(watchdog)
        self.announcer.announce(self.housekeeping.run())
        gc.freeze()  # Otherwise each full collection walks every imported module.
        try:
            while not stopping():
                watchdog.feed()
                is_idle = time.monotonic() - self._last_input > IDLE_AFTER_SECONDS
                self._timed_step(self.connections.inbox.take(IDLE_WAIT_SECONDS if is_idle else MAX_WAIT_SECONDS))
        except UserError:
            self._stop()
            raise
        self._stop()

    def _replay(self, watchdog: Watchdog) -> None:
        for arrived, result in self.pipeline.process_all(self.connections.replayed()):
            watchdog.feed()
            self._act_on(arrived.batch, result)

    def _step(self, deliveries: list[Delivery]) -> None:
        # 1. Score the records, and act on the trainer's messages. Alerts go into the spool.
        for arrived, result in self.pipeline.process_all(self.connections.batches(deliveries)):
            self._act_on(arrived.batch, result)
        for delivery in deliveries:
            if delivery.channel == MODELS:
                self.learner.offer_model(delivery.content)
            elif delivery.channel == LABELS and resending.is_request(delivery.content):
                self.journal.answer(delivery.content)
            elif delivery.channel == LABELS and self.group_settings.takes(delivery.content):
                self.group_settings.offer(delivery.content)
            elif delivery.channel == LABELS:
                self.announcer.announce(self.learner.take_message(delivery.name, delivery.content))
        self.announcer.announce(self.housekeeping.run_if_due())
        # 2. Commit the alerts and their incidents together.
        self.store.commit()
        self.group_settings.save()
        # 3. Send what is in the spool.
        self.spool.send()
        # 4. Acknowledge the input, once its alerts are on the disk or at the broker. Step 1 logged its records.
        self._unacknowledged.extend(delivery.done for delivery in deliveries if delivery.done)
        while self._unacknowledged and (self.store.durable or not self.spool.owes_broker_alerts):
            self._unacknowledged.popleft()()
        self.status.publish_if_due()
        self.checkpointer.save_if_due()

    def _act_on(self, batch: Sized, result: BatchResult) -> None:
        self.history.add(result.assigned)
        self.announcer.announce(result.events)
        if isinstance(batch, self.pipeline.main.takes):
            self.health.gateways.hear(result.gateway)
            self.activity.add(result.scored[0])
        self.learner.observe(batch, result)

    def _timed_step(self, deliveries: list[Delivery]) -> None:
        began = time.monotonic()
        if deliveries:
            self._last_input = began
        self._step(deliveries)
        self.metrics.observe_step(time.monotonic() - began, had_input=bool(deliveries))

    def _stop(self) -> None:
        self.connections.stop_input()
        self._step(self.connections.inbox.take(timeout=0))
        self.learner.send_samples(now=True)
        self.store.commit()
        self.checkpointer.save()
        self.housekeeping.close()
        deadline = time.monotonic() + DRAIN_SECONDS
        while self.spool.busy and time.monotonic() < deadline:
            self.spool.send()
            time.sleep(0.01)
        self.status.publish_if_due("stopped")
        self.connections.close()
        self.store.close()
