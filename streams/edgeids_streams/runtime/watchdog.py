"""Tells systemd that a run loop is alive."""

import os
import socket
import time

from edgeids_streams.runtime.problems import log

FEED_SECONDS = 1


class Watchdog:
    """Speaks systemd's notify protocol, if the process was started with it."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._fed_at = 0.0

    def feed(self) -> None:
        if not self._address or time.monotonic() - self._fed_at < FEED_SECONDS:
            return
        message = b"WATCHDOG=1" if self._fed_at else b"READY=1\nWATCHDOG=1"
        self._fed_at = time.monotonic()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as connection:
            try:
                connection.sendto(message, self._address)
            except OSError as error:
                log.debug("the watchdog was not fed: %s", error)
