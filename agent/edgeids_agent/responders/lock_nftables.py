"""Locks as an nftables table of their own. It does no I/O."""

import ipaddress
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from edgeids_agent.locks.link import MAX_DROPS, Drop, Lock
from edgeids_streams.protocol.permits import ALL_PORTS, ICMP_PROTOCOLS, Permit, range_text
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP

TABLE = "inet edgeids_locks"
PRIORITY = -9  # After destination NAT, and after the blocks.
_FAMILIES = {4: ("ip", "ipv4_addr"), 6: ("ip6", "ipv6_addr")}
_REMOVAL = [f"table {TABLE}", f"delete table {TABLE}"]
# The directions that each hook checks. What this machine itself sends to a device is not filtered.
_HOOKS = {"input": ("from",), "forward": ("from", "to")}
_OWN_ADDRESS = {"from": "saddr", "to": "daddr"}


def script(locks: list[Lock], seconds: float) -> str:
    """Replaces the table in one transaction. Maps lead to each device's two chains, until their elements expire."""
    if not locks:
        return "\n".join([*_REMOVAL, ""])
    lines = [*_REMOVAL, f"table {TABLE} {{", *_dropping_chain()]
    for number, lock in enumerate(locks):
        for direction in _OWN_ADDRESS:
            rules = _rules([permit for permit in lock.permits if permit.inbound == (direction == "to")])
            lines.append(f"chain {direction}_{number} {{ {' '.join(rules)} goto refuse; }}")
    timeout = f"timeout {max(math.ceil(seconds), 1)}s"
    numbers = {ipaddress.ip_address(address): number for number, lock in enumerate(locks) for address in lock.addresses}
    for version, (_, address_type) in _FAMILIES.items():
        for direction in _OWN_ADDRESS:
            elements = ", ".join(
                f"{address} {timeout} : jump {direction}_{number}"
                for address, number in numbers.items()
                if address.version == version
            )
            content = f"elements = {{ {elements} }};" if elements else ""
            lines.append(f"map {direction}_v{version} {{ type {address_type} : verdict; flags timeout; {content} }}")
    for hook, directions in _HOOKS.items():
        lookups = [
            f"{family} {_OWN_ADDRESS[direction]} vmap @{direction}_v{version};"
            for direction in directions
            for version, (family, _) in _FAMILIES.items()
        ]
        # Only a connection's own direction is judged, packet by packet, so one that is open already is cut too.
        body = " ".join(["ct direction reply accept; ct state related accept;", *lookups])
        lines.append(f"chain {hook} {{ type filter hook {hook} priority {PRIORITY}; policy accept; {body} }}")
    return "\n".join([*lines, "}\n"])


def _dropping_chain() -> Iterator[str]:
    """It notes each connection in a set of bounded size. Packets that belong to none are dropped unnoted."""
    rules = ["ct state invalid drop;"]
    for version, (family, address_type) in _FAMILIES.items():
        types = f"{address_type} . {address_type} . inet_proto"
        key = f"{family} saddr . {family} daddr . meta l4proto"
        for name, relation, port_type, port in (
            ("", "==", " . inet_service", " . th dport"),
            ("portless_", "!=", "", ""),
        ):
            set_name = f"dropped_{name}v{version}"
            yield f"set {set_name} {{ type {types}{port_type}; flags dynamic; size {MAX_DROPS}; }}"
            rules.append(f"meta l4proto {relation} {{ tcp, udp, sctp }} add @{set_name} {{ {key}{port} }} drop;")
    yield f"chain refuse {{ {' '.join(rules)} drop; }}"


def _rules(permits: list[Permit]) -> Iterator[str]:
    networks: dict[tuple[str, str, int], list[Any]] = defaultdict(list)
    for permit in permits:
        if permit.network:
            side = "saddr" if permit.inbound else "daddr"
            networks[_service_match(permit), side, permit.network.version].append(permit.network)
        elif not permit.is_by_name:
            yield f"{_service_match(permit)} return;"
    for (service, side, version), peers in networks.items():
        merged = ", ".join(map(str, ipaddress.collapse_addresses(peers)))
        if not service.startswith("icmp " if version == 6 else "icmpv6 "):
            yield f"{_FAMILIES[version][0]} {side} {{ {merged} }} {service} return;"


def _service_match(permit: Permit) -> str:
    if permit.protocol is None:
        return ""
    if permit.protocol in ICMP_PROTOCOLS and permit.ports != ALL_PORTS:
        return f"{'icmp' if permit.protocol == ICMP else 'icmpv6'} type {range_text(permit.ports)}"
    ranges = {"dport": permit.ports, "sport": permit.source_ports}
    ports = [f"th {side} {range_text(given)}" for side, given in ranges.items() if given != ALL_PORTS]
    return " ".join([f"meta l4proto {permit.protocol}", *ports])


def locked_addresses(listing: list[dict[str, Any]]) -> set[str]:
    """The addresses that are still in the maps, if the chains that use the maps still do."""
    lookups = [item["rule"] for item in listing if "rule" in item and "vmap" in item["rule"]["expr"][-1]]
    if len(lookups) < sum(map(len, _HOOKS.values())) * len(_FAMILIES):
        return set()
    maps = [item["map"] for item in listing if "map" in item and item["map"]["name"].startswith("from_")]
    return {addresses.canonical(key["elem"]["val"]) for found in maps for key, _ in found.get("elem", ())}


def drops(listing: list[dict[str, Any]]) -> list[Drop]:
    keys = [element["concat"] for item in listing for element in item.get("set", {}).get("elem", ())]
    return [
        Drop(src=addresses.canonical(src), dst=addresses.canonical(dst), protocol=int(protocol), port=int(*port))
        for src, dst, protocol, *port in keys
    ]
