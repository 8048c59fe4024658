"""Takes in a batch of names: who holds which address, and what each device calls the addresses that it talks to."""

import math
import re
import sys

import numpy as np

from edgeids_agent.devices.device import HOUR, Device, Limits
from edgeids_agent.devices.directory import Directory
from edgeids_agent.devices.profiles import Profiles
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.domains import registered_domain, split_name
from edgeids_streams.records.names import NO_SUCH_DOMAIN, AddressClaim, Lookup, Names

MAX_ANSWERS = 16
MAX_MISSING_DOMAINS = 8
MAX_NAME = 253
KEPT_SHARE = 0.75  # Of a full list of names.
_UNSPECIFIED = (bytes(16), addresses.V4_PREFIX + bytes(4))
_NOT_A_NAME = re.compile(r"^[\d.]*$|[: ]")  # An HTTP host may be an address.


def worth_keeping(ledger: dict[bytes, str], count: int) -> dict[bytes, str]:
    """Each name's latest addresses, so that a pool that rotates pushes out no address that a long connection uses."""
    seen: dict[str, int] = {}
    ranks = {}
    for address, name in reversed(ledger.items()):
        rank = seen.get(name, 0)
        ranks[address] = rank
        seen[name] = rank + 1
    kept = set(sorted(ranks, key=ranks.__getitem__)[:count])
    return {address: name for address, name in ledger.items() if address in kept}


class Naming:
    def __init__(self, directory: Directory, profiles: Profiles, limits: Limits) -> None:
        self._directory = directory
        self._profiles = profiles
        self._quota = limits.names
        self.latest_lookup = -math.inf
        self.renamed: set[tuple[int, bytes]] = set()  # Devices' rows with addresses that now have another domain.

    def add(self, names: Names, local: Networks) -> None:
        hosts = {claim.address for claim in names.claims} | {message.sender for message in names.arp}
        hosts |= {lookup.client for lookup in names.lookups} | {hello.client for hello in names.server_names}
        listed = list(hosts.difference(_UNSPECIFIED))
        is_local = local.holds(np.frombuffer(b"".join(listed), addresses.ADDRESS))
        local_hosts = {host for host, wanted in zip(listed, is_local.tolist(), strict=True) if wanted}

        self._add_claims(names, local_hosts)
        for lookup in names.lookups:
            if device := self._device(lookup.client, lookup.time, local_hosts):
                self._add_lookup(device, lookup)
        for hello in names.server_names:
            device = self._device(hello.client, hello.time, local_hosts)
            if device and hello.name:
                self._remember(device, device.server_names, hello.server, hello.name, hello.time)

    def _device(self, address: bytes, time: float, local_hosts: set[bytes]) -> Device | None:
        if address not in local_hosts:
            return None
        return self._directory.at(address, time) or self._directory.add(address)

    def _add_claims(self, names: Names, local_hosts: set[bytes]) -> None:
        claims = names.claims + [
            AddressClaim(time=message.time, address=message.sender, mac=message.sender_mac, origin="neighbour")
            for message in names.arp
        ]
        for claim in claims:
            if claim.origin == "frame" and claim.address not in local_hosts and claim.address not in _UNSPECIFIED:
                self._directory.mark_router(claim.mac)
        for claim in sorted(claims, key=lambda claim: claim.time):
            if claim.address not in local_hosts:
                continue
            if claim.origin in ("dhcp", "lease"):
                self._directory.leased(claim.address, claim.mac, claim.hostname, claim.time)
            else:
                self._directory.seen(claim.address, claim.mac, claim.time, in_frame=claim.origin == "frame")

    def _add_lookup(self, device: Device, lookup: Lookup) -> None:
        if lookup.time > self.latest_lookup:
            self.latest_lookup = lookup.time
        for address in lookup.answers[:MAX_ANSWERS]:
            self._remember(device, device.looked_up, address, lookup.name, lookup.time)
        if lookup.response_code == NO_SUCH_DOMAIN and not self._directory.table.general_purpose[device.row]:
            self._add_missing_domain(device, lookup)

    def _add_missing_domain(self, device: Device, lookup: Lookup) -> None:
        parts = split_name(lookup.name[-MAX_NAME:])
        if not parts.is_listed or parts.domain.endswith(".arpa") or parts.domain in dict(device.missing_domains):
            return
        if not any(service.destination == parts.domain for service in self._profiles.habits(device)):
            device.missing_domains = (*device.missing_domains, (parts.domain, lookup.time))[-MAX_MISSING_DOMAINS:]

    def _remember(self, device: Device, ledger: dict[bytes, str], address: bytes, name: str, time: float) -> None:
        if ledger.get(address) == name and time >= device.names_since:  # Nothing is new but its place in the order.
            ledger[address] = ledger.pop(address)
            return
        before = device.name_for(address)
        if name != before and (len(name) > MAX_NAME or _NOT_A_NAME.search(name)):
            return
        if ledger.pop(address, None) is None:
            self._quota.used += 1
            self._make_room(device, ledger)
        ledger[address] = sys.intern(name)
        if name != before:
            device.names_since = min(device.names_since, time)
            if not before or registered_domain(before) != registered_domain(device.name_for(address)):
                self.renamed.add((device.row, address))

    def _make_room(self, device: Device, ledger: dict[bytes, str]) -> None:
        limit = self._quota.limit(established=False)
        if len(ledger) >= limit:  # Only then does its age matter, which is slow to look up.
            limit = self._quota.limit(self._directory.is_established(device))
        if len(ledger) >= limit:
            for dropped in ledger.keys() - worth_keeping(ledger, int(limit * KEPT_SHARE)).keys():
                del ledger[dropped]
                self._quota.used -= 1

    def move(self, source: Device, target: Device) -> None:
        for address, name in source.looked_up.items():
            self._remember(target, target.looked_up, address, name, source.names_since)
        for address, name in source.server_names.items():
            self._remember(target, target.server_names, address, name, source.names_since)

    def forget(self, device: Device) -> None:
        self._quota.used -= len(device.looked_up) + len(device.server_names)

    def has_lapsed(self, latest_dns_flow: float) -> bool:
        """Whether look-ups go on, while their names no longer reach the agent."""
        return self.latest_lookup > -math.inf and latest_dns_flow - self.latest_lookup > HOUR / 6
