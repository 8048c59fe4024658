"""Raises the agent's health alerts: for silent sources, silent gateways, and faults in the input."""

from edgeids_agent.connections import Connections
from edgeids_agent.incidents.incident import Event
from edgeids_agent.settings import AgentSettings
from edgeids_agent.state.database import Store
from edgeids_agent.telemetry.gateways import GatewayWatch
from edgeids_agent.telemetry.health import Faults, Silences
from edgeids_streams.runtime.problems import Problems


class HealthMonitor:
    def __init__(self, settings: AgentSettings, connections: Connections, store: Store, problems: Problems) -> None:
        self._name = settings.name
        self._connections = connections
        self._store = store
        self._problems = problems
        self._silences = Silences(settings.silence)
        self._silences.restore(store.note("silences", list, []))
        self._faults = Faults()
        self._faults.restore(store.note("faults", list, []))
        self.gateways = GatewayWatch(settings.silence, store, connections.flow_kafka)

    def check(self) -> list[Event]:
        alerted = self._silences.open
        silences = self._silences.check(self._connections.silences(alerted) | self.gateways.silences(alerted))
        if silences:
            self._store.set_note("silences", self._silences.state())
        conditions = self._problems.conditions.copy()
        faults = self._faults.check({(self._name, part): reason for part, reason in conditions.items()})
        if faults:
            self._store.set_note("faults", self._faults.state())
        return [*silences, *faults]
