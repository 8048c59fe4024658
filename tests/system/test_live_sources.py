"""conntrack://, interface:// and names:// against the real kernel, between hosts in namespaces."""

import contextlib
import socket

import dns.message
import pytest

from edgeids_streams.conntrack import netlink
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import State
from tests import packets
from tests.services.gateway import (
    GATEWAY,
    OUTSIDE,
    SETTINGS,
    SILENT_OUTSIDE,
    WAN_ADDRESS,
    GatewayLab,
    Watcher,
    agent_command,
    alerts_in,
    inside,
    only_with,
)
from tests.services.network import ATTACKER, BYSTANDER, VICTIM, Lab
from tests.services.processes import run, until


@pytest.fixture
def lab():
    with contextlib.closing(GatewayLab()) as made:
        yield made


def connect(lab, client, server, address, port, listen_on=None):
    """Both ends of a TCP connection."""
    with inside(lab, server):
        listener = socket.create_server(
            listen_on or (address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET
        )
    with listener, inside(lab, client):
        return socket.create_connection((address, port), timeout=10), listener.accept()[0]


def exchange(client, server, request):
    client.sendall(request)
    server.recv(len(request), socket.MSG_WAITALL)
    server.sendall(b"ok")
    client.recv(2)


def scanners(folder):
    scans = [alert for alert in alerts_in(folder) if alert["alert"]["metadata"]["class"] == ["scan"]]
    return {(alert["src_ip"], alert["dest_ip"]) for alert in scans}


def test_scans_behind_nat_on_a_silent_link_are_named_within_30_seconds(lab, spawn, tmp_path):
    """One agent reads conntrack as a gateway does, and one reads the LAN's packets as from a mirror port."""
    agents = {}
    for source, capability in {"conntrack://": "net_admin", "interface://lan": "net_raw"}.items():
        folder = tmp_path / capability
        folder.mkdir()
        agents[folder] = spawn(*lab.inside("hub"), *only_with(capability), *agent_command(folder, source))
    for agent in agents.values():
        agent.says("is running")
    lab.run("attacker", f"nmap -n -Pn -sS --max-retries 0 -p 1-200 {OUTSIDE}")
    lab.run("bystander", f"nmap -n -Pn -sS --max-retries 0 --min-rate 500 -p 1-200 {SILENT_OUTSIDE}")
    expected = {(ATTACKER, OUTSIDE), (BYSTANDER, SILENT_OUTSIDE)}
    until(lambda: all(scanners(folder) >= expected for folder in agents), 30, lambda: list(map(alerts_in, agents)))
    for folder, agent in agents.items():
        assert agent.stop() == 0
        assert scanners(folder) == expected


def test_conntrack_gives_the_flows_that_the_packets_do(lab):
    lab.run("hub", "nft add chain ip lab forwarding { type nat hook prerouting priority -100 ; }")
    lab.run("hub", f"nft add rule ip lab forwarding ip daddr {WAN_ADDRESS} tcp dport 80 dnat to {VICTIM}:8080")
    lab.run("hub", "sysctl -w net.ipv6.conf.lan.disable_ipv6=0", "ip address add fd77::1/64 dev lan nodad")
    lab.run("bystander", "sysctl -w net.ipv6.conf.all.disable_ipv6=0", "ip address add fd77::8/64 dev eth0 nodad")
    lab.run("hub", f"nft -f {SETTINGS}/edgeids.nft")
    watchers = [Watcher(lab, "conntrack://"), Watcher(lab, "interface://lan")]
    for client, server in [
        connect(lab, "bystander", "outside", OUTSIDE, 443),
        connect(lab, "bystander", "hub", "fd77::1", 8443),
        connect(lab, "outside", "victim", WAN_ADDRESS, 80, listen_on=(VICTIM, 8080)),
    ]:
        with client, server:
            exchange(client, server, bytes(300))
    lab.run("bystander", f"nmap -n -Pn -sS --max-retries 0 -p 23 {OUTSIDE} {SILENT_OUTSIDE}")
    assert lab.reaches("bystander", OUTSIDE)

    def described(flows):
        return sorted(zip(packets.summary(flows), flows.state.tolist(), strict=True))

    from_kernel, from_packets = (described(watcher.stop().flows()) for watcher in watchers)
    assert from_kernel == from_packets
    assert {(flow[0], flow[2], flow[3], state) for flow, state in from_kernel} == {
        (BYSTANDER, OUTSIDE, 443, State.CLOSED),
        ("fd77::8", "fd77::1", 8443, State.CLOSED),
        (OUTSIDE, VICTIM, 8080, State.CLOSED),
        (BYSTANDER, OUTSIDE, 23, State.REFUSED),
        (BYSTANDER, SILENT_OUTSIDE, 23, State.UNANSWERED),
        (BYSTANDER, OUTSIDE, 0, State.CLOSED),
    }


def test_a_restart_reports_what_happened_meanwhile_and_nothing_twice(lab):
    first = Watcher(lab, "conntrack://")
    client, server = connect(lab, "bystander", "outside", OUTSIDE, 443)
    with client, server:
        exchange(client, server, bytes(5000))
        assert first.stop().flows().dport.tolist() == [443]
        lab.run("attacker", f"nmap -n -Pn -sS --max-retries 0 -p 23 {SILENT_OUTSIDE}")
        second = Watcher(lab, "conntrack://", first.source.state)
        assert until(second.flows).dport.tolist() == [23]
        exchange(client, server, bytes(100))
        flows = second.stop().flows()
    assert flows.dport.tolist() == [23, 443]
    assert 100 < flows.src_bytes[1] < 500


def test_events_that_find_no_room_are_counted(lab, monkeypatch):
    monkeypatch.setattr(netlink, "EVENT_BUFFER_BYTES", 16384)
    watcher = Watcher(lab, "conntrack://", start=False)
    lab.run("attacker", f"nmap -n -Pn -sS --max-retries 0 -p 1-200 {OUTSIDE}")
    with inside(lab, "hub"):
        watcher.source.start()
    lost = until(lambda: watcher.problems.counts["lost_events"])
    assert len(watcher.stop().flows()) == 200 - lost > 0


def test_check_names_each_missing_setting_until_the_shipped_ones_are_loaded(tmp_path):
    def check(*prefix):
        command = agent_command(tmp_path, "conntrack://", "names://victim")
        return run(*lab.inside("hub"), *prefix, *command, "--check", check=False)

    with contextlib.closing(Lab()) as lab:
        lab.run("hub", "sysctl -w net.netfilter.nf_conntrack_acct=0 net.netfilter.nf_conntrack_timestamp=0")
        said = check(*only_with()).stdout
        assert "CAP_NET_ADMIN" in said and "CAP_NET_RAW" in said
        said = check().stdout
        assert "nf_conntrack_acct=1 net.netfilter.nf_conntrack_timestamp=1" in said and "edgeids.nft" in said
        lab.run("hub", f"sysctl -p {SETTINGS}/sysctl.conf", f"nft -f {SETTINGS}/edgeids.nft")
        assert check(*only_with("net_admin", "net_raw")).returncode == 0


@pytest.mark.parametrize("url", ["names://lan", "names://any", "interface://lan"])
def test_names_are_read_from_the_wire(lab, url):
    watcher = Watcher(lab, url)
    query = dns.message.make_query("cloud.example.com", "A")
    with inside(lab, "hub"):
        resolver = socket.socket(type=socket.SOCK_DGRAM)
        resolver.bind((GATEWAY, 53))
    with resolver, inside(lab, "bystander"), socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.sendto(query.to_wire(), (GATEWAY, 53))
        resolver.sendto(packets.answer(query, OUTSIDE), resolver.recvfrom(512)[1])
        asker.sendto(packets.dhcp(5, given=BYSTANDER, options={12: b"lamp"}), (GATEWAY, 67))
    for request in (packets.client_hello("tls.example.com"), b"GET / HTTP/1.1\r\nHost: web.example.com\r\n\r\n"):
        client, server = connect(lab, "bystander", "outside", OUTSIDE, 4000 + len(request))
        with client, server:
            exchange(client, server, request)
    names = watcher.stop().names()
    bystander, outside = addresses.pack(BYSTANDER), addresses.pack(OUTSIDE)
    assert [(each.client, each.name, each.answers) for each in names.lookups] == [
        (bystander, "cloud.example.com", (outside,))
    ]
    assert [(each.client, each.name) for each in names.server_names] == [
        (bystander, "tls.example.com"),
        (bystander, "web.example.com"),
    ]
    mac = lab.run("bystander", "cat /sys/class/net/eth0/address").stdout.strip()
    assert (bystander, mac) in {(claim.address, claim.mac) for claim in names.claims}
    assert "lamp" in {claim.hostname for claim in names.claims}
    assert (bystander, mac) in {(message.sender, message.sender_mac) for message in names.arp}
    assert bool(watcher.flows()) == url.startswith("interface")
    assert not watcher.problems.counts


def test_an_interface_that_is_deleted_is_reported_and_read_again_when_it_returns(lab):
    make = "ip link add spare up type veth peer name other", "ip link set other up"
    lab.run("hub", *make)
    watcher = Watcher(lab, "names://spare")
    lab.run("hub", "ip link delete spare")
    assert "spare is down" in until(lambda: watcher.problems.conditions.get("names://spare"))
    lab.run("hub", *make)
    until(lambda: not watcher.problems.conditions)
    with inside(lab, "hub"), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.sendto(packets.arp(1, "10.77.9.1", "10.77.9.2"), ("other", 0))
    assert len(watcher.stop().names().arp) == 1
