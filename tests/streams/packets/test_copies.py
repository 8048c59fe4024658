import pytest

from tests.packets import CLIENT, SERVER, connection, flows_of, pcap, sll, sll2, summary, tcp, timed, udp

WAN = "198.51.100.2"
WHOLE_CONNECTION = [(CLIENT, 40000, SERVER, 443, 5, 3, 210, 220)]


@pytest.mark.parametrize("block_size", [100, 1 << 20])
@pytest.mark.parametrize(("link_type", "cook"), [(113, sll), (276, sll2)])
def test_a_packet_seen_on_a_port_its_bridge_and_the_way_out_counts_once(link_type, cook, block_size):
    frames = [cook(packet, outgoing) for packet in connection() for outgoing in (False, False, True)]
    assert summary(flows_of(pcap(timed(frames), link_type), block_size=block_size)) == WHOLE_CONNECTION


def test_a_connection_seen_on_both_sides_of_nat_is_one_flow_from_the_inside_address():
    frames = []
    for inside, outside in zip(connection(), connection(WAN, 61000), strict=True):
        is_from_client = inside[12] == 192
        frames += [sll2(inside), sll2(outside, True)] if is_from_client else [sll2(outside), sll2(inside, True)]
    assert summary(flows_of(pcap(timed(frames), 276))) == WHOLE_CONNECTION


def test_a_sweep_whose_probes_differ_only_in_their_target_loses_none():
    probes = [tcp(CLIENT, 40000, f"198.18.0.{host}", 23, "S") for host in range(1, 51)]
    frames = [sll2(probe, outgoing) for probe in probes for outgoing in (False, True)]
    found = summary(flows_of(pcap(timed(frames), 276)))
    assert [(flow[2], flow[4]) for flow in found] == [(f"198.18.0.{host}", 1) for host in range(1, 51)]


def test_a_retry_and_a_flood_of_identical_packets_still_count():
    retries = timed([sll2(tcp(CLIENT, 40000, SERVER, 23, "S"))] * 3, gap=1)
    flood = timed([sll2(udp(CLIENT, 40000, SERVER, 80))] * 1000, start=3)
    assert flows_of(pcap(retries + flood, 276)).src_packets.tolist() == [3, 997]
