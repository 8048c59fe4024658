"""The devices in a state directory, for a process other than the agent, whether or not the agent is running."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from edgeids_agent.devices import requests
from edgeids_agent.devices.device import DAY
from edgeids_agent.devices.requests import Answer
from edgeids_agent.devices.site import Devices
from edgeids_agent.devices.store import FILE, DeviceStore
from edgeids_streams.protocol.devices import MAX_KNOWN, DeviceRequest
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems

ANSWER_SECONDS = 30
POLL_SECONDS = 0.05


def load_devices(folder: Path) -> Devices:
    """A running agent is asked to save them first."""
    with _opened(folder) as store:
        _ask_agent(store, None)
        return _load(store)


def change_device(folder: Path, request: DeviceRequest) -> str:
    """Says what was done, or raises UserError."""
    with _opened(folder) as store:
        answer = _ask_agent(store, request)
        if answer is None:
            devices = _load(store)
            gateway, device = requests.find(devices, request.device, request.gateway)
            answer = Answer(requests.carry_out(devices.site(gateway), device, request))
            store.save(devices, everything=False)
    if answer.failed:
        raise UserError(answer.text)
    return answer.text


@contextmanager
def _opened(folder: Path) -> Iterator[DeviceStore]:
    path = folder / FILE
    if not path.exists():
        raise UserError(f"no agent has kept devices in {folder}; give its --state-dir or its --config")
    try:
        with closing(DeviceStore(folder)) as store:
            yield store
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise UserError(f"cannot use {path}: {error}") from None


def _ask_agent(store: DeviceStore, request: DeviceRequest | None) -> Answer | None:
    """None if no agent is running. This process then holds the lock."""
    if store.lock(wait=False):
        return None
    request_id = store.add_request(msgspec.json.encode(request))
    deadline = time.monotonic() + ANSWER_SECONDS
    try:
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            has_lock = store.lock(wait=False)
            if answer := store.answer_to(request_id):
                return msgspec.json.decode(answer, type=Answer)
            if has_lock:
                return None
    finally:
        store.remove_request(request_id)
    raise UserError(f"the agent did not answer within {ANSWER_SECONDS} s; see its log")


def _load(store: DeviceStore) -> Devices:
    problems = Problems()
    learn_seconds = next((site.learn_seconds for site in store.site_records().values()), DAY)
    devices = Devices(learn_seconds, MAX_KNOWN, problems)
    store.load(devices, problems)
    return devices
