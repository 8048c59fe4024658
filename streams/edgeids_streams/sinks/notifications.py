"""Alerts as notifications for people, through Apprise: chat, mail, push and home automation."""

import logging
import re
import socket
import time
from concurrent.futures import Future
from typing import Any

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import HEALTH_CLASS, ONGOING_STATES, Alert, Severity
from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal, UserError, missing_extra
from edgeids_streams.sinks import wording
from edgeids_streams.sinks.interface import TIMEOUT_SECONDS, NetworkOutput, fingerprint
from edgeids_streams.sinks.webhook import error_for_status

try:
    import apprise
except ImportError:
    raise missing_extra("notify", "An output that is no file, syslog server or webhook") from None

BURST = 3  # So many notifications may go at once. After them, what comes is gathered into digests,
DIGEST_SECONDS = 30  # one in each such period.
_TYPES = {Severity.HIGH: "failure", Severity.MEDIUM: "warning", Severity.LOW: "info"}
# Apprise gives a service's answer only in its log.
_LOGGED_STATUS = re.compile(r"error=([3-5]\d\d)\b")

logging.getLogger("apprise").propagate = False  # Its messages may hold parts of a URL, and so a token.


class Notifications(NetworkOutput):
    for_people = True
    batch = 2000

    def __init__(self, url: str, console_url: str | None) -> None:
        scheme = url.partition("://")[0]
        super().__init__(f"{scheme}:// ({fingerprint(url)})")
        asset = apprise.AppriseAsset(app_id="edgeids", app_desc="edgeids", image_url_mask="", image_url_logo="")
        self._service: Any = apprise.Apprise.instantiate(url, asset)
        if self._service is None:
            raise UserError(f"Apprise cannot use this {scheme}:// URL; its documentation gives each service's form")
        # Apprise waits only 4 s. A busy service may answer later, and would then get the notification again and again.
        self._service.socket_read_timeout = max(self._service.socket_read_timeout, TIMEOUT_SECONDS)
        self._apprise = apprise.Apprise(self._service, asset)
        self._console_url = console_url
        self._paid_until = 0.0  # Each notification moves this on by a period.

    def wants(self, alert: Alert, earlier: Severity | None) -> bool:
        """A person hears when an incident begins or becomes more severe, and when a health alert is over."""
        if alert.severity > self.severity:
            return False
        if earlier is None or alert.severity < earlier:
            return True
        return alert.class_name == HEALTH_CLASS and alert.state not in ONGOING_STATES

    def ready(self) -> bool:
        return self._paid_until - time.monotonic() <= (BURST - 1) * DIGEST_SECONDS

    def send(self, lines: bytes) -> Future[None]:
        self._paid_until = max(self._paid_until, time.monotonic()) + DIGEST_SECONDS
        return super().send(lines)

    def _write(self, alerts: list[bytes]) -> None:
        try:
            decoded = [eve.decode(alert) for alert in alerts]
        except ValueError as error:
            raise PermanentRefusal(f"an alert cannot be read: {error}") from None
        notice = wording.describe(decoded, self._console_url)
        ongoing = [alert.severity for alert in decoded if alert.state in ONGOING_STATES]
        notify_type = _TYPES[min(ongoing)] if ongoing else "success"
        with self._apprise.notify(notice.body, notice.title, notify_type, body_format="text") as result:
            if result:
                return
            status = _LOGGED_STATUS.search(" ".join(entry.message for entry in result.logs()))
        if status:
            raise error_for_status(int(status[1]))
        raise DeliveryError("the service could not be reached, or refused the account")

    def check(self) -> str:
        # In many of Apprise's URLs the host's place holds a token, which must not be looked up in DNS.
        mail_server = getattr(self._service, "smtp_host", None)
        if not (self._service.port and (mail_server or self._service.host)):
            return "the URL is well formed, and was not tried; `edgeids test-alert` tries it"
        socket.create_connection((mail_server or self._service.host, self._service.port), TIMEOUT_SECONDS).close()
        return "its server takes connections; `edgeids test-alert` shows whether it takes a notification"
