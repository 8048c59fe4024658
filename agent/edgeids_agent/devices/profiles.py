"""Each device's services: which one a conversation belongs to, whether it is learnt, and when learning ends."""

import math
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from edgeids_agent.devices.columns import NO_ROW, Index
from edgeids_agent.devices.conversations import Conversation
from edgeids_agent.devices.device import (
    ANY_ADDRESS,
    HOUR,
    LOCAL_CLIENTS,
    OUTSIDE_CLIENTS,
    Device,
    Limits,
    Service,
    ServiceTable,
    Standing,
)
from edgeids_agent.devices.directory import Directory
from edgeids_agent.devices.purpose import is_general_purpose
from edgeids_streams.protocol.devices import ANY_HIGH_PORT
from edgeids_streams.protocol.permits import NAMES_AND_TIME
from edgeids_streams.records import addresses
from edgeids_streams.records.domains import registered_domain
from edgeids_streams.records.ports import DNS_PORT, FIRST_HIGH_PORT, NTP_PORT

QUIET_SHARE = 0.25  # A device settles once this share of the learning time has brought few new services.
FEW_ADDITIONS = 2
ROTATING_ADDRESSES = 4
ROTATING_PORTS = 4
MAX_UNLEARNT = 32  # Room for deviations, beyond a settled device's quota.
MAX_GENERAL_PURPOSE_SERVICES = 64
MAX_ROWS = 60_000
MAX_INDEXED = 100_000
UNHEARD_SECONDS = (-HOUR, 5)  # Around the agent's start: a flow that began then had its look-up go unseen.


