"""The agent's run loop."""

import gc
import sys
import time
from collections import deque
from collections.abc import Callable

import msgspec

from edgeids_agent.connections import Links
from edgeids_agent.detectors.pipeline import Scored
from edgeids_agent.devices.leases import Lease, Leases
from edgeids_agent.incidents import eve, history
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.incidents.tracker import MAX_OPEN, Event
from edgeids_agent.learning import sampler
from edgeids_agent.learning.labels import Corrections
from edgeids_agent.learning.model_updates import Updates, load_trust
from edgeids_agent.learning.recent import Recent
from edgeids_agent.settings import Settings
from edgeids_agent.state import checkpoint
from edgeids_agent.state.database import Store
from edgeids_agent.state.spool import BROKER, Spool
from edgeids_agent.telemetry.health import HEALTH, Silences
from edgeids_agent.telemetry.monitoring import Metrics, Watchdog
from edgeids_models.bundle import Bundle
from edgeids_streams.brokers.interface import ALERTS, FEEDBACK, LABELS, MODELS, SAMPLES, STATUS
from edgeids_streams.protocol import messages
from edgeids_streams.protocol.messages import Feedback, Label, Status
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.allocator import share_and_keep_memory
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Delivery
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import claim
from edgeids_streams.runtime.timers import Every, Pace

TRICKLE = 500  # A turn with fewer flows is mostly fixed cost, and somebody may be waiting for its alert.
UPDATES_A_TURN = 6  # In such a turn, so that a new incident never waits behind news of all the old ones.
HEARTBEAT_SECONDS = 30
CHECKPOINT_SECONDS = 300
DRAIN_SECONDS = 3
MAX_UNACKNOWLEDGED = 50_000


