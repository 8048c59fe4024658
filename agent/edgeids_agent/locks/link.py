"""The socket in an agent's state folder, on which responders fetch its locks and say what they dropped.

Each exchange is one JSON message each way, on a connection of its own. No broker takes part, so a lock can be changed
while the uplink is down.
"""

import contextlib
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from edgeids_streams.protocol.permits import Permit

SOCKET = "locks.sock"
LEASE_SECONDS = 45  # Locks lapse when the agent has not run for so long, since nobody then follows DNS answers.
REPORT_SECONDS = 10  # What a responder said counts for so long.
TIMEOUT_SECONDS = 2
MAX_DROPS = 256  # In one report, and waiting in the agent.
MAX_MESSAGE_BYTES = 16 << 20
NO_RESPONDER = "no responder has fetched it; start one with --enforce and this --agent-dir"


class Lock(Struct, frozen=True, kw_only=True):
    gateway: str
    device: str  # Its MAC, or else its address.
    addresses: tuple[str, ...]
    permits: tuple[Permit, ...]  # Each peer is a network, or ANYWHERE.

    @property
    def key(self) -> str:
        return lock_key(self.gateway, self.device)


def lock_key(gateway: str, device: str) -> str:
    return f"{device} behind {gateway}"


class Drop(Struct, frozen=True, kw_only=True):
    """Packets that a lock dropped. `port` is their destination's, or 0 for a protocol with none."""

    src: str
    dst: str
    protocol: int
    port: int
    gateway: str = ""


class Report(Struct, kw_only=True):
    responder: str = ""  # Empty for a command that only asks.
    revision: int = 0  # Of the locks that it has.
    faults: dict[str, str] = {}  # By each lock's key: why it is not in force, or nothing if it is.
    drops: list[Drop] = []


class Answer(Struct, kw_only=True):
    revision: int
    seconds: float  # For how much longer the locks may hold.
    locks: list[Lock] | None = None  # None if the responder has them already.
    faults: dict[str, str] = {}  # For a command.


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so the folder is named by a descriptor."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET}"
    finally:
        os.close(descriptor)


def _receive(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read(MAX_MESSAGE_BYTES)


def ask(folder: Path, report: Report) -> Answer | None:
    """None if no agent answers."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, _address(folder) as address:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect(address)
            connection.sendall(msgspec.json.encode(report))
            connection.shutdown(socket.SHUT_WR)
            return msgspec.json.decode(_receive(connection), type=Answer)
    except (OSError, msgspec.DecodeError):
        return None


class LockServer:
    """The agent's end. It answers on a thread of its own."""

    def __init__(self, folder: Path) -> None:
        self.drops: deque[Drop] = deque(maxlen=MAX_DROPS)
        self._published: tuple[int, list[Lock]] = (time.time_ns(), [])
        self._renewed = time.monotonic()
        self._faults: dict[str, tuple[float, dict[str, str]]] = {}  # By responder, with the time of its report.
        self._socket = socket.socket(socket.AF_UNIX)
        (folder / SOCKET).unlink(missing_ok=True)
        with _address(folder) as address:
            self._socket.bind(address)
        (folder / SOCKET).chmod(0o600)

    def start(self) -> None:
        """Comes after the first `publish`, so that a restart lifts no lock."""
        self._socket.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def publish(self, locks: list[Lock]) -> None:
        if locks != self._published[1]:
            self._published = (time.time_ns(), locks)

    def renew(self) -> None:
        self._renewed = time.monotonic()

    def faults(self) -> dict[str, str]:
        """For each lock, why it is not in force, or nothing if every responder that has it enforces it."""
        reports = [faults for at, faults in list(self._faults.values()) if time.monotonic() - at < REPORT_SECONDS]
        return {
            lock.key: max((faults[lock.key] for faults in reports if lock.key in faults), default=NO_RESPONDER)
            for lock in self._published[1]
        }

    def _serve(self) -> None:
        while True:
            with contextlib.suppress(OSError, msgspec.DecodeError), self._socket.accept()[0] as connection:
                connection.settimeout(TIMEOUT_SECONDS)
                report = msgspec.json.decode(_receive(connection), type=Report)
                connection.sendall(msgspec.json.encode(self._answer(report)))

    def _answer(self, report: Report) -> Answer:
        revision, locks = self._published
        seconds = LEASE_SECONDS - (time.monotonic() - self._renewed)
        if not report.responder:
            return Answer(revision=revision, seconds=seconds, faults=self.faults())
        self._faults[report.responder] = (time.monotonic(), report.faults)
        self.drops.extend(report.drops)
        return Answer(revision=revision, seconds=seconds, locks=None if report.revision == revision else locks)
