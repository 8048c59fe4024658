"""IP addresses as columns: 16 bytes each, with IPv4 mapped into IPv6, in an (n, 2) array of words."""

import ipaddress
import socket
from collections.abc import Iterable

import numpy as np

from edgeids_streams.runtime.errors import UserError

ADDRESS = np.dtype(("<u8", 2))
V4_PREFIX = bytes(10) + b"\xff\xff"


def pack(text: str) -> bytes:
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text.partition("%")[0])
        return V4_PREFIX + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        raise ValueError("is not an IP address") from None


def unpack(address: bytes | np.ndarray) -> str:
    raw = bytes(address)
    if raw.startswith(V4_PREFIX):
        return socket.inet_ntoa(raw[12:])
    return socket.inet_ntop(socket.AF_INET6, raw)


def canonical(text: str) -> str:
    """The one spelling of an address, as alerts give it. Raises ValueError if the text is no address."""
    return unpack(pack(text))


def column(texts: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(map(pack, texts)), ADDRESS)


def packed(addresses: np.ndarray) -> list[bytes]:
    """Each address of a column, as `pack` gives it."""
    return octets(addresses).view("V16").ravel().tolist()


def texts(addresses: np.ndarray) -> list[str]:
    """Each address of a column, as `unpack` gives it."""
    raw = packed(addresses)
    spellings = {address: unpack(address) for address in set(raw)}
    return list(map(spellings.__getitem__, raw))


def from_octets(octets: np.ndarray) -> np.ndarray:
    """Addresses from rows of 4 or 16 bytes in network order."""
    full = np.empty((len(octets), 16), np.uint8)
    full[:, :12] = np.frombuffer(V4_PREFIX, np.uint8)
    full[:, 16 - octets.shape[1] :] = octets
    return full.view("<u8")


def octets(addresses: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(addresses).view(np.uint8)


def is_v4(addresses: np.ndarray) -> np.ndarray:
    return (addresses[:, 0] == 0) & (addresses[:, 1].astype(np.uint32) == 0xFFFF0000)


def is_group(addresses: np.ndarray) -> np.ndarray:
    """Multicast addresses, and IPv4 addresses that end in 255, as the broadcast address of most networks does."""
    raw = octets(addresses)
    return np.where(is_v4(addresses), (raw[:, 12] >> 4 == 0xE) | (raw[:, 15] == 255), raw[:, 0] == 255)


def is_group_address(text: str) -> bool:
    """`is_group` for one address. Raises ValueError if the text is none."""
    return bool(is_group(column([text]))[0])


def equal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[..., 0] == right[..., 0]) & (left[..., 1] == right[..., 1])


class Networks:
    """A set of CIDR ranges that tests whole columns."""

    def __init__(self, cidrs: Iterable[str]) -> None:
        self.ranges: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        self.extend(cidrs)

    def extend(self, cidrs: Iterable[str]) -> None:
        try:
            added = [ipaddress.ip_network(cidr, strict=False) for cidr in cidrs]
        except ValueError as error:
            raise UserError(f"{error}; write a network as 192.168.1.0/24") from None
        self.ranges = list(dict.fromkeys([*self.ranges, *added]))
        # Each test is a base and a mask. Ranges that share the test of the upper word, as all of IPv4 do, are together.
        self._tests: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for net in self.ranges:
            base = column([str(net.network_address)])[0]
            upper, lower = zip(base, _mask(net.prefixlen + 128 - net.max_prefixlen), strict=True)
            self._tests.setdefault(upper, []).append(lower)

    def holds(self, addresses: np.ndarray) -> np.ndarray:
        found = np.zeros(len(addresses), bool)
        high = addresses[:, 0].copy()
        low = addresses[:, 1].copy()
        for (high_base, high_mask), lower_tests in self._tests.items():
            candidates = high & high_mask == high_base
            if np.count_nonzero(candidates):
                for base, mask in lower_tests:
                    found |= candidates & (low & mask == base) if mask else candidates
        return found

    def __contains__(self, address: str) -> bool:
        return bool(self.holds(column([address]))[0])


def _mask(bits: int) -> np.ndarray:
    return np.frombuffer(((1 << 128) - (1 << 128 - bits)).to_bytes(16, "big"), "<u8")
