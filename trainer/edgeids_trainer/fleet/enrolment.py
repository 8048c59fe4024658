"""`edgeids enroll`: writes what a new gateway needs, and its entries for the broker."""

import base64
import hashlib
import json
import secrets
from pathlib import Path

from edgeids_streams.brokers.interface import BrokerSettings
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.storage import write_atomically
from edgeids_trainer.keys import PUBLIC, signing_key

RESERVED = ("trainer", "fleet", "responder")
HOME = "/etc/edgeids"
_ROUNDS = 101  # As mosquitto_passwd does; the password is random, so more would add nothing.


def enroll(
    name: str, group: str, broker: BrokerSettings, state_dir: Path, out: Path, passwords: Path, acl: Path
) -> list[str]:
    """Gives the steps that are left to the operator."""
    if name in RESERVED:
        raise UserError(f"{name} is the name of one of the trainer's own accounts")
    if out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty; remove it to enroll {name} again, with a new password")
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    signing_key(state_dir)
    password = secrets.token_urlsafe(24)
    settings = {"name": name, "group": group, "broker": str(broker), "broker_username": name}
    settings |= {"broker_password_file": f"{HOME}/broker-password", "trust": f"{HOME}/{PUBLIC}"}
    files = {"broker-password": password.encode(), PUBLIC: (state_dir / PUBLIC).read_bytes()}
    if broker.ca_file:
        settings["ca_file"], files["ca.pem"] = f"{HOME}/ca.pem", Path(broker.ca_file).read_bytes()
    if broker.is_kafka:
        settings["sasl_mechanism"] = "SCRAM-SHA-512"
        files["kafka-account.properties"] = f"SCRAM-SHA-512=password={password}\n".encode()
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    lines += [
        "",
        "# Where the flows are. With no source, they come from this gateway's flows topic.",
        '# source = "netflow://127.0.0.1:2055"',
        "",
    ]
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file, data in (files | {"agent.toml": "\n".join(lines).encode()}).items():
        write_atomically(out / file, data, 0o600)
    steps = [f"Copy the files in {out} to {HOME} on the gateway."]
    if broker.is_kafka:
        return [*steps, f"Make its account and ACLs: edge_config/kafka.sh gateway {name} {group} {out}"]
    _replace_entry(passwords, f"{name}:", f"{name}:{mosquitto_hash(password)}", "\n")
    _replace_entry(acl, f"user {name}\n", acl_entry(name, group), "\n\n")
    return [*steps, f"Its account is in {passwords} and its ACL entry in {acl}; have Mosquitto reload them."]


def mosquitto_hash(password: str) -> str:
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def acl_entry(name: str, group: str) -> str:
    rights = {"flows": "readwrite", "alerts": "readwrite", "labels": "read"} | dict.fromkeys(
        ("samples", "feedback", "status"), "write"
    )
    topics = [f"topic {right} edgeids/{channel}/{name}" for channel, right in rights.items()]
    return "\n".join([f"user {name}", *topics, f"topic read edgeids/models/{group}"])


def _replace_entry(path: Path, start: str, entry: str, between: str) -> None:
    """Written in place, so that the file keeps the owner and the mode that the broker needs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)
    kept = [one for one in path.read_text().strip().split(between) if one and not one.startswith(start)]
    path.write_text(between.join([*kept, entry]) + "\n")
