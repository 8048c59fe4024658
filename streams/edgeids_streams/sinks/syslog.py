"""Alerts as syslog messages."""

import logging
from contextlib import closing
from logging.handlers import SYSLOG_UDP_PORT, SysLogHandler
from urllib.parse import urlsplit

import msgspec

from edgeids_streams.sinks.interface import Output

_PRIORITIES = {1: "critical", 2: "warning", 3: "notice"}


class _Handler(SysLogHandler):
    """Takes a record's level name as its priority, and raises the errors that its base class would print."""

    ident = "edgeids: "
    append_nul = False

    def mapPriority(self, levelName: str) -> str:
        return levelName

    def handleError(self, record: logging.LogRecord) -> None:
        raise


class Syslog(Output):
    """`syslog://` is this machine's log, and `syslog://HOST:PORT` a server's, over UDP."""

    def _write(self, alert: bytes) -> None:
        parts = urlsplit(self.label)
        address = (parts.hostname, parts.port or SYSLOG_UDP_PORT) if parts.hostname else parts.path or "/dev/log"
        priority = _PRIORITIES[msgspec.json.decode(alert)["alert"]["severity"]]
        with closing(_Handler(address, SysLogHandler.LOG_LOCAL0)) as handler:
            handler.emit(logging.makeLogRecord({"msg": alert.decode(), "levelname": priority}))
