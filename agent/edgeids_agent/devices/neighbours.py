"""The MACs that this machine's kernel has lately confirmed for its neighbours, over IPv4 and IPv6."""

import socket
import struct
from collections.abc import Iterator

from edgeids_streams.records import addresses

# From linux/netlink.h, linux/rtnetlink.h and linux/neighbour.h.
_HEADER = struct.Struct("=IHHII")
_NEIGHBOUR = struct.Struct("=BxxxiHBB")
_ATTRIBUTE = struct.Struct("=HH")
_RTM_NEWNEIGH = 28
_RTM_GETNEIGH = 30
_DUMP_REQUEST = 0x301
_NDA_DST = 1
_NDA_LLADDR = 2
_REACHABLE_OR_PERMANENT = 0x82
_MAC_BYTES = 6


def read_neighbours() -> dict[bytes, str]:
    """From addresses to MACs. Raises OSError if the kernel cannot be asked."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(1)
        request = _NEIGHBOUR.pack(socket.AF_UNSPEC, 0, 0, 0, 0)
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _RTM_GETNEIGH, _DUMP_REQUEST, 1, 0) + request)
        found: dict[bytes, str] = {}
        while True:
            for message_type, body in _parts(kernel.recv(1 << 16), _HEADER):
                if message_type != _RTM_NEWNEIGH:
                    return found
                _, _, state, _, _ = _NEIGHBOUR.unpack_from(body)
                attributes = dict(_parts(body[_NEIGHBOUR.size :], _ATTRIBUTE))
                address = attributes.get(_NDA_DST, b"")
                mac = attributes.get(_NDA_LLADDR, b"")
                if state & _REACHABLE_OR_PERMANENT and len(mac) == _MAC_BYTES and len(address) in (4, 16):
                    found[addresses.V4_PREFIX + address if len(address) == 4 else address] = mac.hex(":")


def _parts(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes both begin with a length and a type, and are padded to four bytes."""
    offset = 0
    while offset + header.size <= len(data):
        length, part_type = header.unpack_from(data, offset)[:2]
        yield part_type, data[offset + header.size : offset + length]
        offset += max((length + 3) & ~3, header.size)
