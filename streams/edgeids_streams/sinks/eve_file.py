"""Alerts as lines of EVE in a file."""

import os
from contextlib import suppress
from pathlib import Path

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sinks.interface import Output


class EveFile(Output):
    """Opened for each write, so that any kind of rotation works with no signal."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self._path = Path(label)

    def create(self) -> None:
        try:
            self._path.open("ab").close()
        except OSError as error:
            raise UserError(f"cannot write alerts to {self.label}: {error.strerror}") from None

    def check(self) -> None:
        folder = self._path.absolute().parent
        if not folder.is_dir():
            raise UserError("its folder is not there")
        if self._path.is_dir() or not os.access(self._path if self._path.exists() else folder, os.W_OK):
            raise UserError("this user cannot write to it")

    def _write(self, alerts: list[bytes]) -> None:
        data = b"\n".join(alerts) + b"\n"
        with self._path.open("ab", buffering=0) as file:
            size_before = os.fstat(file.fileno()).st_size
            if size_before and self._ends_mid_line():
                data = b"\n" + data
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:
                with suppress(OSError):  # A full disk takes part of a line, which would spoil the next one.
                    file.truncate(size_before)
                raise
            with suppress(OSError):  # A pipe or a terminal cannot be synced.
                os.fdatasync(file.fileno())

    def _ends_mid_line(self) -> bool:
        """As it may after a power cut."""
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"
        return False
