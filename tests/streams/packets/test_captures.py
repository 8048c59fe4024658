"""Capture files, whole and damaged."""

import contextlib
import random
import struct

import dns.message
import pytest

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems
from tests.packets import (
    CLIENT,
    RESOLVER,
    SERVER,
    START,
    answer,
    arp,
    batches_of,
    client_hello,
    connection,
    dhcp,
    ethernet,
    ethernet_pcap,
    flows_of,
    ip,
    pcap,
    pcapng,
    pcapng_block,
    raw_ethernet,
    summary,
    tcp,
    timed,
    udp,
)
from tests.wrappings import WRAPPINGS

FRAMES = timed(map(ethernet, connection()), gap=0.25, start=0.5)
WHOLE_CONNECTION = [(CLIENT, 40000, SERVER, 443, 5, 3, 210, 220)]
FILES = {
    "pcap": pcap(FRAMES),
    "big-endian pcap": pcap(FRAMES, order=">"),
    "pcap in nanoseconds": pcap(FRAMES, nanoseconds=True),
    "pcapng": pcapng(FRAMES),
    "big-endian pcapng in nanoseconds": pcapng(FRAMES, order=">", decimals=9),
    "pcapng of two sections": pcapng(FRAMES[:3]) + pcapng_block(5, bytes(12)) + pcapng(FRAMES[3:], decimals=3),
    "pcapng of two link types": pcapng(
        [(time, frame[14:] if index % 2 else frame) for index, (time, frame) in enumerate(FRAMES)], (1, 101)
    ),
}


@pytest.mark.parametrize("block_size", [7, 1 << 20])
@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_same_flow(name, block_size):
    flows = flows_of(FILES[name], block_size=block_size)
    assert summary(flows) == WHOLE_CONNECTION
    assert (flows.start.tolist(), flows.duration.tolist()) == ([START + 0.5], [1.75])


def test_an_early_pcapng_file_has_its_times_in_seconds_and_nanoseconds():
    frame = FRAMES[0][1]
    header = struct.pack("<5I", 0, 1_102_274_184, 250_000_000, len(frame), len(frame))
    assert flows_of(pcapng([]) + pcapng_block(6, header + frame)).start.tolist() == [1_102_274_184.25]


@pytest.mark.parametrize(
    ("capture", "cause"),
    [
        (FILES["pcap"] + FILES["pcap"][24:50], "ends in the middle of a packet"),
        (FILES["pcap"] + struct.pack("<4I", 1, 1, 2**31, 2**31) + bytes(99), "claims to have 2147483648 bytes"),
        (FILES["pcap"] + bytes(4096), "claims to have 0 bytes"),
        (FILES["pcapng"] + struct.pack("<3I", 6, 5, 0), "claims to have 5 bytes"),
    ],
)
def test_a_damaged_end_is_reported_and_the_rest_is_read(capture, cause):
    problems = Problems()
    assert summary(flows_of(capture, problems=problems)) == WHOLE_CONNECTION
    assert "past packet 8" in problems.first[BAD_RECORDS]
    assert cause in problems.first[BAD_RECORDS]


@pytest.mark.parametrize(
    ("capture", "cause"),
    [
        (pcap(FRAMES, link_type=127), r"8 of 8 packets .* link type 127 \(802.11 with radiotap headers\)"),
        (pcap(FRAMES[:2] + timed([raw_ethernet(0x88E5, bytes(60))] * 3)), r"3 of 5 packets .* 0x88e5 \(MACsec\)"),
        (pcap(FRAMES, snapshot=36), "snapshot length of at least 128"),
        (pcap(timed([raw_ethernet(0x0800, b"\xff" * 60)])), "IP header is damaged"),
        (pcap(timed([raw_ethernet(0x88CC, bytes(60))])), "none of the 1 packets .* is IP or ARP"),
        (pcapng(timed([FRAMES[0][1]], start=1e12)), "timestamp is impossible"),
        (pcap([]), "no packets in it"),
        (FILES["pcap"][:10], "ends inside its header"),
    ],
)
def test_a_capture_that_is_mostly_not_understood_is_an_error_that_names_the_cause(capture, cause):
    with pytest.raises(UserError, match=cause):
        batches_of(capture)


def test_a_few_unknown_packets_are_counted_and_protocols_without_ip_are_not():
    profinet = [raw_ethernet(0x8892, bytes(60))] * 50
    problems = Problems()
    capture = pcap(FRAMES + timed([*profinet, raw_ethernet(0x1234, bytes(60))], start=3))
    assert summary(flows_of(capture, problems=problems)) == WHOLE_CONNECTION
    assert problems.counts == {BAD_RECORDS: 1}


def _packets_for_every_parser():
    query = dns.message.make_query("www.example.com", "A", id=1)
    return [
        *connection()[:2],
        udp(CLIENT, 40000, RESOLVER, 53, query.to_wire()),
        udp(RESOLVER, 53, CLIENT, 40000, answer(query, "192.0.2.1")),
        tcp(CLIENT, 40000, RESOLVER, 53, "PA", query.to_wire(prepend_length=True)),
        tcp(CLIENT, 40000, SERVER, 443, "PA", client_hello("example.com")[:220]),
        tcp(CLIENT, 40000, SERVER, 80, "PA", b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n"),
        udp(RESOLVER, 67, CLIENT, 68, dhcp(5, given=CLIENT, options={12: b"lamp"})),
        ip("fd00::1", "fd00::2", 0, bytes([44, 0, *bytes(6), 51, 0, 0, 1, *bytes(4), 58, 1, *bytes(10), 128, 0])),
        ip(CLIENT, SERVER, 17, bytes(16), fragment=2),
    ]


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::DeprecationWarning")
@pytest.mark.parametrize("name", WRAPPINGS)
def test_no_damage_crashes_the_reader(name):
    rng = random.Random(name)
    link_type, wrap = WRAPPINGS[name]
    frames = [*map(wrap, _packets_for_every_parser()), arp(1, CLIENT, SERVER)]

    def damaged(data, changes):
        data = bytearray(data)
        for _ in range(changes):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 0xC0, 0xFF, rng.randrange(256)])
        return bytes(data[: rng.choice([len(data), rng.randrange(len(data))])])

    captures = [pcap(timed([damaged(rng.choice(frames), rng.randrange(6)) for _ in range(3000)]), link_type)]
    captures += [pcap([(0, frames[0]), (0, damaged(frame, 3))], link_type) for frame in frames]  # At the buffer's end.
    for whole in (pcap(timed(frames), link_type), pcapng(timed(frames), (link_type, link_type))):
        captures += [whole[:4] + damaged(whole[4:200], 3) + damaged(whole[200:], 20) for _ in range(10)]
    for capture in captures:
        with contextlib.suppress(UserError):
            batches_of(capture)


def test_names_come_before_the_flow_that_used_them():
    query = dns.message.make_query("www.example.com", "A")
    packets = [udp(CLIENT, 5000, RESOLVER, 53, query.to_wire()), udp(RESOLVER, 53, CLIENT, 5000, answer(query, SERVER))]
    for block_size in (60, 1 << 20):
        batches = batches_of(ethernet_pcap(timed([*packets, *connection(), *connection()], gap=4)), block_size)
        looked_up = next(index for index, batch in enumerate(batches) if getattr(batch, "lookups", None))
        used = next(index for index, batch in enumerate(batches) if 443 in getattr(batch, "dport", []))
        assert looked_up < used
