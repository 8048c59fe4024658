"""A scan between real hosts, through NetFlow, the agent and Mosquitto, to a rule that stops it."""

import sys
import time

import pytest

from tests.services.network import ATTACKER, HOSTS, Lab
from tests.services.processes import need, until
from tests.services.site import BROKER, Site


@pytest.fixture
def site(spawn, tmp_path_factory):
    lab = Lab()
    yield Site(lab, spawn, tmp_path_factory.mktemp("site"))
    lab.close()


def test_openflow_from_scan_to_block_to_label(site):
    site.switch()
    site.fleet()
    responder = (
        site.edgeids("respond openflow", *BROKER, "--gateway", "gw", "--enforce")
        .says("is connected")
        .says("connected to")
    )
    site.blocked(False)
    site.lab.scan()
    site.blocked()

    site.ofctl("del-flows", f"ip,nw_src={ATTACKER}")  # As if the switch had restarted.
    site.run("ovs-appctl", "-t", next(site.folder.glob("ovs-vswitchd.*.ctl")), "bridge/reconnect")
    site.blocked()
    site.call_it_benign()
    site.blocked(False)
    assert "actions=NORMAL" in site.ofctl("dump-flows") and responder.stop() == 0


def test_openflow_inside_another_manager_expires_and_obeys_only_its_gateways(site):
    site.switch()
    settings = {
        "BROKER": BROKER[1],
        "GATEWAY": "gw;far switch=99",
        "ENFORCE": "1",
        "BLOCK_SECONDS": "3",
        "STATE_DIR": str(site.folder / "own"),
    }
    manager = (
        "from os_ken.base.app_manager import AppManager; AppManager.run_apps(['edgeids_agent.responders.openflow'])"
    )
    site.start(sys.executable, "-c", manager, **{f"EDGEIDS_{key}": value for key, value in settings.items()}).says(
        "connected to"
    )
    until(lambda: "true" in site.run("ovs-vsctl", "get", "controller", "lan", "is_connected"))
    site.publish("a", "stranger", src="10.77.0.8")
    site.publish("b", "far", src="10.77.0.8")
    site.publish("c")
    site.blocked()
    site.blocked(False)


def test_nftables_from_scan_to_block_to_label(site):
    """The hub routes here, since a firewall does not see bridged traffic."""
    need("nft", "softflowd")
    site.lab.run("hub", "sysctl -w net.ipv4.ip_forward=1")
    for name, address in HOSTS.items():
        site.lab.run(
            "hub",
            f"ip address add 10.77.0.1/32 dev {name}",
            f"ip route add {address} dev {name}",
            f"sysctl -w net.ipv4.conf.{name}.proxy_arp=1 net.ipv4.neigh.{name}.proxy_delay=0",
        )
    site.fleet()
    site.edgeids("respond nftables", *BROKER, "--gateway", "gw", "--enforce").says("connected to")
    timeouts = "-t tcp=1 -t tcp.rst=1 -t expint=1".split()
    site.start(
        "softflowd",
        "-d",
        "-i",
        "victim",
        "-v",
        "10",
        "-A",
        "milli",
        "-n",
        "127.0.0.1:2055",
        "-c",
        "none",
        "-p",
        site.folder / "pid",
        *timeouts,
    )
    site.blocked(False)
    time.sleep(1)
    for _ in range(8):  # softflowd holds back its last few hundred packets.
        site.lab.scan()
        if not site.lab.reaches("attacker"):
            break
    site.blocked()
    site.call_it_benign()
    site.blocked(False)


def test_nftables_from_a_local_file_over_ipv6_with_the_operators_commands(site):
    need("nft")
    site.lab.bridge()
    alerts, allow, leases = (site.folder / name for name in ("eve.json", "allow", "leases"))
    allow.touch()
    leases.write_text("0 aa:00:00:00:00:01 10.77.0.72 first *\n")

    def respond(*words):
        return site.edgeids(
            "respond nftables", "--source", alerts, "--allow-file", allow, "--leases", leases, *words, host="victim"
        ).says("obeying")

    def write(name, **given):
        with alerts.open("a") as file:
            print(site.alert(name, **given), file=file)

    write("dry")
    assert respond().says("would block").stop() == 0 and site.lab.reaches("attacker")
    alerts.unlink()
    brief = respond("--enforce", "--block-seconds", "4")
    write("six", src="fd77::66", dst="fd77::7")
    site.blocked(address="fd77::7")
    assert "fd77::66" in site.command("respond", "list")
    brief.kill()
    site.blocked(False, "fd77::7")
    respond("--enforce")

    write("four")
    site.blocked()
    site.command("respond", "pause", host="victim")
    assert site.lab.reaches("attacker") and "Paused" in site.command("respond", "list")
    site.command("respond", "resume")

    def listed(host):
        return host in site.run("nft", "list", "ruleset", host="victim")

    lifts = {
        "10.77.0.70": lambda: allow.write_text("10.77.0.70"),
        "10.77.0.71": lambda: site.command("respond", "lift", "10.77.0.71", host="victim"),
        "10.77.0.72": lambda: leases.write_text("0 aa:00:00:00:00:09 10.77.0.72 newcomer *\n"),
    }
    for host, lift in lifts.items():
        write(host, src=host)
        until(lambda host=host: listed(host))
        lift()
        until(lambda host=host: not listed(host), 10)
