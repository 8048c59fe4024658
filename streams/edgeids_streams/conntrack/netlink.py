"""The netlink sockets through which the kernel lists its connections, and announces those that it forgets."""

import errno
import os
import socket
import struct
from collections.abc import Iterator

CHUNK_BYTES = 1 << 19
EVENT_BUFFER_BYTES = 8 << 20  # About 13,000 events. The kernel uses it only while they wait.
MESSAGE_HEADER = struct.Struct("IH")  # The size and the type.

_NETLINK_NETFILTER = 12
_DESTROY_GROUP = 1 << 2
_SO_RCVBUFFORCE = 33
_SO_MEMINFO = 55
_MEMINFO = struct.Struct("32xI")  # The ninth figure counts dropped messages.
_GET_CONNECTIONS = 0x0101
_REQUEST_DUMP = 0x0301
_NLMSG_ERROR = 2
_NLMSG_DONE = 3
_DONE_SIZE = 20
_MAX_DATAGRAM = 1 << 16
_ANSWER_TIMEOUT = 10.0


class ConntrackSockets:
    """Needs CAP_NET_ADMIN."""

    def __init__(self) -> None:
        self.events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
        self._requests = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
        self._dropped = 0
        try:
            self.events.bind((0, _DESTROY_GROUP))
        except OSError:
            self.close()
            raise
        try:
            self.events.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, EVENT_BUFFER_BYTES)
        except PermissionError:  # In an unprivileged container, the system's limit holds.
            self.events.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, EVENT_BUFFER_BYTES)
        self.events.setblocking(False)
        self._requests.settimeout(_ANSWER_TIMEOUT)

    def close(self) -> None:
        self.events.close()
        self._requests.close()

    def dump(self) -> Iterator[bytes]:
        """The messages for every connection in the table, in chunks. It must be read to its end."""
        self._requests.send(struct.pack("IHHII4x", 20, _GET_CONNECTIONS, _REQUEST_DUMP, 0, 0))
        chunk = bytearray()
        while True:
            datagram = self._requests.recv(_MAX_DATAGRAM)
            if MESSAGE_HEADER.unpack_from(datagram)[1] == _NLMSG_ERROR:
                code = -struct.unpack_from("i", datagram, 16)[0]
                raise OSError(code, os.strerror(code))
            chunk += datagram
            is_last = MESSAGE_HEADER.unpack_from(datagram, len(datagram) - _DONE_SIZE) == (_DONE_SIZE, _NLMSG_DONE)
            if is_last or len(chunk) >= CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
            if is_last:
                return

    def destroyed(self) -> bytes:
        """A chunk of the messages for connections that have left the table."""
        chunk = bytearray()
        while len(chunk) < CHUNK_BYTES:
            try:
                chunk += self.events.recv(_MAX_DATAGRAM)
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:  # That says events were lost, and `lost` says how many.
                    raise
        return bytes(chunk)

    def lost(self) -> int:
        """How many events found no room since the last call."""
        (dropped,) = _MEMINFO.unpack(self.events.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size))
        lost = (dropped - self._dropped) % 2**32
        self._dropped = dropped
        return int(lost)
