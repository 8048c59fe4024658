from collections import Counter

import dns.message
import dns.name
import dns.rcode
import dns.rrset
import pytest

from edgeids_streams.packets.analyser import PacketAnalyser
from edgeids_streams.packets.pcap import read_frames
from edgeids_streams.records.addresses import pack, unpack
from edgeids_streams.records.names import NO_SUCH_DOMAIN, ArpMessage, Lookup, ServerName
from edgeids_streams.runtime.problems import Problems
from tests.packets import (
    CLIENT,
    CLIENT_MAC,
    RESOLVER,
    ROUTER_MAC,
    SERVER,
    START,
    answer,
    arp,
    client_hello,
    dhcp,
    ethernet,
    ethernet_pcap,
    names_of,
    pcap,
    tcp,
    timed,
    udp,
)

QUERY = dns.message.make_query("WWW.Example.com", "A")


def named(packets, gap=0.25, **options):
    return names_of(ethernet_pcap(timed(packets, gap)), **options)


def asks(query, client=CLIENT):
    return udp(client, 40000, RESOLVER, 53, query.to_wire())


def answers(message):
    return udp(RESOLVER, 53, CLIENT, 40000, message)


def lookup(**fields):
    usual = {"time": START, "client": pack(CLIENT), "resolver": pack(RESOLVER), "name": "www.example.com"}
    return Lookup(**usual | {"query_type": 1} | fields)


@pytest.mark.parametrize("block_size", [40, 1 << 20])
def test_a_question_its_retry_and_its_answer_are_one_lookup_of_the_name_asked_for(block_size):
    packets = [asks(QUERY), asks(QUERY), answers(answer(QUERY, SERVER, "2001:db8::5"))]
    expected = lookup(response_code=0, answers=(pack(SERVER), pack("2001:db8::5")))
    assert named(packets, block_size=block_size).lookups == [expected]


def test_a_missing_domain_and_a_missing_answer_are_told_apart():
    response = dns.message.make_response(QUERY)
    response.set_rcode(dns.rcode.NXDOMAIN)
    found = named([asks(QUERY), answers(response.to_wire()), asks(QUERY)]).lookups
    assert found == [lookup(response_code=NO_SUCH_DOMAIN), lookup(time=START + 0.5)]


def test_an_answer_that_was_cut_short_gives_the_addresses_that_it_has():
    packets = [asks(QUERY), answers(answer(QUERY, SERVER, "2001:db8::5")[:-3])]
    assert named(packets).lookups == [lookup(response_code=0, answers=(pack(SERVER),))]


def test_an_answer_reflected_at_a_host_is_no_lookup_of_its_own():
    assert named([answers(dns.message.make_response(QUERY).to_wire())]).lookups == []


def test_dns_over_tcp_is_read_though_its_size_comes_first_by_itself():
    question = QUERY.to_wire(prepend_length=True)
    response = answer(QUERY, SERVER)
    packets = [
        tcp(CLIENT, 40000, RESOLVER, 53, "PA", question[:2], sequence=1),
        tcp(CLIENT, 40000, RESOLVER, 53, "PA", question[2:], sequence=3),
        tcp(RESOLVER, 53, CLIENT, 40000, "PA", len(response).to_bytes(2) + response),
    ]
    assert named(packets).lookups == [lookup(time=START + 0.25, response_code=0, answers=(pack(SERVER),))]


def test_odd_bytes_in_a_name_are_escaped():
    name = dns.name.Name([b"a\n\x00\xff.b", b"example", b"com", b""])
    assert named([asks(dns.message.make_query(name, "A"))]).lookups == [lookup(name=r"a\010\000\255\.b.example.com")]


def test_multicast_name_services_are_no_lookups():
    packets = [udp(CLIENT, port, "224.0.0.251", port, QUERY.to_wire()) for port in (5353, 5355)]
    assert named(packets).lookups == []


