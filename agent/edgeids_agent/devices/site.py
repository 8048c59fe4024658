"""The devices behind each gateway. A Site takes batches of flows and names, and answers questions about habits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edgeids_agent.devices.columns import NO_ROW, Groups, occurrences
from edgeids_agent.devices.conversations import Conversation, Conversations, conversations_of, is_lone_reply
from edgeids_agent.devices.device import DAY, GENERAL_PURPOSE, LEARNING, SETTLED, Device, Limits, Reported, Standing
from edgeids_agent.devices.directory import Directory, address_hashes
from edgeids_agent.devices.matching import Matcher
from edgeids_agent.devices.naming import Naming
from edgeids_agent.devices.presence import Presence, Silence
from edgeids_agent.devices.profiles import Profiles
from edgeids_agent.devices.traffic import HourlyTraffic
from edgeids_agent.devices.volumes import OngoingFlows, Volumes, add_volumes
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.protocol.devices import DeviceState
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.domains import registered_domain
from edgeids_streams.records.flows import PORT_PROTOCOLS, Flows
from edgeids_streams.records.names import Names
from edgeids_streams.records.ports import DNS_PORT
from edgeids_streams.runtime.problems import Problems

MAX_NEW_DEVICES_A_BATCH = 1024
MAX_SITES = 1024


@dataclass(kw_only=True)
class Usage:
    """What the profiles say about one batch of flows. Ages are in seconds, at each flow's start."""

    # A value for each flow.
    src_local: np.ndarray
    dst_local: np.ndarray
    device: np.ndarray  # The source's row, or NO_ROW.
    device_age: np.ndarray
    settled: np.ndarray
    habit_age: np.ndarray  # Since the source first used this service, or 0 if it is no habit.
    answered_age: np.ndarray  # Since this service first answered it, or 0 if it is no habit or never has.
    service: np.ndarray  # The row of the source's service, or NO_ROW.

    # For the deviation detector.
    conversations: Conversations
    conversation_service: np.ndarray
    volumes: Volumes = field(default_factory=lambda: Volumes([], []))
    silences: list[Silence] = field(default_factory=list)
    arrivals: list[int] = field(default_factory=list)  # The first conversation that each new device began.


