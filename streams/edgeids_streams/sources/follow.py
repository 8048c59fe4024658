"""Follows a growing file across rotation, truncation and restarts."""

import os
import zlib
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from edgeids_streams.assembly.assembler import MAX_WAIT
from edgeids_streams.readers.reader import LIVE_CHUNK_BYTES, Reader
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sources.source import Source, SourceContext

POLL_SECONDS = 0.1
ROTATION_POLLS = 10  # A writer may add to the old file for a moment after it is renamed.
_MARK_BYTES = 256


class Position(msgspec.Struct, frozen=True):
    """`mark` is a checksum of the bytes before `offset`: it tells a file that was rewritten."""

    inode: int = 0
    offset: int = 0
    mark: int = 0
    line: int = 0


class Follower(Source):
    def __init__(self, url: str, context: SourceContext, state: bytes | None, kind: type[Reader] = Reader) -> None:
        super().__init__(url, context, state)
        self._path = Path(url)
        self._reader = kind(url, context.expected, context.problems)
        if self._path.is_dir():
            raise UserError(f"the source {url} is a folder; name the log file in it")

    def _run(self) -> None:
        resume = msgspec.json.decode(self.state, type=Position) if self.state else Position()
        said = None
        while not self._stop.is_set():
            try:
                with self._holder_of(resume).open("rb", buffering=0) as file:
                    said = None
                    self._follow(file, resume)
                resume = Position()
            except OSError as error:
                if said != error.errno:
                    self._context.problems.report("source_errors", f"waiting for {self.url}: {error.strerror}")
                said = error.errno
                self._wait()
        self._deliver(self._reader.assembly.release(0))

    def _holder_of(self, position: Position) -> Path:
        """The file that was being read, which may have been renamed since."""
        if position.inode:
            with os.scandir(self._path.parent) as entries:
                return next((Path(one) for one in entries if one.inode() == position.inode), self._path)
        return self._path

    def _follow(self, file: BinaryIO, resume: Position) -> None:
        """Reads until the path names another file, or this one is rewritten."""
        inode, offset, quiet = os.fstat(file.fileno()).st_ino, 0, 0
        if resume.offset and _mark(file, resume.offset) == resume.mark:
            self._reader.resume(os.pread(file.fileno(), min(resume.offset, 1 << 16), 0), resume.line)
            offset = resume.offset
        mark = _mark(file, offset)
        while not self._stop.is_set():
            data = os.pread(file.fileno(), LIVE_CHUNK_BYTES, offset)
            if _mark(file, offset) != mark or quiet > ROTATION_POLLS:
                for batch in self._reader.finish():
                    self._deliver(batch)
                return
            if not data:
                quiet += self._replaced(inode)
                self._wait()
                continue
            offset, quiet = offset + len(data), 0
            mark = _mark(file, offset)
            for batch in self._reader.feed(data):
                self._deliver(batch)
            safe = offset - self._reader.unread
            position = Position(inode, safe, _mark(file, safe), self._reader.line)
            self._deliver(Flows.empty(), done=partial(setattr, self, "state", msgspec.json.encode(position)))

    def _replaced(self, inode: int) -> bool:
        try:
            return self._path.stat().st_ino != inode
        except FileNotFoundError:
            return False

    def _wait(self) -> None:
        if self._reader.assembly.waiting:
            self._deliver(self._reader.assembly.release(MAX_WAIT))
        self._stop.wait(POLL_SECONDS)


def _mark(file: BinaryIO, offset: int) -> int:
    return zlib.crc32(os.pread(file.fileno(), min(offset, _MARK_BYTES), max(offset - _MARK_BYTES, 0)))
