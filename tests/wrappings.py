"""The link types and tunnels that a packet can come in."""

import struct

from tests.packets import ethernet, ethertype, ip, raw_ethernet, sll, sll2, udp

SWITCH, COLLECTOR = "10.0.0.1", "10.0.0.2"
VLAN = b"\x81\x00\x00\x07"


def ppp(packet):
    return (b"\x00\x57" if packet[0] >> 4 == 6 else b"\x00\x21") + packet


def nflog(packet, order):
    prefix = struct.pack(f"{order}HH", 4 + 5, 10) + b"drop\0\0\0\0"
    return b"\x02\x00\x00\x01" + prefix + struct.pack(f"{order}HH", 4 + len(packet), 9) + packet


def over_udp(port, payload):
    return ethernet(udp(SWITCH, 50000, COLLECTOR, port, payload))


def over_gre(flags, protocol, payload):
    return ethernet(ip(SWITCH, COLLECTOR, 47, struct.pack("!HH", flags, protocol) + payload))


def vxlan(frame):
    return over_udp(4789, b"\x08" + bytes(7) + frame)


WRAPPINGS = {
    "Ethernet": (1, ethernet),
    "padded Ethernet": (1, lambda packet: ethernet(packet) + bytes(20)),
    "VLAN": (1, lambda packet: ethernet(packet, VLAN)),
    "QinQ": (1, lambda packet: ethernet(packet, b"\x88\xa8\x00\x01" + VLAN)),
    "SNAP": (1, lambda packet: raw_ethernet(8 + len(packet), b"\xaa\xaa\x03\0\0\0" + ethertype(packet) + packet)),
    "MPLS": (1, lambda packet: raw_ethernet(0x8847, b"\0\1\0\x40\0\2\1\x40" + packet)),
    "PPPoE in a VLAN": (1, lambda packet: raw_ethernet(0x8100, b"\0\7\x88\x64\x11" + bytes(5) + ppp(packet))),
    "PPP": (9, lambda packet: b"\xff\x03" + ppp(packet)),
    "Cisco HDLC": (104, lambda packet: b"\x0f\0" + ethertype(packet) + packet),
    "SLL": (113, sll),
    "SLL2": (276, sll2),
    "raw": (101, lambda packet: packet),
    "null": (0, lambda packet: b"\2\0\0\0" + packet),
    "loop": (108, lambda packet: b"\0\0\0\2" + packet),
    "NFLOG": (239, lambda packet: nflog(packet, "<")),
    "big-endian NFLOG": (239, lambda packet: nflog(packet, ">")),
    "VXLAN": (1, lambda packet: vxlan(ethernet(packet))),
    "VXLAN in VXLAN": (1, lambda packet: vxlan(vxlan(ethernet(packet, VLAN)))),
    "Geneve": (1, lambda packet: over_udp(6081, b"\x02\x00\x65\x58" + bytes(12) + ethernet(packet))),
    "TZSP": (1, lambda packet: over_udp(37008, b"\1\0\0\1\1" + ethernet(packet))),
    "ERSPAN I": (1, lambda packet: over_gre(0, 0x88BE, ethernet(packet))),
    "ERSPAN II": (1, lambda packet: over_gre(0x1000, 0x88BE, bytes(12) + ethernet(packet))),
    "ERSPAN III": (1, lambda packet: over_gre(0x1000, 0x22EB, bytes(15) + b"\1" + bytes(8) + ethernet(packet))),
}
