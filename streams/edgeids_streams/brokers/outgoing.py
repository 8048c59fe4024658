"""The bounded queue of messages that a broker has yet to acknowledge, cut into packets that fit its size limit."""

import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

from edgeids_streams.protocol import parts
from edgeids_streams.protocol.topics import NEVER_IN_PARTS
from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal

MAX_QUEUED_BYTES = 32 << 20
MAX_QUEUED_MESSAGES = 20_000


@dataclass(eq=False)
class Message:
    channel: str
    name: str
    payload: bytes
    retain: bool
    receipt: Future[None] = field(default_factory=Future)


@dataclass(eq=False)
class Packet:
    """A whole message, or one of its parts."""

    message: Message
    payload: bytes
    # A broker retains one message for each topic or key, so each later part of a retained message has its own.
    suffix: str = ""


class OutgoingQueue:
    """Any thread may `put`. The transport takes packets, and settles each when the broker answers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Message] = deque()
        self._next_packets: deque[Packet] = deque()
        self._unconfirmed: dict[Message, set[Packet]] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._waiting) + len(self._unconfirmed)

    def put(self, message: Message) -> None:
        with self._lock:
            has_room = self._bytes < MAX_QUEUED_BYTES and len(self) < MAX_QUEUED_MESSAGES
            if has_room:
                self._waiting.append(message)
                self._bytes += len(message.payload)
        if not has_room:
            message.receipt.set_exception(DeliveryError("too many messages are waiting for the broker"))

    def take(self, max_payload: int) -> Packet | None:
        """The next packet to send. A message that cannot be made to fit is refused, and holds up no other."""
        while True:
            with self._lock:
                if self._next_packets:
                    return self._next_packets.popleft()
                if not self._waiting:
                    return None
                message = self._waiting.popleft()
                try:
                    self._next_packets = deque(_packets(message, max_payload))
                    self._unconfirmed[message] = set(self._next_packets)
                    continue
                except ValueError as error:
                    refusal = PermanentRefusal(str(error))
                    self._bytes -= len(message.payload)
            message.receipt.set_exception(refusal)

    def settle(self, packet: Packet, error: DeliveryError | None = None) -> None:
        """A message's receipt ends with its last packet's acknowledgement, or with the first error."""
        message = packet.message
        with self._lock:
            unconfirmed = self._unconfirmed.get(message, set())
            if packet not in unconfirmed:
                return
            unconfirmed.remove(packet)
            if unconfirmed and error is None:
                return
            del self._unconfirmed[message]
            self._bytes -= len(message.payload)
        if error:
            message.receipt.set_exception(error)
        else:
            message.receipt.set_result(None)

    def rewind(self) -> None:
        """After a lost connection, every unconfirmed message is sent again, in its old order."""
        with self._lock:
            self._waiting.extendleft(reversed(self._unconfirmed))
            self._unconfirmed.clear()
            self._next_packets.clear()


def _packets(message: Message, max_payload: int) -> list[Packet]:
    if len(message.payload) <= max_payload:
        return [Packet(message, message.payload)]
    if message.channel in NEVER_IN_PARTS:
        raise ValueError(f"{len(message.payload):,} bytes is over the broker's limit of {max_payload:,}")
    first, *later = parts.split(message.payload, max_payload)
    packets = [
        Packet(message, part, suffix=f"/{number}" if message.retain else "") for number, part in enumerate(later, 1)
    ]
    # The first part goes last, since it replaces the retained message and tells a subscriber to fetch the others.
    return [*packets, Packet(message, first)]
