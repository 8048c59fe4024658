"""Alerts as HTTP POST requests, one for each."""

import base64
import http.client
import time
from collections.abc import Mapping
from contextlib import closing
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import quote, unquote, urlsplit

from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal, UserError
from edgeids_streams.sinks.interface import TIMEOUT_SECONDS, NetworkOutput, fingerprint

_TEMPORARY_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)
# What a dead service answers whatever the method. Other errors may only mean that it takes nothing but POST.
_DEAD = (HTTPStatus.GONE, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


class Webhook(NetworkOutput):
    batch = 1

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        try:
            parts = urlsplit(url)
            self._port = parts.port
        except ValueError:
            raise UserError("a webhook's URL has a malformed host or port") from None
        if not parts.hostname:
            raise UserError("a webhook is written https://HOST/PATH")
        super().__init__(f"webhook {parts.hostname} ({fingerprint(url)})")
        self._host = parts.netloc.rpartition("@")[2]
        self._connection_type = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._target = quote(target, safe="!#$%&'()*+,/:;=?@[]{}|")
        self._headers = {"Content-Type": "application/json", "User-Agent": "edgeids"}
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._headers |= {name.title(): value for name, value in headers.items()}

    def _write(self, alerts: list[bytes]) -> None:
        for alert in alerts:
            status, retry_after = self._request("POST", alert)
            if status >= HTTPStatus.MULTIPLE_CHOICES:
                raise error_for_status(status, _seconds_to_wait(retry_after))

    def check(self) -> str:
        status, _ = self._request("OPTIONS", None)
        if status in _DEAD:
            raise DeliveryError(f"it answered {status}")
        return f"its server answers OPTIONS with {status}; `edgeids test-alert` shows whether it takes an alert"

    def _request(self, method: str, body: bytes | None) -> tuple[int, str | None]:
        try:
            with closing(self._connection_type(self._host, timeout=TIMEOUT_SECONDS)) as connection:
                connection.request(method, self._target, body, self._headers)
                response = connection.getresponse()
                return response.status, response.getheader("Retry-After")
        except (http.client.HTTPException, ValueError) as error:  # Their texts may repeat the URL or a header.
            raise DeliveryError(type(error).__name__) from None


def error_for_status(status: int, retry_after: float | None = None) -> DeliveryError:
    """A redirect is not followed, since it would take the alert and its token wherever the server says."""
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _TEMPORARY_CLIENT_ERRORS:
        return DeliveryError(f"it answered {status}", retry_after)
    return PermanentRefusal(f"it answered {status}")


def _seconds_to_wait(retry_after: str | None) -> float | None:
    """The header holds seconds or a date."""
    text = (retry_after or "").strip()
    try:
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
