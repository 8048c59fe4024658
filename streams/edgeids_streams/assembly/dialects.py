"""Fields whose meaning differs from one exporter to the next, and is told from the records themselves."""

import numpy as np
from cachetools import LRUCache

from edgeids_streams.records import addresses
from edgeids_streams.records.exported import Records
from edgeids_streams.records.flows import TCP

MAX_OUTSIDE_ADDRESSES = 256
MIN_EQUAL_RECORDS = 20  # Pings and NTP are as large in both directions, so a few prove nothing. TCP hardly ever is.
EQUAL_TO_DIFFERENT = 9
MAX_SAMPLING = 1 << 16

_PRIVATE = addresses.Networks(["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"])


def sampling_rate(written: np.ndarray) -> np.ndarray:
    """MikroTik's RouterOS 6 writes the rate in the wrong byte order, so that 1 reads as 16,777,216."""
    rate = written.clip(1, 2**32 - 1).astype(np.uint32)
    reversed_bytes = (rate > MAX_SAMPLING) & (rate % MAX_SAMPLING == 0)
    return np.where(reversed_bytes, rate.byteswap(), written.clip(1, 2**32)).astype(np.float32)


class AddressTranslation:
    """Gives flows their inside addresses: the source before NAT, and the destination after it.

    A FortiGate reverses this in replies. Its destination is already the inside one, and its "post-NAT" field holds
    the firewall's own outside address.
    """

    def __init__(self) -> None:
        self._outside: LRUCache[bytes, None] = LRUCache(MAX_OUTSIDE_ADDRESSES)

    def learn(self, src: np.ndarray, post_nat_src: np.ndarray) -> None:
        translated = _is_set(post_nat_src) & ~addresses.equal(src, post_nat_src) & _PRIVATE.holds(src)
        for address in set(addresses.packed(post_nat_src[translated])):
            self._outside[address] = None

    def apply(self, records: Records, post_nat_dst: np.ndarray, post_nat_port: np.ndarray) -> None:
        to_outside = _PRIVATE.holds(records.dst) & ~_PRIVATE.holds(post_nat_dst)
        if self._outside:
            outside = np.frombuffer(b"".join(self._outside), "S16")
            to_outside |= np.isin(addresses.octets(post_nat_dst).view("S16").ravel(), outside)
        use = _is_set(post_nat_dst) & ~to_outside
        records.dst = np.where(use[:, None], post_nat_dst, records.dst)
        records.dport = np.where(use & (post_nat_port != 0) & records.has_ports, post_nat_port, records.dport)


def _is_set(column: np.ndarray) -> np.ndarray:
    """Exporters write zeros for an address that they do not have, and the text readers all ones."""
    return (column[:, 0] != np.uint64(2**64 - 1)) & (column[:, 1] >> np.uint64(32) != 0)


class OutCounters:
    """NetFlow's OUT_BYTES and OUT_PKTS hold the reply on a Meraki, and a copy of the forward counts on a FortiGate."""

    def __init__(self) -> None:
        self._equal = 0
        self._different = 0

    def drop_copies(self, records: Records) -> None:
        """Takes records whose reply was read from those fields."""
        given = (records.dst_bytes > 0) & (records.src_bytes > 0)
        equal = given & (records.dst_bytes == records.src_bytes)
        weight = np.where(records.proto == TCP, MIN_EQUAL_RECORDS, 1)
        self._equal += int(weight[equal].sum())
        self._different += int(weight[given & ~equal].sum())
        if self._equal >= max(MIN_EQUAL_RECORDS, EQUAL_TO_DIFFERENT * self._different):
            records.dst_packets = np.where(given, 0, records.dst_packets)
            records.dst_bytes = np.where(given, 0, records.dst_bytes)
