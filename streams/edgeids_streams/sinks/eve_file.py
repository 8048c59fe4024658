"""Alerts as lines of EVE in a file."""

from pathlib import Path
from typing import BinaryIO

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sinks.interface import Output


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
