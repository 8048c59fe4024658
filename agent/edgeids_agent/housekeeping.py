"""What the agent must do even when no record comes."""

from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.devices.leases import Leases
from edgeids_agent.incidents.incident import Event
from edgeids_agent.learning.learner import Learner
from edgeids_agent.settings import AgentSettings
from edgeids_agent.state.database import Store
from edgeids_agent.telemetry.activity import Activity
from edgeids_agent.telemetry.monitor import HealthMonitor
from edgeids_streams.runtime.timers import Every


class Housekeeping:
    def __init__(
        self,
        settings: AgentSettings,
        pipeline: Pipeline,
        learner: Learner,
        leases: Leases,
        activity: Activity,
        health: HealthMonitor,
        store: Store,
    ) -> None:
        self._name = settings.name
        self._pipeline = pipeline
        self._learner = learner
        self._leases = leases
        self._activity = activity
        self._health = health
        self._store = store
        self._each_second = Every(1)

    def run_if_due(self) -> list[Event]:
        return self.run() if self._each_second.due() else []

    def run(self) -> list[Event]:
        self._activity.keep_only(self._pipeline.main.gateways)
        self._learner.send_samples()
        return [
            *self._pipeline.reload_allow_list(),
            *self._follow_leases(),
            *self._health.check(),
            *self._pipeline.tracker.tick(self._clock_ms),
        ]

    def _clock_ms(self, gateway: str) -> int:
        return self._pipeline.main.clock_ms(gateway, self._activity.idle_seconds(gateway))

    def _follow_leases(self) -> list[Event]:
        moved = self._leases.refresh()
        if moved is None:
            return []
        self._store.set_note("leases", self._leases.known)
        return [event for address in moved for event in self._pipeline.reassign(self._name, address)]
