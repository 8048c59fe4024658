"""NetFlow and IPFIX as devices write them."""

import dpkt
import pytest

from edgeids_streams.netflow import iana
from edgeids_streams.netflow.decoder import MIN_UNUSABLE, Exporter
from edgeids_streams.records.addresses import texts
from edgeids_streams.runtime.problems import Problems
from tests.datagrams import CLIENT, SERVER, collected, datagram, flows_of, record, reply, summary

ONE_CONNECTION = [(CLIENT, 10, 7, False)]
EVENT = iana.FIREWALL_EVENT[0]
FLOW_UPDATED = 5


def asa(event, sent=None, received=0, end=0, **given):
    counters = {} if sent is None else {iana.INITIATOR_OCTETS: sent, iana.RESPONDER_OCTETS: received}
    return record(packets=None, flags=None, end=end, **given) | {EVENT: event} | counters


def totals(packets, **given):
    return record(packets=None, flags=0x1A, **given) | {iana.TOTAL_PACKETS: packets, iana.TOTAL_OCTETS: 100 * packets}


@pytest.mark.parametrize("outside", ["198.51.100.1", "192.168.0.2"])
def test_the_inside_address_is_used_behind_nat(outside):
    request = record() | {iana.POST_NAT_SRC_IPV4: outside, iana.POST_NAT_DST_IPV4: SERVER}
    answer = reply(dst=outside, dport=61000) | {iana.POST_NAT_DST_IPV4: CLIENT, iana.POST_NAT_DST_PORT: 50000}
    assert summary(flows_of(request, answer)) == ONE_CONNECTION


@pytest.mark.parametrize("outside", ["198.51.100.1", "10.9.9.9"])
def test_a_fortigate_repeats_its_counts_and_gives_its_own_address_in_replies(outside):
    request = record(flags=None) | {23: 1000, 24: 10, 225: outside, 226: "0.0.0.0"}
    answer = reply(flags=None) | {23: 700, 24: 7, 225: "0.0.0.0", 226: outside}
    assert summary(flows_of(answer, request)) == ONE_CONNECTION


def test_a_meraki_has_the_reply_in_its_out_counters():
    ntp = record(proto=17, dport=123, packets=1) | {23: 100, 24: 1}
    found = flows_of(record(flags=None) | {23: 700, 24: 7}, ntp, record(dport=23, flags=None) | {23: 0, 24: 0})
    assert summary(found) == [*ONE_CONNECTION, (CLIENT, 1, 1, False), (CLIENT, 10, 0, False)]


def test_a_router_that_counts_on_egress_has_only_out_counters():
    assert summary(flows_of(record(packets=None, flags=2) | {23: 120, 24: 2})) == [(CLIENT, 2, 0, False)]


@pytest.mark.parametrize("teardown", [(800, 9000), (300, 2000)], ids=["with the totals", "with the last delta"])
def test_an_asas_events_are_one_answered_connection(teardown):
    packets = {iana.INITIATOR_PACKETS: 0, iana.RESPONDER_PACKETS: 0}
    events = [asa(iana.FLOW_CREATED), asa(FLOW_UPDATED, 500, 7000, 60), asa(FLOW_UPDATED, 300, 2000, 70)]
    found = flows_of(*events, asa(iana.FLOW_DELETED, *teardown, 70) | packets)
    assert found.continued.tolist() == [False, True] and not found.failed.any()
    assert found.dst_bytes[-1] - 52 * found.dst_packets[-1] == 9000


def test_a_denied_or_timed_out_attempt_is_one_unanswered_packet():
    found = flows_of(asa(iana.FLOW_DENIED), asa(iana.FLOW_CREATED, sport=1), asa(iana.FLOW_DELETED, 0, sport=1))
    assert summary(found) == [(CLIENT, 1, 0, False)] * 2 and found.src_bytes.tolist() == [52, 52]


def test_a_record_that_counts_nothing_is_no_flow():
    assert len(flows_of(record(packets=0))) == 0


@pytest.mark.parametrize("starts", [(0, 0, 0), (0, 60, 120)], ids=["one start", "a start for each report"])
def test_totals_are_not_summed(starts):
    reports = zip((10, 30, 60), starts, (60, 120, 180), strict=True)
    found = collected(*([datagram(totals(count, start=start, end=end) | {6: 0x18})] for count, start, end in reports))
    assert found.src_packets.tolist() == [10, 30, 60] and found.src_bytes[-1] == 6000


def test_totals_start_again_with_a_new_flow_on_the_same_ports():
    found = flows_of(totals(10), totals(10, start=300, end=301))
    assert found.src_packets.tolist() == [10, 10] and not found.continued.any()


@pytest.mark.parametrize(
    ("announced", "setting", "packets"), [(100, None, 1000), (1 << 24, None, 10), (100 << 24, None, 1000), (100, 2, 20)]
)
def test_the_sampling_rate(announced, setting, packets):
    exporter = Exporter("the exporter", Problems(), sampling=setting)
    assert flows_of(record() | {iana.SAMPLING_INTERVAL: announced}, exporter=exporter).src_packets.tolist() == [packets]


def test_one_sampled_packet_is_neither_large_nor_unanswered():
    assert summary(flows_of(record(packets=1, flags=0x10) | {iana.SAMPLING_INTERVAL: 1000})) == [(CLIENT, 1, 1, False)]


def test_a_sampled_flood_keeps_its_size():
    samples = [record(proto=17, packets=1, start=at / 100, end=at / 100) | {34: 1000} for at in range(50)]
    assert summary(flows_of(*samples))[-1] == (CLIENT, 50_000, 0, True)


@pytest.mark.parametrize(
    ("unusable", "cause"), [(record(packets=None) | {230: 1}, "NAT events"), ({315: bytes(54)}, "packet headers")]
)
def test_an_exporter_that_sends_no_flows_raises_a_health_alert_until_it_does(unusable, cause):
    problems = Problems()
    exporter = Exporter("the exporter", problems)
    assert exporter.decode([datagram(*[unusable] * MIN_UNUSABLE)]) is None
    assert cause in problems.conditions["the exporter"] and problems.counts == {"unusable_records": MIN_UNUSABLE}
    exporter.decode([datagram(record())])
    assert not problems.conditions


def real_flows(data, pattern):
    datagrams = []
    for path in sorted(data.glob(f"formats/devices/*/*{pattern}*"), reverse=True):  # Templates first.
        if path.suffix == ".pcap":
            with path.open("rb") as file:
                datagrams += [
                    bytes(dpkt.ethernet.Ethernet(frame).data.data.data) for _, frame in dpkt.pcap.Reader(file)
                ]
        else:
            datagrams.append(path.read_bytes())
    problems = Problems()
    return collected(datagrams, problems=problems), problems


def test_a_real_fortigate(data):
    flows, problems = real_flows(data, "fortigate")
    assert set(texts(flows.src)) == {"192.168.100.151", "192.168.100.150"} and not problems.counts
    request = flows[flows.sport == 44778]
    assert (request.src_bytes.tolist(), request.dst_bytes.tolist()) == ([1584], [6948])


def test_a_real_asa(data):
    flows, problems = real_flows(data, "asa")
    assert len(flows) == len(set(flows.sport.tolist())) == 8
    assert not flows.failed.any() and not problems.counts


@pytest.mark.parametrize("device", ["nokia", "procera", "macaddr", "nat", "datalink", "juniper"])
def test_real_records_without_counters_are_reported(device, data):
    flows, problems = real_flows(data, device)
    assert len(flows) == 0 and list(problems.counts) == ["unusable_records"]
