"""Saves the detectors' state, the recent rows and the sources' positions together, in one file."""

import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from edgeids_agent.state import checkpoint_format_1
from edgeids_models.bundle import Arrays
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.runtime.storage import replacing

FORMAT = 2
_HEADER = "header.json"

T = TypeVar("T")


@dataclass
class SavedState:
    """Named tables of arrays, and named values that JSON can hold. All parts of the agent share the names."""

    tables: dict[str, Arrays] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Iterable["SavedState"]) -> "SavedState":
        joined = cls()
        for part in parts:
            joined.tables |= part.tables
            joined.values |= part.values
        return joined

    def value(self, name: str, value_type: type[T], default: T) -> T:
        return msgspec.convert(self.values[name], value_type, str_keys=True) if name in self.values else default


def save(path: Path, state: SavedState, problems: Problems) -> bool:
    """Whether it is on the disk."""
    try:
        with (
            replacing(path, 0o600) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive,
        ):
            archive.writestr(_HEADER, msgspec.json.encode({"format": FORMAT} | state.values))
            for table, columns in state.tables.items():
                for name, column in columns.items():
                    with archive.open(f"{table}/{name}", "w") as part:
                        np.save(part, column, allow_pickle=False)
    except OSError as error:
        problems.report("disk_errors", f"cannot write {path}: {error.strerror}; a restart would lose the windows")
        return False
    return True


def load(path: Path, problems: Problems) -> SavedState:
    """A missing or damaged file gives an empty state."""
    try:
        with zipfile.ZipFile(path) as archive:
            state = SavedState(values=msgspec.json.decode(archive.read(_HEADER), type=dict))
            found = state.values.pop("format")
            if found > FORMAT:
                raise UserError(f"{path} has format {found}, and this release reads {FORMAT}; upgrade edgeids")
            if archive.testzip():
                raise ValueError("a checksum is wrong")
            for part in set(archive.namelist()) - {_HEADER}:
                table, _, name = part.partition("/")
                state.tables.setdefault(table, {})[name] = np.lib.format.read_array(archive.open(part))
            if found == 1:
                checkpoint_format_1.upgrade(state.tables, state.values)
            return state
    except FileNotFoundError:
        return SavedState()
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, KeyError, RuntimeError) as error:
        problems.report("damaged_files", f"{path} is damaged ({error}); the windows start empty")
        return SavedState()
