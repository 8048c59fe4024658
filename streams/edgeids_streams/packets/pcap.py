"""Finds the frames in pcap and pcapng files, a block of the file at a time."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import PADDING, Buffer, Frames

MAX_FRAME_BYTES = 1 << 20  # tcpdump's own limit is 256 KB.
MAX_BLOCK_BYTES = 16 << 20  # As in libpcap.
MAX_INTERFACES = 4096
BATCH_FRAMES = 20_000  # Blocks are joined until they hold about so many, since each batch has a fixed cost.
MAX_BATCH_BYTES = 4 << 20
_SHORT_BLOCK_BYTES = 1 << 18

# For each magic number of pcap: the byte order, the unit of time, and the size of a frame's header.
_PCAP_VARIANTS = {
    struct.pack(f"{order}I", magic): (order, unit, header_size)
    for order in "<>"
    for magic, unit, header_size in [(0xA1B2C3D4, 1e-6, 16), (0xA1B23C4D, 1e-9, 16), (0xA1B2CD34, 1e-6, 24)]
}
_PCAP_HEADER_SIZE = 24
_PCAPNG_MAGIC = b"\n\r\r\n"
MAGIC_NUMBERS = (*_PCAP_VARIANTS, _PCAPNG_MAGIC)

_SECTION_BLOCK = 0x0A0D0D0A
_INTERFACE_BLOCK = 1
_OBSOLETE_PACKET_BLOCK = 2
_SIMPLE_PACKET_BLOCK = 3
_PACKET_BLOCK = 6
_MIN_BLOCK_SIZE = 12
_PACKET_DATA_OFFSET = 28
_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_TIME_RESOLUTION_OPTION = 9
_TIME_OFFSET_OPTION = 14


class DamagedCapture(Exception):
    """The rest of the file cannot be read."""


def read_frames(blocks: Iterable[bytes]) -> Iterator[tuple[Buffer, Frames]]:
    """The frames of a file that begins with one of MAGIC_NUMBERS."""
    parser: _Pcap | _Pcapng | None = None
    rest = b""
    blocks = iter(blocks)
    wanted_bytes = 0
    while parts := _take_blocks(blocks, wanted_bytes):
        buffer = Buffer(b"".join([rest, *parts, PADDING]))
        parts.clear()
        size = len(buffer.data) - len(PADDING)
        position = 0
        count = 0
        if parser is None and size >= _PCAP_HEADER_SIZE:
            if buffer.data.startswith(_PCAPNG_MAGIC):
                parser = _Pcapng()
            else:
                parser = _Pcap(buffer.data)
                position = _PCAP_HEADER_SIZE
        while parser is not None:
            frames, next_position = parser.parse(buffer, position, size)
            if frames:
                count += len(frames)
                yield buffer, frames
            if next_position == position:
                break
            position = next_position
        rest = buffer.data[position:size]
        wanted_bytes = min(BATCH_FRAMES * size // max(count, 1), MAX_BATCH_BYTES)
    if rest:
        raise DamagedCapture("it ends in the middle of a packet" if parser else "it ends inside its header")


def _take_blocks(blocks: Iterator[bytes], wanted_bytes: int) -> list[bytes]:
    """A short block comes from a pipe that has no more for now, so it is not kept waiting."""
    parts = []
    for block in blocks:
        parts.append(block)
        wanted_bytes -= len(block)
        if wanted_bytes < len(block) or len(block) < _SHORT_BLOCK_BYTES:
            break
    return parts


class _Pcap:
    def __init__(self, header: bytes) -> None:
        order, self._time_unit, self._header_size = _PCAP_VARIANTS[header[:4]]
        self._link_type = struct.unpack_from(f"{order}I", header, 20)[0] & 0xFFFF  # The rest describes checksums.
        self._captured_length = struct.Struct(f"{order}8xI")
        self._header = np.dtype([(name, f"{order}u4") for name in ("seconds", "fraction", "captured", "original")])

    def parse(self, buffer: Buffer, position: int, size: int) -> tuple[Frames | None, int]:
        """The whole frames from that position on, and the position after them."""
        offsets = self._walk(buffer.data, position, size)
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

    def _walk(self, data: bytes, position: int, size: int) -> np.ndarray:
        """Where each frame's header is. This is the only Python that runs for every packet."""
        offsets = []
        captured_length = self._captured_length.unpack_from
        header_size = self._header_size
        last = size - header_size
        while position <= last:
            offsets.append(position)
            position += header_size + captured_length(data, position)[0]
        return np.fromiter(offsets, np.intp, len(offsets))


