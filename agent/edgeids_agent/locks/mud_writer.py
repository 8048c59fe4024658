"""Writes a device's permits as a MUD file (RFC 8520), with the access lists of RFC 8519."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from edgeids_agent.devices.device import Device
from edgeids_agent.locks.habits import addresses_for
from edgeids_streams.protocol.permits import ALL_PORTS, LOCAL, Permit, PortRange
from edgeids_streams.records.flows import ICMP, ICMPV6, TCP, UDP

CACHE_HOURS = 48
MAX_SYSTEM_INFO = 60
HOST_NAME = re.compile(r"(?=.{1,253}$)(?:\w(?:[\w-]{0,61}[^\W_])?\.)*[^\W_](?:[\w-]{0,61}[^\W_])?", re.ASCII)
_PORT_HEADERS = {TCP: "tcp", UDP: "udp"}
_ICMP_VERSIONS = {ICMP: 4, ICMPV6: 6}


def mud_file(device: Device, permits: list[Permit], url: str | None, now: float) -> dict[str, Any]:
    """Each permit becomes an entry in one direction, and one for its replies in the other."""
    by_host = list(dict.fromkeys(named for permit in permits for named in _by_host_name(device, permit)))
    access_lists = []
    description: dict[str, Any] = {
        "mud-version": 1,
        "mud-url": url or f"https://mud.invalid/{quote(device.label, safe='')}.json",
        "last-update": datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds"),
        "cache-validity": CACHE_HOURS,
        "is-supported": True,
        "systeminfo": "".join(filter(str.isprintable, device.label))[:MAX_SYSTEM_INFO],
    }
    for direction in ("from-device", "to-device"):
        own_lists = [found for version in (4, 6) if (found := _access_list(by_host, direction, version))]
        access_lists += own_lists
        if own_lists:
            names = [{"name": access_list["name"]} for access_list in own_lists]
            description[f"{direction}-policy"] = {"access-lists": {"access-list": names}}
    return {"ietf-mud:mud": description, "ietf-access-control-list:acls": {"acl": access_lists} if access_lists else {}}


def _by_host_name(device: Device, permit: Permit) -> Iterator[Permit]:
    """MUD has no wildcard, so a domain becomes the names under it that the device has used."""
    if not permit.is_by_name:
        yield permit
        return
    for name in sorted(set(addresses_for(device, permit).values())) or [permit.peer]:
        if HOST_NAME.fullmatch(name):
            yield replace(permit, peer=name)


def _access_list(permits: list[Permit], direction: str, version: int) -> dict[str, Any] | None:
    name = f"{direction}-ipv{version}"
    entries = [
        {
            "name": f"{name}-{number}",
            "matches": _matches(permit, direction == "from-device", version),
            "actions": {"forwarding": "accept"},
        }
        for number, permit in enumerate(permit for permit in permits if _applies_to(permit, version))
    ]
    return {"name": name, "type": f"ipv{version}-acl-type", "aces": {"ace": entries}} if entries else None


def _applies_to(permit: Permit, version: int) -> bool:
    if permit.network and permit.network.version != version:
        return False
    return _ICMP_VERSIONS.get(permit.protocol or 0, version) == version


def _matches(permit: Permit, from_device: bool, version: int) -> dict[str, Any]:
    header: dict[str, Any] = {} if permit.protocol is None else {"protocol": permit.protocol}
    matches: dict[str, Any] = {}
    if permit.peer == LOCAL:
        matches["ietf-mud:mud"] = {"local-networks": [None]}
    elif permit.network:
        header[f"{'destination' if from_device else 'source'}-ipv{version}-network"] = str(permit.network)
    elif permit.is_by_name:
        header[f"ietf-acldns:{'dst' if from_device else 'src'}-dnsname"] = permit.peer
    matches[f"ipv{version}"] = header

    is_reply = from_device == permit.inbound
    if permit.protocol in _PORT_HEADERS:
        sides = ("source-port", "destination-port") if is_reply else ("destination-port", "source-port")
        ranges = zip(sides, (permit.ports, permit.source_ports), strict=True)
        transport: dict[str, Any] = {side: _port_match(ports) for side, ports in ranges if ports != ALL_PORTS}
        if permit.protocol == TCP:
            transport["ietf-mud:direction-initiated"] = "to-device" if permit.inbound else "from-device"
        matches[_PORT_HEADERS[permit.protocol]] = transport
    elif permit.protocol in _ICMP_VERSIONS and permit.ports != ALL_PORTS:
        request = permit.ports[0]
        matches["icmp"] = {"type": {8: 0, 128: 129}.get(request, request) if is_reply else request}
    return {key: value for key, value in matches.items() if value}


def _port_match(ports: PortRange) -> dict[str, Any]:
    first, last = ports
    return {"operator": "eq", "port": first} if first == last else {"lower-port": first, "upper-port": last}
