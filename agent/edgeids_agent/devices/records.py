"""A site and its devices as they are stored. The field names and the tables' `STORED` columns are the format."""

import math

import msgspec

from edgeids_agent.devices.device import Device, Service
from edgeids_agent.devices.naming import worth_keeping
from edgeids_agent.devices.presence import SiteClock
from edgeids_agent.devices.site import Site
from edgeids_streams.protocol.devices import TrafficHour
from edgeids_streams.protocol.permits import Permit

MAX_STORED_NAMES = 32


class SiteRecord(msgspec.Struct, kw_only=True):
    learn_seconds: float
    clock: SiteClock
    routers: set[str]
    shared_macs: set[str]
    latest_lookup: float


class DeviceRecord(msgspec.Struct, kw_only=True):
    addresses: tuple[bytes, ...]
    former_addresses: tuple[bytes, ...]
    mac: str
    hostname: str
    name: str
    mac_since: float
    mac_confirmed: float
    inferred_address: bytes
    declared: tuple[Permit, ...] = ()
    latest_additions: tuple[float, ...]
    names_since: float
    missing_domains: tuple[tuple[str, float], ...]

    variety: bytes
    looked_up: dict[bytes, str]
    server_names: dict[bytes, str]
    traffic: list[TrafficHour]
    columns: dict[str, bool | float]
    services: list[Service]
    service_columns: dict[str, list[bool | float]]


# A Device has these as they are.
_PLAIN_FIELDS = DeviceRecord.__struct_fields__[: DeviceRecord.__struct_fields__.index("variety")]


def site_record(site: Site) -> SiteRecord:
    return SiteRecord(
        learn_seconds=site.limits.learn_seconds,
        clock=site.presence.clock,
        routers=site.directory.routers,
        shared_macs=site.directory.shared_macs,
        latest_lookup=site.naming.latest_lookup,
    )


def restore_site(site: Site, record: SiteRecord) -> None:
    site.presence.clock = record.clock
    site.directory.routers = record.routers
    site.directory.shared_macs = record.shared_macs
    site.naming.latest_lookup = record.latest_lookup


def device_record(site: Site, device: Device) -> DeviceRecord:
    devices = site.directory.table
    services = site.profiles.table
    rows = list(device.services.values())
    return DeviceRecord(
        **{name: getattr(device, name) for name in _PLAIN_FIELDS},
        variety=device.variety.to_bytes(device.variety.bit_length() // 8 + 1),
        looked_up=worth_keeping(device.looked_up, MAX_STORED_NAMES),
        server_names=worth_keeping(device.server_names, MAX_STORED_NAMES),
        traffic=site.traffic.of(device.row),
        columns={name: getattr(devices, name)[device.row].item() for name in devices.STORED},
        services=list(device.services),
        service_columns={name: getattr(services, name)[rows].tolist() for name in services.STORED},
    )


def restore_device(site: Site, record: DeviceRecord, stored_site: SiteRecord) -> Device | None:
    """None if the site has no room for it."""
    directory = site.directory
    device = directory.add(None)
    if device is None:
        return None
    for name in _PLAIN_FIELDS:
        setattr(device, name, getattr(record, name))
    # Devices are saved at different times, so after a crash two may have one address. The first to load keeps it.
    device.addresses = ()
    for address in record.addresses:
        if address in directory.by_address:
            device.former_addresses += (address,)
        else:
            directory.attach(device, address)
    if device.mac and directory.by_mac.setdefault(device.mac, device) is not device:
        device.mac = ""
    device.variety = int.from_bytes(record.variety)
    device.looked_up = record.looked_up
    device.server_names = record.server_names
    site.traffic.include(device.row, record.traffic)
    site.limits.names.used += len(device.looked_up) + len(device.server_names)

    table = directory.table
    for name, value in record.columns.items():
        getattr(table, name)[device.row] = value
    table.unsaved[device.row] = False
    if site.now < table.settles_at[device.row] < math.inf:
        table.settles_at[device.row] += site.limits.learn_seconds - stored_site.learn_seconds
    rows = [site.profiles.insert(device, service) for service in record.services]
    for name, values in record.service_columns.items():
        getattr(site.profiles.table, name)[rows] = values
    return device
