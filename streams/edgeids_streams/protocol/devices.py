"""What an agent says of its devices, and what an operator can ask of one. Times are epoch seconds.

A general-purpose device's outside destinations are somebody's browsing history, so a summary leaves them out.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from edgeids_streams.protocol.alert import protocol_name
from edgeids_streams.protocol.fields import Count, Text
from edgeids_streams.protocol.permits import MAX_PERMITS, Permit
from edgeids_streams.records.flows import PORT_PROTOCOLS

MAX_DEVICES = 100  # In one report.
MAX_KNOWN = 50_000
MAX_SERVICES = 64
MAX_ADDRESSES = 8
MAX_HOURS = 24 * 31
ANY_HIGH_PORT = -1

DeviceState = Literal["learning", "settled", "general-purpose"]
ServiceState = Literal["habit", "accepted", "new", "suspect"]  # A suspect one was first seen under an incident.
Time = Annotated[float, Meta(ge=-1e11, le=1e11)]
ServicePort = Annotated[int, Meta(ge=ANY_HIGH_PORT, le=65535)]  # 0 for a protocol with no ports.


def port_text(protocol: int, port: int) -> str:
    name = protocol_name(protocol)
    if port == ANY_HIGH_PORT:
        return f"high {name} ports"
    return f"{name} port {port}" if protocol in PORT_PROTOCOLS else f"protocol {name}"


class ServiceSummary(Struct, kw_only=True):
    """Something that a device uses or, if `inbound`, offers. The counts are since it was first seen."""

    inbound: bool = False
    protocol: Annotated[int, Meta(ge=0, le=255)]
    port: ServicePort
    destination: Text  # A registered domain, an address, "any address", "local clients" or "outside clients".
    peer: Text = ""  # What the device at a local destination is called.
    state: ServiceState = "habit"
    large_upload: Count = 0  # Bytes sent in an hour that was far beyond its habit, until that is accepted.
    answered: bool = True
    first_seen: Time
    last_seen: Time
    period: Annotated[float, Meta(ge=0, le=1e11)] = 0  # The mean time from one flow to the next.
    flows: Count = 0
    bytes_sent: Count = 0
    bytes_received: Count = 0

    @property
    def port_text(self) -> str:
        return port_text(self.protocol, self.port)

    @property
    def is_change(self) -> bool:
        """Whether there is something to accept."""
        return self.state in ("new", "suspect") or self.large_upload > 0


class TrafficHour(Struct, array_like=True):
    """The totals so far for the hour that begins at `start`. They replace any that were sent before."""

    start: Time
    flows: Count
    bytes_sent: Count
    bytes_received: Count


Services = Annotated[list[ServiceSummary], Meta(max_length=MAX_SERVICES)]


class DeviceSummary(Struct, kw_only=True):
    id: Text  # Its MAC, or else its address.
    name: Text = ""  # The operator's.
    hostname: Text = ""  # Its own claim.
    mac: Text = ""
    addresses: Annotated[list[Text], Meta(max_length=MAX_ADDRESSES)] = []  # The main one is first.
    state: DeviceState = "learning"
    first_seen: Time
    last_seen: Time
    settles_at: Time | None = None  # While it learns: when it will settle, if no more services appear.
    silent: bool = False
    locked: bool = False  # By the operator. A health alert says if no responder enforces it.
    services: Services = []  # Changes come first, and then the busiest.
    services_left_out: Count = 0
    traffic: Annotated[list[TrafficHour], Meta(max_length=MAX_HOURS)] = []  # Recent hours with any, the oldest first.

    @property
    def label(self) -> str:
        return self.name or self.hostname or self.id


class Surroundings(Struct, kw_only=True):
    """The services that an incident's device used between `since` and `until`."""

    alert_id: Text
    device: Text  # Its id.
    since: Time
    until: Time
    services: Services = []
    services_left_out: Count = 0


class DeviceReport(Struct, kw_only=True):
    """Some of one gateway's devices. Each summary replaces the last one with its id, apart from earlier traffic."""

    gateway: Text  # As its alerts have it.
    time: Time
    devices: Annotated[list[DeviceSummary], Meta(max_length=MAX_DEVICES)] = []
    # Sent at the start, and when a device has gone or has another id: the ids of all that the gateway has now.
    known: Annotated[list[Text], Meta(max_length=MAX_KNOWN)] | None = None
    surroundings: Annotated[list[Surroundings], Meta(max_length=MAX_DEVICES)] = []


class DeviceRequest(Struct, kw_only=True):
    """`accept` takes all of the device's changes, or those that `to` and `port` choose. An empty `name` removes it."""

    action: Literal["accept", "relearn", "name", "declare", "lock", "unlock"]
    device: Text  # An address, a MAC or a name.
    gateway: Text | None = None
    name: Text = ""
    to: Text | None = None
    port: ServicePort | None = None
    permits: Annotated[tuple[Permit, ...], Meta(max_length=MAX_PERMITS)] = ()  # For `declare`, from a MUD file.
