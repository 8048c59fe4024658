"""The syntax that the allow-list and the operator's policy share: `HOSTS to=HOSTS port=PORTS class=NAME until=TIME`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from edgeids_agent.devices.directory import address_hashes
from edgeids_agent.devices.site import Site
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.hash_table import mix
from edgeids_streams.runtime.errors import UserError

SYNTAX = "HOSTS to=HOSTS port=PORTS class=NAME until=TIME"
LOCAL = "local"
OUTSIDE = "outside"
MAX_PORT = 65535

_NOT_ROUTED = Networks(["0.0.0.0/32", "224.0.0.0/3", "::/128", "ff00::/8"])
_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}")
_NETWORK = re.compile(r"[\d.*-]+(/.*)?|.*[:/].*")
_NAME = re.compile(r"\w[\w.-]*")
_PORTS = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


class Traffic(NamedTuple):
    """Columns for rules to test. With no site, MACs, names and domains match nothing."""

    src: np.ndarray
    dst: np.ndarray
    port: np.ndarray
    time: np.ndarray | float
    site: Site | None = None
    domain: str = ""  # One that the traffic is about, though it goes to another host, as a DNS tunnel's does.


@dataclass(frozen=True)
class Hosts:
    """Any of these networks, MACs, device names and domains. A name with a dot may be a device's or a domain."""

    networks: Networks = field(default_factory=lambda: Networks([]))
    names: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Hosts":
        networks = []
        names = []
        for word in text.split(","):
            name = word.removeprefix("*.").removesuffix(".")
            if _NETWORK.fullmatch(word) and not _MAC.fullmatch(word):
                networks.append(word)
            elif _MAC.fullmatch(word) or _NAME.fullmatch(name):
                names.append(name)
            else:
                raise UserError(f"{word!r} is no address, network, MAC, device name or domain")
        return cls(Networks(networks), tuple(names))

    def holds(self, column: np.ndarray, site: Site | None) -> np.ndarray:
        found = self.networks.holds(column)
        if site is None:
            return found
        for name in self.names:
            if name in (LOCAL, OUTSIDE):
                found |= (site.local.holds(column) | _NOT_ROUTED.holds(column)) == (name == LOCAL)
                continue
            # Any host can give itself a DHCP name, so that name means only the first device that had it.
            for device in site.directory.called(name)[:1]:
                for address in device.addresses:
                    found |= addresses.equal(column, np.frombuffer(address, "<u8"))
        return found

    def has_domain(self, name: str) -> bool:
        return any("." in domain and f".{name}".endswith(f".{domain}") for domain in self.names)

    def holds_destinations(self, traffic: Traffic, wanted: np.ndarray) -> np.ndarray:
        """Names are looked up only for the `wanted` rows, and once for each pair of hosts."""
        found = self.holds(traffic.dst, traffic.site) | self.has_domain(traffic.domain)
        rows = np.flatnonzero(wanted & ~found)
        if traffic.site is None or not len(rows) or not any("." in name for name in self.names):
            return found
        pairs = mix(address_hashes(traffic.src[rows]), address_hashes(traffic.dst[rows]))
        _, firsts, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        clients = addresses.packed(traffic.src[rows[firsts]])
        servers = addresses.packed(traffic.dst[rows[firsts]])
        names = list(map(traffic.site.name_for, clients, servers))
        matching = set(filter(self.has_domain, set(names)))
        found[rows] = np.fromiter(map(matching.__contains__, names), bool)[inverse]
        return found


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Any part may be left out, and all that are given must match."""

    text: str = ""
    source: Hosts | None = None
    target: Hosts | None = None
    ports: tuple[tuple[int, int], ...] = ()  # Ranges, with both ends included.
    class_name: str = ""
    until: float = math.inf

    @classmethod
    def parse(cls, text: str, classes: Sequence[str] | None) -> "Rule":
        """With no `classes`, it may name any."""
        words = re.sub(r"\s*([,=])\s*", r"\1", text.lower()).split()
        parts = {key or "from": value for key, _, value in (word.rpartition("=") for word in words)}
        if not parts.keys() - {"until"} or len(parts) < len(words) or parts.keys() - _PARTS:
            raise UserError(f"write the rule {text!r} as {SYNTAX}, with any part left out")
        if classes is not None and "class" in parts and parts["class"] not in classes:
            raise UserError(f"the rule {text!r} names no class; they are {', '.join(classes)}")
        try:
            return cls(
                text=" ".join(text.split()),
                source=Hosts.parse(parts["from"]) if "from" in parts else None,
                target=Hosts.parse(parts["to"]) if "to" in parts else None,
                ports=tuple(map(_port_range, parts["port"].split(","))) if "port" in parts else (),
                class_name=parts.get("class", ""),
                until=_expiry(parts["until"]) if "until" in parts else math.inf,
            )
        except UserError as error:
            raise UserError(f"in the rule {text!r}, {error}") from None

    @property
    def device_names(self) -> list[str]:
        """The MACs and names in it that can only be a device's."""
        names = [*(self.source.names if self.source else ())]
        names += [name for name in (self.target.names if self.target else ()) if "." not in name]
        return [name for name in names if name not in (LOCAL, OUTSIDE)]

    def matches_source(self, traffic: Traffic) -> np.ndarray:
        return self.source.holds(traffic.src, traffic.site) if self.source else np.ones(len(traffic.port), bool)

    def matches_target(self, traffic: Traffic, wanted: np.ndarray) -> np.ndarray:
        """Which of the `wanted` rows go to its target and ports, before it expires."""
        found = wanted & (traffic.time < self.until)
        if self.ports:
            found &= np.any([(low <= traffic.port) & (traffic.port <= high) for low, high in self.ports], axis=0)
        if self.target and found.any():
            found &= self.target.holds_destinations(traffic, found)
        return np.asarray(found)

    def matches(self, traffic: Traffic) -> np.ndarray:
        return self.matches_target(traffic, self.matches_source(traffic))


_PARTS = {"from", "to", "port", "class", "until"}


def _port_range(text: str) -> tuple[int, int]:
    match = _PORTS.fullmatch(text)
    if not match or not int(match[1]) <= int(match[2] or match[1]) <= MAX_PORT:
        raise UserError(f"{text!r} is no port from 0 to {MAX_PORT}, nor a range such as 8000-8100")
    return int(match[1]), int(match[2] or match[1])


def _expiry(text: str) -> float:
    """A date alone includes that day. A time with no zone is in UTC, as alerts are."""
    try:
        moment = datetime.fromisoformat(text.upper())
        if "t" not in text:
            moment += timedelta(days=1)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is no time; write 2030-01-31 or 2030-01-31T18:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
