"""Turns incidents' events into alerts, and spools each for the broker and the outputs."""

from collections.abc import Sequence

from edgeids_agent.connections import Connections
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.devices.leases import Leases
from edgeids_agent.incidents.explanations import explain
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.incidents.incident import Event
from edgeids_agent.settings import AgentSettings
from edgeids_agent.state.journal import Journal
from edgeids_agent.state.spool import Spool
from edgeids_agent.telemetry.activity import Activity
from edgeids_agent.telemetry.health import HEALTH
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert
from edgeids_streams.protocol.topics import ALERTS


class Announcer:
    def __init__(
        self,
        settings: AgentSettings,
        pipeline: Pipeline,
        history: IncidentHistory,
        leases: Leases,
        connections: Connections,
        spool: Spool,
        journal: Journal,
        activity: Activity,
    ) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._history = history
        self._leases = leases
        self._connections = connections
        self._spool = spool
        self._journal = journal
        self._activity = activity

    def announce(self, events: Sequence[Event]) -> None:
        alerts = [(event, self._alert(event)) for event in events]
        explain(
            [(alert, self._history.record(event)) for event, alert in alerts if alert.class_name != HEALTH.class_name],
            self._pipeline.scorer,
        )
        for event, alert in alerts:
            payload = eve.encode(alert)
            if self._connections.broker:
                self._journal.send(alert.alert_id, self._connections.sender(alert.gateway), payload)
            for output in self._connections.outputs:
                if output.wants(alert, event.earlier_severity):
                    self._spool.add(output.label, ALERTS, "", payload)

    def _alert(self, event: Event) -> Alert:
        alert = event.to_alert(self._pipeline.model_version)
        alert.agent = self._settings.name
        alert.group = self._settings.group
        if alert.flow:
            alert.clock_offset = self._activity.clock_offset(alert.gateway)
        lease = self._leases.known.get(alert.host)
        if lease and alert.gateway == self._settings.name:
            alert.mac = lease.mac
            alert.hostname = lease.hostname
        return alert
