import random
import struct

import pytest

from edgeids_streams.packets import meter
from edgeids_streams.records.flows import Flows, State
from tests.packets import (
    CLIENT,
    SERVER,
    START,
    batches_of,
    connection,
    ethernet_pcap,
    flows_of,
    ip,
    summary,
    tcp,
    timed,
    udp,
)


def metered(timed_packets, **options):
    return flows_of(ethernet_pcap(timed_packets), **options)


def test_a_connection_has_its_times_and_its_end():
    flows = metered(timed(connection(), gap=0.5, start=2))
    assert (flows.start.tolist(), flows.duration.tolist()) == ([START + 2], [3.5])
    assert flows.state.tolist() == [State.CLOSED]


def test_refused_and_unanswered_attempts_are_told_apart():
    refused = [tcp(CLIENT, 40000, SERVER, 23, "S"), tcp(SERVER, 23, CLIENT, 40000, "RA")]
    flows = metered(timed([*refused, tcp(CLIENT, 40001, SERVER, 23, "S")]))
    assert flows.state.tolist() == [State.REFUSED, State.UNANSWERED]


def test_a_port_that_is_used_again_at_once_makes_a_second_flow():
    flows = metered(timed(connection() * 2))
    assert summary(flows) == [(CLIENT, 40000, SERVER, 443, 5, 3, 210, 220)] * 2
    assert not flows.continued.any()


def test_the_side_that_accepted_is_the_server_though_the_syn_was_missed():
    flows = metered(timed(connection(sport=1000, dport=50000)[1:]))
    assert summary(flows) == [(CLIENT, 1000, SERVER, 50000, 4, 3, 170, 220)]


def test_a_long_flow_is_reported_every_minute_with_its_totals():
    flows = metered(timed([udp(CLIENT, 40000, SERVER, 5000)] * 150, gap=1))
    assert flows.src_packets.tolist() == [60, 120, 150]
    assert flows.continued.tolist() == [False, True, True]


def test_a_servers_packet_after_a_long_pause_continues_its_connection():
    flows = metered([*timed(connection()[:5]), (600, tcp(SERVER, 443, CLIENT, 40000, "PA", b"news"))])
    assert [flow[:6] for flow in summary(flows)] == [(CLIENT, 40000, SERVER, 443, 3, count) for count in (2, 3)]
    assert flows.continued.tolist() == [False, True]


def test_an_echo_and_its_reply_are_one_flow():
    request = ip(CLIENT, SERVER, 1, struct.pack("!BB6x", 8, 0))
    reply = ip(SERVER, CLIENT, 1, struct.pack("!BB6x", 0, 0))
    assert summary(metered(timed([request, reply] * 2))) == [(CLIENT, 8, SERVER, 0, 2, 2, 56, 56)]


def test_a_capture_whose_clock_is_set_back_keeps_both_parts():
    flows = metered(timed(connection(), start=5000) + timed(connection(sport=40001)))
    assert list(zip(flows.start - START, flows.sport, flows.src_packets, strict=True)) == [
        (5000, 40000, 5),
        (0, 40001, 5),
    ]


def random_traffic(seed):
    rng = random.Random(seed)
    packets = []
    time = 0.0
    for _ in range(400):
        time += rng.choice([0, 0.001, 0.5, 3])
        ends = [(CLIENT, 40000 + rng.randrange(4)), (SERVER, 443)]
        rng.shuffle(ends)
        packets.append((time, tcp(*ends[0], *ends[1], rng.choice(["S", "SA", "FA", "R", *["A"] * 30]))))
    return packets


@pytest.mark.parametrize("seed", range(5))
def test_flows_do_not_depend_on_where_the_file_is_cut_into_blocks(seed):
    whole = metered(random_traffic(seed))
    in_blocks = metered(random_traffic(seed), block_size=777)
    assert summary(in_blocks) == summary(whole)
    assert in_blocks.end.tolist() == whole.end.tolist()


def test_a_flood_of_flows_is_let_out_early_and_whole(monkeypatch):
    monkeypatch.setattr(meter, "MAX_OPEN_RECORDS", 100)
    probes = timed([tcp(CLIENT, 1024 + port, SERVER, 80, "S") for port in range(1000)])
    blocks = [batch for batch in batches_of(ethernet_pcap(probes), block_size=7000) if isinstance(batch, Flows)]
    assert sum(map(len, blocks)) == 1000
    assert max(map(len, blocks)) <= 200
