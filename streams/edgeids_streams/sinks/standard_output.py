"""Alerts as lines of EVE on standard output."""

import sys

from edgeids_streams.sinks.interface import Output


class StandardOutput(Output):
    def _write(self, alerts: list[bytes]) -> None:
        sys.stdout.buffer.write(b"\n".join(alerts) + b"\n")
        sys.stdout.buffer.flush()
