"""Captures from a Linux interface through the kernel's packet ring (TPACKET_V3), many packets to a system call."""

import contextlib
import ctypes
import mmap
import select
import socket
import struct

import numpy as np

from edgeids_streams.packets.frames import PADDING, Buffer, Frames
from edgeids_streams.packets.links import LINUX_SLL

ALL_INTERFACES = "any"
BLOCK_BYTES = 1 << 16
MAX_BLOCKS_AT_ONCE = 16
BLOCK_TIMEOUT = 0.5  # Seconds after which the kernel hands over a block that is not full.

_SOL_PACKET = 263
_PACKET_ADD_MEMBERSHIP = 1
_PACKET_RX_RING = 5
_PACKET_STATISTICS = 6
_PACKET_VERSION = 10
_PACKET_MR_PROMISC = 1
_TPACKET_V3 = 2
_SO_ATTACH_FILTER = 26
_ETH_P_ALL = 3

_BLOCK_HEADER = struct.Struct("8xIIII")  # Its status, its number of packets, the first one's offset, and its size.
_STATUS_OFFSET = 8
_STATUS_USER = 1
_STATUS_KERNEL = bytes(4)
_NEXT_OFFSET = struct.Struct("I")
# The kernel's tpacket3_hdr, and the sockaddr_ll that follows it.
_PACKET_HEADER = np.dtype(
    [
        *[("next", "u4"), ("seconds", "u4"), ("nanoseconds", "u4"), ("captured", "u4"), ("original", "u4")],
        *[("status", "u4"), ("link_offset", "u2"), ("network_offset", "u2"), ("unused", "V22"), ("protocol", ">u2")],
        *[("interface", "i4"), ("hardware", "u2"), ("direction", "u1"), ("address_size", "u1"), ("address", "V8")],
    ]
)
_SLL_HEADER = np.dtype(
    [("direction", ">u2"), ("hardware", ">u2"), ("address_size", ">u2"), ("address", "V8"), ("protocol", ">u2")]
)


class PacketRing:
    """Receives in promiscuous mode what passes the filter. The kernel strips each kind of link's own header."""

    def __init__(self, interface: str, packet_filter: bytes, blocks: int) -> None:
        self._interface = interface
        self._blocks = blocks
        self._next_block = 0
        self._is_down = False
        with contextlib.ExitStack() as cleanup:
            self._socket = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0))
            program = ctypes.create_string_buffer(packet_filter)
            description = struct.pack("HP", len(packet_filter) // 8, ctypes.addressof(program))
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, description)
            self._socket.setsockopt(_SOL_PACKET, _PACKET_VERSION, _TPACKET_V3)
            request = struct.pack("7I", BLOCK_BYTES, blocks, BLOCK_BYTES, blocks, int(BLOCK_TIMEOUT * 1000), 0, 0)
            self._socket.setsockopt(_SOL_PACKET, _PACKET_RX_RING, request)
            self._ring = cleanup.enter_context(mmap.mmap(self._socket.fileno(), BLOCK_BYTES * blocks))
            self._bind()
            self.close = cleanup.pop_all().close

    def _bind(self) -> None:
        if self._interface == ALL_INTERFACES:  # Python's `bind` has no way to name interface 0.
            address = struct.pack("HH16x", socket.AF_PACKET, socket.htons(_ETH_P_ALL))
            if ctypes.CDLL(None, use_errno=True).bind(self._socket.fileno(), address, len(address)):
                raise OSError(ctypes.get_errno(), "cannot bind to all interfaces")
            return
        self._socket.bind((self._interface, _ETH_P_ALL))
        membership = struct.pack("iH10x", socket.if_nametoindex(self._interface), _PACKET_MR_PROMISC)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_ADD_MEMBERSHIP, membership)

    def is_up(self) -> bool:
        """Also binds again to an interface that was down, since it may have been deleted and made anew."""
        if self._is_down:
            try:
                self._socket.bind((self._interface, 0))  # Binding as before would change nothing, and tell nothing.
                self._bind()
            except OSError:
                return False
        self._is_down = bool(self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
        return not self._is_down

    def dropped(self) -> int:
        """How many packets found no room in the ring since the last call."""
        return int(struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 12))[1])

    def wait(self, seconds: float) -> None:
        select.select([self._socket], [], [], seconds)

    def has_packets(self) -> bool:
        return bool(_BLOCK_HEADER.unpack_from(self._ring, self._next_block * BLOCK_BYTES)[0] & _STATUS_USER)

    def read(self) -> tuple[Buffer, Frames] | None:
        data = bytearray()
        offsets = []
        for _ in range(MAX_BLOCKS_AT_ONCE):
            if not self.has_packets():
                break
            block = self._next_block * BLOCK_BYTES
            _, count, first_offset, size = _BLOCK_HEADER.unpack_from(self._ring, block)
            position = len(data) + first_offset
            data += self._ring[block : block + size]
            self._ring[block + _STATUS_OFFSET : block + _STATUS_OFFSET + 4] = _STATUS_KERNEL
            self._next_block = (self._next_block + 1) % self._blocks
            for _ in range(count):
                offsets.append(position)
                position += _NEXT_OFFSET.unpack_from(data, position)[0]
        return _as_cooked_frames(data + PADDING, np.array(offsets, np.intp)) if offsets else None


def _as_cooked_frames(data: bytearray, offsets: np.ndarray) -> tuple[Buffer, Frames]:
    """Writes an SLL header into the room that the kernel leaves before each packet, as in `tcpdump -i any`."""
    headers = Buffer(bytes(data)).read(_PACKET_HEADER, offsets)
    cooked = np.empty(len(offsets), _SLL_HEADER)
    for name in _SLL_HEADER.names or ():
        cooked[name] = headers[name]
    network = offsets + headers["network_offset"]
    size = _SLL_HEADER.itemsize
    np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))[network - size] = cooked.view(f"V{size}")
    frames = Frames(
        time=headers["seconds"] + headers["nanoseconds"] * 1e-9,
        start=network - size,
        end=network + headers["captured"].astype(np.intp),
        missing=headers["original"].astype(np.int64) - headers["captured"],
        link_type=np.full(len(offsets), LINUX_SLL, np.uint16),
        may_repeat=np.ones(len(offsets), bool),
    )
    return Buffer(bytes(data)), frames