@dataclass
class _Interface:
    link_type: int
    ticks_per_second: int = 1_000_000
    time_offset: int = 0


class _Pcapng:
    def __init__(self) -> None:
        self._order = "<"
        self._interfaces: list[_Interface] = []

    def parse(self, buffer: Buffer, position: int, size: int) -> tuple[Frames | None, int]:
        """Reads the other blocks at that position, then the run of packet blocks that follows them."""
        data = buffer.data
        offsets: list[int] = []
        type_and_length = struct.Struct(f"{self._order}II").unpack_from
        while position + _MIN_BLOCK_SIZE <= size:
            block_type, length = type_and_length(data, position)
            if block_type == _PACKET_BLOCK and _PACKET_DATA_OFFSET < length <= size - position:
                offsets.append(position)
                position += length
                continue
            if offsets:
                break
            if block_type == _SECTION_BLOCK:
                self._begin_section(data[position + 8 : position + 12])
                type_and_length = struct.Struct(f"{self._order}II").unpack_from
                _, length = type_and_length(data, position)
            if length % 4 or not _MIN_BLOCK_SIZE <= length <= MAX_BLOCK_BYTES:
                raise DamagedCapture(f"a block claims to have {length} bytes")
            if position + length > size:
                break
            self._read_other_block(block_type, data[position + 8 : position + length - 4])
            position += length
        return (self._frames(buffer, np.array(offsets, np.intp)) if offsets else None), position

    def _begin_section(self, byte_order_mark: bytes) -> None:
        if byte_order_mark not in _BYTE_ORDERS:
            raise DamagedCapture("a section has no byte-order mark")
        self._order = _BYTE_ORDERS[byte_order_mark]
        self._interfaces = []

    def _read_other_block(self, block_type: int, body: bytes) -> None:
        if block_type in (_OBSOLETE_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK):
            raise DamagedCapture("it has simple or obsolete packet blocks; rewrite it with `editcap -F pcap`")
        if block_type == _PACKET_BLOCK:
            raise DamagedCapture("a packet block is too short")
        if block_type == _INTERFACE_BLOCK:
            if len(self._interfaces) >= MAX_INTERFACES:
                raise DamagedCapture(f"it describes more than {MAX_INTERFACES} interfaces")
            try:
                self._interfaces.append(self._interface(body))
            except struct.error:
                raise DamagedCapture("an interface's description is cut short") from None

    def _interface(self, body: bytes) -> _Interface:
        interface = _Interface(link_type=struct.unpack_from(f"{self._order}H", body)[0])
        position = 8
        while position < len(body):
            option, length = struct.unpack_from(f"{self._order}HH", body, position)
            if option == _TIME_RESOLUTION_OPTION:
                is_binary, exponent = divmod(struct.unpack_from("B", body, position + 4)[0], 128)
                interface.ticks_per_second = (2 if is_binary else 10) ** exponent
                if interface.ticks_per_second >= 2**64:
                    raise DamagedCapture("an interface has an impossible unit of time")
            elif option == _TIME_OFFSET_OPTION:
                interface.time_offset = struct.unpack_from(f"{self._order}q", body, position + 4)[0]
            position += 4 + length + -length % 4
        return interface

    def _frames(self, buffer: Buffer, offsets: np.ndarray) -> Frames:
        names = ("type", "length", "interface", "time_high", "time_low", "captured", "original")
        headers = buffer.read([(name, f"{self._order}u4") for name in names], offsets)
        captured = headers["captured"].astype(np.int64)
        if (captured + _PACKET_DATA_OFFSET > headers["length"]).any():
            raise DamagedCapture("a packet is longer than its block")
        if headers["interface"].max() >= len(self._interfaces):
            raise DamagedCapture("a packet is from an interface that the file does not describe")
        interface = headers["interface"].astype(np.intp)

        def of_interface(name: str, dtype: type) -> np.ndarray:
            return np.array([getattr(described, name) for described in self._interfaces], dtype)[interface]

        ticks = headers["time_high"].astype(np.uint64) << np.uint64(32) | headers["time_low"]
        ticks_per_second = of_interface("ticks_per_second", np.uint64)
        seconds, fraction = np.divmod(ticks, ticks_per_second)
        start = offsets + _PACKET_DATA_OFFSET
        return Frames(
            time=seconds + of_interface("time_offset", np.float64) + fraction / ticks_per_second,
            start=start,
            end=start + captured.astype(np.intp),
            missing=np.maximum(headers["original"] - captured, 0),
            link_type=of_interface("link_type", np.uint16),
            may_repeat=np.full(len(offsets), len(self._interfaces) > 1),
        )
