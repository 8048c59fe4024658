"""Alerts as lines of EVE on standard output."""

import sys

from edgeids_streams.sinks.interface import Output


class StandardOutput(Output):
    def _write(self, alert: bytes) -> None:
        sys.stdout.buffer.write(alert + b"\n")
        sys.stdout.buffer.flush()
