"""Keeps a running agent's devices: saves them, follows leases and neighbours, and answers `edgeids devices`."""

import contextlib
import math
import sqlite3
import time
from pathlib import Path

import msgspec

from edgeids_agent.detectors.device_kinds import DEVIATION, NEW_DEVICE
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.devices import requests
from edgeids_agent.devices.columns import NO_ROW
from edgeids_agent.devices.device import Device
from edgeids_agent.devices.leases import Lease, Leases
from edgeids_agent.devices.neighbours import read_neighbours
from edgeids_agent.devices.requests import Answer
from edgeids_agent.devices.store import FILE, DeviceStore, is_damage
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.state.database import Store
from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.records import addresses
from edgeids_streams.records.names import AddressClaim, Names
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log
from edgeids_streams.runtime.timers import Every

URGENT_SAVE_SECONDS = 60
FULL_SAVE_HOURS = 2
NEIGHBOUR_SECONDS = 5


class DeviceKeeper:
    def __init__(self, gateway: str, folder: Path, pipeline: Pipeline, leases: Leases, notes: Store) -> None:
        self._gateway = gateway
        self._folder = folder
        self._pipeline = pipeline
        self._devices = pipeline.context.devices
        self._problems = pipeline.context.problems
        self._leases = leases
        self._notes = notes
        self.requests_done = 0
        self._claimed_leases: dict[str, Lease] = {}
        self._claimed_neighbours: dict[bytes, str] = {}
        self._urgent_saves = Every(URGENT_SAVE_SECONDS)
        full_save_seconds = max(FULL_SAVE_HOURS * self._devices.limits.learning_hour, URGENT_SAVE_SECONDS)
        self._full_saves = Every(full_save_seconds, first=URGENT_SAVE_SECONDS)
        self._neighbour_reads = Every(NEIGHBOUR_SECONDS)
        self._store = self._open()
        for site in self._devices.sites.values():
            if site.naming.latest_lookup > -math.inf:
                site.profiles.names_resumed_at = time.time()

    def _open(self) -> DeviceStore | None:
        """A bad disk never stops the agent."""
        path = self._folder / FILE
        store = None
        try:
            store = DeviceStore(self._folder)
            store.lock(wait=True)
            if not self._devices.limits.devices:
                store.load(self._devices, self._problems)
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            if store:
                store.close()
            if not is_damage(error):
                self._problems.report("disk_errors", f"cannot open {path}: {error}; profiles are kept in memory")
                return None
            aside = path.replace(path.with_suffix(".damaged"))
            self._problems.report("damaged_files", f"{path} was damaged; it is kept as {aside.name}")
            for site in self._devices.sites.values():
                site.directory.urgent.update(site.directory.by_row)
            return self._open()
        return store

    def run(self) -> list[Event]:
        events = self._follow_leases()
        if self._neighbour_reads.due():
            self._follow_neighbours()
        try:
            events += self._answer_requests()
        except sqlite3.Error as error:
            self._report_unsaved(error)
        if self._urgent_saves.due():
            self._save(everything=False)
        return events

    def save_counts_if_due(self) -> None:
        if self._full_saves.due():
            self._save(everything=True)

    def close(self) -> None:
        self._save(everything=True)
        if self._store:
            self._store.close()

    def _save(self, everything: bool) -> None:
        try:
            if self._store:
                self._store.save(self._devices, everything)
        except sqlite3.Error as error:
            self._report_unsaved(error)

    def _report_unsaved(self, error: Exception) -> None:
        self._problems.report("disk_errors", f"cannot write {self._folder / FILE}: {error}; profiles wait in memory")

    def _follow_leases(self) -> list[Event]:
        moved = self._leases.refresh()
        if moved is not None:
            self._notes.set_note("leases", self._leases.known)
        events = [event for address in moved or () for event in self._pipeline.reassign(self._gateway, address)]
        if self._leases.known != self._claimed_leases:
            self._claim(
                [
                    AddressClaim(time=0, address=addresses.pack(address), mac=mac, origin="lease", hostname=hostname)
                    for address, (mac, hostname) in self._leases.known.items() - self._claimed_leases.items()
                ]
            )
            self._claimed_leases = dict(self._leases.known)
        return events

    def _follow_neighbours(self) -> None:
        """A neighbour counts only once it has flows, since this machine may be on other networks too."""
        site = self._devices.sites.get(self._gateway)
        if site is None:
            return
        with contextlib.suppress(OSError):  # A sandbox may forbid netlink, and devices are then known by address.
            current = {address: mac for address, mac in read_neighbours().items() if site.device_at(address)}
            fresh = current.items() - self._claimed_neighbours.items()
            self._claimed_neighbours = current
            self._claim([AddressClaim(time=0, address=address, mac=mac, origin="neighbour") for address, mac in fresh])

    def _claim(self, claims: list[AddressClaim]) -> None:
        """They are given the time of the latest record, since the records' clock need not be this machine's."""
        if claims:
            now = max(self._devices.site(self._gateway).now, 0)
            for claim in claims:
                claim.time = now
            self._pipeline.process(Names(claims=sorted(claims, key=lambda claim: claim.address)), self._gateway)

    def _answer_requests(self) -> list[Event]:
        if self._store is None:
            return []
        events = []
        for request_id, body in self._store.waiting_requests():
            request = msgspec.json.decode(body, type=DeviceRequest | None)  # None asks only for a save.
            answer = Answer()
            try:
                if request:
                    answer.text, ended = self._carry_out(request)
                    events += ended
            except UserError as error:
                answer = Answer(str(error), failed=True)
            self._store.save(self._devices, everything=request is None)
            self._store.answer(request_id, msgspec.json.encode(answer))
        return events

    def change_device(self, request: DeviceRequest) -> list[Event]:
        """For a trainer's command. The change is on the disk before it is answered. Raises UserError."""
        done, events = self._carry_out(request)
        log.info("at the trainer's command: %s", done)
        self._save(everything=False)
        return events

    def _carry_out(self, request: DeviceRequest) -> tuple[str, list[Event]]:
        """Says what was done, or raises UserError."""
        gateway, device = requests.find(self._devices, request.device, request.gateway)
        done = requests.carry_out(self._devices.site(gateway), device, request)
        self.requests_done += 1
        return done, self._end_incidents(gateway, device, request)

    def _end_incidents(self, gateway: str, device: Device, request: DeviceRequest) -> list[Event]:
        if request.action in ("name", "lock", "unlock"):
            return []
        site = self._devices.site(gateway)
        changed_rows = {device.services[service] for service in requests.changes_of(site, device)}

        def is_over(incident: Incident) -> bool:
            flow = incident.flow
            if flow is None or incident.gateway != gateway or addresses.pack(flow.src) not in device.addresses:
                return False
            if incident.class_name not in (DEVIATION.class_name, NEW_DEVICE.class_name):
                return False
            row = site.row_for_flow(flow)
            return not changed_rows or (row != NO_ROW and row not in changed_rows)

        return self._pipeline.allow(is_over)
