"""Follows a growing log across rotation, truncation and restarts."""

import math
import os
import time
import zlib
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from edgeids_streams.assembly.assembler import MAX_WAIT
from edgeids_streams.readers.reader import LIVE_CHUNK_BYTES, AnyBatch, Reader
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import BAD_RECORDS
from edgeids_streams.sources import rotation
from edgeids_streams.sources.rotation import HEAD_BYTES, MARK_BYTES, Position
from edgeids_streams.sources.source import Source, SourceContext

POLL_SECONDS = 0.1
ROTATION_SECONDS = 1  # A writer may add to the old file for a moment after it is renamed.
LAYOUT_BYTES = 1 << 16  # Of a file's start, to learn its layout from.


class Follower(Source):
    def __init__(self, url: str, context: SourceContext, state: bytes | None, kind: type[Reader] = Reader) -> None:
        super().__init__(url, context, state)
        self._path = Path(url)
        self._reader = kind(url, context.expected, context.problems)
        if self._path.is_dir():
            raise UserError(f"the source {url} is a folder; name the log file in it")
        self._position = msgspec.json.decode(state, type=Position) if state else None
        self._unsaved: deque[tuple[float, Position]] = deque()
        # Of the file being read: its first bytes, and the offset and last bytes of what the reader has been fed.
        self._head = b""
        self._offset = 0
        self._last_bytes = b""

    def _run(self) -> None:
        if self._position and self._position.header:
            self._reader.resume(self._position.header + b"\n", 0)
        last_error = None
        read_to_end = False
        while not self._stop.is_set():
            try:
                with self._path.open("rb", buffering=0) as file:
                    last_error = None
                    self._find_place(file, read_to_end)
                    read_to_end = self._follow(file)
            except OSError as error:
                if last_error != error.errno:
                    self._context.problems.report("source_errors", f"waiting for {self.url}: {error.strerror}")
                    if isinstance(error, FileNotFoundError):
                        self._catch_up(read_to_end, report_gap=False)
                last_error = error.errno
                self._wait()
        self._release(0)

    def _find_place(self, file: BinaryIO, read_to_end: bool) -> None:
        """Goes on where the last reading ended if that was in this file, and else reads what was rotated away."""
        position = self._position
        if position and not read_to_end and position.is_in(self._path):
            moved = rotation.renamed(self._path, position.inode)
            if os.fstat(file.fileno()).st_ino == position.inode or not moved or not position.is_in(moved):
                self._resume(self._path, position)
                return
        self._catch_up(read_to_end, report_gap=True)
        self._begin_file()

    def _follow(self, file: BinaryIO) -> bool:
        """Reads until the file is rewritten, or, returning True, to its end once the path names another."""
        give_up_at = math.inf
        while not self._stop.is_set():
            data = os.pread(file.fileno(), LIVE_CHUNK_BYTES, self._offset)
            marked = self._last_bytes[-MARK_BYTES:]
            if os.pread(file.fileno(), len(marked), self._offset - len(marked)) != marked:
                return False
            if data:
                give_up_at = math.inf
                self._feed(data, os.fstat(file.fileno()))
                if len(data) < LIVE_CHUNK_BYTES:  # It has caught up, so the next lines may gather.
                    self._wait()
                continue
            if self._is_replaced(file):
                give_up_at = min(give_up_at, time.monotonic() + ROTATION_SECONDS)
            if time.monotonic() > give_up_at:
                return True
            self._wait()
        return False

    def _catch_up(self, read_to_end: bool, report_gap: bool) -> None:
        """Reads the rest of the file that was being read, and every file that was rotated away after it."""
        position = self._position
        if position is None:
            return
        files = rotation.rotated_since(self._path, position)
        heads = {file: rotation.head_of(file) for file in files}
        alike = (file for file in files if position.has_head(heads[file]))
        current = next((file for file in alike if read_to_end or position.is_in(file)), None)
        if current:
            newer = files[files.index(current) + 1 :]
            if not read_to_end:
                self._resume(current, position)
                self._read_rotated(current)
        else:
            # A position that release 0.1.0 stored has no time to tell newer files by.
            newer = files if position.modified else []
            if report_gap and not read_to_end:
                message = (
                    f"{self.url} was rotated or truncated, and its earlier part is not beside it; "
                    f"whatever was written after line {position.line} of that part is lost"
                )
                self._context.problems.report("log_gaps", message)
        seen = {b"", heads[current] if current else b""}
        for file in newer:
            if heads[file] not in seen and not self._stop.is_set():  # A file may be there both plain and compressed.
                seen.add(heads[file])
                self._begin_file()
                self._read_rotated(file)

    def _read_rotated(self, file: Path) -> None:
        try:
            status = file.stat()
            for block in rotation.blocks_from(file, self._offset, self._context.problems):
                if self._stop.is_set():
                    return
                self._feed(block, status)
        except (OSError, UserError) as error:
            self._context.problems.report("log_gaps", f"cannot read {file}, which {self.url} was rotated to: {error}")

    def _resume(self, file: Path, position: Position) -> None:
        head = rotation.head_of(file, LAYOUT_BYTES)
        self._reader.resume(head[: position.offset], position.line)
        self._head = head[: position.head_size] or head[: min(position.offset, HEAD_BYTES)]
        self._offset = position.offset
        start = max(position.offset - MARK_BYTES, 0)
        block = next(rotation.blocks_from(file, start, self._context.problems), b"")
        self._last_bytes = block[: position.offset - start]

    def _begin_file(self) -> None:
        if not self._stop.is_set():
            self._deliver_all(self._reader.finish())
        self._head = b""
        self._offset = 0
        self._last_bytes = b""

    def _feed(self, data: bytes, status: os.stat_result) -> None:
        if len(self._head) < HEAD_BYTES:
            self._head = (self._head + data).lstrip(b"\0")[:HEAD_BYTES]
        self._offset += len(data)
        self._deliver_all(self._reader.feed(data))
        unread = self._reader.unread
        self._last_bytes = (self._last_bytes + data)[-(MARK_BYTES + unread) :]
        self._position = Position(
            inode=status.st_ino,
            offset=self._offset - unread,
            mark=zlib.crc32(self._last_bytes[: len(self._last_bytes) - unread]),
            line=self._reader.line,
            head=zlib.crc32(self._head),
            head_size=len(self._head),
            modified=status.st_mtime,
            header=self._reader.layout.header if self._reader.layout else b"",
        )
        self._unsaved.append((time.monotonic(), self._position))
        self._release(MAX_WAIT)

    def _deliver_all(self, batches: Iterator[AnyBatch]) -> None:
        try:
            for batch in batches:
                self._deliver(batch)
        except UserError as error:
            if self._position is None:  # The wrong kind of file was named.
                raise
            self._context.problems.report(BAD_RECORDS, str(error))

    def _release(self, waited: float) -> None:
        """Passes on what has waited long enough for its reply, and then the position that is safe to save."""
        read_by = time.monotonic() - waited
        if self._reader.waiting:
            self._deliver_all(self._reader.release(waited))
        safe = None
        while self._unsaved and (self._unsaved[0][0] <= read_by or not self._reader.waiting):
            _, safe = self._unsaved.popleft()
        if safe:
            self._deliver(Flows.empty(), done=partial(setattr, self, "state", msgspec.json.encode(safe)))

    def _is_replaced(self, file: BinaryIO) -> bool:
        try:
            return self._path.stat().st_ino != os.fstat(file.fileno()).st_ino
        except FileNotFoundError:
            return False

    def _wait(self) -> None:
        self._release(MAX_WAIT)
        self._stop.wait(self._context.inbox.gather_seconds or POLL_SECONDS)
