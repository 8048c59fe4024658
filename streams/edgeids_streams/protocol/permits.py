"""Permits: the connections that a locked device may have, or that its maker's MUD file declares."""

import ipaddress
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

from edgeids_streams.protocol.alert import protocol_name
from edgeids_streams.protocol.fields import Text
from edgeids_streams.records.domains import registered_domain
from edgeids_streams.records.flows import ICMP, ICMPV6, PORT_PROTOCOLS, TCP, UDP

MAX_PERMITS = 512  # In one MUD file.

# Peers that are neither a name nor a network. No name from the wire has a space.
ANYWHERE = "any host"
LOCAL = "local hosts"

ALL_PORTS = (0, 65535)
ICMP_PROTOCOLS = (ICMP, ICMPV6)

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_Port = Annotated[int, Meta(ge=0, le=65535)]
PortRange = tuple[_Port, _Port]


class Permit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Connections that the device begins or, if `inbound`, that its peer begins. Their replies need no permit."""

    inbound: bool = False
    protocol: Annotated[int, Meta(ge=0, le=255)] | None = None  # None is any.
    ports: PortRange = ALL_PORTS  # The first and the last destination port. For ICMP they are types.
    source_ports: PortRange = ALL_PORTS
    peer: Text = ANYWHERE  # Or LOCAL, a network, a host name, or a registered domain with all the names under it.

    @property
    def network(self) -> Network | None:
        return _as_network(self.peer)

    @property
    def is_by_name(self) -> bool:
        return self.peer not in (ANYWHERE, LOCAL) and self.network is None

    def covers(self, inbound: bool, protocol: int, port: int, address: str, name: str, is_local: bool) -> bool:
        """Whether a conversation with that peer is within it. A profile keeps no source port, and no ICMP type."""
        if inbound != self.inbound or self.protocol not in (None, protocol):
            return False
        if self.ports == ALL_PORTS and self.source_ports != ALL_PORTS:
            return False
        if protocol in PORT_PROTOCOLS and not self.ports[0] <= port <= self.ports[1]:
            return False
        if network := self.network:
            return ipaddress.ip_address(address) in network
        return self.peer == ANYWHERE or (self.peer == LOCAL and is_local) or self.covers_name(name)

    def covers_name(self, name: str) -> bool:
        return bool(name) and self.peer in (name, registered_domain(name))

    def __str__(self) -> str:
        words = ["any protocol" if self.protocol is None else protocol_name(self.protocol)]
        if self.ports != ALL_PORTS:
            words.append(f"{'type' if self.protocol in ICMP_PROTOCOLS else 'port'} {range_text(self.ports)}")
        words.append(f"{'from' if self.inbound else 'to'} {self.peer}")
        if self.source_ports != ALL_PORTS:
            words.append(f"(source port {range_text(self.source_ports)})")
        return " ".join(words)


# RFC 8520 lets any device use these.
NAMES_AND_TIME = (
    Permit(protocol=UDP, ports=(53, 53)),
    Permit(protocol=TCP, ports=(53, 53)),
    Permit(protocol=UDP, ports=(123, 123)),
)


def range_text(ports: PortRange) -> str:
    first, last = ports
    return str(first) if first == last else f"{first}-{last}"


@lru_cache(maxsize=4096)
def _as_network(peer: str) -> Network | None:
    try:
        return ipaddress.ip_network(peer, strict=False)
    except ValueError:
        return None
