"""Turns a device's profile into permits, and their names into the addresses that a firewall needs."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from edgeids_agent.devices.conversations import DISCOVERY_PORTS
from edgeids_agent.devices.device import ANY_ADDRESS, LOCAL_CLIENTS, OUTSIDE_CLIENTS, Device, Service
from edgeids_agent.devices.site import Site
from edgeids_streams.protocol.devices import ANY_HIGH_PORT
from edgeids_streams.protocol.permits import ALL_PORTS, ANYWHERE, LOCAL, NAMES_AND_TIME, Permit
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import ICMP, ICMPV6, PORT_PROTOCOLS, UDP
from edgeids_streams.records.ports import FIRST_HIGH_PORT

IGMP = 2
MAX_ADDRESSES_A_NAME = 64
_GROUPS = ("224.0.0.0/4", "255.255.255.255", "ff00::/8")
_PEERS = {ANY_ADDRESS: ANYWHERE, OUTSIDE_CLIENTS: ANYWHERE, LOCAL_CLIENTS: LOCAL}
_ECHO_REQUESTS = {ICMP: (8, 8), ICMPV6: (128, 128)}

_ADDRESS_UPKEEP = (
    Permit(protocol=UDP, ports=(67, 68), source_ports=(67, 68)),  # DHCP
    Permit(protocol=UDP, ports=(546, 547), peer=LOCAL),  # DHCPv6
    Permit(protocol=ICMPV6, ports=(130, 137), peer=LOCAL),  # Multicast listeners, and neighbour discovery.
    Permit(protocol=ICMPV6, ports=(143, 143), peer=LOCAL),
    Permit(protocol=IGMP, peer=LOCAL),
)
# Without these a device would lose its address, its names or its clock.
ALWAYS = (*NAMES_AND_TIME, *_ADDRESS_UPKEEP, *(replace(permit, inbound=True) for permit in _ADDRESS_UPKEEP))


def permits_of(site: Site, device: Device) -> list[Permit]:
    """Its habits. If it has a MUD file, then that and what the operator has accepted."""
    accepted = site.profiles.table.is_accepted
    habits = site.profiles.habits(device)
    services = [service for service in habits if not device.declared or accepted[device.services[service]]]
    permits = [permit for service in services for permit in _permits_for(service)]
    return list(dict.fromkeys([*device.declared, *permits]))


def _permits_for(service: Service) -> Iterator[Permit]:
    if service.port == ANY_HIGH_PORT:
        ports = (FIRST_HIGH_PORT, ALL_PORTS[1])
    elif service.protocol in PORT_PROTOCOLS:
        ports = (service.port, service.port)
    else:
        ports = _ECHO_REQUESTS.get(service.protocol, ALL_PORTS)
    peer = _PEERS.get(service.destination, service.destination)
    yield Permit(inbound=service.inbound, protocol=service.protocol, ports=ports, peer=peer)
    if service.protocol == UDP and service.port in DISCOVERY_PORTS:
        # An answer to a multicast comes from another address, so a firewall takes it for a new connection.
        for inbound in (False, True):
            yield Permit(inbound=inbound, protocol=UDP, source_ports=ports, peer=LOCAL)


def current_addresses(site: Site) -> dict[str, list[str]]:
    """For each address that a device has left, those that it has now."""
    return {
        addresses.unpack(former): list(map(addresses.unpack, device.addresses))
        for device in site.directory
        for former in device.former_addresses
        if former not in site.directory.by_address
    }


def resolved_permits(site: Site, device: Device, local: Networks, moved: Mapping[str, list[str]]) -> list[Permit]:
    """All that a lock allows, with each peer a network or ANYWHERE. `moved` is from `current_addresses`."""
    resolved = [
        replace(permit, peer=peer)
        for permit in (*ALWAYS, *permits_of(site, device))
        for peer in _peers(site, device, permit, local, moved)
    ]
    return list(dict.fromkeys(resolved))


def _peers(site: Site, device: Device, permit: Permit, local: Networks, moved: Mapping[str, list[str]]) -> list[str]:
    if permit.peer == LOCAL:
        return [*map(str, local.ranges), *_GROUPS]
    if not permit.is_by_name:
        return moved.get(permit.peer, [permit.peer])
    if site.profiles.names_have_lapsed:  # Its cloud's next address would otherwise be shut out.
        return [ANYWHERE]
    return list(map(addresses.unpack, addresses_for(device, permit)))[-MAX_ADDRESSES_A_NAME:]


def addresses_for(device: Device, permit: Permit) -> dict[bytes, str]:
    """The addresses that the device knows by a name within the permit, each with that name. The latest is last."""
    known = device.server_names | device.looked_up
    return {address: name for address, name in known.items() if permit.covers_name(name)}
