"""The trainer's run loop. A message is acknowledged once the transaction that holds it is on the disk."""

import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec

from edgeids_streams import brokers
from edgeids_streams.brokers.interface import Session, Subscription
from edgeids_streams.protocol import eve, messages, resending
from edgeids_streams.protocol.alert import Alert
from edgeids_streams.protocol.blocks import BlockReport
from edgeids_streams.protocol.messages import Feedback, Samples, Status
from edgeids_streams.protocol.topics import ALERTS, BLOCKS, FEEDBACK, LABELS, NAME, SAMPLES, STATUS
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import claim
from edgeids_streams.runtime.timers import Every
from edgeids_streams.runtime.watchdog import Watchdog
from edgeids_streams.sinks.outputs import open_outputs
from edgeids_trainer.fleet.correlation import FLEET, TRAINER
from edgeids_trainer.fleet.thinning import Thinning
from edgeids_trainer.keys import PUBLIC
from edgeids_trainer.service import duplicates, outbox
from edgeids_trainer.service.alerts import AlertRecorder
from edgeids_trainer.service.fleet_health import FleetHealth
from edgeids_trainer.service.missed_alerts import MissedAlerts
from edgeids_trainer.service.rollout import Rollout
from edgeids_trainer.service.scheduler import Scheduler
from edgeids_trainer.service.settings_sender import SettingsSender
from edgeids_trainer.service.startup import TrainerSettings, open_store
from edgeids_trainer.store import (
    agents,
    answers,
    commands,
    connection,
    device_requests,
    devices,
    incidents,
    journals,
    labels,
    responders,
    samples,
    versions,
)

STEP_SECONDS = 0.25
PRUNE_SECONDS = 60
DRAIN_SECONDS = 3
_PARSERS: dict[str, Callable[[bytes], object]] = {
    ALERTS: eve.decode,
    STATUS: partial(messages.parse, kind=Status),
    SAMPLES: partial(messages.parse, kind=Samples),
    FEEDBACK: partial(messages.parse, kind=Feedback),
    BLOCKS: partial(messages.parse, kind=BlockReport),
}


