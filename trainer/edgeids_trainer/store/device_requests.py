"""What operators have asked of devices, and what their agents answered."""

import time
from dataclasses import dataclass

import msgspec

from edgeids_streams.protocol.commands import ChangeDevice
from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.protocol.messages import Feedback
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import agents, commands, connection, review
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.devices import Device

WAITING = "waiting"
DONE = "done"
REFUSED = "refused"

MAX_KEPT = 10_000
KEPT_DAYS = 90
MAX_LISTED = 5


@dataclass(frozen=True)
class Progress:
    id: str
    issued: float
    request: DeviceRequest
    state: str
    note: str | None  # Why it waits, or was refused.


def send(store: Store, device: Device, request: DeviceRequest, alert_id: str | None = None) -> str:
    """Gives the request's id. The alert is acknowledged once the agent has done it."""
    agent = agents.find(store, device.agent)
    if agent and not agent.status.takes_commands:
        raise UserError(f"{device.agent} trusts no key, so it takes no commands; start it with --trust")
    request = msgspec.structs.replace(request, gateway=device.site, device=device.summary.id)
    with store:
        for latest in listing(store, device)[:1]:
            if latest.state == WAITING and latest.request == request:
                return latest.id
        request_id = commands.send(store, device.agent, ChangeDevice(request=request))
        store.insert(
            "device_requests",
            id=request_id,
            agent=device.agent,
            gateway=device.gateway,
            device=request.device,
            alert_id=alert_id,
            received=time.time(),
            request=msgspec.json.encode(request),
            state=WAITING,
        )
    return request_id


def record_answer(store: Store, agent: str, feedback: Feedback) -> None:
    alert_id = store.value(
        "UPDATE device_requests SET state = ?, refusal = ? WHERE id = ? AND agent = ? AND state = ? RETURNING alert_id",
        REFUSED if feedback.refusal else DONE,
        feedback.refusal,
        feedback.label_id,
        agent,
        WAITING,
    )
    if not feedback.refusal and store.value("SELECT 1 FROM incidents WHERE id = ?", alert_id):
        review.acknowledge(store, alert_id)


def listing(store: Store, device: Device) -> list[Progress]:
    """The latest few, newest first."""
    why_waiting = agents.why_unanswered(agents.find(store, device.agent), device.agent, connection.current(store))
    rows = store.rows(
        "SELECT * FROM device_requests WHERE gateway = ? AND device = ? ORDER BY rowid DESC LIMIT ?",
        device.gateway,
        device.summary.id,
        MAX_LISTED,
    )
    return [
        Progress(
            id=row["id"],
            issued=row["received"],
            request=msgspec.json.decode(row["request"], type=DeviceRequest),
            state=row["state"],
            note=why_waiting if row["state"] == WAITING else row["refusal"],
        )
        for row in rows
    ]


def prune(store: Store) -> None:
    store.prune("device_requests", MAX_KEPT, KEPT_DAYS)
