"""What the agent must do even when no record comes."""

from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.device_keeper import DeviceKeeper
from edgeids_agent.incidents.incident import Event
from edgeids_agent.learning.learner import Learner
from edgeids_agent.lock_keeper import LockKeeper
from edgeids_agent.telemetry.activity import Activity
from edgeids_agent.telemetry.device_reports import DeviceReporter
from edgeids_agent.telemetry.monitor import HealthMonitor
from edgeids_streams.runtime.timers import Every


class Housekeeping:
    def __init__(
        self,
        pipeline: Pipeline,
        learner: Learner,
        keeper: DeviceKeeper,
        locks: LockKeeper,
        reporter: DeviceReporter,
        activity: Activity,
        health: HealthMonitor,
    ) -> None:
        self._pipeline = pipeline
        self._learner = learner
        self._keeper = keeper
        self._locks = locks
        self._reporter = reporter
        self._activity = activity
        self._health = health
        self._each_second = Every(1)

    def run_if_due(self) -> list[Event]:
        self._locks.follow_names()
        return self.run() if self._each_second.due() else []

    def run(self) -> list[Event]:
        self._activity.keep_only(self._pipeline.main.gateways)
        self._learner.tick()
        self._reporter.report_if_due(changes=self._pipeline.batches + self._keeper.requests_done)
        return [
            *self._pipeline.reload_allow_list(),
            *self._keeper.run(),
            *self._locks.run(),
            *self._health.check(),
            *self._pipeline.tick(self._clock_ms),
        ]

    def close(self) -> None:
        self._keeper.close()

    def _clock_ms(self, gateway: str) -> int:
        return self._pipeline.main.clock_ms(gateway, self._activity.idle_seconds(gateway))
