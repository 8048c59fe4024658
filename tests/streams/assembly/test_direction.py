"""A reply is never a new connection."""

import pytest

from edgeids_streams.assembly.direction import REFLECTION_SOURCES
from edgeids_streams.records.addresses import texts
from edgeids_streams.records.flows import State
from tests.builders import csv_text, flows, read, unanswered, zeek_tsv
from tests.datagrams import CLIENT, SERVER, collected, datagram, flows_of, record, reply, summary
from tests.formats import suricata

NEIGHBOUR = "10.0.0.7"
PING = record(dst="192.0.2.1", proto=1, sport=0, dport=8 << 8, packets=1)
SMALL = {1: 44}


@pytest.mark.parametrize(
    "lone",
    [
        reply(flags=0x12, packets=1, sport=40000),
        reply(flags=0x12, packets=4),
        reply(flags=0x14, packets=1, sport=40000, dport=80),
        reply(flags=0x19, packets=2),
        reply(flags=0x10, packets=1, sport=8443),
        reply(flags=None, packets=1),
        reply(proto=17, sport=53, packets=1),
        reply(proto=17, sport=53, dport=22, packets=1),
        reply(proto=17, sport=67, dport=68, packets=1),
        reply(proto=1, sport=0, dport=0, packets=1),
    ],
    ids="SYN-ACK,SYN-ACKs,reset,late data,late ACK,no flags,DNS,DNS to a low port,DHCP,echo reply".split(","),
)
def test_a_lone_reply_goes_on_with_a_flow_of_its_client(lone):
    found = flows_of(PING, lone)
    assert summary(found)[1:] == [(CLIENT, 0, lone[2], True)] and not found.failed[1]


@pytest.mark.parametrize(
    "probe",
    [
        record(sport=53, dport=8000, flags=2, packets=1),
        record(sport=53, dport=8000, proto=17, packets=1) | {1: 28},
        record(dport=8000, flags=0x10, packets=1),
        record(sport=1900, dst="239.255.255.250", dport=40000, proto=17, packets=1),
        record(proto=1, sport=0, dport=0, packets=1),
    ],
    ids=["SYN from port 53", "empty UDP from port 53", "ACK scan", "multicast", "ICMP with no types"],
)
def test_a_probe_keeps_its_direction(probe):
    assert summary(flows_of(probe)) == [(CLIENT, 1, 0, False)]


def test_an_icmp_error_is_no_connection():
    assert summary(flows_of(reply(proto=1, sport=0, dport=3 << 8 | 3, packets=1))) == [(SERVER, 1, 0, True)]


@pytest.mark.parametrize("group", ["239.255.255.250", "10.0.0.255", "255.255.255.255"])
def test_the_answer_to_a_group_may_come_from_any_port(group):
    question = record(dst=group, dport=9999, proto=17, packets=1)
    answer = reply(src=NEIGHBOUR, sport=41000, proto=17, packets=1, start=2, end=2)
    much_later = reply(src=NEIGHBOUR, sport=41001, proto=17, packets=1, start=60, end=60)
    found = collected([datagram(question)], [datagram(answer, much_later)])
    assert summary(found)[1:] == [(CLIENT, 0, 1, True), (NEIGHBOUR, 1, 0, False)]


def replies_from_many(gap, **given):
    return [
        reply(src=f"198.51.100.{host}", packets=1, start=host * gap, end=host * gap, **given) | SMALL
        for host in range(1, 101)
    ]


@pytest.mark.parametrize(
    "kind", [{"flags": 0x12}, {"flags": 0x14}, {"proto": 17, "sport": 161}, {"proto": 17, "sport": 500}]
)
def test_reflected_replies_stay_aimed_at_the_victim(kind):
    found = flows_of(*replies_from_many(0.01, **kind))
    begun = found[~found.continued]
    assert texts(begun.dst) == [CLIENT] * (101 - REFLECTION_SOURCES) and begun.failed.all()


def test_one_large_answer_to_a_reserved_port_is_reflected():
    large = {1: 1500}
    assert not flows_of(reply(proto=17, sport=53, dport=22, packets=1) | large).continued.any()
    assert flows_of(reply(proto=17, sport=53, dport=40000, packets=1) | large).continued.all()


def test_stragglers_and_answers_to_discovery_are_no_reflection():
    assert flows_of(*replies_from_many(3, flags=0x14)).continued.all()
    question = record(dst="239.255.255.250", dport=1900, proto=17)
    assert flows_of(question, *replies_from_many(0.01, proto=17, sport=1900)).continued[1:].all()


def test_zeeks_lone_replies(tmp_path):
    late = unanswered(1, src=SERVER, dst=CLIENT, sport=443, dport=50000, state=State.PARTIAL)
    accepted = flows(src=CLIENT, src_packets=0, src_bytes=0, dst_packets=1, dst_bytes=44, state=State.PARTIAL)
    scan = unanswered(1, src=CLIENT, sport=443, dport=50000)
    (tmp_path / "conn.log").write_bytes(zeek_tsv(type(late).join([late, accepted, scan])))
    assert summary(read(tmp_path / "conn.log")) == [(CLIENT, 0, 1, True), (CLIENT, 0, 1, True), (CLIENT, 1, 0, False)]


def test_nfdumps_rows_with_no_forward_packets(tmp_path):
    row = {"ts": "2026-01-01 10:00:00", "sa": CLIENT, "da": SERVER, "sp": 50000, "dp": 9000, "pr": "TCP"}
    row |= {"flg": "...A.R..", "ipkt": 0, "ibyt": 0, "opkt": 1, "obyt": 40}
    (tmp_path / "out.csv").write_text(csv_text([row]))
    assert summary(read(tmp_path / "out.csv")) == [(CLIENT, 0, 1, True)]


def test_directions_that_a_vlan_tag_split_are_paired(tmp_path):
    half = {"proto": 17, "src_bytes": 90}
    halves = [
        unanswered(1, src=CLIENT, dst=SERVER, sport=50000, dport=9000, **half),
        unanswered(1, src=SERVER, dst=CLIENT, sport=9000, dport=50000, start=1_700_000_000.1, **half),
    ]
    (tmp_path / "eve.json").write_text("".join(map(suricata, halves)))
    assert summary(read(tmp_path / "eve.json")) == [(CLIENT, 1, 1, False)]
