"""Which device holds each address. A device is a MAC where one is known, and otherwise an address."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from edgeids_agent.devices.columns import NO_ROW, Index
from edgeids_agent.devices.device import DAY, HOUR, Device, DeviceTable, Limits
from edgeids_streams.records import addresses
from edgeids_streams.records.hash_table import mix
from edgeids_streams.runtime.problems import Problems

MAX_ADDRESSES = 8
MAX_FORMER_ADDRESSES = 4
MAX_HOSTNAME = 63
MAX_SHARED_MACS = 1024
MAX_HANDOVERS = 256
ABANDONED_SECONDS = 30 * DAY
EVICTED_SHARE = 8  # One in so many devices goes when there is no room.


class Handover(NamedTuple):
    """Flows from before `time` are the former holder's, however late they are reported."""

    address: bytes
    time: float
    former_holder: Device


def address_hashes(column: np.ndarray) -> np.ndarray:
    return mix(np.uint64(0), column[:, 0], column[:, 1])


def _is_ipv4(address: bytes) -> bool:
    return address.startswith(addresses.V4_PREFIX)


class Directory:
    def __init__(self, limits: Limits, problems: Problems, on_removal: Callable[[Device, Device | None], None]) -> None:
        """`on_removal` is given a device that goes, and the device that it has turned out to be, if any."""
        self._limits = limits
        self._problems = problems
        self._on_removal = on_removal
        self.table = DeviceTable()
        self.by_row: dict[int, Device] = {}
        self.by_address: dict[bytes, Device] = {}
        self.by_mac: dict[str, Device] = {}
        self.shared_macs: set[str] = set()  # Each stands for more than one host.
        self.routers: set[str] = set()  # Those among them that were on frames from outside.
        self.urgent: set[int] = set()  # The rows of devices that have changed, or gone, in a way worth saving soon.
        self._index = Index()
        self._unindexed: dict[bytes, int] = {}
        self._handovers: deque[Handover] = deque(maxlen=MAX_HANDOVERS)
        self._handed_over: set[bytes] = set()  # Their addresses, which spare all others the search.
        self._removed_rows: list[int] = []
        self._is_full = False

    def __iter__(self) -> Iterator[Device]:
        return iter(self.by_row.values())

    def at(self, address: bytes, time: float = math.inf) -> Device | None:
        if address in self._handed_over:
            for handover in self._handovers:
                if handover.address == address and time < handover.time:
                    return handover.former_holder
        return self.by_address.get(address)

    def called(self, name: str) -> list[Device]:
        """The devices with this MAC, this name from the operator, or failing those this DHCP name, the oldest first."""
        name = name.lower()
        if device := self.by_mac.get(name.replace("-", ":")):
            return [device]
        found = [device for device in self if device.name.lower() == name]
        found = found or [device for device in self if device.hostname.lower() == name]
        return sorted(found, key=lambda device: self.table.first_seen[device.row])

    def rows_of(self, column: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The row of the device that held each address at its time."""
        if self._unindexed:
            changed = address_hashes(np.frombuffer(b"".join(self._unindexed), addresses.ADDRESS))
            for key, row in zip(changed.tolist(), self._unindexed.values(), strict=True):
                self._index[key] = row
            self._unindexed = {}
        rows = self._index.find(address_hashes(column))
        earliest = times.min(initial=math.inf) if self._handovers else math.inf
        for handover in reversed(self._handovers):
            if earliest < handover.time:
                same = addresses.equal(column, np.frombuffer(handover.address, "<u8"))
                rows[same & (times < handover.time)] = handover.former_holder.row
        return rows

    def is_established(self, device: Device) -> bool:
        seen_for = self.table.last_seen[device.row] - self.table.first_seen[device.row]
        return bool(seen_for >= self._limits.learning_hour)

    def begin_batch(self, now: float) -> None:
        """Rows are given out again only here, so those that a batch has been matched to stay valid."""
        if self._removed_rows:
            self.table.free_rows(self._removed_rows)
            self._removed_rows = []
        if self._limits.devices >= self._limits.max_devices and self._is_full:
            self._evict(now)
        self._is_full = False

    def add(self, address: bytes | None) -> Device | None:
        if self._limits.devices >= self._limits.max_devices:
            if not self._is_full:
                limit = self._limits.max_devices
                self._problems.report("unprofiled_devices", f"there are over {limit} devices; raise --max-devices")
            self._is_full = True
            return None
        device = Device(self.table.add_row())
        self.by_row[device.row] = device
        self._limits.devices += 1
        if address:
            self.attach(device, address)
        return device

    def attach(self, device: Device, address: bytes) -> None:
        if address in device.addresses:
            return
        if len(device.addresses) == MAX_ADDRESSES:
            ipv6 = [known for known in device.addresses if not _is_ipv4(known)]
            self._detach(device, (ipv6 or device.addresses)[0])
        device.addresses += (address,)
        self.by_address[address] = device
        self._unindexed[address] = device.row
        self.table.unsaved[device.row] = True

    def _detach(self, device: Device, address: bytes) -> None:
        device.addresses = tuple(known for known in device.addresses if known != address)
        device.former_addresses = (*device.former_addresses, address)[-MAX_FORMER_ADDRESSES:]
        del self.by_address[address]
        self._unindexed[address] = NO_ROW
        self.table.unsaved[device.row] = True

    def mark_router(self, mac: str) -> None:
        """A router's MAC is on frames from every host behind it, so frames with it identify nobody."""
        if len(self.routers) < MAX_SHARED_MACS:
            self.routers.add(mac)
        self._mark_shared(mac)

    def _mark_shared(self, mac: str) -> None:
        if mac not in self.shared_macs and len(self.shared_macs) < MAX_SHARED_MACS:
            self.shared_macs.add(mac)
            owner = self.by_mac.get(mac)
            if owner and owner.mac_confirmed == -math.inf:
                del self.by_mac[mac]
                owner.mac = ""

    def leased(self, address: bytes, mac: str, hostname: str, time: float) -> None:
        """A DHCP server gave the address to the MAC."""
        device = self._bind(address, mac, time)
        if device:
            device.mac_confirmed = time
            if device.inferred_address == address:
                device.inferred_address = b""
            if hostname and hostname[:MAX_HOSTNAME] != device.hostname:
                device.hostname = hostname[:MAX_HOSTNAME]
                self.table.unsaved[device.row] = True

    def seen(self, address: bytes, mac: str, time: float, in_frame: bool) -> None:
        """The MAC was seen with the address, which anybody on the link can forge."""
        if in_frame and mac in self.shared_macs:
            return
        holder = self.by_address.get(address)
        owner = self.by_mac.get(mac)
        if holder and holder is owner:
            if owner.inferred_address not in (b"", address) and _is_ipv4(address):
                self._undo_move(owner)
        elif holder and holder.mac and not self._may_take(holder, owner, address, time):
            return
        elif owner and _is_ipv4(address) and any(map(_is_ipv4, owner.addresses)):
            if mac in self.shared_macs or not self._has_moved(owner, holder, time):
                self._mark_shared(mac)
                return
            self._bind(address, mac, time)
            owner.inferred_address = address
        else:
            owner = self._bind(address, mac, time)
        if owner and not in_frame:
            owner.mac_confirmed = time

    def _may_take(self, holder: Device, owner: Device | None, address: bytes, time: float) -> bool:
        """Without a lease, an address in use passes only back to the device that had it."""
        last_heard = max(holder.mac_confirmed, holder.mac_since, self.table.last_seen[holder.row])
        is_returning = owner is not None and address in owner.former_addresses
        return time - last_heard > HOUR or (is_returning and not self.is_established(holder))

    def _has_moved(self, owner: Device, holder: Device | None, time: float) -> bool:
        """Whether a MAC's second IPv4 address is more likely a new lease than a second host behind it."""
        is_fresh = holder is None or not self.is_established(holder) or bool(holder.mac)
        return is_fresh and time - owner.mac_since > self._limits.learning_hour

    def _undo_move(self, owner: Device) -> None:
        """The old address is still in use, so the new one is another host with the same MAC."""
        if owner.inferred_address in owner.addresses:
            self._detach(owner, owner.inferred_address)
            owner.former_addresses = owner.former_addresses[:-1]
        owner.inferred_address = b""
        self._mark_shared(owner.mac)

    def _bind(self, address: bytes, mac: str, time: float) -> Device | None:
        holder = self.by_address.get(address)
        owner = self.by_mac.get(mac)
        if owner and owner is holder:
            return owner
        if owner is None:
            owner = holder if holder and not holder.mac else self.add(None)
            if owner is None:
                return None
            owner.mac = mac
            self.by_mac[mac] = owner
        if holder and holder is not owner:
            if holder.mac or self._is_another_host(holder, owner, address):
                self._detach(holder, address)
                self._handovers.append(Handover(address, time, holder))
                self._handed_over = {handover.address for handover in self._handovers}
            else:
                self.remove(holder, merged_into=owner)
        if _is_ipv4(address) or owner.mac_since == math.inf:
            owner.mac_since = time
        self.attach(owner, address)
        self.table.unsaved[owner.row] = True
        return owner

    def _is_another_host(self, holder: Device, owner: Device, address: bytes) -> bool:
        return _is_ipv4(address) and any(map(_is_ipv4, owner.addresses)) and self.is_established(holder)

    def remove(self, device: Device, merged_into: Device | None = None) -> None:
        self._on_removal(device, merged_into)
        for address in device.addresses:
            self._detach(device, address)
        self.by_mac.pop(device.mac, None)
        del self.by_row[device.row]
        if any(handover.former_holder is device for handover in self._handovers):
            kept = [handover for handover in self._handovers if handover.former_holder is not device]
            self._handovers = deque(kept, maxlen=MAX_HANDOVERS)
        self._limits.devices -= 1
        self._removed_rows.append(device.row)
        self.urgent.add(device.row)

    def _evict(self, now: float) -> None:
        """Devices that were seen for the shortest time go first. One with a history goes only once abandoned."""
        rows = np.fromiter(self.by_row, np.intp)
        last_seen = self.table.last_seen[rows]
        seen_for = last_seen - self.table.first_seen[rows]
        may_go = (seen_for < self._limits.learning_hour) | (last_seen < now - ABANDONED_SECONDS)
        order = np.lexsort((-np.arange(len(rows)), seen_for))
        for row in rows[order[may_go[order]]][: self._limits.max_devices // EVICTED_SHARE + 1].tolist():
            if not (self.by_row[row].name or self.by_row[row].declared or self.table.is_locked[row]):
                self.remove(self.by_row[row])
