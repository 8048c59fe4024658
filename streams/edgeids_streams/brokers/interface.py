"""What every transport offers, and how a user describes a broker."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from edgeids_streams.brokers.outgoing import Message, OutgoingQueue, Packet
from edgeids_streams.protocol import parts
from edgeids_streams.protocol.topics import (  # noqa: F401
    ALERTS,
    CHANNELS,
    FEEDBACK,
    FLOWS,
    LABELS,
    MODELS,
    NAME,
    NEVER_IN_PARTS,
    SAMPLES,
    STATUS,
    checked_name,
    default_topic,
)
from edgeids_streams.runtime.errors import DeliveryError, UserError
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems, log
from edgeids_streams.runtime.tls import client_context

if TYPE_CHECKING:
    import ssl

PORTS = {"mqtt": 1883, "mqtts": 8883, "kafka": 9092, "kafkas": 9093}
MIN_MESSAGE_LIMIT = 2048
PACKET_OVERHEAD_BYTES = 384  # Left for the topic and the protocol's headers.
MIN_GUESSED_PAYLOAD = 8192  # The limit of a broker that states none is never taken to be lower.


@dataclass(frozen=True, repr=False)
class BrokerSettings:
    url: str
    username: str | None = None
    password: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    sasl_mechanism: str = "PLAIN"
    topics: Mapping[str, str] = field(default_factory=dict)
    max_message: int | None = None  # The size limit of a broker that does not state it. The URL may give one too.

    def __post_init__(self) -> None:
        try:
            valid = self.parts.scheme in PORTS and bool(self.servers)
        except ValueError:
            valid = False
        if self.url and not valid:  # The URL is not repeated: it may hold a password.
            raise UserError(f"a broker is written SCHEME://HOST[:PORT], with a scheme of {', '.join(PORTS)}")
        limit = self.options.get("max_message", str(MIN_MESSAGE_LIMIT))
        if not limit.isdecimal() or int(limit) < MIN_MESSAGE_LIMIT:
            raise UserError(f"a broker's max_message is a number of bytes, of at least {MIN_MESSAGE_LIMIT}")
        if unknown := set(self.topics) - set(CHANNELS):
            raise UserError(f"there is no topic {min(unknown)!r} to rename; they are {', '.join(CHANNELS)}")

    def __repr__(self) -> str:
        return f"{self.parts.scheme}://{self.parts.netloc.rpartition('@')[2]}"

    @cached_property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def is_kafka(self) -> bool:
        return self.parts.scheme.startswith("kafka")

    @property
    def servers(self) -> list[tuple[str, int]]:
        servers = (urlsplit("//" + server) for server in self.parts.netloc.rpartition("@")[2].split(","))
        return [(server.hostname, server.port or PORTS[self.parts.scheme]) for server in servers if server.hostname]

    @property
    def options(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query))

    @property
    def login(self) -> tuple[str | None, str | None]:
        user = unquote(self.parts.username) if self.parts.username else self.username
        password = unquote(self.parts.password) if self.parts.password else self.password
        return user, password

    def tls(self) -> "ssl.SSLContext | None":
        if not self.parts.scheme.endswith("s"):
            return None
        return client_context(str(self), self.ca_file, self.cert_file, self.key_file)

    def topic(self, channel: str, name: str = "") -> str:
        pattern = self.topics.get(channel, default_topic(channel, self.is_kafka))
        if channel == FLOWS:
            pattern = unquote(self.parts.path[1:]) or pattern
        return pattern.replace("{name}", name)


class Subscription(NamedTuple):
    channel: str
    name: str | None = None  # None takes every name.
    shared: str | None = None  # On Kafka, a group whose members split every name between them.
    essential: bool = True  # Whether a Kafka client must have joined its group to count as connected.


@dataclass(frozen=True)
class Session:
    """`client` names a session that the broker keeps while the client is away, if it is `durable`."""

    client: str
    subscriptions: Sequence[Subscription] = ()
    durable: bool = True
    will: tuple[str, str, bytes] | None = None


class Broker(ABC):
    """Puts what it receives in the inbox, and acknowledges nothing until the delivery's `done` is called."""

    def __init__(
        self, settings: BrokerSettings, session: Session, inbox: Inbox, problems: Problems, max_packet: int
    ) -> None:
        self.settings = settings
        self.connected = False
        self.connections = 0  # Rises each time that a connection ends.
        self.last_error = "no answer"
        limits = (max_packet, settings.max_message, settings.options.get("max_message"))
        self.max_payload = min(int(limit) for limit in limits if limit) - PACKET_OVERHEAD_BYTES
        self._session = session
        self._inbox = inbox
        self._problems = problems
        self._outgoing = OutgoingQueue()
        self._joiner = parts.Joiner()
        self._joiner_lock = threading.Lock()
        self._closing = threading.Event()

    def publish(self, channel: str, name: str, payload: bytes, retain: bool = False) -> Future[None]:
        """Never blocks. The future ends when the broker has the message, or with a DeliveryError.

        A message over the broker's size limit travels in parts, which the receiving `Broker` joins.
        """
        message = Message(channel, name, payload, retain)
        self._outgoing.put(message)
        self._wake_sender()
        return message.receipt

    @abstractmethod
    def _wake_sender(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Waits briefly for what is queued to be sent, and disconnects."""

    def partition_of(self, name: str) -> int | None:
        """On Kafka, the partition of a shared subscription that this name's latest message came from."""
        return None

    def reads_partition(self, partition: int) -> bool:
        """False if that partition of a shared subscription has gone to another member of the group."""
        return True

    def wait_until_connected(self, timeout: float = 10) -> None:
        deadline = time.monotonic() + timeout
        while not self.connected:
            if time.monotonic() > deadline:
                raise UserError(f"cannot use the broker {self.settings}: {self.last_error}")
            time.sleep(0.01)

    def confirm(self, receipt: Future[None], timeout: float = 30) -> None:
        """Waits for a message to be taken, for commands that have no spool."""
        try:
            receipt.result(timeout)
        except (DeliveryError, TimeoutError) as error:
            raise UserError(f"{self.settings} did not take a message: {str(error) or self.last_error}") from None

    def _start_thread(self, job: Callable[[], None]) -> threading.Thread:
        """An error that the job does not expect is raised in the run loop, so that it cannot pass unseen."""

        def guarded() -> None:
            try:
                job()
            except Exception as error:
                self.connected = False
                self.last_error = str(error)
                self._inbox.wake(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _announce_connection(self) -> None:
        self.connected = True
        log.info("connected to %s", self.settings)
        self._inbox.wake()

    def _lower_limit_below(self, packet: Packet) -> bool:
        """Halves the size that the broker is thought to take. False if the packet is too small to be the cause."""
        if len(packet.payload) <= MIN_GUESSED_PAYLOAD:
            return False
        self.max_payload = min(self.max_payload, max(len(packet.payload) // 2, MIN_GUESSED_PAYLOAD))
        self._report(f"it does not take a message of {len(packet.payload):,} bytes; trying {self.max_payload:,}")
        return True

    def _receive(self, channel: str, name: str, payload: bytes, done: Callable[[], object] | None) -> bool:
        """Passes a message to the run loop. Returns False for a part that leaves its message incomplete.

        A delivery with no channel is only acknowledged, in its turn.
        """
        message: bytes | None = payload
        if channel and channel not in NEVER_IN_PARTS and parts.is_part(payload):
            try:
                with self._joiner_lock:
                    message = self._joiner.add((channel, name), parts.parse(payload))
            except ValueError as error:
                self._problems.report(BAD_RECORDS, f"{channel} from {name[:64]!r} refused: {error}")
                channel = ""
        if message is None:
            self._inbox.put(Delivery("", name, b"", done), 0)
            return False
        self._inbox.put(Delivery(channel, name, message, done), len(message), may_gather=channel == FLOWS)
        return True

    def _report(self, error: object) -> None:
        self.last_error = str(error)
        self._problems.report("broker_errors", f"{self.settings}: {error}")
