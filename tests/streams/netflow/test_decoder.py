"""NetFlow and IPFIX datagrams, as the standards describe them."""

import struct

import msgspec
import numpy as np
import pytest

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.netflow import iana, sessions
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.netflow.templates import TemplateCache
from edgeids_streams.records.addresses import pack, texts
from edgeids_streams.records.names import Lookup, ServerName
from edgeids_streams.runtime.problems import Problems
from tests.builders import ordinary, same_flows, sweep, together
from tests.datagrams import (
    CLIENT,
    NOW,
    SERVER,
    a_set,
    collected,
    data,
    datagram,
    flows_of,
    ipfix,
    record,
    reply,
    summary,
    template,
)
from tests.formats import netflow5

REVERSE = 29305
NTOP = 35632
CESNET = 8057
PLAIN = record()
REORDERED = dict(reversed(record(src="10.0.0.6", packets=20).items()))


@pytest.fixture
def problems():
    return Problems()


@pytest.fixture
def exporter(problems):
    return Exporter("the exporter", problems)


@pytest.mark.parametrize("uptime", [10**6, 500], ids=["plain", "across the uptime's wrap"])
def test_version_5(uptime):
    traffic = together(ordinary(50), sweep(count=40))
    same_flows(collected(list(netflow5(traffic, uptime))), traffic)


def test_version_9_with_a_sampling_option():
    header = struct.pack("!HHIIII", 9, 3, 90_000, NOW, 0, 7)
    options = a_set(1, struct.pack("!7H2x", 300, 4, 4, 1, 4, 34, 4)) + a_set(300, struct.pack("!II", 0, 100))
    by_uptime = dict(list(PLAIN.items())[:-2]) | {iana.START_UPTIME: 80_000, iana.END_UPTIME: 85_000}
    found = collected([header + options + template(by_uptime, set_id=0) + data(by_uptime)])
    assert (found.src_packets[0], found.src_bytes[0], found.start[0], found.duration[0]) == (1000, 100_000, NOW - 10, 5)


def test_enterprise_variable_length_and_two_way_fields_over_ipv6():
    records = [
        record("fd00::1", "2001:db8::2", sport=50000 + len(text)) | {(9, 99): text, (REVERSE, 2): 7, (9, 8): 1}
        for text in (b"hi", bytes(300))
    ]
    assert summary(flows_of(*records)) == [("fd00::1", 10, 7, False)] * 2


def test_data_waits_for_its_template_and_is_reported_meanwhile(exporter, problems):
    assert exporter.decode([ipfix(data(PLAIN))]) is None
    assert exporter.decode_overdue(60) is None and not problems.counts
    assert exporter.decode_overdue(0) is None
    assert "template 256" in problems.first["sets_without_template"]
    assert len(exporter.decode([ipfix(template(PLAIN))])) == 1
    assert not exporter.sessions.waiting


def test_templates_are_kept_across_restarts_for_each_domain(exporter):
    exporter.decode([ipfix(template(PLAIN))])
    cache = msgspec.json.decode(msgspec.json.encode(exporter.sessions.cache), type=TemplateCache)
    restarted = Exporter("the exporter", Problems(), cache)
    assert len(restarted.decode([ipfix(data(PLAIN)), ipfix(data(PLAIN), domain=2)])) == 1


def test_two_programs_on_one_host_may_use_one_template_id(exporter):
    datagrams = [ipfix(template(PLAIN)), ipfix(data(REORDERED)), ipfix(template(REORDERED)), ipfix(data(PLAIN))]
    found = exporter.decode(datagrams, ports=[1001, 1002, 1002, 1001])
    assert (texts(found.src), found.src_packets.tolist()) == (["10.0.0.6", CLIENT], [20, 10])


def test_an_exporter_that_only_changed_its_port_is_read_with_its_old_template(exporter, problems):
    exporter.decode([ipfix(template(PLAIN)), ipfix(data(PLAIN)), ipfix(data(PLAIN))], ports=[1001, 1001, 1002])
    assert texts(exporter.decode_overdue(0).src) == [CLIENT]
    assert len(exporter.decode([ipfix(data(PLAIN))], ports=[1002])) == 1
    assert not problems.counts


