"""NetFlow and IPFIX datagrams, and the way from one-way records to flows."""

import struct

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeids_streams.assembly import biflow as pairing
from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.formats.writer import address_texts
from edgeids_streams.netflow import sessions as netflow
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.netflow.templates import TemplateCache
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems
from tests.builders import START, ordinary, same_flows, sweep, together
from tests.formats import netflow5

NOW = int(START)
CLIENT, SERVER = "10.0.0.5", "203.0.113.9"
FIELDS = [(8, 4), (12, 4), (7, 2), (11, 2), (4, 1), (6, 1), (2, 4), (1, 4), (152, 8), (153, 8)]


def a_set(kind, body):
    return struct.pack("!HH", kind, len(body) + 4) + body


def ipfix(*sets, domain=1):
    return struct.pack("!HHIII", 10, 16 + sum(map(len, sets)), NOW, 0, domain) + b"".join(sets)


def template(fields=FIELDS, number=256, kind=2):
    specifiers = (
        struct.pack("!HH", *one) if len(one) == 2 else struct.pack("!HHI", 0x8000 | one[0], *one[1:]) for one in fields
    )
    return a_set(kind, struct.pack("!HH", number, len(fields)) + b"".join(specifiers))


def record(src=CLIENT, dst=SERVER, sport=50000, dport=443, proto=6, flags=0x1B, packets=10, start=0, end=1):
    ends = b"".join(pack(one)[12 * ("." in one) :] for one in (src, dst))
    return ends + struct.pack(
        "!HHBBIIQQ", sport, dport, proto, flags, packets, 100 * packets, (NOW + start) * 1000, (NOW + end) * 1000
    )


def reply(**given):
    return record(**{"src": SERVER, "dst": CLIENT, "sport": 443, "dport": 50000, "packets": 7} | given)


def assembled(*rounds, exporter=None):
    """Each round is datagrams, after which nothing waits for a reply any longer."""
    exporter, assembly, parts = exporter or Exporter("test", Problems()), Assembly(), [Flows.empty()]
    for datagrams in rounds:
        if records := exporter.decode(datagrams):
            parts += [assembly.add(records), assembly.release(0)]
    return Flows.join(parts)


def of(*records):
    return [ipfix(template(), a_set(256, b"".join(records)))]


def summary(found):
    return list(zip(address_texts(found.src), found.src_packets, found.dst_packets, found.continued, strict=True))


@pytest.mark.parametrize("uptime", [10**6, 500], ids=["plain", "across the uptime's wrap"])
def test_version_5(uptime):
    traffic = together(ordinary(50), sweep(count=40))
    same_flows(assembled(list(netflow5(traffic, uptime))), traffic)


def test_version_9_with_a_sampling_option():
    header = struct.pack("!HHIIII", 9, 3, 90_000, NOW, 0, 7)
    options = a_set(1, struct.pack("!7H2x", 300, 4, 4, 1, 4, 34, 4)) + a_set(300, struct.pack("!II", 0, 100))
    data = a_set(256, record()[:-16] + struct.pack("!II2x", 80_000, 85_000))
    found = assembled([header + options + template([*FIELDS[:-2], (22, 4), (21, 4)], kind=0) + data])
    assert (found.src_packets[0], found.src_bytes[0], found.start[0], found.duration[0]) == (1000, 100_000, NOW - 10, 5)


def test_enterprise_variable_length_and_two_way_fields_over_ipv6():
    fields = [(27, 16), (28, 16), *FIELDS[2:], (99, 65535, 9), (2, 3, 29305), (8, 4, 9)]
    tails = [b"\x02hi", b"\xff" + struct.pack("!H", 300) + bytes(300)]
    body = b"".join(
        record("fd00::1", "2001:db8::2", sport=50000 + len(tail)) + tail + b"\0\0\x07" + bytes(4) for tail in tails
    )
    assert summary(assembled([ipfix(template(fields), a_set(256, body))])) == [("fd00::1", 10, 7, False)] * 2


def test_data_waits_for_its_template_which_is_kept_across_restarts_and_for_each_domain():
    first, data = Exporter("test", Problems()), a_set(256, record())
    assert len(assembled([ipfix(data)], [ipfix(template())], exporter=first)) == 1
    again = Exporter(
        "test", Problems(), msgspec.json.decode(msgspec.json.encode(first.sessions.cache), type=TemplateCache)
    )
    assert len(assembled([ipfix(data), ipfix(data, domain=2)], exporter=again)) == 1


