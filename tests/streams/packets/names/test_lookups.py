import dns.message
import dns.name
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeids_streams.records.addresses import pack
from tests.packets import CLIENT, RESOLVER, SERVER, answer, ethernet_pcap, names_of, timed, udp

HEADER = dns.message.make_query("example.com", "A").to_wire()[:12]


def questions_in(message):
    names = names_of(ethernet_pcap(timed([udp(CLIENT, 40000, RESOLVER, 53, message)])))
    return [(lookup.name, lookup.query_type) for lookup in names.lookups]


@given(st.lists(st.binary(min_size=1, max_size=62), min_size=1, max_size=4), st.sampled_from([1, 16, 65, 257]))
def test_a_question_reads_as_dnspython_wrote_it(labels, query_type):
    name = dns.name.Name([*labels, b""])
    message = dns.message.make_query(name, query_type).to_wire()
    assert questions_in(message) == [(name.to_text(omit_final_dot=True).lower(), query_type)]
    assert questions_in(message[:-1]) == []


@pytest.mark.parametrize("name", [b"\xc0\x0c", b"\x40" + b"a" * 64 + b"\0", (b"\x3f" + b"a" * 63) * 4 + b"\0"])
def test_a_pointer_or_a_name_that_is_too_long_is_no_question(name):
    assert questions_in(HEADER + name + b"\0\1\0\1") == []


def test_damaged_messages_leave_their_neighbours_in_a_batch_as_they_are():
    query = dns.message.make_query("a.b.example.com", "A")
    wire = query.to_wire()
    packets = [udp(CLIENT, 40000, RESOLVER, 53, wire[:size]) for size in range(len(wire) + 1)]
    packets.append(udp(CLIENT, 40001, RESOLVER, 53, HEADER + b"\x01a" * 600))
    packets.append(udp(RESOLVER, 53, CLIENT, 40000, answer(query, SERVER)))
    packets.append(udp(CLIENT, 40002, RESOLVER, 53, HEADER + b"\x3f"))
    (lookup,) = names_of(ethernet_pcap(timed(packets))).lookups
    assert (lookup.name, lookup.answers) == ("a.b.example.com", (pack(SERVER),))
