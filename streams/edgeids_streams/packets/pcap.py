"""Finds the frames in pcap and pcapng files, a block of the file at a time."""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from edgeids_streams.packets.frames import Buffer, DamagedCapture, Frames
from edgeids_streams.packets.pcapng import PCAPNG_MAGIC, Pcapng
from edgeids_streams.packets.record_chain import RecordChain
from edgeids_streams.packets.reused_buffer import ReusedBuffer

MAX_FRAME_BYTES = 1 << 20  # tcpdump's own limit is 256 KB.
BATCH_FRAMES = 20_000  # Blocks are joined until they hold about so many, since each batch has a fixed cost.
MAX_BATCH_BYTES = 7 << 20
SHORT_BLOCK_BYTES = 1 << 18

# For each magic number of pcap: the byte order, the unit of time, and the size of a frame's header.
_PCAP_VARIANTS = {
    struct.pack(f"{order}I", magic): (order, unit, header_size)
    for order in "<>"
    for magic, unit, header_size in [(0xA1B2C3D4, 1e-6, 16), (0xA1B23C4D, 1e-9, 16), (0xA1B2CD34, 1e-6, 24)]
}
_PCAP_HEADER_SIZE = 24
# In a frame's header: the top byte of the seconds, and the upper halves of the two sizes.
_STEADY_BYTES = {"<": (3, 10, 11, 14, 15), ">": (0, 8, 9, 12, 13)}
MAGIC_NUMBERS = (*_PCAP_VARIANTS, PCAPNG_MAGIC)


def read_frames(blocks: Iterable[bytes]) -> Iterator[tuple[Buffer, Frames]]:
    """The frames of a file that begins with one of MAGIC_NUMBERS. Each buffer is written over by the next."""
    parser: _Pcap | Pcapng | None = None
    unread = ReusedBuffer(MAX_BATCH_BYTES + MAX_FRAME_BYTES)
    blocks = iter(blocks)
    wanted_bytes = 0
    while _take_blocks(blocks, wanted_bytes, unread):
        buffer = unread.padded()
        size = unread.size
        position = 0
        count = 0
        if parser is None and size >= _PCAP_HEADER_SIZE:
            header = buffer.data[:_PCAP_HEADER_SIZE]
            if header.startswith(PCAPNG_MAGIC):
                parser = Pcapng(header)
            else:
                parser = _Pcap(header)
                position = _PCAP_HEADER_SIZE
        while parser is not None:
            frames, next_position = parser.parse(buffer, position, size)
            if frames:
                count += len(frames)
                yield buffer, frames
            if next_position == position:
                break
            position = next_position
        unread.drop_first(position)
        wanted_bytes = min(BATCH_FRAMES * size // max(count, 1), MAX_BATCH_BYTES)
    if unread.size:
        raise DamagedCapture("it ends in the middle of a packet" if parser else "it ends inside its header")


def _take_blocks(blocks: Iterator[bytes], wanted_bytes: int, unread: ReusedBuffer) -> bool:
    """Whether there was any. A short block comes from a pipe that has no more for now, so it is not kept waiting."""
    took_any = False
    for block in blocks:
        took_any = True
        unread.append(block)
        wanted_bytes -= len(block)
        if wanted_bytes < len(block) or len(block) < SHORT_BLOCK_BYTES:
            break
    return took_any


class _Pcap:
    def __init__(self, header: bytes) -> None:
        order, self._time_unit, self._header_size = _PCAP_VARIANTS[header[:4]]
        self._link_type = struct.unpack_from(f"{order}I", header, 20)[0] & 0xFFFF  # The rest describes checksums.
        self._chain = RecordChain(
            byte_order=order,
            header_size=self._header_size,
            size_offset=8,
            extra_size=self._header_size,
            steady_bytes=_STEADY_BYTES[order],
        )
        self._header = np.dtype([(name, f"{order}u4") for name in ("seconds", "fraction", "captured", "original")])

    def parse(self, buffer: Buffer, position: int, size: int) -> tuple[Frames | None, int]:
        """The whole frames from that position on, and the position after them."""
        offsets = self._chain.offsets(buffer, position, size)
        headers = buffer.read(self._header, offsets)
        captured = headers["captured"].astype(np.int64)
        impossible = (captured > MAX_FRAME_BYTES) | (captured == 0) & (headers["seconds"] == 0)
        if impossible[:1].any():
            raise DamagedCapture(f"a packet claims to have {captured[0]} bytes")
        start = offsets + self._header_size
        unusable = impossible | (start + captured > size)
        count = int(unusable.argmax()) if unusable.any() else len(offsets)
        if not count:
            return None, position
        frames = Frames(
            time=headers["seconds"] + headers["fraction"] * self._time_unit,
            start=start,
            end=start + captured.astype(np.intp),
            missing=np.maximum(headers["original"] - captured, 0),
            link_type=np.full(len(offsets), self._link_type, np.uint16),
            may_repeat=np.zeros(len(offsets), bool),
        )
        return frames[:count], int(frames.end[count - 1])
