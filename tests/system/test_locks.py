"""A device behind a real gateway is learnt, locked and unlocked, on nftables and on Open vSwitch."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading

import dns.message
import dns.query
import pytest

from tests.services.gateway import GATEWAY, PLC, GatewayLab, agent_command, alerts_in, inside
from tests.services.network import HOSTS, VICTIM
from tests.services.processes import EDGEIDS, need, until
from tests.services.site import Site

CLOUD_NAME = "api.camera-maker.com"
FIRST_CLOUD, SECOND_CLOUD, STRANGER = "198.18.0.11", "198.18.0.12", "198.18.0.13"


class Home:
    """`victim` is a camera. The hub is its gateway, with dnsmasq, an agent and a responder."""

    def __init__(self, site, enforcer):
        self.enforcer = enforcer
        self.site, self.lab, self.folder = site, site.lab, site.folder
        for address in (FIRST_CLOUD, SECOND_CLOUD, STRANGER):
            self.lab.run("outside", f"ip address add {address}/24 dev eth0")
        ports = [("outside", 443), ("outside", 8443), ("victim", 22), ("victim", 23)]
        self.servers = [self.serve(host, port) for host, port in ports]
        agent_dir = ["--agent-dir", self.folder / "state"]
        self.responder = site.edgeids(f"respond {enforcer}", "--enforce", *agent_dir).says("obeying")
        if enforcer == "openflow":
            self.lab.run("hub", "ip link delete lan")
            site.switch()
            self.responder.says("goes on forwarding")
            self.lab.run("hub", f"ip address add {GATEWAY}/24 dev lan", "ip link set lan up")
            # The userspace switch only copies each port's packets, which this host must not route as well.
            self.lab.run("hub", *(f"ip link set {name} arp off" for name in HOSTS))
        (self.folder / "hosts").write_text(f"{FIRST_CLOUD} {CLOUD_NAME}\n")
        options = ["--no-daemon", "--no-resolv", "--no-hosts", "--conf-file=/dev/null", "--bind-interfaces"]
        self.resolver = site.start("dnsmasq", *options, f"--listen-address={GATEWAY}", "-H", self.folder / "hosts")
        self.resolver.says("read ")
        command = agent_command(self.folder, "conntrack://", "names://lan")
        self.agent = site.start(*command, "--learn-hours", "0.002", "--local", "10.77.0.0/16").says("is running")

    def serve(self, host, port):
        with inside(self.lab, host):
            server = socket.create_server(("0.0.0.0", port))

        def answer():
            with contextlib.suppress(OSError):
                while True:
                    with server.accept()[0] as connection:
                        connection.sendall(b"hello")

        threading.Thread(target=answer, daemon=True).start()
        return server

    def look_up(self):
        with inside(self.lab, "victim"):
            return str(dns.query.udp(dns.message.make_query(CLOUD_NAME, "A"), GATEWAY, timeout=10).answer[0][0])

    def connects(self, address, port=443, host="victim", timeout=1):
        with inside(self.lab, host), socket.socket() as connection, contextlib.suppress(TimeoutError):
            connection.settimeout(timeout)
            connection.connect((address, port))
            return connection.recv(5) == b"hello"
        return False

    def move_cloud(self):
        (self.folder / "hosts").write_text(f"{SECOND_CLOUD} {CLOUD_NAME}\n")
        self.resolver.child.send_signal(signal.SIGHUP)
        until(lambda: self.look_up() == SECOND_CLOUD)

    def devices(self, *words):
        command = [*EDGEIDS, "devices", *words, "--state-dir", self.folder / "state"]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        return done.stdout + done.stderr

    def is_settled(self):
        assert self.connects(self.look_up(), timeout=10)
        listed = [json.loads(line) for line in self.devices("list").splitlines()]
        return any(VICTIM in device["addresses"] and device["state"] == "settled" for device in listed)

    def dropped(self):
        alerts = [alert for alert in alerts_in(self.folder) if alert["alert"]["metadata"].get("change") == ["dropped"]]
        return {(alert["src_ip"], alert["dest_ip"]) for alert in alerts}


@pytest.fixture(params=["nftables", "openflow"])
def home(request, spawn, tmp_path_factory):
    need("dnsmasq")
    with contextlib.closing(GatewayLab()) as lab:
        made = Home(Site(lab, spawn, tmp_path_factory.mktemp("home")), request.param)
        yield made
        for server in made.servers:
            server.shutdown(socket.SHUT_RDWR)
            server.close()


def test_a_locked_device_reaches_its_cloud_after_the_address_changes_and_nothing_else(home):
    until(home.is_settled)
    assert home.connects(FIRST_CLOUD, 8443) and home.connects(VICTIM, 22, host="plc")
    until(lambda: "camera-maker.com on TCP port 8443: 1 flows" in home.devices("lock", VICTIM, "--dry-run"))
    assert home.connects(FIRST_CLOUD, 8443)

    assert "The lock is in force" in home.devices("lock", VICTIM)
    assert home.connects(FIRST_CLOUD, timeout=10)
    refused = [(STRANGER, 443), (SECOND_CLOUD, 443), (FIRST_CLOUD, 8443), (VICTIM, 23, "plc")]
    assert not any(home.connects(*attempt) for attempt in refused)
    assert home.connects(STRANGER, host="bystander", timeout=10)
    home.move_cloud()
    assert home.connects(SECOND_CLOUD, timeout=20)

    until(lambda: home.dropped() >= {(VICTIM, STRANGER), (VICTIM, PLC)}, 15, (home.folder / "eve.json").read_text)
    assert "Accepted" in home.devices("accept", VICTIM, "--to", STRANGER)
    assert home.connects(STRANGER, timeout=20) and not home.connects(STRANGER, 8443)

    wipe = ["nft", "delete table inet edgeids_locks"]
    if home.enforcer == "openflow":
        wipe = ["ovs-ofctl", "-O", "OpenFlow13", "del-flows", "lan", "ip"]
    home.site.run(*wipe)
    until(lambda: not home.connects(STRANGER, 8443))

    for lift, restore in (
        (lambda: home.site.command("respond", "pause"), lambda: home.site.command("respond", "resume")),
        (lambda: home.devices("unlock", VICTIM), lambda: None),
    ):
        until(lambda: not home.connects(STRANGER, 8443))
        lift()
        until(lambda: home.connects(STRANGER, 8443))
        restore()


@pytest.mark.skipif(not os.environ.get("EDGEIDS_LONG_TESTS"), reason="it waits for a whole lease")
@pytest.mark.parametrize("dying", [["agent"], ["agent", "responder"]], ids=" and ".join)
def test_a_lock_lapses_when_the_agent_dies(home, dying):
    until(home.is_settled)
    assert "The lock is in force" in home.devices("lock", VICTIM)
    for name in dying:
        getattr(home, name).kill()
    assert not home.connects(STRANGER)
    until(lambda: home.connects(STRANGER), 60)