@pytest.mark.parametrize("block_size", [40, 1 << 20])
@pytest.mark.parametrize("cut", [20, 70, 9999])
@pytest.mark.parametrize(
    "message",
    [client_hello("Cloud.Example.com"), b"POST /" + b"x" * 40 + b" HTTP/1.1\r\nhOST: cloud.example.com:8080\r\n\r\n"],
    ids=["TLS", "HTTP"],
)
def test_a_server_name_is_read_from_one_segment_or_two(message, cut, block_size):
    packets = [tcp(CLIENT, 40000, SERVER, 8080, "A", message[:cut], sequence=1)]
    packets.append(tcp(CLIENT, 40000, SERVER, 8080, "PA", message[cut:], sequence=1 + cut))
    found = named(packets, gap=0, block_size=block_size).server_names
    assert found == [
        ServerName(time=START, client=pack(CLIENT), server=pack(SERVER), port=8080, name="cloud.example.com")
    ]


def test_a_thousand_hellos_of_two_segments_in_one_batch_are_all_read():
    hello = client_hello("cloud.example.com")
    packets = []
    for port in range(40000, 41000):
        packets.append(tcp(CLIENT, port, SERVER, 443, "A", hello[:70], sequence=1))
        packets.append(tcp(CLIENT, port, SERVER, 443, "PA", hello[70:], sequence=71))
    assert [found.name for found in named(packets).server_names] == ["cloud.example.com"] * 1000


@pytest.mark.parametrize(
    "message",
    [
        client_hello(None),
        b"GET / HTTP/1.1\r\nHost: 203.0.113.5\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: [2001:db8::5]:80\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: <script>\r\n\r\n",
        b"POST / HTTP/1.0\r\n\r\nHost: in.the.body\r\n",
    ],
    ids=range(5),
)
def test_only_a_host_name_is_a_server_name(message):
    (request,) = named([tcp(CLIENT, 40000, SERVER, 80, "PA", message)]).server_names
    assert request.name == ""


def test_a_lease_is_claimed_with_the_host_name_that_its_client_gave():
    discover = udp("0.0.0.0", 68, "255.255.255.255", 67, dhcp(1, options={12: b"lamp", 50: bytes([10, 0, 0, 9])}))
    ack = udp(RESOLVER, 67, CLIENT, 68, dhcp(5, given=CLIENT))
    claims = [claim for claim in named([discover, ack]).claims if claim.origin == "dhcp"]
    assert [(unpack(claim.address), claim.mac, claim.hostname) for claim in claims] == [(CLIENT, CLIENT_MAC, "lamp")]


def test_arp_is_read_once_though_a_bridge_copies_it():
    frames = [arp(1, CLIENT, RESOLVER), arp(1, CLIENT, RESOLVER), arp(2, CLIENT, RESOLVER)]
    ends = {"time": START, "sender_mac": CLIENT_MAC, "sender": pack(CLIENT), "target": pack(RESOLVER)}
    expected = [ArpMessage(is_reply=False, **ends), ArpMessage(is_reply=True, **ends)]
    assert names_of(pcap(timed(frames, gap=0))).arp == expected


def test_a_frames_mac_is_claimed_when_it_changes_and_a_routers_only_for_a_few_addresses():
    macs = [CLIENT_MAC] * 50 + ["02:00:00:00:00:99"] * 50
    frames = [ethernet(udp(CLIENT, 40000, SERVER, 123), mac=mac) for mac in macs]
    frames += [ethernet(udp(f"198.18.0.{host}", 123, CLIENT, 40000, ttl=55), mac=ROUTER_MAC) for host in range(200)]
    counts = Counter(claim.mac for claim in names_of(pcap(timed(frames))).claims)
    assert counts == {CLIENT_MAC: 1, "02:00:00:00:00:99": 1, ROUTER_MAC: 16}


def test_on_a_live_link_one_hosts_flood_of_names_is_capped_and_hides_no_others():
    flood = [asks(dns.message.make_query(f"n{number}.example.net", "A"), "192.168.1.66") for number in range(3000)]
    analyser = PacketAnalyser("eth0", Problems(), with_flows=False, live=True)
    for buffer, frames in read_frames([ethernet_pcap(timed([*flood, asks(QUERY)], gap=0.0001))]):
        analyser.add(buffer, frames)
    (names,) = analyser.finish()
    counts = Counter(unpack(found.client) for found in names.lookups)
    assert counts[CLIENT] == 1
    assert 400 < counts["192.168.1.66"] == 3000 - analyser.name_reader.over_limit < 600
