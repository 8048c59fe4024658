"""A paho-mqtt client for one connection, which holds no packet over our size limit in memory."""

import select
import socket
from typing import TYPE_CHECKING, Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edgeids_streams.brokers.interface import BrokerSettings, Session

if TYPE_CHECKING:
    import ssl

MAX_INCOMING_BYTES = 8 << 20
SESSION_SECONDS = 7 * 86400
RECEIVE_MAXIMUM = 20_000  # A wide window keeps messages out of the broker's own queue, which drops silently.
KEEPALIVE_SECONDS = 30

_READ_BYTES = 1 << 18
_HEADER_BYTES = 1 << 17  # More than a topic and a packet identifier can take.


class Client(paho.Client):
    """Its owner's thread does all of its work, through `poll`."""

    def __init__(self, settings: BrokerSettings, session: Session, tls: "ssl.SSLContext | None") -> None:
        self._settings = settings
        self._durable = session.durable
        self.is_mqtt5 = settings.options.get("version") != "3.1.1"
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id=session.client,
            clean_session=None if self.is_mqtt5 else not session.durable,
            protocol=paho.MQTTv5 if self.is_mqtt5 else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self.max_inflight_messages = 0  # The owner keeps to the broker's Receive Maximum, which paho ignores.
        if settings.login[0]:
            self.username_pw_set(*settings.login)
        if tls:
            self.tls_set_context(tls)
        if session.will:
            channel, name, payload = session.will
            self.will_set(settings.topic(channel, name), payload, qos=1, retain=True)

    def open(self) -> None:
        """Opens the socket and sends CONNECT. Raises OSError if the broker cannot be reached."""
        options: dict[str, Any] = {}
        if self.is_mqtt5:
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval = SESSION_SECONDS if self._durable else 0
            properties.ReceiveMaximum = RECEIVE_MAXIMUM
            properties.MaximumPacketSize = MAX_INCOMING_BYTES
            options = {"clean_start": not self._durable, "properties": properties}
        self.connect(*self._settings.servers[0], keepalive=KEEPALIVE_SECONDS, **options)
        connection: Any = self.socket()
        if connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def poll(self, wakeup: "socket.socket", timeout: float, rest: float) -> None:
        """Waits for the network or for a byte on `wakeup`, and then reads, writes and keeps the connection alive.

        If nothing is there to read, it first lets messages gather for `rest` seconds.
        """
        connection: Any = self.socket()
        if connection is None:
            return
        already_decrypted = hasattr(connection, "pending") and connection.pending()
        writing = [connection] if self.want_write() else []
        if rest and not already_decrypted and not select.select([connection], [], [], 0)[0]:
            select.select([wakeup], writing, [], rest)
        readable, _, _ = select.select([connection, wakeup], writing, [], 0 if already_decrypted else timeout)
        if wakeup in readable:
            wakeup.recv(4096)
        if already_decrypted or connection in readable:
            self.loop_read()
        if self.want_write():
            self.loop_write()
        self.loop_misc()

    def drop(self) -> None:
        """Closes the socket with no DISCONNECT."""
        if connection := self.socket():
            connection.close()

    @property
    def packet_is_oversized(self) -> bool:
        """Whether the packet being read or handled is over the limit, so that most of it was thrown away."""
        return self._in_packet["remaining_length"] > MAX_INCOMING_BYTES

    def _sock_recv(self, bufsize: int) -> bytes:
        # On MQTT 3.1.1 a client cannot state a limit, and paho would gather up to 256 MB.
        if bufsize > 1 and self.packet_is_oversized:
            del self._in_packet["packet"][_HEADER_BYTES:]
        return super()._sock_recv(min(bufsize, _READ_BYTES))
