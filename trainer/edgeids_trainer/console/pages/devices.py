"""The list of devices, one device, and what an operator can ask of it."""

import time
from dataclasses import replace

import flask
import msgspec
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.console import inputs, messages
from edgeids_trainer.store import agents, connection, device_requests, devices
from edgeids_trainer.store.devices import Device

PAGE_SIZE = 50
MAX_INCIDENTS = 50
ANSWER_SECONDS = 2  # An agent that is online answers sooner, so the next page can say what it did.
_POLL_SECONDS = 0.05
_DONE = {"accept": "accepted the change", "relearn": "has the device learning again", "name": "has changed the name"}

blueprint = flask.Blueprint("devices", __name__)


@blueprint.get("/devices")
def index() -> str:
    chosen = inputs.device_filter()
    order = inputs.text("order") or "name"
    counts = devices.counts(g.store, replace(chosen, state=""))
    page = inputs.Page.asked_for(counts.get(chosen.state, 0), PAGE_SIZE)
    return flask.render_template(
        "devices.html",
        chosen=chosen,
        order=order,
        orders=devices.ORDERS,
        counts=counts,
        page=page,
        rows=devices.listing(g.store, chosen, page.size, page.offset, order),
        agents=agents.names(g.store),
    )


@blueprint.get("/devices/<path:gateway>/<device_id>")
def device(gateway: str, device_id: str) -> str:
    found = inputs.named_device(gateway, device_id)
    agent = agents.find(g.store, found.agent)
    return flask.render_template(
        "device.html",
        device=found,
        condition=agent.condition(connection.current(g.store)) if agent else agents.ONLINE,
        incidents=devices.incidents(g.store, found, MAX_INCIDENTS),
        requests=device_requests.listing(g.store, found),
    )


@blueprint.get("/relearn/<path:gateway>/<device_id>")
def confirm_relearning(gateway: str, device_id: str) -> str:
    return flask.render_template("confirm_relearn.html", device=inputs.named_device(gateway, device_id))


@blueprint.post("/devices/<path:gateway>/<device_id>")
def change(gateway: str, device_id: str) -> ResponseReturnValue:
    found = inputs.named_device(gateway, device_id)
    if inputs.text("action") not in _DONE:
        raise UserError(f"the action is one of {', '.join(_DONE)}")
    fields = {name: value for name in ("action", "name", "to", "port") if (value := inputs.text(name))}
    try:
        asked = msgspec.convert(fields | {"device": device_id}, DeviceRequest, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"that cannot be asked of a device: {error}") from None
    progress = _answer(found, device_requests.send(g.store, found, asked, request.form.get("alert")))
    page = inputs.referring_page() if "alert" in request.form else inputs.local_path(request.url)
    if progress.state == device_requests.REFUSED:
        return messages.go_to(page, f"{found.agent} refused: {progress.note}", failed=True)
    if progress.state == device_requests.WAITING:
        return messages.go_to(page, f"The request waits: {progress.note}.")
    return messages.go_to(page, f"{found.agent} {_DONE[asked.action]}.")


def _answer(device: Device, request_id: str) -> device_requests.Progress:
    agent = agents.find(g.store, device.agent)
    is_online = agent and agent.condition(connection.current(g.store)) == agents.ONLINE
    deadline = time.monotonic() + (ANSWER_SECONDS if is_online else 0)
    while True:
        progress = next(asked for asked in device_requests.listing(g.store, device) if asked.id == request_id)
        if progress.state != device_requests.WAITING or time.monotonic() >= deadline:
            return progress
        time.sleep(_POLL_SECONDS)
