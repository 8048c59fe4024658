"""Which addresses are local, and which are this machine's own."""

import contextlib
import ipaddress
import socket
from collections.abc import Sequence
from pathlib import Path

import ifaddr

from edgeids_streams.records.addresses import Networks

PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")


def interface_addresses() -> list[tuple[str, str]]:
    """Each interface's name with each of its addresses, as ADDRESS/PREFIX."""
    return [
        (adapter.name, f"{ip.ip if isinstance(ip.ip, str) else ip.ip[0]}/{ip.network_prefix}")
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
    ]


def own_addresses() -> list[str]:
    return [cidr.partition("/")[0] for _, cidr in interface_addresses()]


def default_routes() -> list[tuple[str, str]]:
    """The interface and the next hop of each default route, as Linux lists them."""
    routes = [
        (fields[0], str(ipaddress.ip_address(bytes.fromhex(fields[2])[::-1])))
        for fields in _table("route")
        if fields[1] == fields[7] == "00000000"
    ]
    return routes + [
        (fields[9], str(ipaddress.ip_address(bytes.fromhex(fields[4]))))
        for fields in _table("ipv6_route")
        if fields[1] == "00" and fields[9] != "lo"
    ]


def _table(name: str) -> list[list[str]]:
    path = Path("/proc/net", name)
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def local_networks(setting: Sequence[str]) -> Networks:
    """The setting, or else the private ranges and the prefixes on the LAN's interfaces.

    An interface with a default route is the uplink, unless it also has a private address: a sensor with one
    interface sits on the LAN.
    """
    if setting:
        return Networks(setting)
    own, uplinks = interface_addresses(), {name for name, _ in default_routes()}
    private = Networks(PRIVATE[:3])
    inside = {name for name, cidr in own if name not in uplinks or cidr.partition("/")[0] in private}
    return Networks([*PRIVATE, *(cidr for name, cidr in own if name in inside)])


def resolve(host: str) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        return sorted({str(found[4][0]).partition("%")[0] for found in socket.getaddrinfo(host, None)})
    return []
