"""What an operator can ask of a device: accept its changes, have it learn again, name it, or lock it."""

import contextlib
import math
import re
from itertools import compress

import msgspec

from edgeids_agent.devices.declared import declare
from edgeids_agent.devices.device import (
    ANY_ADDRESS,
    LOCAL_CLIENTS,
    OUTSIDE_CLIENTS,
    SETTLED,
    Device,
    Reported,
    Service,
    Standing,
)
from edgeids_agent.devices.site import Devices, Site
from edgeids_streams.protocol.devices import ANY_HIGH_PORT, DeviceRequest
from edgeids_streams.records import addresses
from edgeids_streams.records.domains import registered_domain
from edgeids_streams.records.ports import FIRST_HIGH_PORT
from edgeids_streams.runtime.errors import UserError

_NAME = re.compile(r"[^\W\d][\w.-]{0,62}")
_RESERVED_NAMES = ("local", "outside", "only", "deny")  # Words of the rules.


class Answer(msgspec.Struct):
    text: str = ""
    failed: bool = False


def find(devices: Devices, text: str, gateway: str | None = None) -> tuple[str, Device]:
    """The gateway and the device for an address, a MAC or a name."""
    found = [
        (name, device)
        for name, site in devices.sites.items()
        if gateway in (None, name)
        for device in _matching(site, text.strip())
    ]
    if not found:
        raise UserError(f"no device has the address, MAC or name {text!r}; `edgeids devices list` shows them")
    if len({name for name, _ in found}) > 1:
        raise UserError(f"{text!r} is behind several gateways; give --gateway: {', '.join(dict(found))}")
    if len(found) > 1:
        choices = ", ".join(device.identity for _, device in found[:10])
        raise UserError(f"{len(found)} devices call themselves {text!r}; give one of {choices}")
    return found[0]


def _matching(site: Site, text: str) -> list[Device]:
    with contextlib.suppress(ValueError):
        device = site.device_at(addresses.pack(text))
        return [device] if device else []
    return site.directory.called(text) if text else []


def carry_out(site: Site, device: Device, request: DeviceRequest) -> str:
    """Raises UserError if it cannot be done."""
    site.directory.urgent.add(device.row)
    if request.action == "name":
        return _name(site, device, request.name)
    if request.action == "relearn":
        return _relearn(site, device)
    if request.action == "declare":
        return declare(site, device, request.permits)
    if request.action in ("lock", "unlock"):
        return _set_lock(site, device, request.action == "lock")
    changes = [service for service in changes_of(site, device) if _is_chosen(site, device, service, request)]
    if not changes and (request.to or request.port is not None):
        raise UserError(f"{device.label} has no such change; `edgeids devices show` lists its services")
    for service in changes:
        accept(site, device, service)
    return (
        f"Accepted for {device.label}: {'; '.join(map(str, changes))}."
        if changes
        else f"{device.label} has no change to accept."
    )


def changes_of(site: Site, device: Device) -> list[Service]:
    return list(compress(device.services, site.profiles.table.is_change(list(device.services.values()))))


def _is_chosen(site: Site, device: Device, service: Service, request: DeviceRequest) -> bool:
    is_high_port = service.port == ANY_HIGH_PORT and (request.port or 0) >= FIRST_HIGH_PORT
    if request.port not in (None, service.port) and not is_high_port:
        return False
    return not request.to or service.destination in _destinations_for(site, device, request.to.strip())


def _destinations_for(site: Site, device: Device, text: str) -> set[str]:
    """All that the device's profile may call a domain, an address or another device."""
    found = {addresses.unpack(address) for peer in _matching(site, text) for address in peer.addresses}
    try:
        address = addresses.pack(text)
    except ValueError:
        return found | {text, registered_domain(text.lower().rstrip("."))}
    name = device.name_for(address)
    clients = LOCAL_CLIENTS if address in site.directory.by_address else OUTSIDE_CLIENTS
    return found | {addresses.unpack(address), registered_domain(name) if name else ANY_ADDRESS, clients}


def accept(site: Site, device: Device, service: Service) -> None:
    table = site.profiles.table
    row = device.services[service]
    table.standing[row] = Standing.HABIT
    table.is_accepted[row] = True
    table.reported[row] = Reported.NOT_YET
    table.peak_sent_in_an_hour[row] = max(table.peak_sent_in_an_hour[row], table.large_upload[row])


def check_lockable(site: Site, device: Device) -> None:
    if not device.declared and site.status(device) != SETTLED:
        raise UserError(
            f"{device.label} is {site.status(device)}, so its habits are not all known; "
            "lock it once it has settled, or after `edgeids devices mud DEVICE --load FILE`"
        )


def _set_lock(site: Site, device: Device, is_locked: bool) -> str:
    if is_locked:
        check_lockable(site, device)
    site.directory.table.is_locked[device.row] = is_locked
    return f"{device.label} is {'locked' if is_locked else 'unlocked'}."


def _relearn(site: Site, device: Device) -> str:
    if site.directory.table.is_locked[device.row]:
        raise UserError(f"{device.label} is locked, and would be cut off with no habits; unlock it first")
    device.declared = ()
    for service in list(device.services):
        site.profiles.remove(device, service)
    device.latest_additions = device.missing_domains = ()
    device.variety = 0
    table = site.directory.table
    if table.first_seen[device.row] < math.inf:
        table.first_seen[device.row] = table.last_seen[device.row] = site.now
        table.settles_at[device.row] = site.now + site.limits.learn_seconds
    table.general_purpose[device.row] = table.is_newcomer[device.row] = False
    table.may_be_computer[device.row] = table.is_desktop[device.row] = False
    table.longest_gap[device.row] = 0
    return f"{device.label} has forgotten its habits, and is learning again."


def _name(site: Site, device: Device, name: str) -> str:
    if name and (not _NAME.fullmatch(name) or name.lower() in _RESERVED_NAMES):
        raise UserError(
            f"{name!r} cannot be a name in rules: begin with a letter, go on with letters, digits, '.', '-' or '_', "
            f"and avoid {', '.join(_RESERVED_NAMES)}"
        )
    for other in site.directory:
        if name and other is not device and other.name.lower() == name.lower():
            raise UserError(f"{other.identity} already has the name {other.name}")
    device.name = name
    return f"{device.identity} is now called {name}." if name else f"{device.identity} has no name now."
