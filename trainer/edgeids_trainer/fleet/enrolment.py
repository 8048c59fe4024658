"""`edgeids enroll` and `unenroll`: an account on the broker, and the files that its holder needs."""

import json
import secrets
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from edgeids_streams.brokers.interface import BrokerSettings
from edgeids_streams.protocol.topics import ALERTS, BLOCKS, FEEDBACK, FLOWS, LABELS, MODELS, SAMPLES, STATUS
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.storage import PRIVATE, write_atomically
from edgeids_trainer.fleet.correlation import FLEET, TRAINER
from edgeids_trainer.fleet.mosquitto_files import MosquittoFiles
from edgeids_trainer.keys import PUBLIC, signing_key
from edgeids_trainer.store import agents
from edgeids_trainer.store.database import Store

RESPONDER = "responder"
HOME = "/etc/edgeids"
_SOURCE_HINT = """
# Where the flows are. With no source, they come from this gateway's flows topic.
# source = "netflow://127.0.0.1:2055"
"""


@dataclass(frozen=True)
class Enrolment:
    """Its methods return the steps that are left to the operator."""

    broker: BrokerSettings
    state_dir: Path
    mosquitto: MosquittoFiles

    def enroll_gateway(self, name: str, group: str, out: Path, console_url: str | None, replace: bool) -> list[str]:
        if name == FLEET:
            raise UserError(f"{FLEET} is the name under which the trainer raises fleet alerts")
        self._refuse_to_overwrite(name, out, replace)
        settings = {"name": name, "group": group, "trust": f"{HOME}/{PUBLIC}"}
        if console_url:
            settings["console_url"] = console_url
        config = _toml(settings | self._login(name, "broker-password")) + _SOURCE_HINT
        files = {"agent.toml": config.encode(), PUBLIC: self._public_key()}
        password = self._write_files(out, files, "broker-password")
        copying = f"Copy the files in {out} to {HOME} on the gateway."
        if self.broker.is_kafka:
            return [copying, self._kafka_step(name, f"gateway {name} {group} {out}")]
        return [copying, self._mosquitto_step(name, password, _gateway_rights(self.broker, name, group))]

    def enroll_responder(self, group: str, out: Path, replace: bool) -> list[str]:
        """One account for responders that read the whole fleet's alerts."""
        if self.broker.is_kafka:
            raise UserError("on Kafka, `edge_config/kafka.sh centre` makes the responder's account")
        self._refuse_to_overwrite(RESPONDER, out, replace)
        config = _toml({"group": group, "trust": f"{HOME}/{PUBLIC}"} | self._login(RESPONDER, "responder-password"))
        files = {"responder.toml": config.encode(), PUBLIC: self._public_key()}
        password = self._write_files(out, files, "responder-password")
        access = [("read", ALERTS), ("read", LABELS), ("write", BLOCKS)]
        rights = [f"{right} {self.broker.topic(channel, '+')}" for right, channel in access]
        copying = f"Copy the files in {out} to {HOME} on its machine."
        return [copying, self._mosquitto_step(RESPONDER, password, rights)]

    def enroll_subscriber(self, name: str, out: Path, replace: bool) -> list[str]:
        """An account that may read every alert and write nothing."""
        if name in (FLEET, TRAINER, RESPONDER):
            raise UserError(f"{name} is one of edgeids's own names")
        self._refuse_to_overwrite(name, out, replace)
        config = _toml(self._login(name, f"{name}-password"))
        password = self._write_files(out, {f"{name}.toml": config.encode()}, f"{name}-password")
        copying = f"Copy the files in {out} to {HOME} on its machine."
        if self.broker.is_kafka:
            return [copying, self._kafka_step(name, f"subscriber {name} {out}")]
        return [copying, self._mosquitto_step(name, password, [f"read {self.broker.topic(ALERTS, '+')}"])]

    def enroll_trainer(self, out: Path, replace: bool) -> list[str]:
        if self.broker.is_kafka:
            raise UserError("on Kafka, `edge_config/kafka.sh centre` makes the trainer's account")
        self._refuse_to_overwrite(TRAINER, out, replace)
        password = self._write_files(out, {}, "trainer-password")
        copying = f"Copy the files in {out} to {HOME} on the trainer's machine."
        return [copying, self._mosquitto_step(TRAINER, password, _trainer_rights(self.broker))]

    def remove(self, name: str) -> list[str]:
        if name == TRAINER:
            raise UserError("the trainer's own account cannot be removed; --replace gives it a new password")
        steps = []
        if self.broker.is_kafka or self._kafka_record(name).exists():
            self._kafka_record(name).unlink(missing_ok=True)
            steps.append(f"Remove its account and ACLs: edge_config/kafka.sh remove {name}")
        elif self.mosquitto.has_password(name) or self.mosquitto.has_rights(name):
            self.mosquitto.set_password(name, None)
            self.mosquitto.set_rights(name, [])
            steps.append(f"It is out of {self.mosquitto.passwords} and its ACL; have Mosquitto reload them.")
        else:
            raise UserError(f"{self.mosquitto.passwords} has no account {name}; give the broker's --mosquitto-dir")
        if self._trainer_knows(name):
            with closing(Store(self.state_dir)) as store:
                agents.forget(store, name)
            steps.append("The trainer no longer waits for it. Its incidents and labels are kept.")
        return steps

    def _public_key(self) -> bytes:
        self.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        signing_key(self.state_dir)
        return (self.state_dir / PUBLIC).read_bytes()

    def _refuse_to_overwrite(self, name: str, out: Path, replace: bool) -> None:
        if replace:
            return
        if self.broker.is_kafka:
            enrolled = self._kafka_record(name).exists() or self._trainer_knows(name)
        else:
            enrolled = self.mosquitto.has_password(name)
        if enrolled:
            raise UserError(
                f"{name} is already enrolled. A new password would lock it out until it has the new files; "
                "if you mean that, add --replace"
            )
        if out.exists() and any(out.iterdir()):
            raise UserError(f"{out} is not empty; give another --out, or add --replace")

    def _trainer_knows(self, name: str) -> bool:
        if not (self.state_dir / "trainer.db").exists():
            return False
        with closing(Store(self.state_dir)) as store:
            return agents.find(store, name) is not None

    def _login(self, name: str, password_file: str) -> dict[str, str]:
        query = self.broker.parts.query
        settings = {
            "broker": f"{self.broker}?{query}" if query else str(self.broker),
            "broker_username": name,
            "broker_password_file": f"{HOME}/{password_file}",
        }
        if self.broker.ca_file:
            settings["ca_file"] = f"{HOME}/ca.pem"
        if self.broker.is_kafka:
            settings["sasl_mechanism"] = "SCRAM-SHA-512"
        return settings

    def _write_files(self, out: Path, files: dict[str, bytes], password_file: str) -> str:
        """Adds a new password and the broker's authority to the files, and returns the password."""
        password = secrets.token_urlsafe(24)
        files = files | {password_file: password.encode()}
        if self.broker.ca_file:
            files["ca.pem"] = Path(self.broker.ca_file).read_bytes()
        if self.broker.is_kafka:
            files["kafka-account.properties"] = f"SCRAM-SHA-512=password={password}\n".encode()
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, data in files.items():
            write_atomically(out / name, data, PRIVATE)
        return password

    def _mosquitto_step(self, name: str, password: str, rights: list[str]) -> str:
        files = self.mosquitto
        files.set_password(name, password)
        files.set_rights(name, rights)
        return f"Its account is in {files.passwords} and its ACL entry in {files.acl}; have Mosquitto reload them."

    def _kafka_step(self, name: str, arguments: str) -> str:
        self._kafka_record(name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._kafka_record(name).touch()
        return f"Make its account and ACLs: edge_config/kafka.sh {arguments}"

    def _kafka_record(self, name: str) -> Path:
        """Kafka's accounts are in the cluster, so an empty file notes that a name is taken."""
        return self.state_dir / "kafka-accounts" / name


def _toml(settings: dict[str, str]) -> str:
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def _gateway_rights(broker: BrokerSettings, name: str, group: str) -> list[str]:
    access = {"readwrite": (FLOWS, ALERTS), "read": (LABELS,), "write": (SAMPLES, FEEDBACK, STATUS, BLOCKS)}
    rights = [f"{right} {broker.topic(channel, name)}" for right, channels in access.items() for channel in channels]
    # The levels below the model's topic hold the parts of one that is over the broker's size limit.
    return [*rights, f"read {broker.topic(MODELS, group)}/#"]


def _trainer_rights(broker: BrokerSettings) -> list[str]:
    return [
        *(f"read {broker.topic(channel, '+')}" for channel in (ALERTS, SAMPLES, FEEDBACK, STATUS, BLOCKS)),
        f"write {broker.topic(LABELS, '+')}",
        f"write {broker.topic(MODELS, '+')}/#",
        *(f"write {broker.topic(ALERTS, name)}" for name in (TRAINER, FLEET)),
    ]
