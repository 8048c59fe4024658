"""Alerts as HTTP POST requests."""

import hashlib
import http.client
from concurrent.futures import Future, ThreadPoolExecutor
from urllib.parse import urlsplit

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sinks.interface import Output

WEBHOOK_SECONDS = 10


class Webhook(Output):
    def __init__(self, url: str, severity: int) -> None:
        parts = urlsplit(url)
        if parts.username or not parts.hostname:
            raise UserError("a webhook is written https://HOST/PATH, with any token in its path or query")
        super().__init__(f"webhook {parts.hostname} ({hashlib.sha256(url.encode()).hexdigest()[:8]})")
        self._url, self.severity = url, severity
        self._worker = ThreadPoolExecutor(1)

    def send(self, alert: bytes) -> Future[None]:
        return self._worker.submit(self._write, alert)

    def _write(self, alert: bytes) -> None:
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
