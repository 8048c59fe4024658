"""Passes each batch through the detectors, and their findings to the incident tracker. It does no I/O."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized

from edgeids_agent.detectors.interface import Arrived, BatchResult, Detector, DetectorContext, ModelDetector
from edgeids_agent.devices.descriptions import alert_details
from edgeids_agent.devices.home_network import HomeNetwork
from edgeids_agent.devices.site import Devices, Site
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.held_back import HeldBack
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.incidents.services import DomainOf
from edgeids_agent.incidents.tracker import Tracked
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.alert import ALLOWED, CLOSED, REASSIGNED, RETRACTED, ExampleFlow
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names

MAX_JOINED_FLOWS = 2048


def _joinable(arrivals: Iterable[Arrived], devices: Devices) -> Iterator[list[Arrived]]:
    """Runs of flows from different sites. A site remembers only its latest batch, so none may come twice."""
    run: dict[Site, Arrived] = {}
    flows = 0
    for arrived in arrivals:
        site = devices.site(arrived.gateway)
        if site in run or flows >= MAX_JOINED_FLOWS:
            yield list(run.values())
            run = {}
            flows = 0
        if isinstance(arrived.batch, Flows) and len(arrived.batch) < MAX_JOINED_FLOWS:
            run[site] = arrived
            flows += len(arrived.batch)
        else:
            yield [arrived]
    if run:
        yield list(run.values())


class Pipeline:
    def __init__(
        self, context: DetectorContext, scorer: Scorer, main: ModelDetector, others: Sequence[Detector]
    ) -> None:
        self.context = context
        self.tracker = context.tracker
        self.main = main
        self.detectors = [main, *others]
        self.batches = 0
        self._held_back = HeldBack()
        self._home = None if context.settings.local else HomeNetwork(context.local)
        self.use_model(scorer)

    @property
    def scorer(self) -> Scorer:
        return self.main.scorer

    @property
    def model_version(self) -> int:
        return self.scorer.manifest.version

    def use_model(self, scorer: Scorer) -> None:
        self.context.suppression.use_model(scorer)
        for detector in self.detectors:
            detector.use_model(scorer)

    def domains_at(self, gateway: str) -> DomainOf:
        return self.context.devices.site(gateway).domain_for

    def process(self, batch: Sized, gateway: str = "", source: str = "") -> BatchResult:
        """Each of a gateway's sources has a clock of its own."""
        return next(self.process_all([Arrived(batch, gateway, source)]))[1]

    def process_all(self, arrivals: Iterable[Arrived]) -> Iterator[tuple[Arrived, BatchResult]]:
        """The same as one `process` after another. Small batches from several gateways are scored as one."""
        for together in _joinable(arrivals, self.context.devices):
            for arrived in together:
                self._observe(arrived.batch, arrived.gateway)
            if isinstance(together[0].batch, self.main.takes):
                self.main.prepare(together)
            for arrived in together:
                yield arrived, self._detect(*arrived)

    def _observe(self, batch: Sized, gateway: str) -> None:
        if isinstance(batch, Flows):
            if self._home:
                self._home.observe(batch, gateway)
            self.context.devices.site(gateway).observe(batch, self.context.local)
        elif isinstance(batch, Names):
            self.context.devices.site(gateway).observe_names(batch, self.context.local)

    def _detect(self, batch: Sized, gateway: str, source: str) -> BatchResult:
        self.batches += 1
        result = BatchResult(gateway, source)
        for detector in self.detectors:
            if not isinstance(batch, detector.takes):
                continue
            findings, scored = detector.detect(batch, result, self.main.clock_ms(gateway))
            if scored:
                result.scored.append(scored)
            tracked = self._track(gateway, findings)
            result.events += tracked.events
            result.assigned += tracked.assigned
        return result

    def _track(self, gateway: str, findings: Sequence[Finding]) -> Tracked:
        counted = []
        for finding in map(self._held_back.resume, findings):
            if self._is_suppressed(gateway, finding):
                self._held_back.add_finding(finding)
                continue
            self._held_back.release(finding.key)
            if not (finding.flow and self._allows(gateway, finding.flow, finding.kind.class_name, finding.details)):
                counted.append(finding)
        tracked = self.tracker.add(gateway, counted)
        self._name_devices(tracked.events)
        return tracked

    def _name_devices(self, events: list[Event]) -> list[Event]:
        """Adds the device and the domain to each incident's details, unless its detector has."""
        for incident in (event.incident for event in events):
            if incident.flow:
                site = self.context.devices.site(incident.gateway)
                incident.details = alert_details(site, incident.flow, incident.about_victim) | incident.details
        return events

    def _is_suppressed(self, gateway: str, finding: Finding) -> bool:
        """The flow detector's findings have no `flow`. It applies suppression and the allow-list to its own rows."""
        suppression = self.context.suppression
        if finding.key in suppression:
            return True
        flow = finding.flow
        return flow is not None and suppression.covers_finding(gateway, finding, flow, self.domains_at(gateway))

    def _allows(self, gateway: str, flow: ExampleFlow, class_name: str, details: dict[str, str]) -> bool:
        site = self.context.devices.site(gateway)
        return self.context.allowed.allows_flow(flow, class_name, site, details.get("domain", ""))

    def _is_allowed(self, incident: Incident) -> bool:
        """A rule for one of a sweep's targets does not cover the sweep."""
        incident.describe()
        return incident.flow is not None and all(
            self._allows(incident.gateway, flow, incident.class_name, incident.details)
            for flow in incident.spanning_flows()
        )

    def tick(self, clock_ms: Callable[[str], int] | None = None) -> list[Event]:
        """Opens, updates and closes incidents that are due. By default, a gateway's time is that of its last record."""
        clock_ms = clock_ms or self.main.clock_ms
        return self._release(clock_ms) + self._name_devices(self.tracker.tick(clock_ms))

    def _release(self, clock_ms: Callable[[str], float]) -> list[Event]:
        released = [held for detector in self.detectors for held in detector.release(clock_ms)]
        return [event for gateway, finding in released for event in self._track(gateway, [finding]).events]

    def reload_allow_list(self) -> list[Event]:
        """Reads the files of rules again, and ends the incidents that a changed allow-list covers."""
        for detector in self.detectors:
            detector.reload()
        if not self.context.allowed.reload(self.context.problems):
            return []
        return self.allow(self._is_allowed)

    def allow(self, is_covered: Callable[[Incident], bool]) -> list[Event]:
        return self._name_devices(self.tracker.end_all(ALLOWED, is_covered))

    def reassign(self, gateway: str, address: str) -> list[Event]:
        """The address has passed to another device, which inherits nothing."""
        for detector in self.detectors:
            detector.forget(gateway, address)
        self.context.suppression.forget_host(gateway, address)
        return self.tracker.end_all(
            REASSIGNED, lambda incident: incident.gateway == gateway and incident.host == address
        )

    def retract(self, incidents: Sequence[Incident]) -> list[Event]:
        for incident in incidents:
            self._held_back.add_incident(incident)
        return self._name_devices([self.tracker.end(incident, RETRACTED) for incident in incidents])

    def finish(self) -> list[Event]:
        return self._release(lambda _: math.inf) + self._name_devices(self.tracker.end_all(CLOSED))

    def save(self) -> SavedState:
        own = SavedState(values={"home_networks": self._home.found if self._home else []})
        return SavedState.join([own, *(detector.save() for detector in self.detectors)])

    def restore(self, state: SavedState) -> None:
        if self._home:
            self._home.adopt(state.value("home_networks", list[str], []))
        for detector in self.detectors:
            detector.restore(state)

    def restore_incidents(self, incidents: Sequence[Incident]) -> None:
        """Call it after `restore`. They were saved with their alerts, so they may be more recent than the rest."""
        for gateway in {incident.gateway for incident in incidents if incident.summary}:
            self.main.resume_clock(gateway)
        self.tracker.restore(incidents, self.main.clock_ms)
