"""A trainer and its agents in one process. They are the real parts, with a list of messages in place of a broker."""

import time
from concurrent.futures import Future
from types import SimpleNamespace

import msgspec

from edgeids_agent.detectors.registry import DETECTORS, build_pipeline
from edgeids_agent.device_keeper import DeviceKeeper
from edgeids_agent.devices.leases import Leases
from edgeids_agent.devices.networks import PRIVATE
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.incidents.suppression import Suppression
from edgeids_agent.learning.labels import Corrections
from edgeids_agent.learning.learner import Learner
from edgeids_agent.learning.model_updates import ModelUpdates, load_trust
from edgeids_agent.learning.recent import RecentRows
from edgeids_agent.learning.replays import ReplayGuard
from edgeids_agent.settings import DetectionSettings
from edgeids_agent.state.database import Store as AgentStore
from edgeids_agent.telemetry.device_reports import DeviceReporter
from edgeids_models.bundle import Bundle
from edgeids_streams.protocol import eve, messages
from edgeids_streams.protocol.alert import OPEN
from edgeids_streams.protocol.messages import Feedback, Samples, Status
from edgeids_streams.protocol.topics import FEEDBACK, LABELS, MODELS, SAMPLES
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.keys import PUBLIC, signing_key
from edgeids_trainer.service import outbox
from edgeids_trainer.service.job import Job
from edgeids_trainer.service.rollout import Rollout
from edgeids_trainer.store import agents, answers, imports, incidents, label_progress, retraining, samples, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.label_requests import LabelRequest, PendingPreview, give
from tests.builders import START

PAUSE = 3 * 3600  # Between two plays, so that incidents close and windows empty.


class Gateway:
    def __init__(self, fleet, name, pin=None, quieting=True, detectors=(), **detection):
        self.fleet = fleet
        self.name = name
        self.online = True
        self.clock = START
        self.outgoing = []
        self.incoming = []
        self._quieting = quieting
        self._detectors = DETECTORS if detectors == "all" else detectors
        self._detection = DetectionSettings(local=PRIVATE, **detection)
        self.settings = SimpleNamespace(
            name=name, group="default", pin=pin, samples_mb=50, devices_mb=10, broker=True, replayed_labels=False
        )
        self.folder = fleet.folder / name
        self.folder.mkdir()
        self.starts = 0
        self.store = None
        self.restart()

    def restart(self):
        if self.store:
            self.keeper.close()
            self.store.close()
        self.starts += 1
        self.problems = Problems()
        self.store = AgentStore(self.folder / "agent.db", self.problems)
        trust = load_trust([self.fleet.store.folder / PUBLIC])
        self.updates = ModelUpdates(
            Bundle.load("builtin"), trust, "default", self.settings.pin, self.folder, self.store, self.problems
        )
        self.suppression = Suppression(self.store, self._quieting)
        self.pipeline = build_pipeline(
            self._detection, self.updates.scorer, self.problems, suppression=self.suppression, detectors=self._detectors
        )
        self.history = IncidentHistory(self.store)
        recent = RecentRows(self.pipeline.domains_at)
        self.keeper = DeviceKeeper(self.name, self.folder, self.pipeline, Leases(None, self.problems), self.store)
        self.reporter = DeviceReporter(self.settings, self.pipeline, self._send, lambda gateway: gateway, lambda: True)
        self.learner = Learner(
            settings=self.settings,
            pipeline=self.pipeline,
            updates=self.updates,
            corrections=Corrections(self.pipeline, self.history, recent, self.store),
            recent=recent,
            replays=ReplayGuard(self.store),
            change_device=self.keeper.change_device,
            send=self._send,
            sender=lambda gateway: gateway,
        )
        if self.fleet.retained:
            self.incoming.append((MODELS, self.fleet.retained))

    def _send(self, channel, _, payload):
        self.outgoing.append((channel, payload))

    @property
    def version(self):
        return self.pipeline.model_version

    def play(self, flows):
        """Plays the flows after all earlier ones, and gives the alerts that they open."""
        flows = flows[:]
        flows.start = flows.start + (self.clock - START)
        self.clock = float(flows.end.max()) + PAUSE
        return self.take(flows) + [alert for alert in self._announce(self.pipeline.finish()) if alert.state == OPEN]

    def take(self, batch):
        """Takes flows or names at their own times, gives the alerts that they open, and leaves those open."""
        result = self.pipeline.process(batch, self.name)
        self.history.add(result.assigned)
        self.learner.observe(batch, result)
        return [alert for alert in self._announce(result.events) if alert.state == OPEN]

    def offenders(self, flows):
        return {alert.host for alert in self.play(flows)}

    def _announce(self, events):
        alerts = []
        for event in events:
            self.history.record(event)
            alerts.append(event.to_alert(self.version))
            incidents.record(self.fleet.store, self.name, alerts[-1], eve.encode(alerts[-1]))
        self.store.commit()
        return alerts

    def receive(self):
        incoming, self.incoming = self.incoming, []
        for channel, payload in incoming:
            if channel == MODELS:
                self.learner.offer_model(payload)
            else:
                self._announce(self.learner.take_message(self.name, payload))
        self.store.commit()

    def status(self):
        return Status(
            time=time.time(),
            model_version=self.version,
            takes_models=True,
            takes_commands=True,
            pinned=self.settings.pin,
            instance=f"{self.name}-{self.starts}",
            flows=self.pipeline.batches,
            **self.learner.status()._asdict(),
        )


