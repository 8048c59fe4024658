"""Where alerts can go beside the broker: an EVE file, standard output, syslog and a webhook."""

import socket
import sys
from abc import ABC, abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import msgspec

from edgeids_streams.runtime.errors import UserError

WEBHOOK_SECONDS = 10
_LOCAL0 = 16
_SYSLOG_LEVELS = {1: 2, 2: 4, 3: 5}  # Critical, warning, notice.


class Output(ABC):
    """`label` stands for it in logs and in the spool, and holds no secret."""

    severity = 3  # The least urgent that it wants; 1 is the most.

    def __init__(self, label: str) -> None:
        self.label = label

    def send(self, alert: bytes) -> Future[None]:
        receipt: Future[None] = Future()
        try:
            self._write(alert)
            receipt.set_result(None)
        except OSError as error:
            receipt.set_exception(error)
        return receipt

    @abstractmethod
    def _write(self, alert: bytes) -> None: ...


class StandardOutput(Output):
    def _write(self, alert: bytes) -> None:
        sys.stdout.buffer.write(alert + b"\n")
        sys.stdout.buffer.flush()


class EveFile(Output):
    """Opened for each alert, so that any kind of rotation works with no signal."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        try:
            self._open().close()
        except OSError as error:
            raise UserError(f"cannot write alerts to {label}: {error.strerror}") from None

    def _open(self) -> BinaryIO:
        return Path(self.label).open("ab")

    def _write(self, alert: bytes) -> None:
        with self._open() as file:
            file.write(alert + b"\n")


class Syslog(Output):
    """`syslog://` is this machine's log, and `syslog://HOST:PORT` a server's, over UDP."""

    def _write(self, alert: bytes) -> None:
        parts = urlsplit(self.label)
        family, address = socket.AF_UNIX, parts.path or "/dev/log"
        if parts.hostname:
            family, _, _, _, address = socket.getaddrinfo(parts.hostname, parts.port or 514)[0]  # type: ignore[assignment]
        level = _SYSLOG_LEVELS[msgspec.json.decode(alert)["alert"]["severity"]]
        with socket.socket(family, socket.SOCK_DGRAM) as connection:
            connection.settimeout(1)
            connection.sendto(b"<%d>edgeids: %s" % (_LOCAL0 * 8 + level, alert), address)


class Webhook(Output):
    def __init__(self, url: str, severity: int) -> None:
        import hashlib

        parts = urlsplit(url)
        if parts.username or not parts.hostname:
            raise UserError("a webhook is written https://HOST/PATH, with any token in its path or query")
        super().__init__(f"webhook {parts.hostname} ({hashlib.sha256(url.encode()).hexdigest()[:8]})")
        self._url, self.severity = url, severity
        self._worker = ThreadPoolExecutor(1)

    def send(self, alert: bytes) -> Future[None]:
        return self._worker.submit(self._write, alert)

    def _write(self, alert: bytes) -> None:
        import http.client

        parts = urlsplit(self._url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        connection = kind(parts.netloc, timeout=WEBHOOK_SECONDS)
        try:
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request("POST", target, alert, {"Content-Type": "application/json"})
            status = connection.getresponse().status
        except http.client.HTTPException as error:
            raise OSError(type(error).__name__) from None
        finally:
            connection.close()
        if status >= 300:
            raise OSError(f"it answered {status}")


def open_output(url: str, webhook_severity: int) -> Output:
    scheme, found, _ = url.partition("://")
    if url == "-":
        return StandardOutput("standard output")
    if not found:
        return EveFile(url)
    if scheme == "syslog":
        return Syslog(url)
    if scheme in ("http", "https"):
        return Webhook(url, webhook_severity)
    raise UserError(f"an output is a path, -, syslog://HOST:PORT or a webhook's URL, not {scheme}://")
