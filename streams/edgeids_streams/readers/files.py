"""Reads a whole file of any kind: text, gzip, or a packet capture."""

import contextlib
import gzip
import io
import select
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.reader import CHUNK_BYTES, AnyBatch, Batch, Reader, gathered
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

MAX_INFLATION = 200  # Real logs shrink 5 to 40 times.
FREE_INFLATION = 32 << 20
MAX_UNRECOGNISED = 8 << 20

_GZIP = b"\x1f\x8b"
_CAPTURES = tuple(bytes.fromhex(magic) for magic in ["a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a"])


def read_paths(paths: Sequence[str], expected: InputSpec, problems: Problems) -> Iterator[AnyBatch]:
    """All that the paths hold, names included, one file after another."""
    for path in paths:
        yield from read_file(path, expected, problems)


def read_file(path: str, expected: InputSpec, problems: Problems) -> Iterator[Batch]:
    """The flows or table rows in a file, without its names. `-` is standard input."""
    origin = "standard input" if path == "-" else path
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
            batches = _batches(_blocks(stream, origin, problems), origin, expected, problems)
            yield from gathered(batches) if stream.seekable() else batches
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot read {origin}: {error.strerror or error}") from None


def _batches(blocks: Iterator[bytes], origin: str, expected: InputSpec, problems: Problems) -> Iterator[Batch]:
    head = next(blocks, b"")
    if head.startswith(_CAPTURES):
        from edgeids_streams.packets.captures import read_capture

        if expected.kind == "table":
            raise UserError(f"{origin} holds packets, and the model takes table rows")
        yield from read_capture(head, blocks, origin, problems)
        return
    reader, size = Reader(origin, expected, problems), 0
    bad_before, earlier = problems.counts[BAD_RECORDS], problems.first.pop(BAD_RECORDS, None)
    while head:
        if size > MAX_UNRECOGNISED and not reader.layout:
            raise UserError(f"the first {MAX_UNRECOGNISED >> 20} MB of {origin} are in no known format")
        size += len(head)
        yield from reader.feed(head)
        head = next(blocks, b"")
    yield from reader.finish()
    if rest := reader.assembly.release(0):
        yield rest
    if not reader.records and problems.counts[BAD_RECORDS] > bad_before:
        raise UserError(f"no record could be read. {problems.first.get(BAD_RECORDS, earlier)}")


def _blocks(stream: Any, origin: str, problems: Problems) -> Iterator[bytes]:
    if stream.peek(2).startswith(_GZIP):
        yield from _inflated(stream, origin, problems)
    elif stream.seekable():
        yield from iter(lambda: stream.read(CHUNK_BYTES), b"")
    else:
        yield from iter(lambda: _arrived(stream), b"")


def _arrived(pipe: io.BufferedReader) -> bytes:
    """What a pipe has to give now, so that a slow writer is answered at once and a fast one in bulk."""
    block = bytearray(pipe.read1(CHUNK_BYTES))
    while len(block) < CHUNK_BYTES and select.select([pipe], [], [], 0.02)[0] and (more := pipe.read1(1 << 16)):
        block += more
    return bytes(block)


class _Counted(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream, self.count = stream, 0

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto(buffer)
        self.count += size
        return size


def _inflated(stream: Any, origin: str, problems: Problems) -> Iterator[bytes]:
    packed, size, block = _Counted(stream), 0, bytearray()
    try:
        with gzip.GzipFile(fileobj=packed) as archive:
            while more := archive.read1(CHUNK_BYTES):
                size += len(more)
                if size > FREE_INFLATION + MAX_INFLATION * packed.count:
                    raise UserError(f"{origin} inflates more than {MAX_INFLATION} times; unpack it yourself")
                block += more
                if len(block) >= CHUNK_BYTES:
                    yield bytes(block)
                    block.clear()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        if not size:
            raise UserError(f"{origin} is a damaged gzip file: {error}") from None
        problems.report(BAD_RECORDS, f"{origin}: the rest of this gzip file is damaged: {error}")
    if block:
        yield bytes(block)