class Fleet:
    def __init__(self, folder):
        self.folder = folder
        self.store = Store(folder / "trainer", create=True)
        signing_key(self.store.folder)
        imports.start_from(self.store, "builtin")
        self.gateways = {}
        self.retained = None
        self.now = time.time()
        self.restart()

    def restart(self):
        self.store.close()
        self.store = Store(self.folder / "trainer")
        self.store.run("PRAGMA synchronous = OFF")
        self.rollout = Rollout(self.store, lambda *message: outbox.send_bundle(self.store, self, *message))

    def close(self):
        for part in (self, *self.gateways.values()):
            part.store.close()

    def add(self, name="gw", **settings):
        self.gateways[name] = Gateway(self, name, **settings)
        self.exchange()
        return self.gateways[name]

    def publish(self, channel, name, payload, retain=False):
        """As a broker, for the outbox."""
        if retain:
            self.retained = payload
        for gateway in self.gateways.values():
            if channel == MODELS or (channel, name) == (LABELS, gateway.name):
                gateway.incoming.append((channel, payload))
        return Future()

    def exchange(self, lose=None):
        """Passes messages until there are no more. With `lose`, "labels" or "answers" never arrive."""
        for _ in range(10):
            self.rollout.tick(self.now)
            outbox.send(self.store, self)
            online = [gateway for gateway in self.gateways.values() if gateway.online]
            was_busy = any(gateway.incoming for gateway in online)
            for gateway in online:
                if lose == "labels":
                    gateway.incoming = [message for message in gateway.incoming if message[0] != LABELS]
                gateway.receive()
                self._hear(gateway, lose == "answers")
            unsent = self.store.value("SELECT count(*) FROM commands WHERE sent IS NULL")
            if not was_busy and not unsent and not any(gateway.incoming for gateway in online):
                return
        raise AssertionError("the trainer and its agents never agree")

    def _hear(self, gateway, lose_answers):
        outgoing, gateway.outgoing = gateway.outgoing, []
        for channel, payload in outgoing:
            if channel == SAMPLES:
                samples.add(self.store, gateway.name, messages.parse(payload, Samples))
            elif channel == FEEDBACK and not lose_answers:
                answers.take_feedback(self.store, gateway.name, messages.parse(payload, Feedback))
        status = messages.parse(msgspec.json.encode(gateway.status()), Status)
        agents.record_status(self.store, gateway.name, status)
        answers.reconcile(self.store, gateway.name, status)
        self.rollout.take_status(gateway.name, status)

    def wait(self, seconds=200):
        """Lets time pass for trials, and for whatever is sent again."""
        self.now += seconds
        self.store.run("UPDATE commands SET sent = sent - ?", seconds)
        self.exchange()

    def settle(self):
        """Runs the trainer until it has nothing left to do."""
        for _ in range(20):
            self.wait()
            if cause := retraining.cause(self.store, after=1, period_seconds=0):
                Job(self.store, cause).run()
            elif not versions.version_on_trial(self.store):
                self.exchange()
                return
        raise AssertionError("the trainer never settles")

    def label(self, label, alert=None, **request):
        label_id = give(self.store, LabelRequest(label=label, alert=alert and alert.alert_id, **request))
        self.exchange()
        return label_id

    def preview(self, label, alert=None, **request):
        pending = PendingPreview(self.store, LabelRequest(label=label, alert=alert and alert.alert_id, **request))
        self.exchange()
        return pending.result(0)

    def publish_by_hand(self, bundle, **options):
        path = self.folder / "by-hand.bundle"
        path.write_bytes(bundle.to_bytes())
        version = imports.publish(self.store, str(path), **options)
        self.exchange()
        return version

    def progress(self, label_id):
        return label_progress.find(self.store, label_id)

    def state(self, label_id):
        return self.progress(label_id)["state"]

    @property
    def version(self):
        return versions.current_version(self.store)
