"""A device, the services in its profile, and the limits on both."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from edgeids_agent.devices.columns import NO_ROW, Table
from edgeids_streams.protocol.devices import DeviceState, port_text
from edgeids_streams.protocol.permits import Permit
from edgeids_streams.records import addresses

HOUR = 3600
DAY = 24 * HOUR
LINK_LOCAL_PREFIX = bytes.fromhex("fe80")

LEARNING: DeviceState = "learning"
SETTLED: DeviceState = "settled"
GENERAL_PURPOSE: DeviceState = "general-purpose"

# Destinations that are neither a domain nor an address. No name from the wire has a space.
ANY_ADDRESS = "any address"
LOCAL_CLIENTS = "local clients"
OUTSIDE_CLIENTS = "outside clients"


class Service(NamedTuple):
    """Something that a device uses or, if `inbound`, offers."""

    inbound: bool
    protocol: int
    port: int
    destination: str  # A registered domain, an address, or one of the constants above.

    @property
    def port_text(self) -> str:
        return port_text(self.protocol, self.port)

    def __str__(self) -> str:
        if self.inbound:
            return f"{self.port_text} for {self.destination}"
        return f"{self.destination} on {self.port_text}"


class Standing(IntEnum):
    """Only a habit has been learnt. The others wait for the operator."""

    HABIT = 0
    SUSPECT = 1  # First seen under an incident.
    NEW = 2  # First seen after the device had settled.
    UNNAMED = 3  # The same, but it may be a habit's new address, since names had stopped arriving.
    GUARDED = 4  # A new device used it, and until then only settled devices had.


class Reported(IntEnum):
    """Which incident a service that is no habit belongs to."""

    NOT_YET = 0
    ALONE = 1
    WITH_OTHER_SERVICES = 2
    WITH_OTHER_DEVICES = 3


class ServiceTable(Table):
    """A row for each service of each device. Times are epoch seconds, as the records give them."""

    STORED: ClassVar[dict[str, Any]] = {
        "standing": np.uint8(Standing.HABIT),
        "reported": np.uint8(Reported.NOT_YET),
        "is_accepted": np.bool_(False),  # By the operator.
        "is_local": np.bool_(False),
        "first_seen": math.inf,
        "last_seen": -math.inf,
        "first_answered": math.inf,
        "last_flagged": -math.inf,  # When it was last under another detector's incident.
        "flows": 0.0,
        "bytes_sent": 0.0,
        "bytes_received": 0.0,
        "hour": np.int32(-1),
        "sent_this_hour": np.float32(0),
        "peak_sent_in_an_hour": np.float32(0),
        "large_upload": np.float32(0),  # The most in an hour that was far beyond that peak.
        "failures_in_a_row": np.float32(0),
    }
    DEFAULTS = STORED | {"device": np.int32(NO_ROW), "service_hash": np.int64(0), "destination_hash": np.int64(0)}

    standing: np.ndarray
    reported: np.ndarray
    is_accepted: np.ndarray
    is_local: np.ndarray
    first_seen: np.ndarray
    last_seen: np.ndarray
    first_answered: np.ndarray
    last_flagged: np.ndarray
    flows: np.ndarray
    bytes_sent: np.ndarray
    bytes_received: np.ndarray
    hour: np.ndarray
    sent_this_hour: np.ndarray
    peak_sent_in_an_hour: np.ndarray
    large_upload: np.ndarray
    failures_in_a_row: np.ndarray
    device: np.ndarray
    service_hash: np.ndarray
    destination_hash: np.ndarray

    def is_change(self, rows: slice | list[int] = slice(None)) -> np.ndarray:
        """Whether each service is no habit, or has had a large upload."""
        has_upload = self.large_upload[rows] > self.peak_sent_in_an_hour[rows]
        return np.asarray((self.standing[rows] != Standing.HABIT) | has_upload)


class DeviceTable(Table):
    """A row for each device. `uptime` is the time for which the site's records have been arriving."""

    STORED: ClassVar[dict[str, Any]] = {
        "first_seen": math.inf,  # Of its flows. Until it has one, it is only a claim.
        "last_seen": -math.inf,
        "settles_at": math.inf,  # If no more services appear before then.
        "general_purpose": np.bool_(False),
        "may_be_computer": np.bool_(False),  # By what it did while it learnt. Somebody may yet sit down at it.
        "is_desktop": np.bool_(False),
        "last_uptime": math.inf,
        "longest_gap": 0.0,
        "is_silent": np.bool_(False),
        "is_newcomer": np.bool_(False),  # It came after the site's own learning time.
        "has_begun_a_flow": np.bool_(False),
        "is_locked": np.bool_(False),
    }
    DEFAULTS = STORED | {"unsaved": np.bool_(False)}

    first_seen: np.ndarray
    last_seen: np.ndarray
    settles_at: np.ndarray
    general_purpose: np.ndarray
    may_be_computer: np.ndarray
    is_desktop: np.ndarray
    last_uptime: np.ndarray
    longest_gap: np.ndarray
    is_silent: np.ndarray
    is_newcomer: np.ndarray
    has_begun_a_flow: np.ndarray
    is_locked: np.ndarray
    unsaved: np.ndarray


