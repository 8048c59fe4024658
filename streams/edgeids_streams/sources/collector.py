"""Listens for NetFlow and IPFIX on `netflow://HOST:PORT`."""

import contextlib
import select
import socket
import sys
from collections.abc import Sequence
from urllib.parse import urlsplit

import msgspec

from edgeids_streams.assembly.assembler import MAX_WAIT, Assembly
from edgeids_streams.netflow.decoder import Exporter, TemplateCache
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sources.source import Source, SourceContext

MAX_EXPORTERS = 64
BATCH_BYTES = 1 << 19
SOCKET_BYTES = 8 << 20
_SO_RXQ_OVFL = 40  # Has Linux say, with each datagram, how many it has dropped for want of room.
LOOPBACK = ("127.0.0.0/8", "::1")


class Collector(Source):
    """Each exporter is a gateway of its own, named NAME@ADDRESS; one on loopback is the agent's own."""

    def __init__(self, url: str, context: SourceContext, state: bytes | None, exporters: Sequence[str]) -> None:
        super().__init__(url, context, state)
        self._listed, self._own = Networks(exporters or LOOPBACK), Networks(LOOPBACK)
        self._known = msgspec.json.decode(state or b"{}", type=dict[str, TemplateCache])
        self._exporters: dict[str, tuple[Exporter, Assembly, str]] = {}
        try:
            parts = urlsplit(url)
            family, kind, _, _, address = socket.getaddrinfo(
                parts.hostname or "127.0.0.1", parts.port or 2055, type=socket.SOCK_DGRAM
            )[0]
            self._socket = socket.socket(family, kind)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BYTES)
            self._socket.bind(address)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot listen on {url}: {error}") from None
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
        self._overflowed = 0

    def _run(self) -> None:
        with self._socket:
            while not self._stop.is_set():
                select.select([self._socket], [], [], 0.5)
                self._collect(MAX_WAIT)
            self._collect(0)

    def _collect(self, wait: float) -> None:
        for sender, datagrams in self._receive().items():
            if self._admit(sender, len(datagrams)):
                exporter, assembly, gateway = self._exporters[sender]
                if records := exporter.decode(datagrams):
                    self._deliver(assembly.add(records), gateway, wait=False)
                if exporter.changed:
                    exporter.changed, self._known[sender] = False, exporter.knowledge
                    self.state = msgspec.json.encode(self._known)
        for _, assembly, gateway in self._exporters.values():
            if assembly.waiting:
                self._deliver(assembly.release(wait), gateway, wait=False)

    def _receive(self) -> dict[str, list[bytes]]:
        received: dict[str, list[bytes]] = {}
        size, notes = 0, list[tuple[int, int, bytes]]()
        with contextlib.suppress(BlockingIOError):
            while size < BATCH_BYTES:
                datagram, notes, _, sender = self._socket.recvmsg(65535, 32)
                received.setdefault(sender[0].removeprefix("::ffff:"), []).append(datagram)
                size += len(datagram) + 64
        if notes and (dropped := (int.from_bytes(notes[0][2], sys.byteorder) - self._overflowed) % 2**32):
            self._overflowed += dropped
            self._context.problems.report(
                "dropped_datagrams", f"{self.url}: datagrams come faster than they are read", dropped
            )
        return received

    def _admit(self, sender: str, count: int) -> bool:
        if sender in self._exporters:
            return True
        problems, name = self._context.problems, self._context.name
        if sender not in self._listed:
            problems.report("refused_datagrams", f"{sender} is not listed; add --exporter {sender}", count)
        elif len(self._exporters) >= MAX_EXPORTERS:
            problems.report("refused_datagrams", f"{sender} is past the limit of {MAX_EXPORTERS} exporters", count)
        else:
            exporter = Exporter(f"exporter {sender}", problems, self._known.get(sender))
            self._exporters[sender] = (
                exporter,
                Assembly(),
                name if sender in self._own else f"{name}@{sender}",
            )
        return sender in self._exporters
