"""Finds where a log has been rotated to: renamed, copied, compressed, or moved into a folder for the day."""

import os
import re
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from edgeids_streams.readers.compression import read_blocks
from edgeids_streams.readers.reader import LIVE_CHUNK_BYTES
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, QuietProblems

MARK_BYTES = 256
HEAD_BYTES = 4096
MAX_ROTATION_DIGITS = 4  # A longer number in a name is a date or a time.

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_DAY_FOLDER = re.compile(r"\d{4}-\d\d-\d\d")
_STAMP = r"[._-]\d[\d.:_TZ+-]*"


class Position(msgspec.Struct, frozen=True):
    """How far a log has been read. The checksums find the same content under any name."""

    inode: int = 0
    offset: int = 0
    mark: int = 0  # The checksum of the bytes just before `offset`.
    line: int = 0
    head: int = 0  # The checksum of the file's first `head_size` bytes, after any leading zeros.
    head_size: int = 0
    modified: float = 0.0
    header: bytes = b""  # The line with the column names, which a truncated log no longer has.

    def has_head(self, head: bytes) -> bool:
        return zlib.crc32(head[: self.head_size]) == self.head

    def is_in(self, file: Path) -> bool:
        if not self.has_head(head_of(file)):
            return False
        start = max(self.offset - MARK_BYTES, 0)
        try:
            before = _first_bytes(blocks_from(file, start, QuietProblems()), self.offset - start)
        except (OSError, UserError):
            return False
        return len(before) == self.offset - start and zlib.crc32(before) == self.mark


def blocks_from(file: Path, offset: int, problems: Problems) -> Iterator[bytes]:
    """A file's content from an offset on, decompressed if need be."""
    with file.open("rb") as stream:
        if file.suffix not in _COMPRESSED:
            stream.seek(offset)
            yield from iter(lambda: stream.read(LIVE_CHUNK_BYTES), b"")
            return
        for block in read_blocks(stream, str(file), problems, LIVE_CHUNK_BYTES):
            if offset < len(block):
                yield block[offset:]
            offset = max(offset - len(block), 0)


def head_of(file: Path, size: int = HEAD_BYTES) -> bytes:
    """A file's first bytes after any leading zeros. Empty if it cannot be read."""
    try:
        blocks = blocks_from(file, 0, QuietProblems())
        first = next(filter(None, (block.lstrip(b"\0") for block in blocks)), b"")
        return (first + _first_bytes(blocks, size - len(first)))[:size]
    except (OSError, UserError):
        return b""


def _first_bytes(blocks: Iterator[bytes], size: int) -> bytes:
    found = b""
    while len(found) < size and (block := next(blocks, b"")):
        found += block
    return found[: max(size, 0)]


def renamed(log: Path, inode: int) -> Path | None:
    """The file beside the log that has this inode, under whatever name."""
    return next((file for file in _files_in(log.parent) if file != log and _stat(file).st_ino == inode), None)


def rotated_since(log: Path, position: Position) -> list[Path]:
    """The log's rotated files that may hold something from that position on, the oldest first."""
    stem = re.escape(log.stem)
    suffix = re.escape(log.suffix)
    # Not `eve.1.json`, which is the live log of another of Suricata's threads.
    pattern = re.compile(rf"{stem}{suffix}({_STAMP}|\.old)|{stem}(?![._-]\d{{1,3}}{suffix}$){_STAMP}{suffix}")
    # Zeek's archive has a folder for each day, beside the folder `current`.
    parent = log.absolute().parent
    days = [day for above in (parent, parent.parent) for day in _entries(above) if _DAY_FOLDER.fullmatch(day.name)]
    files = [file for folder in [log.parent, *days] for file in _files_in(folder)]
    files = [file for file in files if pattern.fullmatch(_uncompressed_name(file))]
    files = [file for file in files if _stat(file).st_mtime >= position.modified]
    if (same_inode := renamed(log, position.inode)) and same_inode not in files:
        return [same_inode, *_oldest_first(files, log)]
    return _oldest_first(files, log)


def _oldest_first(files: list[Path], log: Path) -> list[Path]:
    """By name where possible, since compressing a file may renew its time. A plain file precedes its packed copy."""
    stamps = {}
    for file in files:
        day = file.parent.name if _DAY_FOLDER.fullmatch(file.parent.name) else ""
        stamps[file] = re.sub(r"\D", "", day + _uncompressed_name(file).removeprefix(log.stem))
    if all(0 < len(stamp) <= MAX_ROTATION_DIGITS for stamp in stamps.values()):
        return sorted(files, key=lambda file: (-int(stamps[file]), file.name))
    if all(len(stamp) > MAX_ROTATION_DIGITS for stamp in stamps.values()):
        return sorted(files, key=lambda file: (stamps[file], file.name))
    return sorted(files, key=lambda file: _stat(file).st_mtime)


def _uncompressed_name(file: Path) -> str:
    return file.stem if file.suffix in _COMPRESSED else file.name


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _files_in(folder: Path) -> list[Path]:
    return [entry for entry in _entries(folder) if stat.S_ISREG(_stat(entry).st_mode)]


def _stat(file: Path) -> os.stat_result:
    """All zeros for a file that has just been removed."""
    try:
        return file.stat()
    except OSError:
        return os.stat_result((0,) * 10)