@dataclass(slots=True, eq=False)
class Device:
    """What is known of a device beside its row in the DeviceTable."""

    row: int
    addresses: tuple[bytes, ...] = ()  # The latest is last.
    former_addresses: tuple[bytes, ...] = ()
    mac: str = ""
    hostname: str = ""
    name: str = ""  # The operator's.
    mac_since: float = math.inf
    mac_confirmed: float = -math.inf
    inferred_address: bytes = b""  # An IPv4 address that is its own on the word of a MAC alone, with no lease.

    services: dict[Service, int] = field(default_factory=dict)  # To rows of the ServiceTable.
    declared: tuple[Permit, ...] = ()  # From a MUD file, which stands in for learning.
    latest_additions: tuple[float, ...] = ()
    variety: int = 0  # A bit for each outside domain or network that has answered it, chosen by hash.

    looked_up: dict[bytes, str] = field(default_factory=dict)  # From addresses to names, the latest last.
    server_names: dict[bytes, str] = field(default_factory=dict)
    names_since: float = math.inf
    missing_domains: tuple[tuple[str, float], ...] = ()  # Those that did not exist, and when it first asked.

    @property
    def address(self) -> str:
        """Its latest IPv4 address, or failing that any other, of which a link-local one comes last."""
        known = self.addresses or self.former_addresses
        ipv4 = [address for address in known if address.startswith(addresses.V4_PREFIX)]
        routed = [address for address in known if not address.startswith(LINK_LOCAL_PREFIX)]
        return addresses.unpack((ipv4 or routed or known)[-1]) if known else ""

    @property
    def identity(self) -> str:
        return self.mac or self.address

    @property
    def label(self) -> str:
        return self.name or self.hostname or self.mac or self.address

    def name_for(self, server: bytes) -> str:
        """The name that it looked up, or else the one that it gave the server."""
        return self.looked_up.get(server) or self.server_names.get(server, "")


@dataclass
class Quota:
    """Entries of one sort, over all gateways. Once `shared` are taken, a device can count only on its guarantee."""

    shared: int
    for_a_device: int
    guaranteed: int
    guaranteed_at_first: int  # In a device's first hour, so that a flood of made-up devices takes little.
    used: int = 0

    def limit(self, established: bool) -> int:
        if self.used < self.shared:
            return self.for_a_device
        return self.guaranteed if established else self.guaranteed_at_first


@dataclass(kw_only=True)
class Limits:
    learn_seconds: float = DAY
    max_devices: int = 2048
    devices: int = 0
    traffic_hours: int = 48
    services: Quota = field(
        default_factory=lambda: Quota(shared=8192, for_a_device=256, guaranteed=48, guaranteed_at_first=2)
    )
    names: Quota = field(
        default_factory=lambda: Quota(shared=8192, for_a_device=256, guaranteed=16, guaranteed_at_first=2)
    )

    @property
    def learning_hour(self) -> float:
        """An hour by default, and as much less as the learning time is shorter."""
        return min(self.learn_seconds / 24, HOUR)
