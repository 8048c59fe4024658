"""A site's devices as people and the trainer get to see them."""

import math
from collections.abc import Iterable

from edgeids_agent.devices.columns import NO_ROW
from edgeids_agent.devices.device import GENERAL_PURPOSE, HOUR, LEARNING, Device, Standing
from edgeids_agent.devices.site import Site
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.protocol.devices import MAX_SERVICES, DeviceSummary, ServiceState, ServiceSummary, Surroundings
from edgeids_streams.records import addresses

SURROUNDING_SECONDS = HOUR
# A device that still learns may yet turn out to be a laptop. It shows only what it keeps using, and only while it
# has reached few domains.
LASTING_SECONDS = 600
FEW_DOMAINS = 8


def devices_with_flows(site: Site) -> list[Device]:
    """The others are only a lease or a claim."""
    return [device for device in site.directory if site.directory.table.first_seen[device.row] < math.inf]


def summarize_site(site: Site) -> list[DeviceSummary]:
    return [summarize(site, device) for device in devices_with_flows(site)]


def summarize(site: Site, device: Device, stays_on_gateway: bool = False) -> DeviceSummary:
    """Only a summary that stays on the gateway has every service."""
    table = site.directory.table
    rows = [row for row in device.services.values() if stays_on_gateway or _may_leave(site, device, row)]
    services = _service_summaries(site, rows)[: None if stays_on_gateway else MAX_SERVICES]
    state = site.status(device)
    has_flows = table.first_seen[device.row] < math.inf
    return DeviceSummary(
        id=device.identity,
        name=device.name,
        hostname=device.hostname,
        mac=device.mac,
        addresses=sorted(map(addresses.unpack, device.addresses), key=lambda address: address != device.address),
        state=state,
        first_seen=float(table.first_seen[device.row]) if has_flows else 0,
        last_seen=float(table.last_seen[device.row]) if has_flows else 0,
        settles_at=float(table.settles_at[device.row]) if state == LEARNING and has_flows else None,
        locked=bool(table.is_locked[device.row]),
        silent=bool(table.is_silent[device.row]),
        services=services,
        services_left_out=len(device.services) - len(services),
        traffic=site.traffic.of(device.row),
    )


def surroundings(site: Site, alert_id: str, flow: ExampleFlow, start: float, about_victim: bool) -> Surroundings | None:
    """What else the device at one end of an incident's flow did around its start. None if neither end is a device."""
    ends = [site.device_at(addresses.pack(address), flow.start) for address in (flow.src, flow.dst)]
    device = next(filter(None, reversed(ends) if about_victim else ends), None)
    if device is None:
        return None
    table = site.profiles.table
    since = start - SURROUNDING_SECONDS
    until = min(start + SURROUNDING_SECONDS, max(site.now, start))
    own_row = site.row_for_flow(flow) if device is ends[0] else NO_ROW
    used = [row for row in device.services.values() if table.last_seen[row] >= since and table.first_seen[row] <= until]
    rows = [row for row in used if row == own_row or _may_leave(site, device, row)]
    services = _service_summaries(site, rows)[:MAX_SERVICES]
    return Surroundings(
        alert_id=alert_id,
        device=device.identity,
        since=since,
        until=until,
        services=services,
        services_left_out=len(used) - len(services),
    )


def _may_leave(site: Site, device: Device, row: int) -> bool:
    """Whether the service is surely no part of somebody's browsing, or else is part of an incident."""
    table = site.profiles.table
    if table.is_local[row] or site.profiles.services[row].inbound or table.standing[row] != Standing.HABIT:
        return True
    state = site.status(device)
    if state == LEARNING:
        is_lasting = table.last_seen[row] - table.first_seen[row] >= min(LASTING_SECONDS, site.limits.learning_hour)
        return bool(is_lasting) and device.variety.bit_count() < FEW_DOMAINS
    return state != GENERAL_PURPOSE


def _service_summaries(site: Site, rows: Iterable[int]) -> list[ServiceSummary]:
    summaries = [_service_summary(site, row) for row in rows]
    return sorted(summaries, key=lambda service: (not service.is_change, -service.flows))


def _service_summary(site: Site, row: int) -> ServiceSummary:
    table = site.profiles.table
    service = site.profiles.services[row]
    flows = int(table.flows[row])
    first_seen = float(table.first_seen[row])
    last_seen = float(table.last_seen[row])
    has_upload = table.large_upload[row] > table.peak_sent_in_an_hour[row]
    peer = site.device_at(addresses.pack(service.destination)) if table.is_local[row] and not service.inbound else None
    return ServiceSummary(
        inbound=service.inbound,
        protocol=service.protocol,
        port=service.port,
        destination=service.destination,
        peer=peer.name or peer.hostname if peer else "",
        state=_state(Standing(table.standing[row]), bool(table.is_accepted[row])),
        large_upload=int(table.large_upload[row]) if has_upload else 0,
        answered=bool(table.first_answered[row] < math.inf),
        first_seen=first_seen,
        last_seen=last_seen,
        period=round((last_seen - first_seen) / (flows - 1), 1) if flows > 1 else 0,
        flows=flows,
        bytes_sent=int(table.bytes_sent[row]),
        bytes_received=int(table.bytes_received[row]),
    )


def _state(standing: Standing, is_accepted: bool) -> ServiceState:
    if standing == Standing.HABIT:
        return "accepted" if is_accepted else "habit"
    return "suspect" if standing == Standing.SUSPECT else "new"
