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

from edgeids_agent.state.packed_flows import PackedFlows, pack, unpack
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import Problems

FULL_BYTES = 48 << 20  # About 2.7 million flows. A checkpoint is then due at once.
LARGE_BATCH_ROWS = 1000  # Such batches mean a load at which the time to compress them counts.
_THOROUGH_LEVEL = 6
_FAST_LEVEL = 2
# An entry's size, its checksum, and whether it begins a deflate stream. Entries share a stream, since each is much
# like the one before.
_HEADER = struct.Struct("<II?")


class _Entry(msgspec.Struct, array_like=True):
    generation: int  # The number of the checkpoint that it follows.
    gateway: str
    names: Names | None = None
    flows: PackedFlows | None = None

    def batch(self) -> Flows | Names:
        return unpack(self.flows) if self.flows else self.names or Names()


class InputLog:
    def __init__(self, path: Path, generation: int, problems: Problems) -> None:
        self._path = path
        self._problems = problems
        self._descriptor: int | None = None
        self._size = 0
        self._deflater: Any = None
        self._level = _THOROUGH_LEVEL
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
                    size, checksum, begins_stream = _HEADER.unpack(header)
                    body = file.read(size) if size < FULL_BYTES else b""
                    if not body or zlib.crc32(body) != checksum:
                        break
                    if begins_stream:
                        inflater = zlib.decompressobj()
                    entry = msgspec.msgpack.decode(inflater.decompress(body), type=_Entry)
                    self._size = file.tell()
                    if entry.generation >= self.generation:
                        yield entry.gateway, entry.batch()
        except FileNotFoundError:
            pass
        except (zlib.error, msgspec.DecodeError) as error:
            self._problems.report("damaged_files", f"{self._path} is damaged ({error}); the rest of it is skipped")
        except OSError as error:
            self._problems.report("disk_errors", f"cannot read {self._path}: {error.strerror}")

    def append(self, gateway: str, batch: Flows | Names) -> None:
        if self._size >= 2 * FULL_BYTES:  # Checkpoints are failing, which has been reported.
            return
        entry = _Entry(self.generation, gateway)
        if isinstance(batch, Names):
            entry.names = batch
        else:
            entry.flows = pack(batch)
        level = _FAST_LEVEL if len(batch) >= LARGE_BATCH_ROWS else _THOROUGH_LEVEL
        begins_stream = self._deflater is None or level != self._level
        if begins_stream:
            self._deflater = zlib.compressobj(level)
            self._level = level
        body = self._deflater.compress(msgspec.msgpack.encode(entry)) + self._deflater.flush(zlib.Z_SYNC_FLUSH)
        header = _HEADER.pack(len(body), zlib.crc32(body), begins_stream)
        try:
            written = os.pwritev(self._open(), [header, body], self._size)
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