class Agent:
    def __init__(self, settings: Settings) -> None:
        share_and_keep_memory()
        sys.setswitchinterval(0.001)  # An alert must not wait 5 ms for the thread that sends it.
        self._settings, self._problems, folder = settings, Problems(), settings.state_dir
        base, self._trust = Bundle.load(settings.detection.model), load_trust(settings.trust)
        self._lock = claim(folder, "agent")
        self._store = store = Store(folder / "agent.db", self._problems)
        self._updates = Updates(base, self._trust, settings.group, settings.pin, folder, store, self._problems)
        self._detector = detector = settings.detection.detector(self._updates.scorer, self._problems, updates=True)
        detector.allowed.own = settings.own_traffic()

        self._recent, self._casebook = Recent(), IncidentHistory(store)
        self._saved_states = checkpoint.restore(folder / "windows.zip", detector, self._recent, self._problems)
        detector.incidents.open.update({case.incident.key: case.incident for case in self._casebook.open.values()})
        self._corrections = Corrections(detector, self._casebook, self._recent, store, settings.quieting)
        self._sampler = sampler.Sampler(settings.samples_mb * 1e6 if settings.broker else 0, settings.group)
        self._leases = Leases(settings.leases, self._problems, store.note("leases", dict[str, Lease], {}))
        self._silences, self._metrics = Silences(settings.silence), Metrics(self._status)

        self._silences.restore(store.note("silences", list, []))
        self._unacknowledged: deque[Callable[[], object]] = deque(maxlen=MAX_UNACKNOWLEDGED)
        self._flows = self._saved_flows = self._told_flows = 0
        self._lag = self._rate = 0.0
        self._pace, self._news_waits = Pace(), False
        self._heard: dict[str, float] = {}
        self._started, self._told = time.monotonic(), ()
        self._each_second, self._heartbeat = Every(1), Every(HEARTBEAT_SECONDS)
        self._checkpoints = Every(CHECKPOINT_SECONDS, first=60)
        expected = detector.scorer.expects(settings.expected)
        self._links = Links(settings, expected, self._saved_states, self._version, self._problems)
        self._spool = Spool(
            store,
            self._links.destinations(),
            int(settings.spool_mb * 2**20),
            self._problems,
            self._links.inbox.wake,
        )
        self._metrics.serve(settings.metrics)

    @property
    def _version(self) -> int:
        return self._detector.scorer.manifest.version

    def run(self, stopping: Callable[[], bool]) -> None:
        log.info("agent %s is running model version %d", self._settings.name, self._version)
        watchdog = Watchdog()
        self._look_around()
        gc.freeze()  # A full collection would walk every imported module, and hold an alert up for 20 ms.
        try:
            while not stopping():
                watchdog.feed()
                self._turn(self._links.inbox.take(timeout=0.5))
        except UserError:
            self._stop()
            raise
        self._stop()

    def _turn(self, deliveries: list[Delivery]) -> None:
        """The whole order of delivery: score, save, announce, and only then acknowledge."""
        began = self._metrics.alive = time.monotonic()
        worked, before = time.thread_time(), self._flows
        for gateway, batch in self._links.batches(deliveries):
            steps = self._detector.windows.steps(gateway)
            self._take(self._detector.process(batch, gateway))
            if steps := self._detector.windows.steps(gateway) - steps:
                self._problems.report("clock_steps", f"the clock stepped in the flows from {gateway!r}", steps)
        for delivery in deliveries:
            if delivery.channel == MODELS:
                self._offer(delivery.content)
            elif delivery.channel == LABELS:
                self._answer(delivery.name, delivery.content)
        trickle = self._flows - before < TRICKLE
        if self._each_second.due():
            self._look_around()
        if self._news_waits:
            self._update_incidents(UPDATES_A_TURN if trickle else MAX_OPEN)
        self._store.commit()
        self._spool.send()
        self._unacknowledged.extend(delivery.done for delivery in deliveries if delivery.done)
        if self._store.durable or not self._spool.owes_broker_alerts:
            while self._unacknowledged:
                self._unacknowledged.popleft()()
        self._tell_status()
        if deliveries:
            self._metrics.observe(time.monotonic() - began)
            overhead = time.thread_time() - worked if trickle else 0
            self._links.inbox.linger(self._pace.rest(len(deliveries), overhead, began))
        if self._checkpoints.due():
            self._checkpoint()

    def _take(self, scored: Scored) -> None:
        manifest, settings = self._detector.scorer.manifest, self._settings
        self._flows += len(scored.batch)
        self._heard[scored.gateway] = time.monotonic()
        if isinstance(scored.batch, Flows):
            self._lag = time.time() - float(scored.batch.start[-1] + scored.batch.duration[-1])
        self._casebook.add(scored, manifest.classes)
        self._announce(scored.events)
        if self._trust:
            self._recent.add(scored)
        self._sampler.add(scored, manifest)
        self._send_samples()
        for payload in sampler.mistakes(scored, manifest, settings.group) if settings.replayed_labels else ():
            self._spool.add(BROKER, FEEDBACK, settings.name, payload)

    def _announce(self, events: list[Event]) -> None:
        cases = [self._casebook.record(event) for event in events if event.incident.label != HEALTH]
        details = history.details(cases, self._detector.scorer) if cases else {}
        for event in events:
            incident, extra = (
                event.incident,
                dict[str, object](agent=self._settings.name, group=self._settings.group),
            )
            extra |= details.get(incident.id, {})
            if incident.gateway == self._settings.name and (lease := self._leases.known.get(incident.host)):
                extra |= {"mac": lease.mac, "hostname": lease.hostname or None}
            alert = msgspec.json.encode(eve.record(event, self._version, extra))
            self._spool.add(BROKER, ALERTS, self._links.sender(incident.gateway), alert)
            for output in self._links.outputs:
                if min(incident.severity, incident.told_severity or incident.severity) <= output.severity:
                    self._spool.add(output.label, ALERTS, "", alert)

    def _send_samples(self, now: bool = False) -> None:
        if payload := self._sampler.flush(self._version, now):
            self._spool.add(BROKER, SAMPLES, self._settings.name, payload)

    def _offer(self, message: bytes) -> None:
        if self._updates.offer(message, self._recent.ordinary(self._corrections.disputed)):
            self._send_samples(now=True)
            self._detector.scorer = self._updates.scorer
            log.info("now running model version %d", self._version)

    def _answer(self, name: str, message: bytes) -> None:
        from edgeids_models.signing import label_purpose

        gateways = [one for one in self._detector.windows.clocks if self._links.sender(one) == name]
        if self._trust is None or (name != self._settings.name and not gateways):
            return
        try:
            label = messages.parse(self._trust.verify(label_purpose(name), message)[1], Label)
            if self._corrections.is_repeat(label):
                raise UserError("it was already taken")
        except (UserError, ValueError) as error:
            self._problems.report("refused_labels", f"a label was refused: {error}")
            return
        feedback = Feedback(group=self._settings.group, model_version=self._version, label_id=label.id)
        try:
            feedback.rows, events = self._corrections.take(label, gateways)
            self._announce(events)
        except (UserError, ValueError) as error:
            feedback.refusal = str(error)[:256]
        self._spool.add(BROKER, FEEDBACK, name, msgspec.json.encode(feedback))

    def _look_around(self) -> None:
        """What must happen even when no record comes."""
        detector = self._detector
        if detector.allowed.reload(self._problems):
            self._announce(detector.end_allowed())
        if (moved := self._leases.refresh()) is not None:
            self._announce([event for host in moved for event in detector.reassign(self._settings.name, host)])
            self._store.set_note("leases", self._leases.known)
            self._corrections.save()
        self._heard = {gateway: when for gateway, when in self._heard.items() if gateway in detector.windows.clocks}
        self._news_waits = True
        if events := self._silences.check(self._links.silences(self._silences.open)):
            self._announce(events)
            self._store.set_note("silences", self._silences.state())
        self._send_samples()

    def _update_incidents(self, most: int) -> None:
        detector, now = self._detector, time.monotonic()
        tables = detector.scorer.manifest.kind == "table"

        def clock(gateway: str) -> int:
            silent = 0 if tables else now - self._heard.get(gateway, self._started)
            return detector.clock(gateway) + int(1000 * silent)

        events = detector.incidents.tick(clock, most)
        self._announce(events)
        self._news_waits = len(events) == most
        if self._news_waits:
            self._links.inbox.wake()

    def _status(self, state: str = "online") -> Status:
        return Status(
            state=state,  # type: ignore[arg-type]
            group=self._settings.group,
            time=round(time.time(), 3),
            model_version=self._version,
            takes_models=self._trust is not None,
            pinned=self._settings.pin,
            declined=self._updates.declined,
            flows=self._flows,
            rate=round(self._rate, 2),
            lag=round(self._lag, 3),
            incidents=len(self._detector.incidents.open),
            spool=max(self._spool.size, 0),
            problems=dict(self._problems.counts),
        )

    def _tell_status(self, state: str = "online") -> None:
        """At each heartbeat, each connection, and each change that an operator waits for."""
        broker = self._links.broker
        news = (
            state,
            self._version,
            self._updates.declined,
            broker and broker.connections,
            len(self._problems.counts),
        )
        if broker and broker.connected and (self._heartbeat.due() or news != self._told):
            if self._heartbeat.elapsed and self._told_flows <= self._flows:
                self._rate, self._told_flows = (
                    (self._flows - self._told_flows) / self._heartbeat.elapsed,
                    self._flows,
                )
                self._heartbeat.elapsed = 0
            self._told = news  # type: ignore[assignment]
            broker.publish(STATUS, self._settings.name, msgspec.json.encode(self._status(state)), retain=True)

    def _checkpoint(self) -> None:
        states = self._links.states()
        if self._flows != self._saved_flows or any(
            state != self._saved_states.get(url) for url, state in states.items()
        ):
            self._casebook.save()
            self._store.commit()
            checkpoint.save(
                self._settings.state_dir / "windows.zip", self._detector, self._recent, states, self._problems
            )
            self._saved_flows, self._saved_states = self._flows, states

    def _stop(self) -> None:
        self._links.stop_input()
        self._turn(self._links.inbox.take(timeout=0))
        self._send_samples(now=True)
        self._store.commit()
        self._checkpoint()
        self._tell_status("stopped")
        deadline = time.monotonic() + DRAIN_SECONDS
        while self._spool.busy and time.monotonic() < deadline:
            self._spool.send()
            time.sleep(0.01)
        self._links.close()
        self._store.close()
        log.info("stopped after %d flows; %s", self._flows, self._problems.summary())