class Trainer:
    def __init__(self, settings: TrainerSettings) -> None:
        self._settings = settings
        self._problems = Problems()
        self._inbox = Inbox()
        self._lock = claim(settings.state_dir, TRAINER)
        self._store = open_store(settings)
        connection.record(self._store, connected=False)
        self._scheduler = Scheduler(self._store, settings.retrain_after, settings.retrain_hours, self._problems)
        self._rollout = Rollout(self._store, self._send_bundle)
        self._thinning = Thinning()
        self._health = FleetHealth(self._store, settings.silence)
        self._missed = MissedAlerts(self._store, self._problems)
        self._sightings = self._store.note("sightings", {})
        self._connections = -1
        session = Session(f"edgeids-trainer-{settings.group}", [Subscription(channel) for channel in _PARSERS])
        outputs = open_outputs(settings.outputs_with_links)
        broker_settings = replace(settings.broker, max_message=settings.max_message)
        self._broker = brokers.connect(broker_settings, session, self._inbox, self._problems)
        self._alerts = AlertRecorder(self._store, outputs, self._broker, self._problems, self._inbox.wake)
        self._settings_sender = SettingsSender(self._store, self._broker)

    def run(self, stopping: Callable[[], bool]) -> None:
        log.info("the trainer is running; agents trust it by %s", self._settings.state_dir / PUBLIC)
        watchdog = Watchdog()
        housekeeping = Every(STEP_SECONDS)
        pruning = Every(PRUNE_SECONDS, first=2)
        deliveries: list[Delivery] = []
        while not stopping():
            watchdog.feed()
            deliveries = deliveries or self._inbox.take(timeout=STEP_SECONDS)
            try:
                self._record_all(deliveries)
                deliveries = []
                if housekeeping.due():
                    self._housekeeping()
                self._alerts.spool.send()
                if pruning.due():
                    self._prune()
            except sqlite3.OperationalError as error:  # Nothing was acknowledged, so nothing is lost.
                self._problems.report("disk_errors", f"cannot write the store: {error}; trying again")
                time.sleep(1)
                self._health.reload()
        self._inbox.close()
        self._scheduler.stop()
        with suppress(sqlite3.OperationalError):
            self._alerts.spool.drain(DRAIN_SECONDS)
        self._broker.close()
        self._store.close()
        log.info("stopped; %s", self._problems.summary())

    def _record_all(self, deliveries: list[Delivery]) -> None:
        if not deliveries:
            return
        with self._store:
            for delivery in deliveries:
                if delivery.channel and delivery.content:
                    self._record_or_refuse(delivery)
        for delivery in deliveries:
            if delivery.done:
                delivery.done()

    def _record_or_refuse(self, delivery: Delivery) -> None:
        try:
            if not NAME.fullmatch(delivery.name):
                raise ValueError("that is no agent's name")
            if delivery.channel == ALERTS:
                self._missed.take_alert(delivery.content)
            self._record(delivery.name, _PARSERS[delivery.channel](delivery.content), delivery.content)
        except (ValueError, OverflowError) as error:
            message = f"{delivery.channel} from {delivery.name[:64]!r} refused: {error}"
            self._problems.report(f"refused_{delivery.channel}", message)

    def _record(self, agent: str, message: object, body: bytes) -> None:
        store = self._store
        group = self._settings.group
        match message:
            case Alert() if (message.group or "default") == group:
                self._alerts.record(agent, message, body)
                if not self._settings.broker.is_kafka:  # There, `edgeids aggregate` does this.
                    self._correlate(agent, message)
            case Status() if message.group == group:
                if not agents.record_status(store, agent, message):
                    return
                self._missed.take_status(agent, message)
                self._settings_sender.take_status(agent, "agent", message.settings)
                if message.state == "online" and message.takes_models:
                    answers.reconcile(store, agent, message)
                    self._rollout.take_status(agent, message)
            case BlockReport() if message.group == group:
                responders.record_report(store, agent, message)
                self._settings_sender.take_status(agent, message.kind, message.settings)
            case Samples() if message.group == group:
                samples.add(store, agent, self._thinning.thin(agent, message))
            case Feedback() if message.group == group:
                answers.take_feedback(store, agent, message, self._settings.replayed_labels)

    def _correlate(self, agent: str, alert: Alert) -> None:
        correlation = self._settings.correlation
        for sighting in correlation.sightings(agent, alert, time.time()):
            if fleet_alert := correlation.add(self._sightings, sighting):
                self._alerts.raise_own(FLEET, fleet_alert)

    def _housekeeping(self) -> None:
        self._scheduler.tick()
        connection.record(self._store, self._broker.connected)
        self._check_health()
        if not self._broker.connected:
            return
        if self._connections != self._broker.connections:
            self._connections = self._broker.connections
            versions.resend(self._store, after=0)
        self._rollout.tick()
        for receipt in [*outbox.send(self._store, self._broker), *self._settings_sender.tick()]:
            receipt.add_done_callback(self._check_sent)
        for agent, request in self._missed.requests():
            self._broker.publish(LABELS, agent, resending.encode_request(request)).add_done_callback(self._check_sent)

    def _check_health(self) -> None:
        alerts = [*duplicates.check(self._store), *self._health.check(self._broker.connected, self._missed.faults())]
        if alerts:
            with self._store:
                self._health.save()
                for alert in alerts:
                    self._alerts.raise_own(TRAINER, eve.encode(alert))

    def _send_bundle(self, agent: str, purpose: str, version: int) -> None:
        outbox.send_bundle(self._store, self._broker, agent, purpose, version).add_done_callback(self._check_sent)

    def _check_sent(self, receipt: Future[None]) -> None:
        if error := receipt.exception():
            self._problems.report("delivery_errors", f"the broker refused a message for an agent: {error}")

    def _prune(self) -> None:
        settings = self._settings
        store = self._store
        versions.prune(store)
        labels.prune(store)
        commands.prune(store)
        journals.prune(store)
        responders.prune(store)
        commands.resend_to_unknown_agents(store)
        samples.prune(store, settings.sample_rows, settings.sample_days)
        incidents.prune(store, settings.incident_rows, settings.incident_days)
        devices.prune(store, settings.incident_rows, settings.incident_days)
        device_requests.prune(store)
        if msgspec.to_builtins(self._sightings) != store.note("sightings", {}):
            store.set_note("sightings", self._sightings)
