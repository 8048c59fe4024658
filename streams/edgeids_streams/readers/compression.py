"""A file's bytes in blocks, decompressed if need be."""

import io
import select
from collections.abc import Iterator
from typing import Any

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

BLOCK_BYTES = 1 << 20
READ_BYTES = 1 << 14  # A decompressor that meets damage loses what it had for that read.
MAX_INFLATION = 200  # Real logs shrink 5 to 40 times.
FREE_INFLATION = 32 << 20
PIPE_PAUSE = 0.02  # Seconds of quiet after which a pipe's writer is taken to have no more for now.


def read_blocks(stream: io.BufferedReader, origin: str, problems: Problems, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    from xopen import xopen

    packed = _Counted(stream)
    try:
        opened: Any = xopen(packed, "rb", threads=0)  # type: ignore[call-overload]
    except ImportError:
        raise UserError(f"{origin} is compressed with Zstandard; install python3-zstandard, or unpack it") from None
    if opened is not packed:
        return _decompressed(opened, packed, origin, problems, size)
    if stream.seekable():
        return iter(lambda: stream.read(size), b"")
    return iter(lambda: _arrived(stream), b"")


def _arrived(pipe: io.BufferedReader) -> bytes:
    """What a pipe has to give now, so that a slow writer is answered at once and a fast one in bulk."""
    block = bytearray(pipe.read1(BLOCK_BYTES))
    while len(block) < BLOCK_BYTES and select.select([pipe], [], [], PIPE_PAUSE)[0]:
        if not (more := pipe.read1(BLOCK_BYTES)):
            break
        block += more
    return bytes(block)


class _Counted(io.RawIOBase):
    """Counts the bytes that are read. It has no name, so that the content and not the suffix tells the format."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self.peek = stream.peek
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(buffer)
        self.count += size
        return size


def _decompressed(archive: Any, packed: _Counted, origin: str, problems: Problems, block_size: int) -> Iterator[bytes]:
    size = 0
    block = bytearray()
    with archive:
        while True:
            try:
                more = archive.read1(READ_BYTES)
            except Exception as error:  # Each decompressor has exceptions of its own.
                if not size:
                    raise UserError(f"{origin} is a damaged compressed file: {error}") from None
                problems.report(BAD_RECORDS, f"{origin}: the rest of this compressed file is damaged: {error}")
                break
            if not more:
                break
            size += len(more)
            if size > FREE_INFLATION + MAX_INFLATION * packed.count:
                raise UserError(f"{origin} inflates more than {MAX_INFLATION} times; unpack it yourself")
            block += more
            if len(block) >= block_size:
                yield bytes(block)
                block.clear()
    if block:
        yield bytes(block)
