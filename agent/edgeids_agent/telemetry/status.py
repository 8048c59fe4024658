"""Publishes the agent's status: at each heartbeat, each connection, and each change that an operator waits for."""

import secrets
import time
from typing import Literal

import msgspec

from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.learning.group_settings import SettingsUpdates
from edgeids_agent.learning.learner import Learner
from edgeids_agent.settings import AgentSettings
from edgeids_agent.state.journal import Journal
from edgeids_agent.state.spool import Spool
from edgeids_agent.telemetry.activity import Activity
from edgeids_streams import __version__
from edgeids_streams.brokers.interface import Broker
from edgeids_streams.protocol.messages import JournalStatus, Status
from edgeids_streams.protocol.topics import STATUS
from edgeids_streams.runtime.timers import Every

HEARTBEAT_SECONDS = 30
JOURNAL_SECONDS = 2  # While alerts flow, the trainer is told this often how many it should have.


class StatusReporter:
    def __init__(
        self,
        settings: AgentSettings,
        pipeline: Pipeline,
        learner: Learner,
        activity: Activity,
        spool: Spool,
        journal: Journal,
        group_settings: SettingsUpdates,
        broker: Broker | None,
    ) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._learner = learner
        self._instance = secrets.token_hex(8)
        self._activity = activity
        self._spool = spool
        self._journal = journal
        self._journal_status: JournalStatus | None = None
        self._journal_timer = Every(JOURNAL_SECONDS)
        self._group_settings = group_settings
        self._broker = broker
        self._problems = pipeline.context.problems
        self._heartbeat = Every(HEARTBEAT_SECONDS)
        self._records_at_heartbeat = 0
        self._rate = 0.0
        self._published: object = None

    def status(self, state: Literal["online", "stopped"] = "online") -> Status:
        learning = self._learner.status()
        return Status(
            state=state,
            group=self._settings.group,
            time=round(time.time(), 3),
            software_version=__version__,
            model_version=self._pipeline.model_version,
            takes_models=bool(self._settings.trust),
            pinned=self._settings.pin,
            declined=learning.declined,
            instance=self._instance,
            takes_commands=bool(self._settings.trust),
            quieting=learning.quieting,
            trial=learning.trial,
            flows=self._activity.records,
            rate=round(self._rate, 2),
            lag=round(self._activity.lag_seconds, 3),
            incidents=len(self._pipeline.tracker.open),
            spool=max(self._spool.size, 0),
            problems=dict(self._problems.counts),
            journal=self._journal_status,
            settings=self._group_settings.status,
        )

    def publish_if_due(self, state: Literal["online", "stopped"] = "online") -> None:
        if not (self._broker and self._broker.connected):
            return
        if self._journal_timer.due() or self._published is None or state == "stopped":
            self._journal_status = self._journal.status()
        awaited = (
            self._journal_status,
            state,
            self._pipeline.model_version,
            self._learner.status(),
            self._group_settings.status,
            self._broker.connections,
            len(self._problems.counts),
        )
        if self._heartbeat.due():
            self._rate = (self._activity.records - self._records_at_heartbeat) / self._heartbeat.elapsed
            self._records_at_heartbeat = self._activity.records
        elif awaited == self._published:
            return
        self._published = awaited
        self._broker.publish(STATUS, self._settings.name, msgspec.json.encode(self.status(state)), retain=True)
