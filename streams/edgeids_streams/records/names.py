"""The names batch: what DNS, TLS, HTTP, DHCP and ARP say about who is who.

Addresses are 16 bytes, as `addresses.pack` gives them. A MAC is lower case, with colons. A domain name is lower
case, with no final dot. Every name is untrusted text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from msgspec import Struct

NO_SUCH_DOMAIN = 3  # The DNS response code NXDOMAIN.


class Lookup(Struct, kw_only=True, gc=False):
    """One DNS question, with its answer if one was seen. `name` is the name asked for, not a CNAME's."""

    time: float
    client: bytes
    resolver: bytes
    name: str
    query_type: int = 0
    response_code: int | None = None
    answers: tuple[bytes, ...] = ()


class ServerName(Struct, kw_only=True, gc=False):
    """The name that a client gave in a TLS hello or an HTTP Host header. Empty if it gave none, or an address."""

    time: float
    client: bytes
    server: bytes
    port: int
    name: str


class AddressClaim(Struct, kw_only=True, gc=False):
    """A MAC seen with an address. In a `frame`, the MAC may be that of a router that forwarded the packet."""

    time: float
    address: bytes
    mac: str
    origin: Literal["dhcp", "lease", "neighbour", "frame"]
    hostname: str = ""


class ArpMessage(Struct, kw_only=True, gc=False):
    time: float
    is_reply: bool
    sender_mac: str
    sender: bytes
    target: bytes


@dataclass
class Names:
    """Each list is in time order."""

    lookups: list[Lookup] = field(default_factory=list)
    server_names: list[ServerName] = field(default_factory=list)
    claims: list[AddressClaim] = field(default_factory=list)
    arp: list[ArpMessage] = field(default_factory=list)

    @classmethod
    def join(cls, parts: Sequence["Names"]) -> "Names":
        return cls(**{name: [record for part in parts for record in vars(part)[name]] for name in vars(parts[0])})

    def sort(self) -> None:
        for records in vars(self).values():
            records.sort(key=attrgetter("time"))

    def __len__(self) -> int:
        return sum(map(len, vars(self).values()))
