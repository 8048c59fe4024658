"""Finds the frames inside VXLAN, Geneve, TZSP, GRE, ERSPAN and IP-in-IP packets."""

from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer, Columns
from edgeids_streams.packets.headers import LATER_FRAGMENT, Packets
from edgeids_streams.packets.links import ETHERNET, IPV4, IPV6, RAW_IP
from edgeids_streams.records.flows import UDP

_IPV4_IN_IP = 4
_IPV6_IN_IP = 41
_GRE = 47
_VXLAN_PORTS = (4789, 8472)  # IANA's, and Linux's default.
_GENEVE_PORT = 6081
_TZSP_PORT = 37008  # MikroTik's packet streaming.
_IS_TUNNEL_PORT = np.zeros(65536, bool)
_IS_TUNNEL_PORT[[*_VXLAN_PORTS, _GENEVE_PORT, _TZSP_PORT]] = True

_BRIDGED_ETHERNET = 0x6558
_ERSPAN_1_OR_2 = 0x88BE
_ERSPAN_3 = 0x22EB
_GRE_CHECKSUM = 0x8000
_GRE_KEY = 0x2000
_GRE_SEQUENCE = 0x1000
_GRE_VERSION = 0x0007
_VXLAN_HAS_ID = 0x08
_TZSP_ETHERNET = 0x01000001  # Version 1, a received packet, Ethernet.
_TZSP_END_TAG = 1
_NO_TUNNEL = 0


@dataclass
class Tunnels(Columns):
    """The packets, by `row`, that hold a frame of `link_type` at `start`.

    `is_transport` marks mirrors and overlays, whose outer packets only carry the traffic that is to be watched.
    Plain GRE and IP-in-IP are not such: bots flood with them, so their outer packets count too.
    """

    row: np.ndarray
    start: np.ndarray
    link_type: np.ndarray
    is_transport: np.ndarray


def find_tunnels(buffer: Buffer, packets: Packets) -> Tunnels | None:
    over_udp = (packets.proto == UDP) & _IS_TUNNEL_PORT.take(packets.dport)
    over_ip = (packets.proto == _GRE) | (packets.proto == _IPV4_IN_IP) | (packets.proto == _IPV6_IN_IP)
    rows = np.flatnonzero((over_udp | over_ip) & (packets.fragment != LATER_FRAGMENT))
    if not len(rows):
        return None
    outer = packets[rows]
    tunnels = Tunnels(
        row=rows,
        start=outer.transport.copy(),
        link_type=np.where(over_udp[rows], _NO_TUNNEL, RAW_IP).astype(np.uint16),
        is_transport=over_udp[rows],
    )
    _open_udp(buffer, outer, tunnels)
    _open_gre(buffer, outer, tunnels)
    return tunnels[(tunnels.link_type != _NO_TUNNEL) & (tunnels.start < outer.end)]


def _link_type(ethertype: np.ndarray) -> np.ndarray:
    is_ethernet = np.isin(ethertype, (_BRIDGED_ETHERNET, _ERSPAN_1_OR_2, _ERSPAN_3))
    return np.select([is_ethernet, np.isin(ethertype, (IPV4, IPV6))], [ETHERNET, RAW_IP], _NO_TUNNEL)


def _open_udp(buffer: Buffer, outer: Packets, tunnels: Tunnels) -> None:
    is_udp = outer.proto == UDP
    first_byte = buffer.number("u1", outer.payload)

    is_vxlan = is_udp & np.isin(outer.dport, _VXLAN_PORTS) & (first_byte & _VXLAN_HAS_ID != 0)
    tunnels.start[is_vxlan] = outer.payload[is_vxlan] + 8
    tunnels.link_type[is_vxlan] = ETHERNET

    is_geneve = is_udp & (outer.dport == _GENEVE_PORT) & (first_byte >> 6 == 0)
    tunnels.start[is_geneve] = (outer.payload + 8 + 4 * first_byte)[is_geneve]
    tunnels.link_type[is_geneve] = _link_type(buffer.read(">u2", outer.payload[is_geneve] + 2))

    is_tzsp = is_udp & (outer.dport == _TZSP_PORT) & (buffer.read(">u4", outer.payload) == _TZSP_ETHERNET)
    is_tzsp &= buffer.read("u1", outer.payload + 4) == _TZSP_END_TAG
    tunnels.start[is_tzsp] = outer.payload[is_tzsp] + 5
    tunnels.link_type[is_tzsp] = ETHERNET


def _open_gre(buffer: Buffer, outer: Packets, tunnels: Tunnels) -> None:
    is_gre = outer.proto == _GRE
    offset = outer.transport[is_gre]
    flags = buffer.read(">u2", offset)
    ethertype = buffer.read(">u2", offset + 2)
    offset += 4
    for optional_field in (_GRE_CHECKSUM, _GRE_KEY, _GRE_SEQUENCE):
        offset += 4 * (flags & optional_field != 0)
    is_erspan_2 = (ethertype == _ERSPAN_1_OR_2) & (flags & _GRE_SEQUENCE != 0)
    is_erspan_3 = ethertype == _ERSPAN_3
    has_subheader = is_erspan_3 & (buffer.read("u1", offset + 11) & 1 == 1)
    tunnels.start[is_gre] = offset + 8 * is_erspan_2 + 12 * is_erspan_3 + 8 * has_subheader
    tunnels.link_type[is_gre] = np.where(flags & _GRE_VERSION == 0, _link_type(ethertype), _NO_TUNNEL)
    tunnels.is_transport[is_gre] = is_erspan_3 | (ethertype == _ERSPAN_1_OR_2)
