"""A maker's MUD file in place of learning: what it permits is a habit, and anything else a change."""

import contextlib
from collections.abc import Sequence

from edgeids_agent.devices.conversations import Conversation
from edgeids_agent.devices.device import Device, Service, Standing
from edgeids_agent.devices.site import Site
from edgeids_streams.protocol.devices import ANY_HIGH_PORT
from edgeids_streams.protocol.permits import NAMES_AND_TIME, Permit
from edgeids_streams.records import addresses
from edgeids_streams.records.domains import registered_domain
from edgeids_streams.records.ports import FIRST_HIGH_PORT

_NO_ADDRESS = bytes(16)


def declare(site: Site, device: Device, permits: tuple[Permit, ...]) -> str:
    device.declared = permits
    devices = site.directory.table
    devices.general_purpose[device.row] = devices.is_newcomer[device.row] = False
    devices.settles_at[device.row] = min(devices.settles_at[device.row], site.now)
    table = site.profiles.table
    changes = 0
    for service, row in device.services.items():
        if table.is_accepted[row] or is_within(site, device, service, (*permits, *NAMES_AND_TIME)):
            table.standing[row] = Standing.HABIT
        elif not _is_to_group(service):
            table.standing[row] = max(table.standing[row], Standing.NEW)
            changes += 1
    return f"{device.label} now goes by that file. Of its {len(device.services)} services, {changes} are outside it."


def is_within(site: Site, device: Device, service: Service, permits: Sequence[Permit]) -> bool:
    """Whether the permits cover the service, at any of the addresses that the device has for its destination."""
    known = device.server_names | device.looked_up
    others = [address for address, name in known.items() if registered_domain(name) == service.destination]
    with contextlib.suppress(ValueError):
        others.append(addresses.pack(service.destination))
    port = FIRST_HIGH_PORT if service.port == ANY_HIGH_PORT else service.port
    is_local = bool(site.profiles.table.is_local[device.services[service]])
    conversations = [
        Conversation(service.inbound, service.protocol, port, other, is_local) for other in others or [_NO_ADDRESS]
    ]
    return any(conversation.is_within(permits, device, service.destination) for conversation in conversations)


def _is_to_group(service: Service) -> bool:
    try:
        return addresses.is_group_address(service.destination)
    except ValueError:
        return False
