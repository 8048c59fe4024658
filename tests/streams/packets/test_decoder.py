"""One connection gives the same flow in every wrapping."""

import struct

import pytest

from tests.packets import (
    CLIENT,
    SERVER,
    connection,
    ethernet,
    ethernet_pcap,
    flows_of,
    ip,
    pcap,
    summary,
    tcp,
    timed,
    udp_datagram,
)
from tests.wrappings import COLLECTOR, SWITCH, VLAN, WRAPPINGS, over_gre, vxlan

CLIENT6, SERVER6 = "fd00::10", "2001:db8::5"


@pytest.mark.parametrize(("client", "server", "header"), [(CLIENT, SERVER, 40), (CLIENT6, SERVER6, 60)])
@pytest.mark.parametrize("name", WRAPPINGS)
def test_a_connection_is_the_same_in_every_wrapping(name, client, server, header):
    link_type, wrap = WRAPPINGS[name]
    capture = pcap(timed(map(wrap, connection(client, server=server))), link_type)
    assert summary(flows_of(capture)) == [(client, 40000, server, 443, 5, 3, 5 * header + 10, 3 * header + 100)]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda packet: over_gre(0x2000, 0x0800, bytes(4) + packet),
        lambda packet: over_gre(0, 0x6558, ethernet(packet)),
        lambda packet: ethernet(ip(SWITCH, COLLECTOR, 4, packet)),
    ],
)
def test_a_flood_cannot_hide_its_sender_behind_a_packet_in_gre(wrap):
    found = summary(flows_of(pcap(timed(map(wrap, connection())))))
    assert sorted(flow[:6] for flow in found) == [(SWITCH, 0, COLLECTOR, 0, 8, 0), (CLIENT, 40000, SERVER, 443, 5, 3)]


def test_a_datagram_to_a_tunnels_port_with_no_packet_in_it_counts_as_itself():
    assert summary(flows_of(pcap(timed([vxlan(b"\xee" * 40)])))) == [(SWITCH, 50000, COLLECTOR, 4789, 1, 0, 76, 0)]


def test_a_vlan_tag_on_one_direction_splits_no_flow():
    frames = [ethernet(packet, VLAN if packet[12] == 192 else b"") for packet in connection()]
    assert summary(flows_of(pcap(timed(frames)))) == [(CLIENT, 40000, SERVER, 443, 5, 3, 210, 220)]


def test_bytes_are_those_of_ip_however_little_was_captured():
    capture = ethernet_pcap(timed(connection()), snapshot=54)
    assert summary(flows_of(capture)) == [(CLIENT, 40000, SERVER, 443, 5, 3, 210, 220)]


def test_a_packet_captured_before_segmentation_has_the_length_of_its_frame():
    packet = tcp(CLIENT, 40000, SERVER, 443, "S", bytes(5000))
    capture = ethernet_pcap([(0, packet[:2] + bytes(2) + packet[4:])], snapshot=96)
    assert flows_of(capture).src_bytes.tolist() == [5040]


def test_ports_are_found_behind_ipv6_extension_headers():
    headers = bytes([60, 0]) + bytes(6) + bytes([17, 1]) + bytes(14)
    packet = ip(CLIENT6, SERVER6, 0, headers + udp_datagram(40000, 123, b"time"))
    assert summary(flows_of(ethernet_pcap([(0, packet)]))) == [(CLIENT6, 40000, SERVER6, 123, 1, 0, 76, 0)]


@pytest.mark.parametrize("block_size", [50, 1 << 20])
def test_fragments_count_in_the_flow_of_their_datagram(block_size):
    datagram = udp_datagram(40000, 500, bytes(40))
    packets = [
        ip(CLIENT, SERVER, 17, datagram[:24], ip_id=7, fragment=0x2000),
        ip(CLIENT, SERVER, 17, datagram[24:], ip_id=7, fragment=3),
        ip(CLIENT6, SERVER6, 44, struct.pack("!BxHI", 17, 1, 9) + datagram[:24]),
        ip(CLIENT6, SERVER6, 44, struct.pack("!BxHI", 17, 24, 9) + datagram[24:]),
        ip(CLIENT, SERVER, 17, b"\xff" * 24, ip_id=8, fragment=3),
    ]
    assert summary(flows_of(ethernet_pcap(timed(packets)), block_size=block_size)) == [
        (CLIENT, 40000, SERVER, 500, 2, 0, 88, 0),
        (CLIENT6, 40000, SERVER6, 500, 2, 0, 144, 0),
        (CLIENT, 0, SERVER, 0, 1, 0, 44, 0),
    ]


def test_a_probe_split_into_tiny_fragments_keeps_its_ports():
    header = tcp(CLIENT, 40000, SERVER, 23, "S")[20:]
    parts = [(header[:8], 0x2000), (header[8:16], 0x2001), (header[16:], 2)]
    packets = [ip(CLIENT, SERVER, 6, part, ip_id=5, fragment=fragment) for part, fragment in parts]
    assert summary(flows_of(ethernet_pcap(timed(packets)))) == [(CLIENT, 40000, SERVER, 23, 3, 0, 80, 0)]
