"""Builds an agent from its settings. This is the only place where its parts are wired together."""

from collections.abc import Callable
from functools import partial

from edgeids_agent.announcer import Announcer
from edgeids_agent.checkpointer import Checkpointer
from edgeids_agent.connections import Connections
from edgeids_agent.detectors.registry import build_pipeline
from edgeids_agent.device_keeper import DeviceKeeper
from edgeids_agent.devices.leases import Lease, Leases
from edgeids_agent.housekeeping import Housekeeping
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.incidents.own_traffic import OwnTraffic
from edgeids_agent.incidents.suppression import Suppression
from edgeids_agent.learning.group_settings import SettingsUpdates, apply_to_pipeline
from edgeids_agent.learning.labels import Corrections
from edgeids_agent.learning.learner import Learner
from edgeids_agent.learning.model_updates import ModelUpdates, load_trust
from edgeids_agent.learning.recent import RecentRows
from edgeids_agent.learning.replays import ReplayGuard
from edgeids_agent.lock_keeper import LockKeeper
from edgeids_agent.loop import Loop
from edgeids_agent.settings import AgentSettings
from edgeids_agent.state import checkpoint
from edgeids_agent.state.database import Store
from edgeids_agent.state.journal import Journal
from edgeids_agent.state.spool import BROKER, Spool
from edgeids_agent.telemetry.activity import Activity
from edgeids_agent.telemetry.device_reports import DeviceReporter
from edgeids_agent.telemetry.metrics import Metrics
from edgeids_agent.telemetry.monitor import HealthMonitor
from edgeids_agent.telemetry.status import StatusReporter
from edgeids_models.bundle import Bundle
from edgeids_streams.runtime.allocator import share_and_keep_memory
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import claim


def run_agent(settings: AgentSettings, stopping: Callable[[], bool]) -> None:
    share_and_keep_memory()
    problems = Problems()
    with claim(settings.state_dir, "agent"):
        loop = _build(settings, problems)
        log.info("agent %s is running model version %d", settings.name, loop.pipeline.model_version)
        loop.run(stopping)
    log.info("stopped after %d flows; %s", loop.activity.records, problems.summary())


def _build(settings: AgentSettings, problems: Problems) -> Loop:
    folder = settings.state_dir
    base = Bundle.load(settings.detection.model)
    trust = load_trust(settings.trust)
    store = Store(folder / "agent.db", problems)
    updates = ModelUpdates(base, trust, settings.group, settings.pin, folder, store, problems)
    pipeline = build_pipeline(
        settings.detection,
        updates.scorer,
        problems,
        send_updates=True,
        suppression=Suppression(store, enabled=settings.quieting),
        own_traffic=OwnTraffic(settings.all_brokers).rules,
    )
    group_settings = SettingsUpdates(trust, settings.group, folder, problems, partial(apply_to_pipeline, pipeline))
    history = IncidentHistory(store)
    recent = RecentRows(pipeline.domains_at)
    leases = Leases(settings.leases, problems, store.note("leases", dict[str, Lease], {}))
    keeper = DeviceKeeper(settings.name, folder, pipeline, leases, store)
    activity = Activity(settings.sources_are_live)

    checkpoint_path = folder / "windows.zip"
    saved = checkpoint.load(checkpoint_path, problems)
    pipeline.restore(saved)
    pipeline.restore_incidents(history.open_incidents())
    recent.restore(saved)

    input_spec = pipeline.main.input_spec(settings.expected)
    connections = Connections(settings, input_spec, saved, pipeline.model_version, problems)
    spool = Spool(store, connections.destinations(), int(settings.spool_mb * 2**20), problems, connections.inbox.wake)
    journal = Journal(store, spool, problems)
    health = HealthMonitor(settings, connections, store, problems)
    to_broker = partial(spool.add, BROKER)
    broker = connections.broker
    reporter = DeviceReporter(
        settings,
        pipeline,
        partial(to_broker, expendable=True),
        connections.sender,
        lambda: bool(broker and broker.connected),
    )
    learner = Learner(
        settings=settings,
        pipeline=pipeline,
        updates=updates,
        corrections=Corrections(pipeline, history, recent, store),
        recent=recent,
        replays=ReplayGuard(store),
        change_device=keeper.change_device,
        send=to_broker,
        sender=connections.sender,
    )
    status = StatusReporter(settings, pipeline, learner, activity, spool, journal, group_settings, connections.broker)
    return Loop(
        connections=connections,
        pipeline=pipeline,
        history=history,
        announcer=Announcer(settings, pipeline, history, leases, connections, spool, journal, activity),
        learner=learner,
        housekeeping=Housekeeping(pipeline, learner, keeper, LockKeeper(folder, pipeline), reporter, activity, health),
        store=store,
        spool=spool,
        journal=journal,
        group_settings=group_settings,
        health=health,
        checkpointer=Checkpointer(
            checkpoint_path, pipeline, recent, history, connections, store, keeper, settings.input_is_logged
        ),
        activity=activity,
        status=status,
        metrics=Metrics(settings.metrics, status.status),
    )
