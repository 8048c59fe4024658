"""Scores each flow with its hosts' windows, and adds the flagged flows up to findings."""

import math
import time
import zlib
from collections import deque
from collections.abc import Collection, Sequence
from itertools import accumulate

import numpy as np

from edgeids_agent.detectors.background import Background
from edgeids_agent.detectors.block_retries import BlockRetries
from edgeids_agent.detectors.bystanders import excuse_bystanders
from edgeids_agent.detectors.evictions import EvictionWatch
from edgeids_agent.detectors.evidence import Evidence
from edgeids_agent.detectors.flagged import FlaggedFlows, flagged_flows
from edgeids_agent.detectors.flow_findings import to_findings
from edgeids_agent.detectors.flow_kinds import COMMAND_AND_CONTROL
from edgeids_agent.detectors.interface import Arrived, BatchResult, Detected, DetectorContext, ModelDetector
from edgeids_agent.detectors.routing import route
from edgeids_agent.devices.site import Site
from edgeids_agent.incidents.findings import ScoredRows
from edgeids_agent.incidents.services import services_of
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models.features.clock import GatewayClock
from edgeids_models.features.profile import set_profile_ages
from edgeids_models.features.windows import Arrival, Windowed, Windows
from edgeids_models.inference.scorer import Verdicts
from edgeids_streams.records import addresses
from edgeids_streams.records.class_names import class_numbers
from edgeids_streams.records.flows import UDP, UNLABELLED, Flows
from edgeids_streams.records.ports import DNS_PORT


class FlowDetector(ModelDetector):
    takes = (Flows,)
    unit = "flows"
    max_newly_flagged = 0.1

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._windows = Windows(context.settings.window_bits)
        self._evidence = Evidence(context.settings.window_bits - 1)
        self._prepared: deque[tuple[Windowed, Verdicts]] = deque()
        self._retries = BlockRetries()
        self._background = Background()
        self._small_tables = {"accused": self._retries.table} | self._background.tables
        self._evictions = EvictionWatch(context.problems)

    @property
    def gateways(self) -> Collection[str]:
        return self._windows.clocks

    def clock_ms(self, gateway: str, idle_seconds: float = 0) -> int:
        clock = self._windows.clocks.get(gateway)
        return (clock.now if clock else int(time.time() * 1000)) + int(1000 * idle_seconds)

    def resume_clock(self, gateway: str) -> None:
        self._windows.clocks.setdefault(gateway, GatewayClock())

    def prepare(self, arrivals: Sequence[Arrived]) -> None:
        windowed = self._windows.update_many([Arrival(*arrived) for arrived in arrivals])
        ends = list(accumulate(len(arrived.batch) for arrived in arrivals))
        usages = [self.context.devices.site(arrived.gateway).usage for arrived in arrivals]
        ages = [(usage.habit_age, usage.answered_age) for usage in usages if usage]
        set_profile_ages(windowed.features, *map(np.concatenate, zip(*ages, strict=True)))
        verdicts = self.scorer(windowed.features)
        self._prepared = deque((windowed.take(rows), verdicts.take(rows)) for rows in map(slice, [0, *ends], ends))

    def detect(self, batch: Flows, earlier: BatchResult, clock_ms: int) -> Detected:
        gateway = earlier.gateway
        windowed, verdicts = self._prepared.popleft()
        features = windowed.features
        site = self.context.devices.site(gateway)
        self._report_on_state(gateway)
        scored = ScoredRows(
            gateway=gateway,
            scorer=self.scorer,
            features=features,
            verdicts=verdicts,
            behaviour=np.zeros(len(batch), np.uint64),
            flows=batch,
        )
        excuse_bystanders(scored.verdicts, batch, site)
        self.context.suppression.correct(scored, site.domain_for)
        if not scored.verdicts.label.any():
            return Detected(scored=scored)
        classes = self.scorer.manifest.classes
        assert site.usage is not None
        flagged = flagged_flows(batch, features, scored.verdicts, classes, windowed.clock_ms, gateway, site.usage)
        flagged = self._background.sum_up(flagged, features)
        scored.behaviour[flagged.rows] = flagged.behaviour
        flagged = flagged[~self._held_back(flagged, scored.behaviour[flagged.rows], site)]
        if not len(flagged):
            return Detected(scored=scored)
        era = self._windows.era(flagged.subject)
        weighed = self._evidence.add(flagged, era, zlib.crc32(gateway.encode()), self.scorer.manifest.threshold)
        self._windows.count(self._evidence.table.trim())
        tracker = self.context.tracker
        retries = self._retries.find(flagged, weighed.enough, features, gateway, tracker)
        routes = route(flagged, weighed._replace(enough=weighed.enough & ~retries), tracker)
        return Detected(to_findings(flagged, routes, scored, windowed, tracker), scored)

    def _report_on_state(self, gateway: str) -> None:
        steps = self._windows.clocks[gateway].take_steps()
        if steps and gateway:  # Files, which have no gateway, may well have gaps between them.
            self.context.problems.report("clock_steps", f"the clock stepped in the flows from {gateway!r}", steps)
        self._evictions.add(self._windows.evictions)
        self._windows.evictions.clear()

    def _held_back(self, flagged: FlaggedFlows, behaviour: np.ndarray, site: Site) -> np.ndarray:
        """Flows that are allowed or suppressed do not even count as evidence."""
        flows = flagged.flows
        port = flows.dport * flows.has_ports
        held = self.context.allowed.allows(flows.src, flows.dst, port, flagged.class_names, site, flows.end)
        # Where look-ups are seen, the tunnel detector names the client. Flows may show only its resolver.
        if site.naming.latest_lookup > -math.inf and not site.profiles.names_have_lapsed:
            held |= (flagged.kind == COMMAND_AND_CONTROL.number) & (port == DNS_PORT) & (flows.proto == UDP)
        if suppression := self.context.suppression:
            services = services_of(flows, site.domain_for)
            held |= suppression.covers_flows(flagged.subject, flagged.class_names, flagged.about_victim, services)
            held |= suppression.covers(behaviour)  # Labels from a state folder of format 1 have only these keys.
        return held

    def true_classes(self, batch: Flows, scored: ScoredRows) -> np.ndarray:
        """An attack that the model has no class for counts as the attack class that the model finds likeliest."""
        verdicts = scored.verdicts
        likeliest = np.where(verdicts.label > 0, verdicts.label, 1 + verdicts.probabilities[1:].argmax(axis=0))
        numbers = class_numbers(batch.label, scored.scorer.manifest.classes)
        return np.where((numbers == UNLABELLED) & (batch.label != UNLABELLED), likeliest, numbers)

    def forget(self, gateway: str, address: str) -> None:
        self._windows.forget(gateway, addresses.column([address]))

    def save(self) -> SavedState:
        tables = self._windows.save() | {"evidence": self._evidence.table.save()}
        tables |= {name: table.save() for name, table in self._small_tables.items()}
        return SavedState(tables, {"clocks": self._windows.clocks})

    def restore(self, state: SavedState) -> None:
        self._windows.restore(state.tables, state.value("clocks", dict[str, GatewayClock], {}))
        self._evidence.table.restore(state.tables.get("evidence", {}))
        for name, table in self._small_tables.items():
            table.restore(state.tables.get(name, {}))
