"""Listens for NetFlow and IPFIX on `netflow://HOST:PORT`."""

import contextlib
import math
import select
import socket
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

import msgspec

from edgeids_streams.assembly.assembler import MAX_WAIT, Assembly
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.netflow.templates import TemplateCache
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.exported import Records
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sources.source import Source, SourceContext

DEFAULT_PORT = 2055
MAX_EXPORTERS = 64
MAX_DATAGRAM = 65535
BATCH_BYTES = 1 << 19
DATAGRAM_OVERHEAD = 64
SOCKET_BYTES = 8 << 20
IDLE_SECONDS = 1
LOOPBACK = ("127.0.0.0/8", "::1")
_SO_RCVBUFFORCE = 33  # With CAP_NET_ADMIN, sets a buffer larger than net.core.rmem_max.
_SO_RXQ_OVFL = 40  # Has Linux say, with each datagram, how many it has dropped for want of room.
_COUNTER_SPACE = socket.CMSG_SPACE(4)


class ExporterList:
    """The `--exporter` settings: each is a network, perhaps followed by `,sampling=N`."""

    def __init__(self, settings: Sequence[str]) -> None:
        cidrs = {setting: setting.partition(",")[0] for setting in settings}
        self._networks = Networks(cidrs.values() or LOOPBACK)
        self._rates = [(Networks([cidr]), _rate(setting)) for setting, cidr in cidrs.items() if setting != cidr]

    def __contains__(self, address: str) -> bool:
        return address in self._networks

    def sampling(self, address: str) -> float | None:
        """The rate of the narrowest network that has one."""
        matches = [(networks.ranges[0].prefixlen, rate) for networks, rate in self._rates if address in networks]
        return max(matches)[1] if matches else None


def _rate(setting: str) -> float:
    key, _, number = setting.partition(",")[2].partition("=")
    with contextlib.suppress(ValueError):
        if key.strip() == "sampling" and 1 <= float(number) < math.inf:
            return float(number)
    raise UserError(
        f"cannot use --exporter {setting}; write 192.168.1.1, or 192.168.1.1,sampling=100 for 1 packet in 100"
    )


@dataclass
class _Sender:
    exporter: Exporter
    assembly: Assembly
    gateway: str


class Collector(Source):
    """Each exporter is a gateway of its own, named NAME@ADDRESS; one on loopback is the agent's own."""

    def __init__(self, url: str, context: SourceContext, state: bytes | None, exporters: Sequence[str]) -> None:
        super().__init__(url, context, state)
        self._listed = ExporterList(exporters)
        self._caches = msgspec.json.decode(state or b"{}", type=dict[str, TemplateCache])
        self._senders: dict[str, _Sender] = {}
        self._overflowed = 0
        try:
            parts = urlsplit(url)
            family, kind, _, _, address = socket.getaddrinfo(
                parts.hostname or "127.0.0.1", parts.port or DEFAULT_PORT, type=socket.SOCK_DGRAM
            )[0]
            self._socket = socket.socket(family, kind)
            self._socket.bind(address)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot listen on {url}: {error}") from None
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BYTES)
        with contextlib.suppress(OSError):
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, SOCKET_BYTES)

    def check(self) -> str | None:
        """Says so if the kernel capped the receive buffer."""
        granted = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux reports it doubled.
        if granted >= SOCKET_BYTES:
            return None
        return (
            f"the kernel capped the receive buffer at {granted >> 10} KB, so a burst of flows may be dropped; "
            f"raise it with: sysctl -w net.core.rmem_max={SOCKET_BYTES}"
        )

    def _run(self) -> None:
        if capped := self.check():
            self._context.problems.report("capped_buffers", f"{self.url}: {capped}")
        with self._socket:
            while not self._stop.is_set():
                has_datagrams = select.select([self._socket], [], [], IDLE_SECONDS)[0]
                self._collect(MAX_WAIT, self._context.inbox.gather_seconds if has_datagrams else 0)
            self._collect(0, 0)

    def _collect(self, wait: float, gather_seconds: float) -> None:
        for address, (datagrams, ports) in self._receive(gather_seconds).items():
            if sender := self._admit(address, len(datagrams)):
                self._assemble(sender, sender.exporter.decode(datagrams, ports))
        for address, sender in self._senders.items():
            sessions = sender.exporter.sessions
            if sessions.waiting:
                self._assemble(sender, sender.exporter.decode_overdue(wait))
            if sender.assembly.waiting:
                self._deliver(sender.assembly.release(wait), sender.gateway, wait=False)
            if sessions.changed:
                sessions.changed = False
                self._caches[address] = sessions.cache
                self.state = msgspec.json.encode(self._caches)

    def _assemble(self, sender: _Sender, records: Records | None) -> None:
        self._deliver(sender.exporter.take_names(), sender.gateway, wait=False)
        if records:
            self._deliver(sender.assembly.add(records), sender.gateway, wait=False)

    def _receive(self, seconds: float) -> dict[str, tuple[list[bytes], list[int]]]:
        """The datagrams that come within that time, and their source ports, by their sender's address.

        They are taken from the socket at once, since the kernel's buffer may be small.
        """
        received: dict[str, tuple[list[bytes], list[int]]] = {}
        size = 0
        ancillary: list[tuple[int, int, bytes]] = []
        deadline = time.monotonic() + seconds
        while size < BATCH_BYTES:
            try:
                datagram, ancillary, _, sender = self._socket.recvmsg(MAX_DATAGRAM, _COUNTER_SPACE)
            except BlockingIOError:
                if (left := deadline - time.monotonic()) <= 0:
                    break
                select.select([self._socket], [], [], left)
                continue
            datagrams, ports = received.setdefault(sender[0].removeprefix("::ffff:"), ([], []))
            datagrams.append(datagram)
            ports.append(sender[1])
            size += len(datagram) + DATAGRAM_OVERHEAD
        if ancillary and (dropped := (int.from_bytes(ancillary[0][2], sys.byteorder) - self._overflowed) % 2**32):
            self._overflowed += dropped
            message = f"{self.url}: datagrams come faster than they are read"
            self._context.problems.report("dropped_datagrams", message, dropped)
        return received

    def _admit(self, address: str, count: int) -> _Sender | None:
        if address in self._senders:
            return self._senders[address]
        problems = self._context.problems
        if address not in self._listed:
            problems.report("refused_datagrams", f"{address} is not listed; add --exporter {address}", count)
            return None
        if len(self._senders) >= MAX_EXPORTERS:
            problems.report("refused_datagrams", f"{address} is past the limit of {MAX_EXPORTERS} exporters", count)
            return None
        origin = f"exporter {address}"
        name = self._context.name
        self._senders[address] = _Sender(
            exporter=Exporter(origin, problems, self._caches.get(address), self._listed.sampling(address)),
            assembly=Assembly(origin, problems),
            gateway=name if address in Networks(LOOPBACK) else f"{name}@{address}",
        )
        return self._senders[address]
