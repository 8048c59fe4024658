"""Reads a MUD file (RFC 8520, or its last drafts) into permits."""

import ipaddress
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from edgeids_agent.devices.conversations import DISCOVERY_PORTS
from edgeids_agent.locks.mud_writer import HOST_NAME
from edgeids_streams.protocol.permits import (
    ALL_PORTS,
    ANYWHERE,
    ICMP_PROTOCOLS,
    LOCAL,
    MAX_PERMITS,
    Permit,
    PortRange,
)
from edgeids_streams.readers.compression import read_blocks
from edgeids_streams.records.flows import ICMP, ICMPV6, PORT_PROTOCOLS, TCP, UDP
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import QuietProblems

MAX_BYTES = 1 << 20
_ECHO_REPLIES = ((0, 0), (129, 129))
_ALWAYS_ALLOWED = ("urn:ietf:params:mud:dns", "urn:ietf:params:mud:ntp")

_Port = Annotated[int, Meta(ge=0, le=65535)]
_Byte = Annotated[int, Meta(ge=0, le=255)]


def _member(name: str, default: Any = None) -> Any:
    return msgspec.field(name=name, default=default)


class _Condition(Struct, rename="kebab", forbid_unknown_fields=True):
    """To pass over a condition would allow more than the maker meant, so an unknown one is refused."""


class _Ports(_Condition):
    operator: Literal["eq", "neq", "lte", "gte", "range"] = "eq"
    port: _Port | None = None
    lower_port: _Port | None = None
    upper_port: _Port | None = None


class _Transport(_Condition):
    source_port: _Ports | None = None
    destination_port: _Ports | None = None
    initiated: Literal["from-device", "to-device"] | None = _member("ietf-mud:direction-initiated")


class _Ip(_Condition):
    protocol: _Byte | None = None
    source_name: str | None = _member("ietf-acldns:src-dnsname")
    destination_name: str | None = _member("ietf-acldns:dst-dnsname")
    source_ipv4_network: str | None = None
    source_ipv6_network: str | None = None
    destination_ipv4_network: str | None = None
    destination_ipv6_network: str | None = None


class _Icmp(_Condition):
    type: _Byte | None = None
    code: _Byte | None = None


class _Matches(_Condition):
    ipv4: _Ip | None = None
    ipv6: _Ip | None = None
    tcp: _Transport | None = None
    udp: _Transport | None = None
    icmp: _Icmp | None = None
    eth: dict[str, Any] | None = None
    hosts: dict[str, Any] | None = _member("ietf-mud:mud")


class _Actions(Struct):
    forwarding: Annotated[str, Meta(pattern=r"^([\w-]+:)?(accept|drop|reject)$")]


class _Entry(Struct):
    name: str
    actions: _Actions
    matches: _Matches = msgspec.field(default_factory=_Matches)


class _Entries(Struct):
    ace: list[_Entry] = []


class _AccessList(Struct):
    name: str
    type: str = ""
    aces: _Entries = msgspec.field(default_factory=_Entries)


class _AccessLists(Struct):
    acl: list[_AccessList] = []


_Policy = dict[str, dict[str, list[dict[str, str]]]]


class _Description(Struct, rename="kebab"):
    mud_version: Literal[1]
    from_device_policy: _Policy = {}
    to_device_policy: _Policy = {}


class _File(Struct):
    description: _Description = msgspec.field(name="ietf-mud:mud")
    lists: _AccessLists | None = _member("ietf-access-control-list:acls")
    draft_lists: _AccessLists | None = _member("ietf-access-control-list:access-lists")


@dataclass
class Declaration:
    permits: list[Permit] = field(default_factory=list)
    remarks: set[str] = field(default_factory=set)  # Where the permits say less, or more, than the file.


def read_mud(path: str) -> Declaration:
    try:
        with Path(path).open("rb") as stream:
            content = next(read_blocks(stream, path, QuietProblems(), MAX_BYTES + 1), b"")
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
        return _declaration(msgspec.json.decode(content.decode("utf-8-sig"), type=_File))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"cannot use {path} as a MUD file: {error}") from None


def _declaration(file: _File) -> Declaration:
    lists = {found.name: found for found in (file.lists or file.draft_lists or _AccessLists()).acl}
    declared = Declaration()
    for inbound, policy in ((False, file.description.from_device_policy), (True, file.description.to_device_policy)):
        for name in dict.fromkeys(item.get("name") for item in policy.get("access-lists", {}).get("access-list", ())):
            if name not in lists:
                raise ValueError(f"its policy names the access list {name!r}, which it does not have")
            for entry in _accepting_entries(lists[name]):
                try:
                    declared.permits += _permits(entry.matches, inbound, "ipv6" in lists[name].type, declared.remarks)
                except ValueError as error:
                    raise ValueError(f"entry {entry.name!r}: {error}") from None
    distinct = dict.fromkeys(declared.permits)
    declared.permits = [permit for permit in distinct if not _is_udp_reply(permit, distinct)]
    if not 0 < len(declared.permits) <= MAX_PERMITS:
        raise ValueError(f"it permits {len(declared.permits)} kinds of connection, and must permit 1 to {MAX_PERMITS}")
    return declared