class Site:
    """Addresses are 16 bytes, as `addresses.pack` gives them."""

    def __init__(self, limits: Limits | None = None, problems: Problems | None = None) -> None:
        self.limits = limits or Limits()
        self.directory = Directory(self.limits, problems or Problems(), self._on_removal)
        self.profiles = Profiles(self.directory, self.limits)
        self.presence = Presence(self.directory.table, self.limits)
        self.naming = Naming(self.directory, self.profiles, self.limits)
        self.traffic = HourlyTraffic(self.limits)
        self._matcher = Matcher(self.directory, self.profiles)
        self._ongoing = OngoingFlows()
        self.local = Networks([])
        self.usage: Usage | None = None  # Of the batch of flows that is being processed.

    @property
    def now(self) -> float:
        return self.presence.clock.now

    def observe_names(self, names: Names, local: Networks) -> None:
        self._begin_batch(local)
        self.naming.add(names, local)
        self.profiles.names_have_lapsed &= not names.lookups
        self._matcher.forget(self.naming.renamed)
        self.naming.renamed = set()

    def observe(self, flows: Flows, local: Networks) -> Usage:
        self._begin_batch(local)
        src_local = local.holds(flows.src)
        dst_local = local.holds(flows.dst)
        devices = self.directory.table
        services = self.profiles.table
        talk = conversations_of(flows, src_local, dst_local)
        ends = self._devices_at_both_ends(flows, src_local, dst_local)
        times, silences = self._note_presence(flows, ends)

        own_device = ends[talk.flow, 1 - talk.own_is_source]
        dns_answers = talk.start[(talk.port == DNS_PORT) & talk.answered]
        if len(dns_answers):
            self.profiles.names_have_lapsed = self.naming.has_lapsed(dns_answers.max())
        keys, used = self._matcher.match(talk, own_device)
        volumes = Volumes([], [])
        if groups := Groups(used):
            new_bytes = self._ongoing.new_bytes(flows, talk, keys)
            continued = flows.continued[talk.flow]
            volumes = add_volumes(services, devices, groups, talk, continued, new_bytes, times[talk.flow])
            self.traffic.add(own_device, times[talk.flow], [~continued, new_bytes[:, 0], new_bytes[:, 1]])

        source = ends[:, 0]
        service = np.full(len(flows), NO_ROW, np.int32)
        service[talk.flow[talk.own_is_source]] = used[talk.own_is_source]
        is_habit = services.standing[service] == Standing.HABIT
        self.usage = Usage(
            src_local=src_local,
            dst_local=dst_local,
            device=source,
            device_age=np.maximum(flows.start - devices.first_seen[source], 0),
            settled=flows.start >= devices.settles_at[source],
            habit_age=np.maximum(flows.start - services.first_seen[service], 0) * is_habit,
            answered_age=np.maximum(flows.start - services.first_answered[service], 0) * is_habit,
            service=service,
            conversations=talk,
            conversation_service=used,
            volumes=volumes,
            silences=silences,
            arrivals=self._arrivals(talk, own_device),
        )
        return self.usage

    def _begin_batch(self, local: Networks) -> None:
        self.local = local
        self.directory.begin_batch(self.now)
        self.profiles.begin_batch()

    def _devices_at_both_ends(self, flows: Flows, src_local: np.ndarray, dst_local: np.ndarray) -> np.ndarray:
        """Two columns of devices' rows. A destination counts only if it sent something back."""
        places = np.flatnonzero(
            np.stack([src_local & ~is_lone_reply(flows), dst_local & (flows.dst_packets > 0)], axis=1)
        )
        flow = places >> 1
        hosts = np.concatenate([flows.src, flows.dst]).take(flow + len(flows) * (places & 1), axis=0)
        starts = flows.start[flow]
        rows = self.directory.rows_of(hosts, starts)
        unknown = np.flatnonzero(rows == NO_ROW)
        if len(unknown):
            _, firsts, counts = np.unique(address_hashes(hosts[unknown]), return_index=True, return_counts=True)
            busiest = firsts[np.argsort(-counts, kind="stable")[:MAX_NEW_DEVICES_A_BATCH]]
            for address in addresses.packed(hosts[unknown[np.sort(busiest)]]):
                if self.directory.add(address) is None:
                    break
            rows[unknown] = self.directory.rows_of(hosts[unknown], starts[unknown])
        ends = np.full(2 * len(flows), NO_ROW, np.int32)
        ends[places] = rows
        return ends.reshape(-1, 2)

    def _note_presence(self, flows: Flows, ends: np.ndarray) -> tuple[np.ndarray, list[Silence]]:
        if not len(flows):
            return flows.start, []
        times, uptimes, learnt_for = self.presence.advance(flows.end)
        seen = Groups(ends.ravel())
        flow = seen.rows >> 1
        return times, self.presence.update(seen, times[flow], uptimes[flow], learnt_for[flow])

    def _arrivals(self, talk: Conversations, own_device: np.ndarray) -> list[int]:
        """A host that only answers may have been there all along, so a device arrives when it begins a flow."""
        devices = self.directory.table
        rows = np.flatnonzero(devices.is_newcomer[own_device] & ~devices.has_begun_a_flow[own_device] & ~talk.inbound)
        if not len(rows):
            return []
        devices.has_begun_a_flow[own_device[rows]] = True
        return sorted(rows[np.unique(own_device[rows], return_index=True)[1]].tolist())

    def _on_removal(self, device: Device, merged_into: Device | None) -> None:
        if merged_into:
            self._merge(device, merged_into)
        for service in list(device.services):
            self.profiles.remove(device, service)
        self.naming.forget(device)
        self.traffic.forget(device.row)

    def _merge(self, device: Device, target: Device) -> None:
        devices = self.directory.table
        is_locked = devices.is_locked[device.row] or devices.is_locked[target.row]
        if devices.first_seen[device.row] < devices.first_seen[target.row]:
            for column in devices.STORED:
                getattr(devices, column)[target.row] = getattr(devices, column)[device.row]
        devices.is_locked[target.row] = is_locked
        self.profiles.move(device, target)
        target.declared = target.declared or device.declared
        target.name = target.name or device.name
        target.variety |= device.variety
        target.names_since = min(target.names_since, device.names_since)
        self.naming.move(device, target)
        self.traffic.include(target.row, self.traffic.of(device.row))

    def device_at(self, address: bytes, time: float = math.inf) -> Device | None:
        return self.directory.at(address, time)

    def status(self, device: Device) -> DeviceState:
        if self.directory.table.general_purpose[device.row]:
            return GENERAL_PURPOSE
        return SETTLED if self.now >= self.directory.table.settles_at[device.row] else LEARNING

    def name_for(self, client: bytes, server: bytes) -> str:
        """The full name by which the client knows the server, or an empty string."""
        device = self.directory.by_address.get(client)
        return device.name_for(server) if device else ""

    def domain_for(self, client: bytes, server: bytes) -> str:
        name = self.name_for(client, server)
        return registered_domain(name) if name else ""

    def devices_using(self, destinations: Sequence[str]) -> np.ndarray:
        """For each registered domain or address, how many devices have it in their profiles."""
        table = self.profiles.table
        wanted = np.fromiter(map(hash, destinations), np.int64, len(destinations))
        rows = np.flatnonzero(np.isin(table.destination_hash, wanted))
        # A device may use one destination on several ports.
        _, firsts = np.unique(table.destination_hash[rows] + table.device[rows], return_index=True)
        return occurrences(wanted, table.destination_hash[rows[firsts]])

    def service_row(self, client: bytes, server: bytes, protocol: int, port: int) -> int:
        """The client's service for this conversation, or NO_ROW. The port is 0 for a protocol with none."""
        device = self.directory.by_address.get(client)
        if device is None:
            return NO_ROW
        is_local = server in self.directory.by_address
        return self.profiles.find(device, Conversation(False, protocol, port, server, is_local))

    def row_for_flow(self, flow: ExampleFlow) -> int:
        """The service of an alert's source that its flow belongs to, as a client or else as a server."""
        own = addresses.pack(flow.src)
        other = addresses.pack(flow.dst)
        has_ports = flow.proto in PORT_PROTOCOLS
        row = self.service_row(own, other, flow.proto, flow.dport if has_ports else 0)
        device = self.directory.by_address.get(own)
        if row != NO_ROW or device is None:
            return row
        served = Conversation(True, flow.proto, flow.sport if has_ports else 0, other, flow.dst in self.local)
        return self.profiles.find(device, served)

    def standing(self, client: bytes, server: bytes, protocol: int, port: int) -> str:
        """`habit` if it was learnt, and has been for a learning time; `new` for a deviation; or else `unknown`."""
        table = self.profiles.table
        row = self.service_row(client, server, protocol, port)
        if row == NO_ROW:
            return "unknown"
        if table.standing[row] == Standing.NEW and table.reported[row] != Reported.WITH_OTHER_DEVICES:
            return "new"
        is_old = self.now - table.first_seen[row] >= self.limits.learn_seconds
        return "habit" if table.standing[row] == Standing.HABIT and is_old else "unknown"


class Devices:
    """Every gateway's site. They share one set of limits."""

    def __init__(self, learn_seconds: float = DAY, max_devices: int = 2048, problems: Problems | None = None) -> None:
        self.limits = Limits(learn_seconds=learn_seconds, max_devices=max_devices)
        self._problems = problems or Problems()
        self.sites: dict[str, Site] = {}
        self._overflow = Site(Limits(max_devices=0), self._problems)

    def site(self, gateway: str) -> Site:
        if gateway not in self.sites and len(self.sites) < MAX_SITES:
            self.sites[gateway] = Site(self.limits, self._problems)
        return self.sites.get(gateway, self._overflow)
