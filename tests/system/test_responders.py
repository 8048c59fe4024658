"""A scan between real hosts, through NetFlow, the agent and Mosquitto, to a rule that stops it."""

import sys
import time

import pytest

from tests.services.network import ATTACKER, HOSTS, VICTIM, Lab
from tests.services.processes import need, until
from tests.services.site import BROKER, Site


@pytest.fixture
def site(spawn, tmp_path_factory):
    lab = Lab()
    yield Site(lab, spawn, tmp_path_factory.mktemp("site"))
    lab.close()


def test_openflow_from_scan_to_block_to_label(site):
    responder = site.edgeids("respond openflow", *BROKER, "--gateway", "gw", "--enforce").says("connected to")
    site.switch()
    site.fleet()
    responder.says("goes on forwarding")
    site.blocked(False)
    site.lab.scan()
    site.blocked()

    site.ofctl("del-flows", f"ip,nw_src={ATTACKER}")
    responder.says("is not in force")
    site.blocked()
    site.ofctl("del-flows")  # As if the switch had restarted.
    site.run("ovs-appctl", "-t", next(site.folder.glob("ovs-vswitchd.*.ctl")), "bridge/reconnect")
    until(lambda: site.lab.reaches("bystander"))
    site.blocked()
    site.call_it_benign()
    site.blocked(False)
    assert "actions=NORMAL" in site.ofctl("dump-flows") and responder.stop() == 0


def test_openflow_inside_another_manager_expires_and_obeys_only_its_gateways(site):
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
    site.switch()
    until(lambda: "actions=NORMAL" in site.ofctl("dump-flows"))
    site.publish("a", "stranger", src="10.77.0.8")
    site.publish("b", "far", src="10.77.0.8")
    site.publish("c")
    site.blocked()
    site.blocked(False)


def test_a_default_switch_goes_on_forwarding_without_enforcement(site):
    responder = site.edgeids("respond openflow", *BROKER).says("obeying")
    site.switch()
    responder.says("goes on forwarding")
    site.blocked(False)


@pytest.mark.parametrize(
    ("controllers", "fail_mode", "cause"),
    [(["tcp:127.0.0.1:6654"], None, "it has another controller"), ([], "secure", "its fail mode is secure")],
)
def test_a_switch_that_is_not_ours_to_forward_on_is_left_alone(site, controllers, fail_mode, cause):
    responder = site.edgeids("respond openflow", *BROKER, "--enforce").says("obeying")
    site.switch(*controllers, fail_mode=fail_mode)
    responder.says(cause)
    assert "actions=" not in site.ofctl("dump-flows")


def test_a_rule_that_the_switch_refuses_is_not_listed_as_in_force_and_comes_once_it_can(site):
    responder = site.edgeids("respond openflow", *BROKER, "--gateway", "gw", "--enforce").says("connected to")
    site.switch()
    responder.says("goes on forwarding")
    full = "--id=@full create Flow_Table flow_limit=1 overflow_policy=refuse -- set bridge lan flow_tables=0=@full"
    site.run("ovs-vsctl", "--", *full.split())
    site.publish("a")
    until(lambda: "TABLE_FULL" in site.command("respond", "list"))
    assert "\nNOT IN FORCE" in site.command("respond", "list")
    site.run("ovs-vsctl", "clear", "bridge", "lan", "flow_tables")
    site.blocked()
    until(lambda: f"\n{ATTACKER} to {VICTIM}" in site.command("respond", "list"))


@pytest.mark.parametrize("enforcer", ["nftables", "openflow"])
def test_a_block_is_renewed_while_the_attack_goes_on_and_ends_after_it(site, enforcer):
    need("nft")
    alerts = site.folder / "eve.json"
    host = "victim" if enforcer == "nftables" else "hub"
    words = ["--source", alerts, "--enforce", "--block-seconds", "4"]
    responder = site.edgeids(f"respond {enforcer}", *words, host=host).says("obeying")
    if enforcer == "nftables":
        site.lab.bridge()
    else:
        site.switch()
        responder.says("goes on forwarding")
    attack = site.start("ping", "-i", "0.05", VICTIM, host="attacker").says("bytes from")
    alerts.write_text(site.alert("a", proto="ICMP") + "\n")
    responder.says("blocking")
    site.blocked()
    answered = attack.log.count("bytes from")
    first_term_ends = time.monotonic() + 4
    responder.says("is still attacking")
    until(lambda: time.monotonic() > first_term_ends + 1)
    assert attack.log.count("bytes from") == answered
    attack.kill()
    until(lambda: ATTACKER not in site.command("respond", "list", host=host))
    site.blocked(False)


def test_a_block_is_put_back_after_the_firewall_is_reloaded(site):
    need("nft")
    site.lab.bridge()
    alerts = site.folder / "eve.json"
    alerts.write_text(site.alert("a") + "\n")
    responder = site.edgeids("respond nftables", "--source", alerts, "--enforce", host="victim")
    for loss in ("flush ruleset", "flush chain inet edgeids input"):
        site.blocked()
        site.run("nft", loss, host="victim")
    site.blocked()
    assert responder.stop() == 0
    site.run("nft", "flush ruleset", host="victim")
    assert f"NOT IN FORCE (the firewall has no such rule): {ATTACKER}" in site.command("respond", "list", host="victim")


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
    assert "\nfd77::66 to fd77::7" in site.command("respond", "list", host="victim")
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
