"""How soon a block comes, and how well it holds. Both parts need root."""

import contextlib
import re
import time

import numpy as np

from benchmarks.measuring import row
from tests.services.network import VICTIM, Lab
from tests.services.processes import Process, until
from tests.services.site import BROKER, Site

ATTACK_SECONDS = 120
FIRST_TERM_SECONDS = 6  # A hundredth of the default, so that the attack outlasts several terms.
RELOADS = 5


@contextlib.contextmanager
def _site(folder):
    folder.mkdir()
    started = []

    def spawn(*command, **options):
        started.append(Process(command, folder / f"{len(started)}.log", **options))
        return started[-1]

    with contextlib.closing(Lab()) as lab:
        try:
            yield Site(lab, spawn, folder)
        finally:
            for process in started:
                process.kill()


def blocking(_, folder):
    """From before mosquitto_pub starts until the switch's or the kernel's own monitor shows the rule."""
    monitors = {
        "openflow": ["ovs-ofctl", "-O", "OpenFlow13", "monitor", "lan", "watch:"],
        "nftables": ["nft", "monitor"],
    }
    row("Responder", "Median ms", "Slowest of 25")
    for kind, command in monitors.items():
        with _site(folder / kind) as site:
            site.switch()
            site.edgeids(f"respond {kind}", *BROKER, "--gateway", "gw", "--enforce").says("connected to")
            monitor = site.start("stdbuf", "-oL", *command)
            time.sleep(3)
            delays = []
            for host in (f"10.77.1.{number}" for number in range(100, 125)):
                began = time.perf_counter()
                site.publish(kind + host, src=host)
                while host not in monitor.log and time.perf_counter() - began < 5:
                    time.sleep(0.001)
                delays.append(1000 * (time.perf_counter() - began))
            row(kind, f"{np.median(delays):.0f}", f"{max(delays):.0f}")


def holding(_, folder):
    """An attacker that never stops, after one alert. Then the rules are wiped, several times."""
    row("Responder", "Blocked, from the alert on", f"Seconds until a wiped rule is back, slowest of {RELOADS}")
    for kind in ("openflow", "nftables"):
        with _site(folder / kind) as site:
            alerts = site.folder / "eve.json"
            settings = ["--source", alerts, "--enforce", "--block-seconds", FIRST_TERM_SECONDS * 10]
            wipe = _start_responder(site, kind, settings)
            alerts.write_text(site.alert("a", proto="ICMP") + "\n")
            site.blocked()
            returns = [_seconds_to_return(site, wipe) for _ in range(RELOADS)]
        with _site(folder / f"{kind}-attack") as site:
            alerts = site.folder / "eve.json"
            _start_responder(site, kind, ["--source", alerts, "--enforce", "--block-seconds", FIRST_TERM_SECONDS])
            alerts.write_text(site.alert("a", proto="ICMP") + "\n")
            attack = site.start("ping", "-q", "-i", "0.1", "-w", ATTACK_SECONDS, VICTIM, host="attacker")
            until(lambda attack=attack: "received" in attack.log, ATTACK_SECONDS + 30)
            sent, answered = map(int, re.search(r"(\d+) packets transmitted, (\d+) received", attack.log).groups())
        row(kind, f"{1 - answered / sent:.1%}", f"{max(returns):.1f}")


def _start_responder(site, kind, settings):
    """Gives a function that wipes its rules."""
    if kind == "nftables":
        site.lab.bridge()
        site.edgeids("respond nftables", *settings, host="victim").says("obeying")
        return lambda: site.run("nft", "flush ruleset", host="victim")
    responder = site.edgeids("respond openflow", *settings).says("obeying")
    site.switch()
    responder.says("goes on forwarding")
    return lambda: site.ofctl("del-flows", "ip")


def _seconds_to_return(site, wipe):
    wipe()
    began = time.monotonic()
    time.sleep(0.1)  # For Open vSwitch to drop the rule from its cache.
    while site.lab.reaches("attacker"):
        time.sleep(0.05)
    return time.monotonic() - began
