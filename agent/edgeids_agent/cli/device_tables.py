"""Prints devices and their services: tables on a terminal, and otherwise JSON lines."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from edgeids_agent.devices import requests
from edgeids_agent.devices.descriptions import duration_text, size_text
from edgeids_agent.devices.site import Devices
from edgeids_agent.devices.summaries import devices_with_flows, summarize
from edgeids_agent.options import printable
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import protocol_name
from edgeids_streams.protocol.devices import DeviceSummary, ServiceSummary
from edgeids_streams.records import addresses
from edgeids_streams.records.vendors import vendor_of
from edgeids_streams.runtime.errors import UserError

_TIMES = ("first_seen", "last_seen", "settles_at", "start")


def print_devices(devices: Devices, gateway: str | None) -> None:
    if gateway is not None and gateway not in devices.sites:
        raise UserError(f"there is no gateway {gateway!r}; there are: {', '.join(filter(None, devices.sites))}")
    found = [
        (name, summarize(site, device, stays_on_gateway=True))
        for name, site in sorted(devices.sites.items())
        if gateway in (None, name)
        for device in sorted(devices_with_flows(site), key=lambda device: addresses.pack(device.address))
    ]
    if not sys.stdout.isatty():
        for name, device in found:
            print(json.dumps(_device_json(name, device) | {"services": len(device.services)}))
        return
    headings = ["Address", "Name", "MAC", "Vendor", "State", "Services", "Changes", "Last seen (UTC)"]
    rows = [_device_row(device) for _, device in found]
    if len({name for name, _ in found}) > 1:
        headings = ["Gateway", *headings]
        rows = [[name, *row] for (name, _), row in zip(found, rows, strict=True)]
    _print_table(headings, rows, "No devices.")


def print_device(devices: Devices, wanted: str, gateway: str | None) -> None:
    gateway, found = requests.find(devices, wanted, gateway)
    device = summarize(devices.site(gateway), found, stays_on_gateway=True)
    if not sys.stdout.isatty():
        services = [_json(service) | {"protocol": protocol_name(service.protocol)} for service in device.services]
        traffic = [_json(hour) for hour in device.traffic]
        print(json.dumps(_device_json(gateway, device) | {"services": services, "traffic": traffic}))
        return
    facts = {
        "Name": device.name,
        "Host name": device.hostname,
        "Addresses": ", ".join(device.addresses),
        "MAC": device.mac,
        "Vendor": vendor_of(device.mac),
        "Gateway": gateway,
        "State": _state_text(device),
        "Settles": f"{_time_text(device.settles_at)} UTC, if no more services appear" if device.settles_at else "",
        "Seen": f"{_time_text(device.first_seen)} to {_time_text(device.last_seen)} UTC" if device.last_seen else "",
    }
    for label, value in facts.items():
        if value:
            print(f"{label:<10} {printable(value)}")
    print()
    headings = ["Service", "Destination", "State", "Flows", "Every", "Sent", "Received", "Since (UTC)"]
    _print_table(headings, [_service_row(service) for service in device.services], "No services.")


def _json(record: msgspec.Struct) -> dict[str, Any]:
    """Times are written as they are in alerts."""
    fields = msgspec.structs.asdict(record)
    return fields | {key: eve.timestamp(fields[key]) for key in _TIMES if fields.get(key) is not None}


def _device_json(gateway: str, device: DeviceSummary) -> dict[str, Any]:
    fields = _json(device) | {"vendor": vendor_of(device.mac), "gateway": gateway, "changes": _changes(device)}
    del fields["traffic"], fields["services_left_out"]
    return fields


def _changes(device: DeviceSummary) -> int:
    return sum(service.is_change for service in device.services)


def _state_text(device: DeviceSummary) -> str:
    flags = {"silent": device.silent, "locked": device.locked}
    return ", ".join([device.state, *(word for word, is_set in flags.items() if is_set)])


def _time_text(seconds: float) -> str:
    return eve.timestamp(seconds)[: len("2030-01-31T18:00")].replace("T", " ")


def _device_row(device: DeviceSummary) -> list[str]:
    return [
        device.addresses[0] if device.addresses else "",
        device.name or device.hostname,
        device.mac,
        vendor_of(device.mac),
        _state_text(device),
        str(len(device.services)),
        str(_changes(device) or ""),
        _time_text(device.last_seen),
    ]


def _service_row(service: ServiceSummary) -> list[str]:
    states: list[str] = [service.state]
    if not service.answered:
        states.append("never answered")
    if service.large_upload:
        states.append(f"upload of {size_text(service.large_upload)}")
    return [
        f"{'serves' if service.inbound else 'uses'} {service.port_text}",
        f"{service.peer} ({service.destination})" if service.peer else service.destination,
        ", ".join(states),
        f"{service.flows:,}",
        duration_text(service.period) if service.period else "",
        size_text(service.bytes_sent),
        size_text(service.bytes_received),
        _time_text(service.first_seen),
    ]


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], when_empty: str) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(printable(cell)) for cell in row] for row in rows]
    filled = [place for place in range(len(headings)) if any(row[place] for row in cells)]
    table = Table(*(Column(headings[place], overflow="fold") for place in filled), box=None, pad_edge=False)
    for row in cells:
        table.add_row(*(row[place] for place in filled))
    Console().print(table if cells else when_empty)