def _accepting_entries(access_list: _AccessList) -> Iterator[_Entry]:
    """Whatever is not accepted is dropped, so entries that drop matter only as exceptions to later ones."""
    exception = None
    for entry in access_list.aces.ace:
        if entry.actions.forwarding.rpartition(":")[2] != "accept":
            exception = entry
        elif exception:
            raise ValueError(f"entry {exception.name!r} drops part of what follows it, which a lock cannot do")
        else:
            yield entry


def _permits(matches: _Matches, inbound: bool, is_ipv6: bool, remarks: set[str]) -> Iterator[Permit]:
    """Nothing for an entry that describes replies, since a permit covers its own."""
    header = matches.ipv4 or matches.ipv6
    if matches.eth and not header:
        remarks.add("Its entries for Ethernet frames are passed over. A lock drops only IP.")
        return
    header = header or _Ip()
    transport = matches.tcp or matches.udp or _Transport()
    protocol = _protocol(matches, header, is_ipv6)
    peer = _peer(matches, header, inbound, remarks)
    if peer is None or _is_reply(protocol, transport, inbound):
        return
    if protocol in ICMP_PROTOCOLS and matches.icmp and matches.icmp.type is not None:
        if (types := (matches.icmp.type, matches.icmp.type)) not in _ECHO_REPLIES:
            yield Permit(inbound=inbound, protocol=protocol, ports=types, peer=peer)
        return
    has_ports = protocol in PORT_PROTOCOLS
    for ports in _ranges(transport.destination_port if has_ports else None):
        for source_ports in _ranges(transport.source_port if has_ports else None):
            yield Permit(inbound=inbound, protocol=protocol, ports=ports, source_ports=source_ports, peer=peer)


def _protocol(matches: _Matches, header: _Ip, is_ipv6: bool) -> int | None:
    implied = {TCP: matches.tcp, UDP: matches.udp, ICMPV6 if is_ipv6 else ICMP: matches.icmp}
    return next((protocol for protocol, given in implied.items() if given), header.protocol)


def _is_reply(protocol: int | None, transport: _Transport, inbound: bool) -> bool:
    if transport.initiated:
        return (transport.initiated == "to-device") != inbound
    return protocol == TCP and transport.source_port is not None and transport.destination_port is None


def _is_udp_reply(permit: Permit, others: Container[Permit]) -> bool:
    """UDP has no `direction-initiated`. Answers to discovery stay, since they come from another address."""
    request = Permit(inbound=not permit.inbound, protocol=UDP, ports=permit.source_ports, peer=permit.peer)
    is_by_source_port = permit.protocol == UDP and permit.ports == ALL_PORTS != permit.source_ports
    return is_by_source_port and request in others and permit.source_ports[0] not in DISCOVERY_PORTS


def _peer(matches: _Matches, header: _Ip, inbound: bool, remarks: set[str]) -> str | None:
    if name := (header.source_name if inbound else header.destination_name):
        network = Permit(peer=name).network
        if not network and not HOST_NAME.fullmatch(name.rstrip(".")):
            raise ValueError(f"{name[:80]!r} is no host name")
        return name.rstrip(".").lower()
    source = header.source_ipv4_network or header.source_ipv6_network
    destination = header.destination_ipv4_network or header.destination_ipv6_network
    if network_text := (source if inbound else destination):
        return str(ipaddress.ip_network(network_text, strict=False))
    if not matches.hosts:
        return LOCAL if matches.eth else ANYWHERE
    if matches.hosts.get("controller") in _ALWAYS_ALLOWED:
        return None
    if classes := sorted(matches.hosts.keys() - {"local-networks"}):
        remarks.add(f"Its {classes[0][:40]!r} is taken to be any local host.")
    return LOCAL


def _ranges(ports: _Ports | None) -> list[PortRange]:
    lowest, highest = ALL_PORTS
    if ports is None:
        return [ALL_PORTS]
    if ports.lower_port is not None and ports.upper_port is not None and ports.lower_port <= ports.upper_port:
        return [(ports.lower_port, ports.upper_port)]
    if ports.port is None or ports.operator == "range":
        raise ValueError("a port is neither one number nor a range from low to high")
    ranges = {
        "eq": [(ports.port, ports.port)],
        "lte": [(lowest, ports.port)],
        "gte": [(ports.port, highest)],
        "neq": [(lowest, ports.port - 1), (ports.port + 1, highest)],
    }
    return [(first, last) for first, last in ranges[ports.operator] if first <= last]
