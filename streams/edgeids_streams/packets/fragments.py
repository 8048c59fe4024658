"""Gives the later fragments of a datagram the ports of its first, so that all count in one flow."""

import numpy as np

from edgeids_streams.packets.headers import FIRST_FRAGMENT, LATER_FRAGMENT, Packets
from edgeids_streams.records.hash_table import address_key, mix

MAX_REMEMBERED = 4096


class FragmentPorts:
    def __init__(self) -> None:
        self._datagrams = np.empty(0, np.uint64)
        self._ports = np.empty((0, 2), np.uint16)

    def fill(self, packets: Packets) -> None:
        """A fragment whose first was not seen keeps port 0."""
        rows = np.flatnonzero(packets.fragment)
        if not len(rows):
            return
        fragments = packets[rows]
        datagram = mix(address_key("", fragments.src), *fragments.dst.T, fragments.ip_id, fragments.proto)
        is_first = fragments.fragment == FIRST_FRAGMENT
        ports = np.column_stack([fragments.sport, fragments.dport])
        self._datagrams = np.concatenate([self._datagrams[-MAX_REMEMBERED:], datagram[is_first]])
        self._ports = np.concatenate([self._ports[-MAX_REMEMBERED:], ports[is_first]])
        if not len(self._datagrams):
            return
        order = self._datagrams.argsort(kind="stable")
        latest = order[self._datagrams[order].searchsorted(datagram, side="right") - 1]
        found = (self._datagrams[latest] == datagram) & (fragments.fragment == LATER_FRAGMENT)
        packets.sport[rows[found]] = self._ports[latest[found], 0]
        packets.dport[rows[found]] = self._ports[latest[found], 1]