def test_the_template_of_a_session_that_still_sends_is_not_lent(exporter, problems):
    exporter.decode([ipfix(template(PLAIN)), ipfix(data(REORDERED)), ipfix(data(PLAIN))], ports=[1001, 1002, 1001])
    assert exporter.decode_overdue(0) is None
    assert problems.counts == {"sets_without_template": 1}


def test_templates_that_release_0_1_0_stored_are_used(exporter):
    exporter.decode([ipfix(template(PLAIN))])
    cache = TemplateCache({"10/1/256": next(iter(exporter.sessions.cache.templates.values()))})
    upgraded = Exporter("the exporter", Problems(), cache)
    upgraded.decode([ipfix(data(PLAIN))], ports=[1001])
    assert texts(upgraded.decode_overdue(0).src) == [CLIENT]


def test_templates_and_waiting_data_are_bounded(exporter, problems):
    exporter.decode([ipfix(template(PLAIN, 256 + number)) for number in range(sessions.MAX_TEMPLATES + 9)])
    exporter.decode([ipfix(a_set(9999, bytes(60_000)))] * 20 + [ipfix(template(dict.fromkeys(range(300), 0)))])
    assert len(exporter.sessions.cache.templates) == sessions.MAX_TEMPLATES
    assert problems.counts == {"dropped_templates": 9, "dropped_sets": 12, "bad_records": 1}


def test_sflow_is_named(exporter, problems):
    exporter.decode([struct.pack("!7I", 5, 1, 0, 0, 0, 0, 0)])
    assert "sFlow" in problems.first["bad_records"]


def test_a_probes_names_and_macs(exporter):
    dns = {(NTOP, 205): b"Cam.Example.", (NTOP, 207): 1, (NTOP, 208): 0, (NTOP, 398): b"192.0.2.7/A;x.example/CNAME"}
    records = [
        record(dport=53, proto=17) | dns,
        reply(sport=53, proto=17) | dns,
        record(start=1) | {(CESNET, 808): b"api.example", iana.SRC_MAC: 0x020000000005},
        record(dport=80, start=2) | {460: b"www.example:80"},
    ]
    exporter.decode([datagram(*records)])
    names = exporter.take_names()
    client = pack(CLIENT)
    server = pack(SERVER)
    assert names.lookups == [
        Lookup(
            time=NOW,
            client=client,
            resolver=server,
            name="cam.example",
            query_type=1,
            response_code=0,
            answers=(pack("192.0.2.7"),),
        )
    ]
    assert names.server_names == [
        ServerName(time=NOW + 1, client=client, server=server, port=443, name="api.example"),
        ServerName(time=NOW + 2, client=client, server=server, port=80, name="www.example"),
    ]
    assert [(claim.address, claim.mac) for claim in names.claims] == [(client, "02:00:00:00:00:05")]


def test_fuzzed_datagrams_cause_no_crash(exporter, problems):
    rng = np.random.default_rng(1)
    assembly = Assembly()
    options = a_set(3, struct.pack("!7H", 300, 2, 1, 302, 4, 160, 8)) + a_set(300, bytes(12))
    event = record(packets=None) | {233: 2, 231: 900, 232: 80, 225: SERVER, 226: CLIENT, 323: NOW * 1000}
    named = record(proto=1) | {(NTOP, 205): b"a.example", 460: b"b", 56: 2, 23: 5, 24: 1, 34: 10, 32: 2048}
    seeds = [
        datagram(record(), reply()),
        datagram(event, record(packets=None) | {85: 900, 86: 9}),
        ipfix(options, template(named), data(named)),
        next(netflow5(sweep(count=3))),
    ]
    for turn in range(2000):
        broken = np.frombuffer(seeds[turn % len(seeds)], np.uint8).copy()
        broken[rng.integers(len(broken), size=3)] = rng.choice([0, 1, 255, rng.integers(256)], 3)
        cut = broken[: rng.integers(3 * len(broken))].tobytes()
        for records in filter(None, [exporter.decode([cut], [turn % 3]), exporter.decode_overdue(0)]):
            flows = assembly.add(records)
            assert np.isfinite([flows.end, flows.src_bytes, flows.dst_bytes]).all()
            assert (flows.src_packets >= 0).all() and (flows.dst_bytes >= 0).all()
    assert problems.counts["bad_records"] > 300