def test_templates_and_waiting_data_are_bounded():
    exporter = Exporter("test", problems := Problems())
    exporter.decode([ipfix(template(number=256 + at)) for at in range(netflow.MAX_TEMPLATES + 9)])
    exporter.decode([ipfix(a_set(9999, bytes(60_000)))] * 20 + [ipfix(template([(1, 1)] * 300))])
    assert len(exporter.sessions.cache.templates) == netflow.MAX_TEMPLATES
    assert problems.counts == {"dropped_templates": 9, "dropped_sets": 12, "bad_records": 1}


def test_fuzzed_datagrams_cause_no_crash():
    rng, exporter, assembly = np.random.default_rng(1), Exporter("test", problems := Problems()), Assembly()
    options = a_set(3, struct.pack("!7H", 300, 2, 1, 302, 4, 160, 8)) + a_set(300, bytes(12))
    seeds = [
        *of(record(), reply()),
        ipfix(options, template([*FIELDS, (99, 65535)]), a_set(256, record() + b"\x01x")),
        next(netflow5(sweep(count=3))),
    ]
    for turn in range(3000):
        broken = np.frombuffer(seeds[turn % 3], np.uint8).copy()
        broken[rng.integers(len(broken), size=3)] = rng.choice([0, 1, 255, rng.integers(256)], 3)
        if records := exporter.decode([broken[: rng.integers(2 * len(broken))].tobytes()]):
            assert np.isfinite(assembly.add(records).end).all()
    assert problems.counts["bad_records"] > 500


def test_a_flow_on_two_interfaces_counts_once():
    assert summary(assembled(of(record(), reply(), record(), reply()))) == [(CLIENT, 10, 7, False)]


def test_the_inside_address_is_used_behind_nat():
    outbound, inbound = (
        record() + bytes(6),
        reply(dst="198.51.100.1", dport=61000) + pack(CLIENT)[12:] + struct.pack("!H", 50000),
    )
    found = assembled([ipfix(template([*FIELDS, (226, 4), (228, 2)]), a_set(256, outbound + inbound))])
    assert summary(found) == [(CLIENT, 10, 7, False)]


def test_a_servers_lone_replies_are_no_scan():
    found = assembled(of(*(reply(dst=f"10.0.0.{at}") for at in range(1, 30))))
    assert set(address_texts(found.dst)) == {SERVER} and found.dst_packets.all()


def test_a_scan_from_a_service_port_is_not_turned_about():
    assert summary(assembled(of(record(sport=53, dport=8000, flags=2, packets=1)))) == [(CLIENT, 1, 0, False)]


def test_a_late_reply_and_interim_records_go_on_with_their_flow():
    later = {"flags": 0x18, "start": 60, "end": 120}
    found = assembled(
        of(record(flags=0x1A, end=60)), of(reply(flags=0x1A, end=60)), of(reply(**later), record(**later))
    )
    assert summary(found) == [(CLIENT, 10, 10, False), (CLIENT, 10, 7, True), (CLIENT, 20, 14, True)]
    assert (found.start[-1], found.duration[-1]) == (NOW, 120)


def test_a_ping_is_paired_with_its_reply():
    found = assembled(of(reply(proto=1, sport=0, dport=0, flags=0), record(proto=1, sport=0, dport=8 << 8, flags=0)))
    assert summary(found) == [(CLIENT, 10, 7, False)] and found.sport[0] == 8


def test_waiting_records_are_bounded():
    records = Exporter("test", Problems()).decode(list(netflow5(sweep(count=3 * pairing.MAX_WAITING, gap=0.001))))
    assembly = Assembly()
    assert len(assembly.add(records)) == 2 * pairing.MAX_WAITING and assembly.waiting == pairing.MAX_WAITING


@given(
    st.lists(st.tuples(st.booleans(), st.integers(50000, 50003), st.integers(0, 40)), min_size=1, max_size=40),
    st.integers(1, 9),
)
def test_pairing_does_not_depend_on_batches(parts, step):
    made = [
        (reply(dport=port, start=at, end=at) if back else record(sport=port, start=at, end=at))
        for back, port, at in parts
    ]
    records, assembly = Exporter("test", Problems()).decode(of(*made)), Assembly()
    pieces = [assembly.add(records[at : at + step]) for at in range(0, len(records), step)]
    same_flows(Flows.join([*pieces, assembly.release(0)]), assembled(of(*made)))
