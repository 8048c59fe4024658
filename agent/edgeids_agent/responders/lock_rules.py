"""Locks as rules for Open vSwitch, with its extensions for connection tracking and for going back to table 0.

A locked device's packets take a detour from table 0 through two tables of ours. Those that are permitted then start
again in table 0 with a register set, so whichever rules the switch has go on to forward them.
"""

import ipaddress
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from os_ken.lib.packet import ipv4, ipv6, packet
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from edgeids_agent.locks.link import Drop, Lock
from edgeids_streams.protocol.permits import ALL_PORTS, Permit, PortRange
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, ICMPV6, SCTP, TCP, UDP

FROM_DEVICE_TABLE = 250
TO_DEVICE_TABLE = 251
DETOUR_PRIORITY = 64000  # Below the blocks.
REGISTER = "reg7"
ZONE = METER = 0xED6E
REPORTS_A_SECOND = 50
ETHERTYPES = {4: 0x0800, 6: 0x86DD}
TRANSPORTS = {TCP: "tcp", UDP: "udp", SCTP: "sctp"}

_ICMP_TYPE_FIELDS = {(ICMP, 4): "icmpv4_type", (ICMPV6, 6): "icmpv6_type"}
_REPLY, _PERMIT, _REFUSAL, _DEFAULT = 300, 200, 100, 0  # Priorities in our tables.
_CT_RELATED, _CT_REPLY = 0x04, 0x08
_CT_COMMIT = 1
_NO_TABLE = 0xFF
_NOBODY = "02:ed:6e:1d:50:00"


class Rule(NamedTuple):
    table: int
    priority: int
    match: tuple[tuple[str, Any], ...]
    action: str  # detour, next, commit, pass or refuse.


def _rule(table: int, priority: int, action: str, **match: Any) -> Rule:
    return Rule(table, priority, tuple(sorted(match.items())), action)


def rules_for(locks: list[Lock]) -> set[Rule]:
    if not locks:
        return set()
    rules = {_rule(FROM_DEVICE_TABLE, _DEFAULT, "next"), _rule(TO_DEVICE_TABLE, _DEFAULT, "pass")}
    rules |= {_rule(FROM_DEVICE_TABLE, _REPLY, "pass", ct_state=(state, state)) for state in (_CT_REPLY, _CT_RELATED)}
    rules |= {_rule(TO_DEVICE_TABLE, _DEFAULT + 1, "commit", eth_type=ethertype) for ethertype in ETHERTYPES.values()}
    for lock in locks:
        for address in map(ipaddress.ip_address, lock.addresses):
            for inbound, table, action in ((False, FROM_DEVICE_TABLE, "next"), (True, TO_DEVICE_TABLE, "commit")):
                own_field = f"ipv{address.version}_{'dst' if inbound else 'src'}"
                own = {"eth_type": ETHERTYPES[address.version], own_field: str(address)}
                rules.add(_rule(0, DETOUR_PRIORITY, "detour", **own, **{REGISTER: 0}))
                rules.add(_rule(table, _REFUSAL, "refuse", **own))
                for permit in lock.permits:
                    if permit.inbound == inbound:
                        matches = _matches(permit, address.version)
                        rules.update(_rule(table, _PERMIT, action, **own, **match) for match in matches)
    return rules


def _matches(permit: Permit, version: int) -> Iterator[dict[str, Any]]:
    match: dict[str, Any] = {} if permit.protocol is None else {"ip_proto": permit.protocol}
    network = permit.network
    if permit.is_by_name or (network and network.version != version):
        return
    if network and network.prefixlen:
        match[f"ipv{version}_{'src' if permit.inbound else 'dst'}"] = str(network)
    if transport := TRANSPORTS.get(permit.protocol or 0):
        for destination, source in product(masked_ports(permit.ports), masked_ports(permit.source_ports)):
            ports = {f"{transport}_dst": destination, f"{transport}_src": source}
            yield match | {name: masked for name, masked in ports.items() if masked[1]}
    elif permit.ports == ALL_PORTS:
        yield match
    elif type_field := _ICMP_TYPE_FIELDS.get((permit.protocol or 0, version)):
        yield from (match | {type_field: number} for number in range(permit.ports[0], permit.ports[1] + 1))


def masked_ports(ports: PortRange) -> list[tuple[int, int]]:
    """A range as values with masks. It splits as a range of addresses does into networks."""
    networks = ipaddress.summarize_address_range(*map(ipaddress.IPv4Address, ports))
    return [(int(network.network_address), int(network.netmask) & ALL_PORTS[1]) for network in networks]


def instructions(action: str) -> list[Any]:
    if action == "next":
        return [parser.OFPInstructionGotoTable(TO_DEVICE_TABLE)]
    if action == "refuse":
        # Another application may forward what reaches the controller, so the copy is addressed to nobody.
        report = [parser.OFPActionSetField(eth_dst=_NOBODY), parser.OFPActionOutput(ofp.OFPP_CONTROLLER)]
        return [parser.OFPInstructionMeter(METER), parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, report)]
    go_back = [
        parser.NXActionCTClear(),
        parser.OFPActionSetField(**{REGISTER: 1}),
        parser.NXActionResubmitTable(table_id=0),
    ]
    actions = {"detour": [_track(0, FROM_DEVICE_TABLE)], "commit": [_track(_CT_COMMIT, _NO_TABLE), *go_back]}
    return [parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions.get(action, go_back))]


def _track(flags: int, table: int) -> Any:
    return parser.NXActionCT(flags=flags, zone_src="", zone_ofs_nbits=ZONE, recirc_table=table, alg=0, actions=[])


def meter(datapath: Any, command: int) -> Any:
    """Keeps a locked device's flood from reaching the controller."""
    bands = [parser.OFPMeterBandDrop(rate=REPORTS_A_SECOND)] if command == ofp.OFPMC_ADD else []
    return parser.OFPMeterMod(datapath, command, ofp.OFPMF_PKTPS, METER, bands)


def drop_in(frame: bytes) -> Drop | None:
    parsed = packet.Packet(frame)
    header = parsed.get_protocol(ipv4.ipv4) or parsed.get_protocol(ipv6.ipv6)
    if header is None:
        return None
    protocol = header.proto if header.version == 4 else header.nxt
    port = next((layer.dst_port for layer in parsed.protocols if hasattr(layer, "dst_port")), 0)
    return Drop(src=addresses.canonical(header.src), dst=addresses.canonical(header.dst), protocol=protocol, port=port)
