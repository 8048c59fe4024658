"""What `edgeids devices mud`, `lock` and `unlock` print and do."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from edgeids_agent.devices import requests
from edgeids_agent.devices.declared import is_within
from edgeids_agent.devices.descriptions import duration_text
from edgeids_agent.devices.device import Device
from edgeids_agent.devices.site import Devices, Site
from edgeids_agent.devices.stored import change_device, load_devices
from edgeids_agent.locks import link
from edgeids_agent.locks.habits import ALWAYS, permits_of
from edgeids_agent.locks.mud_reader import read_mud
from edgeids_agent.locks.mud_writer import mud_file
from edgeids_agent.options import print_lines, printable
from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.runtime.errors import UserError

WAIT_SECONDS = 10  # For a responder to say that a lock is in force.


def write_mud(devices: Devices, wanted: str, gateway: str | None, url: str | None) -> None:
    gateway, device = requests.find(devices, wanted, gateway)
    site = devices.site(gateway)
    if site.status(device) != "settled":
        click.echo(printable(f"warning: {device.label} is {site.status(device)}, so it may need more"), err=True)
    click.echo(json.dumps(mud_file(device, permits_of(site, device), url, time.time()), indent=2))


def load_mud(path: str, folder: Path, wanted: str | None, gateway: str | None) -> None:
    """With no device, it only says what the file permits."""
    declared = read_mud(path)
    print_lines(["It permits:", *(f"  {permit}" for permit in declared.permits), *sorted(declared.remarks)])
    if wanted:
        request = DeviceRequest(action="declare", device=wanted, gateway=gateway, permits=tuple(declared.permits))
        print_lines([change_device(folder, request)])


def lock(folder: Path, wanted: str, gateway: str | None, dry_run: bool, yes: bool) -> None:
    devices = load_devices(folder)
    gateway, device = requests.find(devices, wanted, gateway)
    site = devices.site(gateway)
    requests.check_lockable(site, device)
    print_lines(_preview(site, device))
    if dry_run:
        return
    if sys.stdin.isatty() and not yes:
        click.confirm("Lock it?", abort=True)
    done = change_device(folder, DeviceRequest(action="lock", device=wanted, gateway=gateway))
    if fault := _await_responder(folder, link.lock_key(gateway, device.identity)):
        raise UserError(f"the lock on {device.label} is stored, but NOT IN FORCE: {fault}")
    print_lines([f"{done} The lock is in force."])


def _preview(site: Site, device: Device) -> Iterator[str]:
    yield f"Locked, {device.label} keeps DHCP, DNS, time, and:"
    permits = permits_of(site, device)
    yield from (f"  {permit}" for permit in permits)
    table = site.profiles.table
    dropped = {
        service: row
        for service, row in device.services.items()
        if not is_within(site, device, service, [*permits, *ALWAYS])
    }
    period = duration_text(max(site.now - site.directory.table.first_seen[device.row], 0))
    yield f"In the past {period}, the lock would have dropped{':' if dropped else ' nothing.'}"
    for service, row in dropped.items():
        ago = duration_text(max(site.now - table.last_seen[row], 0))
        yield f"  {service}: {table.flows[row]:,.0f} flows, the last {ago} ago"
    if dropped:
        yield "`edgeids devices accept` makes any of them a habit."


def _await_responder(folder: Path, key: str) -> str:
    """Why the lock is not in force, or nothing once it is."""
    deadline = time.monotonic() + WAIT_SECONDS
    while answer := link.ask(folder, link.Report()):
        fault = answer.faults.get(key, link.NO_RESPONDER)
        if not fault or time.monotonic() > deadline:
            return fault
        time.sleep(0.1)
    return "the agent is not running"
