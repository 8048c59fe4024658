"""The trainer's settings, and what it does to its state folder before it connects."""

import socket
from dataclasses import dataclass
from pathlib import Path

import msgspec

from edgeids_streams.brokers.interface import BrokerSettings
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sinks.outputs import OutputSettings
from edgeids_trainer.fleet.correlation import Correlation
from edgeids_trainer.keys import signing_key
from edgeids_trainer.store import imports, undo, versions
from edgeids_trainer.store.database import Store


@dataclass(frozen=True)
class TrainerSettings:
    broker: BrokerSettings
    state_dir: Path
    group: str
    model: str
    retrain_after: int
    retrain_hours: float
    trial_seconds: float
    replayed_labels: bool
    sample_rows: int
    sample_days: float
    incident_rows: int
    incident_days: float
    max_message: int
    silence: float
    correlation: Correlation
    console: str
    outputs: OutputSettings

    @property
    def outputs_with_links(self) -> OutputSettings:
        """With no --console-url, notifications link to the address that the console listens on."""
        if self.outputs.console_url or self.console == "off":
            return self.outputs
        host, _, port = self.console.rpartition(":")
        if host in ("", "0.0.0.0", "[::]"):
            host = socket.gethostname()
        return msgspec.structs.replace(self.outputs, console_url=f"http://{host}:{port}")


def open_store(settings: TrainerSettings) -> Store:
    store = Store(settings.state_dir, create=True)
    signing_key(settings.state_dir)
    if store.note("group", settings.group) != settings.group:
        raise UserError(f"{settings.state_dir} belongs to the group {store.group}; give each its own --state-dir")
    with store:
        # The commands that run beside the service read these.
        store.set_note("group", settings.group)
        store.set_note("max_message", settings.max_message)
        store.set_note("trial_seconds", settings.trial_seconds)
        # Agents have the built-in model already. Any other is published, once.
        if settings.model == "builtin":
            if not versions.current_version(store):
                imports.start_from(store, settings.model)
        elif store.note("model") != settings.model:
            imports.publish(store, settings.model)
        store.set_note("model", settings.model)
        # A store of format 1 may hold a revocation that never reached its model.
        undo.remove_withdrawn_labels(store, "it held a label that was withdrawn")
    return store
