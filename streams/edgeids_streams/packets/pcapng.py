"""The blocks of a pcapng file."""

import struct
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer, DamagedCapture, Frames
from edgeids_streams.packets.record_chain import RecordChain
from edgeids_streams.records.exported import LATEST_TIME

PCAPNG_MAGIC = b"\n\r\r\n"
MAX_BLOCK_BYTES = 16 << 20  # As in libpcap.
MAX_INTERFACES = 4096

_SECTION_BLOCK = 0x0A0D0D0A
_INTERFACE_BLOCK = 1
_OBSOLETE_PACKET_BLOCK = 2
_SIMPLE_PACKET_BLOCK = 3
_PACKET_BLOCK = 6
_MIN_BLOCK_SIZE = 12
_PACKET_DATA_OFFSET = 28
_REWRITE = "rewrite it with `editcap -F pcap`"
_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
# In a packet's block: the type, the upper halves of the length and the interface, and the top byte of the time.
_STEADY_BYTES = {"<": (0, 1, 2, 3, 6, 7, 10, 11, 15), ">": (3, 4, 5, 8, 9, 12)}
_TIME_RESOLUTION_OPTION = 9
_TIME_OFFSET_OPTION = 14
_FIRST_EARLY_TIME = 1_000_000_000  # In 2001.
_LAST_EARLY_TIME = 1_300_000_000  # In 2011.
_NANOSECONDS = 1_000_000_000


@dataclass
class _Interface:
    link_type: int
    ticks_per_second: int = 1_000_000
    time_offset: int = 0


class Pcapng:
    def __init__(self, header: bytes) -> None:
        self._byte_order_mark = header[8:12]
        if self._byte_order_mark not in _BYTE_ORDERS:
            raise DamagedCapture("its header has no byte-order mark")
        self._order = _BYTE_ORDERS[self._byte_order_mark]
        self._chain = RecordChain(
            byte_order=self._order,
            header_size=_MIN_BLOCK_SIZE,
            size_offset=4,
            extra_size=0,
            steady_bytes=_STEADY_BYTES[self._order],
        )
        fields = ("type", "length", "interface", "time_high", "time_low", "captured", "original")
        self._header = np.dtype([(name, f"{self._order}u4") for name in fields])
        self._interfaces: list[_Interface] = []  # Those of the current section are the last.
        self._section_start = 0

    def parse(self, buffer: Buffer, position: int, size: int) -> tuple[Frames | None, int]:
        """The frames of the whole blocks from that position on, and the position after them."""
        offsets = self._chain.offsets(buffer, position, size)
        headers = buffer.read(self._header, offsets)
        length = headers["length"].astype(np.int64)
        is_packet = headers["type"] == _PACKET_BLOCK
        impossible = (length % 4 != 0) | (length < _MIN_BLOCK_SIZE) | (length > MAX_BLOCK_BYTES)
        is_whole = offsets + length <= size
        impossible |= is_packet & is_whole & (headers["captured"] > length - _PACKET_DATA_OFFSET)
        if impossible[:1].any():
            raise DamagedCapture(f"a block claims to have {length[0]} bytes")
        unusable = impossible | ~is_whole
        count = int(unusable.argmax()) if unusable.any() else len(offsets)
        if not count:
            return None, position

        del self._interfaces[: self._section_start]
        self._section_start = 0
        section_start = np.zeros(count, np.int64)
        for row in np.flatnonzero(~is_packet[:count]).tolist():
            body = buffer.data[offsets[row] + 8 : offsets[row] + length[row] - 4]
            self._read_other_block(int(headers["type"][row]), body)
            section_start[row] = self._section_start
        rows = np.flatnonzero(is_packet[:count])
        interface = np.maximum.accumulate(section_start)[rows] + headers["interface"][rows]
        frames = self._frames(offsets[rows], headers.take(rows), interface) if len(rows) else None
        return frames, int(offsets[count - 1] + length[count - 1])

    def _read_other_block(self, block_type: int, body: bytes) -> None:
        if block_type in (_OBSOLETE_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK):
            raise DamagedCapture(f"it has simple or obsolete packet blocks; {_REWRITE}")
        if block_type == _SECTION_BLOCK:
            if not body.startswith(self._byte_order_mark):
                raise DamagedCapture(f"its sections differ in byte order; {_REWRITE}")
            self._section_start = len(self._interfaces)
        elif block_type == _INTERFACE_BLOCK:
            if len(self._interfaces) - self._section_start >= MAX_INTERFACES:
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

    def _frames(self, offsets: np.ndarray, headers: np.ndarray, interface: np.ndarray) -> Frames:
        if interface.max() >= len(self._interfaces):
            raise DamagedCapture("a packet is from an interface that the file does not describe")
        captured = headers["captured"].astype(np.int64)

        def of_interface(name: str, dtype: type) -> np.ndarray:
            return np.array([getattr(described, name) for described in self._interfaces], dtype)[interface]

        ticks = headers["time_high"].astype(np.uint64) << np.uint64(32) | headers["time_low"]
        ticks_per_second = of_interface("ticks_per_second", np.uint64)
        seconds, fraction = np.divmod(ticks, ticks_per_second)
        time = seconds + of_interface("time_offset", np.float64) + fraction / ticks_per_second
        if time.max() > LATEST_TIME:
            time = _with_early_times(time, headers["time_high"], headers["time_low"])
        start = offsets + _PACKET_DATA_OFFSET
        return Frames(
            time=time,
            start=start,
            end=start + captured.astype(np.intp),
            missing=np.maximum(headers["original"] - captured, 0),
            link_type=of_interface("link_type", np.uint16),
            may_repeat=np.full(len(offsets), len(self._interfaces) - self._section_start > 1),
        )


def _with_early_times(time: np.ndarray, high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Some early files have seconds in a timestamp's upper half and nanoseconds in its lower half."""
    is_early = (time > LATEST_TIME) & (high >= _FIRST_EARLY_TIME) & (high <= _LAST_EARLY_TIME) & (low < _NANOSECONDS)
    return np.where(is_early, high + low / _NANOSECONDS, time)
