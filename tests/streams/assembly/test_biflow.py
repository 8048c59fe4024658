"""The way from one-way and interim records to flows."""

from hypothesis import given
from hypothesis import strategies as st

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.assembly.biflow import MAX_WAITING
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems
from tests.builders import same_flows, sweep
from tests.datagrams import CLIENT, NOW, collected, datagram, flows_of, record, reply, summary
from tests.formats import netflow5


def decoded(datagrams):
    return Exporter("the exporter", Problems()).decode(datagrams)


def test_a_flow_on_two_interfaces_counts_once():
    assert summary(flows_of(record(), reply(), record(), reply())) == [(CLIENT, 10, 7, False)]


def test_a_two_way_exporters_equal_records_are_all_kept():
    pings = [record(proto=1, sport=0, dport=8 << 8, packets=1, start=at / 20, end=at / 20) for at in range(5)]
    assembly = Assembly()
    assembly.add(decoded([datagram(*pings)]), one_way=False, may_be_split=True)
    assert assembly.release(0).src_packets.tolist() == [1, 2, 3, 4, 5]


def test_a_late_reply_and_interim_records_go_on_with_their_flow():
    later = {"flags": 0x18, "start": 60, "end": 120}
    found = collected(
        [datagram(record(flags=0x1A, end=60))],
        [datagram(reply(flags=0x1A, end=60))],
        [datagram(reply(**later), record(**later))],
    )
    assert summary(found)[1:] == [(CLIENT, 10, 7, True), (CLIENT, 20, 14, True)]
    assert (found.start[-1], found.duration[-1]) == (NOW, 120)


def test_a_connection_whose_reply_came_first_counts_when_its_request_comes():
    assert summary(collected([datagram(reply())], [datagram(record())])) == [
        (CLIENT, 0, 7, True),
        (CLIENT, 10, 7, False),
    ]


def test_a_ping_is_paired_with_its_reply():
    found = flows_of(reply(proto=1, sport=0, dport=0, flags=0), record(proto=1, sport=0, dport=8 << 8, flags=0))
    assert summary(found) == [(CLIENT, 10, 7, False)] and found.sport[0] == 8


def test_waiting_records_are_bounded():
    assembly = Assembly()
    released = assembly.add(decoded(list(netflow5(sweep(count=3 * MAX_WAITING, gap=0.001)))))
    assert (len(released), assembly.waiting) == (2 * MAX_WAITING, MAX_WAITING)


@given(
    st.lists(
        st.tuples(st.booleans(), st.integers(50000, 50009), st.integers(0, 40)),
        min_size=1,
        unique_by=lambda part: part[:2],
    ),
    st.integers(1, 9),
)
def test_pairing_of_distinct_flows_does_not_depend_on_batches(parts, step):
    made = [
        reply(dport=port, start=at, end=at) if is_reply else record(sport=port, start=at, end=at)
        for is_reply, port, at in parts
    ]
    records = decoded([datagram(*made)])
    assembly = Assembly()
    pieces = [assembly.add(records[at : at + step]) for at in range(0, len(records), step)]
    same_flows(Flows.join([*pieces, assembly.release(0)]), flows_of(*made))
