"""What every transport offers, and how a user describes a broker."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from edgeids_streams.protocol.topics import (  # noqa: F401
    ALERTS,
    CHANNELS,
    FEEDBACK,
    FLOWS,
    LABELS,
    MODELS,
    NAME,
    SAMPLES,
    STATUS,
    checked_name,
    default_topic,
)
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems

if TYPE_CHECKING:
    import ssl

PORTS = {"mqtt": 1883, "mqtts": 8883, "kafka": 9092, "kafkas": 9093}
MAX_PUBLISHED = 1_000_000  # Within Kafka's default limit, and the one in the shipped Mosquitto configuration.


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

    def __post_init__(self) -> None:
        try:
            sound = self.parts.scheme in PORTS and bool(self.servers)
        except ValueError:
            sound = False
        if self.url and not sound:  # The URL is not repeated: it may hold a password.
            raise UserError(f"a broker is written SCHEME://HOST[:PORT], with a scheme of {', '.join(PORTS)}")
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
        each = (urlsplit("//" + server) for server in self.parts.netloc.rpartition("@")[2].split(","))
        return [(one.hostname, one.port or PORTS[self.parts.scheme]) for one in each if one.hostname]

    @property
    def options(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query))

    @property
    def login(self) -> tuple[str | None, str | None]:
        user, password = self.parts.username, self.parts.password
        return unquote(user) if user else self.username, unquote(password) if password else self.password

    def tls(self) -> "ssl.SSLContext | None":
        if not self.parts.scheme.endswith("s"):
            return None
        import ssl

        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            raise UserError(f"cannot load the TLS files for {self}: {error}") from None
        return context

    def topic(self, channel: str, name: str = "") -> str:
        usual = default_topic(channel, self.is_kafka)
        own = unquote(self.parts.path[1:]) if channel == FLOWS else ""
        return (own or self.topics.get(channel, usual)).replace("{name}", name)


class Subscription(NamedTuple):
    channel: str
    name: str | None = None  # None takes every name.
    shared: str | None = None  # On Kafka, a group whose members split every name between them.


@dataclass(frozen=True)
class Session:
    """`client` names a session that the broker keeps while the client is away, if it is `durable`."""

    client: str
    subscriptions: Sequence[Subscription] = ()
    durable: bool = True
    will: tuple[str, str, bytes] | None = None


class BrokerError(Exception):
    """The broker did not take a message."""


class Broker(ABC):
    """Puts what it receives in the inbox, and acknowledges nothing until the delivery's `done` is called."""

    def __init__(self, settings: BrokerSettings, session: Session, inbox: Inbox, problems: Problems) -> None:
        self.settings, self._session, self._inbox, self._problems = settings, session, inbox, problems
        self.connected = False
        self.connections = 0
        self.trouble = "no answer"

    @abstractmethod
    def publish(self, channel: str, name: str, payload: bytes, retain: bool = False) -> Future[None]:
        """Never blocks. The future ends when the broker has the message, or has refused it."""

    @abstractmethod
    def close(self) -> None: ...

    def wait_until_connected(self, timeout: float = 10) -> None:
        deadline = time.monotonic() + timeout
        while not self.connected:
            if time.monotonic() > deadline:
                raise UserError(f"cannot use the broker {self.settings}: {self.trouble}")
            time.sleep(0.01)

    def confirm(self, receipt: Future[None], timeout: float = 30) -> None:
        """Waits for a message to be taken, for commands that have no spool."""
        try:
            receipt.result(timeout)
        except (BrokerError, TimeoutError) as error:
            raise UserError(f"{self.settings} did not take a message: {str(error) or self.trouble}") from None

    def _report(self, trouble: object) -> None:
        self.trouble = str(trouble)
        self._problems.report("broker_errors", f"{self.settings}: {trouble}")
