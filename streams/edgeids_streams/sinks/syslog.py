"""Alerts as syslog messages: to this machine's log, or to a server over UDP, TCP or TLS."""

import logging
import os
import re
import socket
from contextlib import closing, suppress
from datetime import UTC, datetime
from logging.handlers import SysLogHandler
from urllib.parse import parse_qsl, urlsplit

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.tls import client_context
from edgeids_streams.sinks.interface import TIMEOUT_SECONDS, NetworkOutput

PORTS = {"syslog": 514, "syslog+udp": 514, "syslog+tcp": 514, "syslog+tls": 6514}
CLOSE_SECONDS = 2
_PRIORITIES = {Severity.HIGH: "critical", Severity.MEDIUM: "warning", Severity.LOW: "notice"}
_TLS_OPTIONS = ("ca_file", "cert_file", "key_file")


def open_syslog(url: str) -> NetworkOutput:
    """`syslog://` writes the bare header that a local log expects, and the other schemes that of RFC 5424."""
    try:
        parts = urlsplit(url)
        address = (parts.hostname or "", parts.port or PORTS[parts.scheme])
    except ValueError:
        raise UserError("a syslog URL has a malformed host or port") from None
    if parts.username or not (parts.hostname or parts.scheme == "syslog"):
        raise UserError(f"a syslog server is written {parts.scheme}://HOST[:PORT]")
    if parts.scheme in ("syslog+tcp", "syslog+tls"):
        return StreamSyslog(url, address, dict(parse_qsl(parts.query)), tls=parts.scheme == "syslog+tls")
    local_socket = parts.path or "/dev/log"
    return DatagramSyslog(url, address if parts.hostname else local_socket, full_header=parts.scheme != "syslog")


def _priority(alert: bytes) -> str:
    return _PRIORITIES[eve.decode(alert).severity]


def _rfc5424_header() -> str:
    """What follows the priority: version, time, host, program, process, message type and no structured data."""
    host = re.sub(r"[^!-~]", "", socket.gethostname()) or "-"
    return f"1 {datetime.now(UTC).isoformat(timespec='milliseconds')} {host} edgeids {os.getpid()} alert - "


class _Handler(SysLogHandler):
    """Takes a record's level name as its priority, and raises the errors that its base class would print."""

    append_nul = False

    def mapPriority(self, levelName: str) -> str:
        return levelName

    def handleError(self, record: logging.LogRecord) -> None:
        raise


class DatagramSyslog(NetworkOutput):
    def __init__(self, label: str, address: tuple[str, int] | str, full_header: bool) -> None:
        super().__init__(label)
        self._address = address
        self._full_header = full_header

    def _write(self, alerts: list[bytes]) -> None:
        with closing(_Handler(self._address, SysLogHandler.LOG_LOCAL0)) as handler:
            for alert in alerts:
                handler.ident = _rfc5424_header() if self._full_header else "edgeids: "
                handler.emit(
                    logging.makeLogRecord({"msg": alert.decode(errors="replace"), "levelname": _priority(alert)})
                )

    def check(self) -> str | None:
        if isinstance(self._address, str):
            os.stat(self._address)  # noqa: PTH116
            return None
        socket.getaddrinfo(*self._address)
        return "its name resolves; over UDP nothing shows whether a server listens"


class StreamSyslog(NetworkOutput):
    """`logging.handlers` has neither TLS nor framing.

    Syslog has no acknowledgement. So each batch has a connection of its own, and a server that closes it in good order
    has read it all.
    """

    def __init__(self, label: str, address: tuple[str, int], options: dict[str, str], tls: bool) -> None:
        super().__init__(label)
        self._address = address
        known = ("framing", *_TLS_OPTIONS) if tls else ("framing",)
        if unknown := set(options) - set(known):
            raise UserError(f"{label} has no option {min(unknown)!r}; it takes {', '.join(known)}")
        self._framing = options.get("framing", "length" if tls else "lines")
        if self._framing not in ("length", "lines"):
            raise UserError("syslog's framing is length or lines")
        self._tls = client_context(label, *map(options.get, _TLS_OPTIONS)) if tls else None

    def _write(self, alerts: list[bytes]) -> None:
        connection = socket.create_connection(self._address, TIMEOUT_SECONDS)
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_hostname=self._address[0])
        with connection:
            connection.sendall(b"".join(map(self._frame, alerts)))
            connection.settimeout(CLOSE_SECONDS)
            with suppress(TimeoutError):
                _await_close(connection)

    def _frame(self, alert: bytes) -> bytes:
        priority = SysLogHandler.LOG_LOCAL0 << 3 | SysLogHandler.priority_names[_priority(alert)]
        message = f"<{priority}>{_rfc5424_header()}".encode() + alert
        return b"%d %s" % (len(message), message) if self._framing == "length" else message + b"\n"

    def check(self) -> str:
        self._write([])
        return "its server takes connections"


def _await_close(connection: socket.socket) -> None:
    """Raises OSError if the server resets the connection, or refuses our certificate after the handshake."""
    import ssl

    if isinstance(connection, ssl.SSLSocket):
        with suppress(ssl.SSLEOFError):  # Many servers close without TLS's own notice.
            connection.unwrap()
    else:
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
