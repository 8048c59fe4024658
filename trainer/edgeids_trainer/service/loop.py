"""The trainer's run loop. A message is acknowledged once the transaction that holds it is on the disk."""

import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from edgeids_agent.telemetry.health import Silences
from edgeids_streams import brokers
from edgeids_streams.brokers.interface import (
    ALERTS,
    FEEDBACK,
    NAME,
    SAMPLES,
    STATUS,
    BrokerSettings,
    Session,
    Subscription,
)
from edgeids_streams.protocol import eve, messages
from edgeids_streams.protocol.alert import Alert
from edgeids_streams.protocol.messages import Feedback, Samples, Status
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import claim
from edgeids_streams.runtime.timers import Every
from edgeids_streams.runtime.watchdog import Watchdog
from edgeids_trainer.fleet.correlation import Correlation
from edgeids_trainer.fleet.thinning import Thinning
from edgeids_trainer.keys import PUBLIC, signing_key
from edgeids_trainer.service import outbox
from edgeids_trainer.service.scheduler import Scheduler
from edgeids_trainer.store import agents, incidents, labels, samples, versions
from edgeids_trainer.store.database import Store

TRAINER = "trainer"  # The name under which it raises alerts.
_PARSERS: dict[str, Callable[[bytes], object]] = {
    ALERTS: eve.decode,
    STATUS: partial(messages.parse, kind=Status),
    SAMPLES: partial(messages.parse, kind=Samples),
    FEEDBACK: partial(messages.parse, kind=Feedback),
}


@dataclass(frozen=True)
class TrainerSettings:
    broker: BrokerSettings
    state_dir: Path
    group: str
    model: str
    retrain_after: int
    retrain_hours: float
    replayed_labels: bool
    sample_rows: int
    sample_days: float
    incident_rows: int
    incident_days: float
    max_message: int
    silence: float
    correlation: Correlation
    console: str


class Trainer:
    def __init__(self, settings: TrainerSettings) -> None:
        self._settings, self._problems, self._inbox = settings, Problems(), Inbox()
        self._lock = claim(settings.state_dir, TRAINER)
        self._store = store = Store(settings.state_dir, create=True)
        signing_key(settings.state_dir)
        self._settle_in()
        self._scheduler = Scheduler(store, settings.retrain_after, settings.retrain_hours, self._problems)
        self._thinning, self._silences = Thinning(), Silences(settings.silence)
        self._silences.restore(store.note("silences", []))
        self._sightings = store.note("sightings", {})
        self._connections, self._listening_since = -1, time.time()
        session = Session(f"edgeids-trainer-{settings.group}", [Subscription(channel) for channel in _PARSERS])
        self._broker = brokers.connect(settings.broker, session, self._inbox, self._problems)

    def _settle_in(self) -> None:
        store, settings = self._store, self._settings
        if store.note("group", settings.group) != settings.group:
            raise UserError(f"{settings.state_dir} belongs to the group {store.group}; give each its own --state-dir")
        with store:
            store.set_note("group", settings.group)
            store.set_note("max_message", settings.max_message)
            # Agents have the built-in model already. Any other is published, once.
            own = settings.model != "builtin"
            if not versions.current_version(store) or (own and store.note("model") != settings.model):
                versions.import_bundle(store, settings.model, publish=own)
            store.set_note("model", settings.model)

    def run(self, stopping: Callable[[], bool]) -> None:
        log.info("the trainer is running; agents trust it by %s", self._settings.state_dir / PUBLIC)
        watchdog, chores, upkeep = Watchdog(), Every(0.25), Every(60, first=2)
        deliveries: list[Delivery] = []
        while not stopping():
            watchdog.feed()
            deliveries = deliveries or self._inbox.take(timeout=0.25)
            try:
                self._take(deliveries)
                deliveries = []
                if chores.due():
                    self._chores()
                if upkeep.due():
                    self._upkeep()
            except sqlite3.OperationalError as error:  # Nothing was acknowledged, so nothing is lost.
                self._problems.report("disk_errors", f"cannot write the store: {error}; trying again")
                time.sleep(1)
        self._inbox.close()
        self._scheduler.stop()
        self._broker.close()
        self._store.close()
        log.info("stopped; %s", self._problems.summary())

    def _take(self, deliveries: list[Delivery]) -> None:
        if not deliveries:
            return
        with self._store:
            for delivery in (one for one in deliveries if one.channel and one.content):
                try:
                    if not NAME.fullmatch(delivery.name):
                        raise ValueError("that is no agent's name")
                    self._file(
                        delivery.name,
                        _PARSERS[delivery.channel](delivery.content),
                        delivery.content,
                    )
                except (ValueError, OverflowError) as error:
                    self._problems.report(
                        f"refused_{delivery.channel}",
                        f"{delivery.channel} from {delivery.name[:64]!r} refused: {error}",
                    )
        for delivery in deliveries:
            if delivery.done:
                delivery.done()

    def _file(self, agent: str, message: object, body: bytes) -> None:
        store, group = self._store, self._settings.group
        match message:
            case Alert() if (message.group or "default") == group:
                incidents.record(store, agent, message, body)
                if not self._settings.broker.is_kafka:  # There, `edgeids aggregate` does this.
                    self._correlate(agent, message)
            case Status() if message.group == group:
                agents.record_status(store, agent, message)
                if message.state == "online" and message.takes_models:
                    outbox.labels_again(store, agent)
                    if message.model_version < versions.current_version(store) and not (
                        message.pinned or message.declined
                    ):
                        outbox.model_again(store, outbox.MODEL_AGAIN)
            case Samples() if message.group == group:
                samples.add(store, agent, self._thinning.thin(agent, message))
            case Feedback() if message.group == group:
                labels.take_feedback(store, agent, message, self._settings.replayed_labels)

    def _correlate(self, agent: str, alert: Alert) -> None:
        correlation = self._settings.correlation
        for sighting in correlation.sightings(agent, alert, time.time()):
            if found := correlation.add(self._sightings, sighting):
                self._broker.publish(ALERTS, "fleet", found)

    def _chores(self) -> None:
        self._scheduler.tick()
        if not self._broker.connected:
            self._listening_since = time.time()
            return
        if self._connections != self._broker.connections:
            self._connections = self._broker.connections
            outbox.model_again(self._store)
        for receipt in outbox.send(self._store, self._broker):
            receipt.add_done_callback(self._check_sent)
        now = time.time()
        # While the trainer cannot hear, nobody's silence counts; but it clears no alert either.
        silent = {(name, "the agent"): now - seen for name, seen in agents.last_seen(self._store).items()}
        silent = {
            key: seconds if key in self._silences.open else min(seconds, now - self._listening_since)
            for key, seconds in silent.items()
        }
        if events := self._silences.check(silent):
            self._store.set_note("silences", self._silences.state())
            for event in events:
                alert = event.to_alert(versions.current_version(self._store))
                alert.group = self._settings.group
                self._broker.publish(ALERTS, TRAINER, eve.encode(alert))

    def _check_sent(self, receipt: Future[None]) -> None:
        if error := receipt.exception():
            self._problems.report("delivery_errors", f"the broker refused a label or a model: {error}")

    def _upkeep(self) -> None:
        settings, store = self._settings, self._store
        labels.prune(store)
        versions.prune(store)
        samples.prune(store, settings.sample_rows, settings.sample_days)
        incidents.prune(store, settings.incident_rows, settings.incident_days)
        if msgspec.json.decode(msgspec.json.encode(self._sightings)) != store.note("sightings", {}):
            store.set_note("sightings", self._sightings)
