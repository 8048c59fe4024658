"""Saves windows, evidence, recent rows and the sources' positions together, in one file."""

import zipfile
import zlib
from pathlib import Path

import msgspec
import numpy as np

from edgeids_agent.detectors.pipeline import Detector
from edgeids_agent.learning.recent import Recent
from edgeids_models.bundle import Arrays
from edgeids_models.features.clock import Clock
from edgeids_streams.records.hash_table import HashTable
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import replacing

FORMAT = 1
_HEADER = "header.json"


class _Header(msgspec.Struct):
    format: int
    clocks: dict[str, Clock]
    sources: dict[str, bytes | None]
    recent_names: tuple[str, ...]
    recent_count: int


def _tables(detector: Detector) -> dict[str, HashTable]:
    return detector.windows.tables | {"evidence": detector.evidence.table}


def save(path: Path, detector: Detector, recent: Recent, sources: dict[str, bytes | None], problems: Problems) -> None:
    header = _Header(FORMAT, detector.windows.clocks, sources, recent.names, recent.count)
    groups = {name: table.columns for name, table in _tables(detector).items()} | {"recent": recent.columns}
    try:
        with (
            replacing(path, 0o600) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr(_HEADER, msgspec.json.encode(header))
            for group, columns in groups.items():
                for name, column in columns.items():
                    with archive.open(f"{group}/{name}", "w") as part:
                        np.save(part, column, allow_pickle=False)
    except OSError as error:
        problems.report("disk_errors", f"cannot write {path}: {error.strerror}; a restart would lose the windows")


def restore(path: Path, detector: Detector, recent: Recent, problems: Problems) -> dict[str, bytes | None]:
    """Gives the sources' states. A damaged file restores nothing."""
    groups: dict[str, Arrays] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if (found := msgspec.json.decode(archive.read(_HEADER))["format"]) > FORMAT:
                raise UserError(f"{path} has format {found}, and this release reads {FORMAT}; upgrade edgeids")
            header = msgspec.json.decode(archive.read(_HEADER), type=_Header)
            if archive.testzip():
                raise ValueError("a checksum is wrong")
            for part in set(archive.namelist()) - {_HEADER}:
                group, _, name = part.partition("/")
                groups.setdefault(group, {})[name] = np.lib.format.read_array(archive.open(part))
    except FileNotFoundError:
        return {}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, KeyError, RuntimeError) as error:
        problems.report("damaged_files", f"{path} is damaged ({error}); the windows start empty")
        return {}
    for name, table in _tables(detector).items():
        if all(len(column) == 1 << table.bits for column in groups.get(name, {}).values()):
            table.columns = groups.get(name, {})
        else:
            log.info("the %s table has another size now, and starts empty", name)
    detector.windows.clocks = header.clocks
    recent.columns, recent.names, recent.count = (
        groups.get("recent", {}),
        header.recent_names,
        header.recent_count,
    )
    return header.sources
