"""Keeps the locks that responders fetch in step with the devices, and hands what they drop to the pipeline."""

from itertools import groupby
from pathlib import Path

import numpy as np

from edgeids_agent.detectors.drops import Drops
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.devices.device import Device
from edgeids_agent.devices.site import Site
from edgeids_agent.incidents.incident import Event
from edgeids_agent.locks.habits import current_addresses, resolved_permits
from edgeids_agent.locks.link import REPORT_SECONDS, Lock, LockServer
from edgeids_streams.records import addresses
from edgeids_streams.runtime.timers import Every

_SUBJECT = "the locks"


class LockKeeper:
    def __init__(self, folder: Path, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._context = pipeline.context
        self._locks: dict[Device, tuple[int, Lock]] = {}  # Each with a hash of what it was made from.
        self._batches = pipeline.batches
        self._checks = Every(3 * REPORT_SECONDS)
        self._earlier_faults: set[str] = set()
        self._server: LockServer | None = None
        try:
            self._server = LockServer(folder)
        except OSError as error:
            self._context.problems.report("disk_errors", f"no device can be locked: {error}")
            return
        self._publish(self._server)
        self._server.start()

    def follow_names(self) -> None:
        """Runs after every step, since a device connects as soon as it has its answer."""
        if self._server and self._locks and self._batches != self._pipeline.batches:
            self._publish(self._server)

    def run(self) -> list[Event]:
        if self._server is None:
            return []
        self._server.renew()
        self._publish(self._server)
        if self._checks.due():
            self._check(self._server)
        drops = [self._server.drops.popleft() for _ in range(len(self._server.drops))]
        events = []
        for gateway, group in groupby(drops, lambda drop: drop.gateway):
            if site := self._context.devices.sites.get(gateway):
                events += self._pipeline.process(Drops(site.now, list(group)), gateway).events
        return events

    def _publish(self, server: LockServer) -> None:
        self._batches = self._pipeline.batches
        locks = {}
        for gateway, site in self._context.devices.sites.items():
            if rows := np.flatnonzero(site.directory.table.is_locked).tolist():
                moved = current_addresses(site)
                for device in filter(None, map(site.directory.by_row.get, rows)):
                    locks[device] = self._lock(gateway, site, device, moved)
        self._locks = locks
        server.publish([lock for _, lock in locks.values()])

    def _lock(self, gateway: str, site: Site, device: Device, moved: dict[str, list[str]]) -> tuple[int, Lock]:
        table = site.profiles.table
        habits = [(service, table.standing[row], table.is_accepted[row]) for service, row in device.services.items()]
        peers = [tuple(moved.get(service.destination, ())) for service in device.services]
        names = [*device.looked_up.items(), *device.server_names.items(), site.profiles.names_have_lapsed]
        basis = hash((device.identity, device.addresses, device.declared, *habits, *peers, *names))
        if device in self._locks and self._locks[device][0] == basis:
            return self._locks[device]
        lock = Lock(
            gateway=gateway,
            device=device.identity,
            addresses=tuple(map(addresses.unpack, device.addresses)),
            permits=tuple(resolved_permits(site, device, self._context.local, moved)),
        )
        if device in self._locks and set(lock.permits) != set(self._locks[device][1].permits):
            site.directory.urgent.add(device.row)  # After a crash, it must still reach the addresses that it knows.
        return basis, lock

    def _check(self, server: LockServer) -> None:
        """A lock that is not in force at two checks in a row raises a health alert."""
        faults = {key: fault for key, fault in server.faults().items() if fault}
        lasting = sorted(faults.keys() & self._earlier_faults)
        self._earlier_faults = set(faults)
        if lasting:
            self._context.problems.begin(_SUBJECT, f"the lock on {lasting[0]} is not in force: {faults[lasting[0]]}")
        else:
            self._context.problems.end(_SUBJECT)