class Profiles:
    def __init__(self, directory: Directory, limits: Limits) -> None:
        self._directory = directory
        self._devices = directory.table
        self._limits = limits
        self.table = ServiceTable()
        self.services: dict[int, Service] = {}  # By row.
        self.index = Index()  # From a conversation's hash to its service's row.
        self.names_have_lapsed = False
        self.names_resumed_at = math.inf
        self.unsettled: list[int] = []  # Rows of settled devices that turned out, in this batch, to be general-purpose.
        self._removed_rows: list[int] = []

    def begin_batch(self) -> None:
        self.unsettled = []
        if self._removed_rows:
            self.index.remove_rows(self._removed_rows)
            self.table.free_rows(self._removed_rows)
            for row in self._removed_rows:
                del self.services[row]
            self._removed_rows = []
        if len(self.index) > MAX_INDEXED:
            self.index = Index()

    def service_of(self, device: Device, conversation: Conversation) -> Service:
        """The narrowest service that the conversation could belong to."""
        inbound, protocol, port, other, other_is_local = conversation[:5]
        if inbound:
            return Service(True, protocol, port, LOCAL_CLIENTS if other_is_local else OUTSIDE_CLIENTS)
        name = "" if other_is_local else device.name_for(other)
        return Service(False, protocol, port, registered_domain(name) if name else addresses.unpack(other))

    def find(self, device: Device, conversation: Conversation) -> int:
        service = self.service_of(device, conversation)
        row = device.services.get(service, NO_ROW)
        return row if row != NO_ROW else self._find_wider(device, conversation, service)

    def _find_wider(self, device: Device, conversation: Conversation, service: Service) -> int:
        destinations = [service.destination]
        peer = self._directory.by_address.get(conversation.other)
        if peer and not conversation.inbound:
            destinations += map(addresses.unpack, peer.addresses + peer.former_addresses)
        elif not (conversation.inbound or conversation.other_is_local or device.name_for(conversation.other)):
            destinations.append(ANY_ADDRESS)
        inbound, protocol, own_port, _ = service
        services: Mapping[Any, int] = device.services  # A plain tuple finds a Service, and is made much faster.
        for destination in destinations:
            for port in (own_port, ANY_HIGH_PORT) if own_port >= FIRST_HIGH_PORT else (own_port,):
                row = services.get((inbound, protocol, port, destination), NO_ROW)
                if row != NO_ROW:
                    return row
        return NO_ROW

    def find_or_add(self, device: Device, conversation: Conversation) -> int:
        """NO_ROW if the device has no room for another service."""
        service = self.service_of(device, conversation)
        row = device.services.get(service, NO_ROW)
        if row != NO_ROW:
            return row
        is_outbound_outside = not (conversation.inbound or conversation.other_is_local)
        is_named = is_outbound_outside and bool(device.name_for(conversation.other))
        is_learning = conversation.start < self._devices.settles_at[device.row]
        domain = service.destination if is_named else ""
        if not self._devices.general_purpose[device.row] and is_general_purpose(
            self._devices, device, conversation, domain
        ):
            self._make_general_purpose(device)
            self.unsettled += [] if is_learning else [device.row]
        row = self._find_wider(device, conversation, service)
        if row != NO_ROW:
            return row

        if conversation.to_group:  # Listed, but never a deviation, and never at another service's cost.
            has_room = len(device.services) < self._limits.services.guaranteed // 2
            return self._add(device, service, Standing.HABIT, conversation) if has_room else NO_ROW
        if is_learning or self._devices.general_purpose[device.row]:
            service = self._widened(device, service, conversation, is_outbound_outside and not is_named)
            standing = Standing.GUARDED if self._is_guarded(device, service, conversation) else Standing.HABIT
        else:
            standing = self._standing_once_settled(device, service, conversation, is_named)
        row = self._add(device, service, standing, conversation)
        if row != NO_ROW and is_learning and not conversation.inbound:
            self._postpone_settling(device, conversation.start)
        return row

    def _make_general_purpose(self, device: Device) -> None:
        self._devices.general_purpose[device.row] = True
        self._devices.settles_at[device.row] = math.inf
        self._directory.urgent.add(device.row)

    def _postpone_settling(self, device: Device, time: float) -> None:
        device.latest_additions = (*device.latest_additions[-FEW_ADDITIONS:], time)
        if len(device.latest_additions) > FEW_ADDITIONS:
            quiet_until = device.latest_additions[0] + QUIET_SHARE * self._limits.learn_seconds
            self._devices.settles_at[device.row] = max(self._devices.settles_at[device.row], quiet_until)

    def _widened(self, device: Device, service: Service, conversation: Conversation, is_bare: bool) -> Service:
        """The service on any address, or on any high port, if the device's earlier services show that those vary."""
        inbound, protocol, port, destination = service
        if is_bare:
            earlier = [
                row
                for known, row in device.services.items()
                if known.port == port and known.protocol == protocol and self._is_bare(known, row)
            ]
            if len(earlier) >= ROTATING_ADDRESSES - 1:
                return service._replace(destination=ANY_ADDRESS)
            # With no names to go by, one address that turns up long after another is a sign of rotation too.
            if earlier and device.names_since == math.inf and conversation.answered:
                waited = conversation.start - self.table.first_seen[earlier[0]]
                if waited > self._limits.learning_hour:
                    return service._replace(destination=ANY_ADDRESS)
        if port >= FIRST_HIGH_PORT:
            high_ports = sum(
                known.destination == destination and known.port >= FIRST_HIGH_PORT and known[:2] == (inbound, protocol)
                for known in device.services
            )
            if high_ports >= ROTATING_PORTS - 1:
                return service._replace(port=ANY_HIGH_PORT)
        return service

    def _is_bare(self, service: Service, row: int) -> bool:
        is_address = service.destination[-1:].isdigit() or ":" in service.destination
        return is_address and not self.table.is_local[row] and self.table.standing[row] == Standing.HABIT.value

    def _is_guarded(self, device: Device, service: Service, conversation: Conversation) -> bool:
        if not self._devices.is_newcomer[device.row] or service.inbound or not conversation.other_is_local:
            return False
        if service.port in (0, DNS_PORT, NTP_PORT):
            return False
        users = self.users(service)
        return len(users) > 0 and bool((self._devices.settles_at[users] <= conversation.start).all())

    def _standing_once_settled(
        self, device: Device, service: Service, conversation: Conversation, is_named: bool
    ) -> Standing:
        if device.declared:
            is_permitted = conversation.is_within((*device.declared, *NAMES_AND_TIME), device)
            return Standing.HABIT if is_permitted else Standing.NEW
        if service.inbound or conversation.other_is_local:
            return Standing.NEW
        if is_named:
            # The device may have been learnt by its addresses, before there were names.
            destinations = [addresses.unpack(conversation.other)]
            if conversation.start - device.names_since < self._limits.learn_seconds / 2:
                destinations.append(ANY_ADDRESS)
            rows = [device.services.get(service._replace(destination=known), NO_ROW) for known in destinations]
            if any(row != NO_ROW and self.table.standing[row] == Standing.HABIT.value for row in rows):
                return Standing.HABIT
        elif self._lookup_may_be_missed(conversation) and any(
            known[:3] == service[:3] for known in self.habits(device)
        ):
            return Standing.UNNAMED
        return Standing.NEW

    def _lookup_may_be_missed(self, conversation: Conversation) -> bool:
        earliest, latest = UNHEARD_SECONDS
        return self.names_have_lapsed or earliest <= conversation.start - self.names_resumed_at <= latest

    def _add(self, device: Device, service: Service, standing: Standing, conversation: Conversation) -> int:
        if not self._make_room(device, standing):
            return NO_ROW
        row = self.insert(device, service)
        self.table.standing[row] = standing
        self.table.is_local[row] = conversation.other_is_local
        self.table.first_seen[row] = self.table.last_seen[row] = conversation.start
        if conversation.answered:
            self.table.first_answered[row] = conversation.start
        if not self._devices.general_purpose[device.row] and self._directory.is_established(device):
            self._directory.urgent.add(device.row)
        return row

    def insert(self, device: Device, service: Service) -> int:
        row = self.table.add_row()
        self.table.device[row] = device.row
        self.table.service_hash[row] = hash(service)
        self.table.destination_hash[row] = hash(service.destination)
        self.services[row] = service
        device.services[service] = row
        self._limits.services.used += 1
        return row

    def _make_room(self, device: Device, standing: Standing) -> bool:
        """A device makes room only among its own services, and never at the cost of a settled habit."""
        if len(self.services) >= MAX_ROWS:
            return False
        established = self._directory.is_established(device)
        limit = self._limits.services.limit(established)
        if self._devices.general_purpose[device.row]:
            limit = min(limit, MAX_GENERAL_PURPOSE_SERVICES)
        if standing == Standing.HABIT and len(device.services) < limit:
            return True
        rows = np.fromiter(device.services.values(), np.intp, len(device.services))
        disposable = self.table.standing[rows] != Standing.HABIT.value
        if standing != Standing.HABIT:
            if disposable.sum() < min(MAX_UNLEARNT, limit):
                return True
        elif self._devices.general_purpose[device.row]:
            disposable |= self.table.flows[rows] <= 2
        else:
            disposable |= self.table.first_answered[rows] == math.inf
        rows = rows[disposable]
        if not len(rows) and established and standing == Standing.HABIT:
            self._make_general_purpose(device)  # What it could not learn would later be taken for deviations.
        order = np.lexsort((self.table.last_seen[rows], self.table.first_answered[rows] < math.inf))
        for row in rows[order][: len(rows) // 2 + 1].tolist():
            self.remove(device, self.services[row])
        return len(rows) > 0

    def remove(self, device: Device, service: Service) -> None:
        row = device.services.pop(service)
        self.table.service_hash[row] = self.table.destination_hash[row] = 0
        self._removed_rows.append(row)
        self._limits.services.used -= 1

    def move(self, source: Device, target: Device) -> None:
        """The two have turned out to be one device."""
        for service, row in list(source.services.items()):
            if service not in target.services and len(target.services) < self._limits.services.for_a_device:
                target.services[service] = source.services.pop(service)
                self.table.device[row] = target.row
                if self.table.first_seen[row] >= self._devices.settles_at[target.row]:
                    self.table.standing[row] = max(self.table.standing[row], Standing.NEW)
        self.index = Index()

    def habits(self, device: Device) -> list[Service]:
        is_habit = self.table.standing[list(device.services.values())] == Standing.HABIT
        return list(compress(device.services, is_habit.tolist()))

    def users(self, service: Service) -> np.ndarray:
        """The rows of the devices that have this habit."""
        rows = np.flatnonzero(self.table.service_hash == hash(service))
        return self.table.device[rows[self.table.standing[rows] == Standing.HABIT.value]]
