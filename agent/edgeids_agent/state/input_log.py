"""A write-ahead log of the records that brokers have delivered since the last checkpoint.

A broker cannot wait for a checkpoint to be acknowledged, and never sends an acknowledged message again. After a
crash, this log takes the windows from the checkpoint to where they were.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edgeids_streams.records.exported import InterimRecords, OneWayRecords, Records
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import Problems

FULL_BYTES = 256 << 20  # About 2.8 million flows. A checkpoint is then due at once.
MAX_COMPRESSED_ROWS = 500  # Larger batches mean a load at which the time to compress them would count.
_HEADER = struct.Struct("<IIB")  # An entry's size, its checksum, and one of these three:
_PLAIN = 0
_BEGINS_STREAM = 1  # Small entries share one deflate stream, since each is much like the one before.
_CONTINUES_STREAM = 2
_TYPES = {batch_type.__name__: batch_type for batch_type in (Flows, Records, InterimRecords, OneWayRecords)}


class _Entry(msgspec.Struct, array_like=True):
    generation: int  # The number of the checkpoint that it follows.
    gateway: str
    names: Names | None = None
    flow_type: str = ""
    columns: dict[str, tuple[str, tuple[int, ...], memoryview]] = {}  # Each one's dtype, shape and content.


class InputLog:
    def __init__(self, path: Path, generation: int, problems: Problems) -> None:
        self._path = path
        self._problems = problems
        self._descriptor: int | None = None
        self._size = 0
        self._deflater: Any = None
        self.generation = generation

    @property
    def is_full(self) -> bool:
        return self._size >= FULL_BYTES

    def read(self) -> Iterator[tuple[str, Flows | Names]]:
        """Each gateway and batch that the checkpoint lacks. Later entries are appended after the last sound one."""
        inflater = zlib.decompressobj()
        try:
            with self._path.open("rb") as file:
                while len(header := file.read(_HEADER.size)) == _HEADER.size:
                    size, checksum, coding = _HEADER.unpack(header)
                    body = file.read(size) if size < FULL_BYTES else b""
                    if not body or zlib.crc32(body) != checksum:
                        break
                    self._size = file.tell()
                    if coding == _BEGINS_STREAM:
                        inflater = zlib.decompressobj()
                    entry = msgspec.msgpack.decode(body if coding == _PLAIN else inflater.decompress(body), type=_Entry)
                    if entry.generation >= self.generation:
                        yield entry.gateway, _batch_of(entry)
        except FileNotFoundError:
            pass
        except OSError as error:
            self._problems.report("disk_errors", f"cannot read {self._path}: {error.strerror}")

    def append(self, gateway: str, batch: Flows | Names) -> None:
        if self._size >= 2 * FULL_BYTES:  # Checkpoints are failing, which has been reported.
            return
        entry = _Entry(self.generation, gateway)
        if isinstance(batch, Names):
            entry.names = batch
        else:
            entry.flow_type = type(batch).__name__
            columns = {name: np.ascontiguousarray(column) for name, column in vars(batch).items()}
            entry.columns = {name: (column.dtype.str, column.shape, column.data) for name, column in columns.items()}
        body = msgspec.msgpack.encode(entry)
        coding = _PLAIN
        if len(batch) < MAX_COMPRESSED_ROWS:
            coding = _CONTINUES_STREAM if self._deflater else _BEGINS_STREAM
            self._deflater = self._deflater or zlib.compressobj(level=3)
            body = self._deflater.compress(body) + self._deflater.flush(zlib.Z_SYNC_FLUSH)
        try:
            written = os.pwritev(self._open(), [_HEADER.pack(len(body), zlib.crc32(body), coding), body], self._size)
        except OSError as error:
            self._report(error.strerror)
            return
        if written == _HEADER.size + len(body):
            self._size += written
        else:
            self._report("the disk is full")

    def restart(self) -> None:
        """Call it when checkpoint number `generation + 1` is on the disk."""
        self.generation += 1
        self._deflater = None
        if self._size:
            self._size = 0
            try:
                os.ftruncate(self._open(), 0)
            except OSError as error:
                self._report(error.strerror)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.ftruncate(self._descriptor, self._size)
        return self._descriptor

    def _report(self, cause: str | None) -> None:
        self._deflater = None  # The stream has a gap.
        self._problems.report("disk_errors", f"cannot write {self._path}: {cause}; a crash would lose recent flows")


def _batch_of(entry: _Entry) -> Flows | Names:
    if entry.names is not None:
        return entry.names
    columns = {
        name: np.frombuffer(content, dtype).reshape(shape).copy()
        for name, (dtype, shape, content) in entry.columns.items()
    }
    return _TYPES[entry.flow_type](**columns)
