"""Simulated floods."""

import numpy as np

from edgeids_streams.records.flows import FLOW_CLASSES, ICMP, TCP, UDP, State
from edgeids_trainer.datasets.simulator import ports
from edgeids_trainer.datasets.simulator.traffic import Traffic

FLOOD = FLOW_CLASSES.index("flood")
ECHO_REPLY = 0
CROWD_AMBIGUOUS_FLOWS = 60  # A public address has a small crowd at all times.


def connection_flood(sim: Traffic, host: np.ndarray) -> None:
    """Many flows to one victim, from this host, from a botnet, or from forged sources."""
    kind = sim.pick(["syn", "syn", "syn", "udp", "udp", "http", "http"])
    crowd = sim.chance(0.4)
    inside = sim.chance(0.33)
    slowest_gap = 0.02 if crowd or kind == "http" else 0.05 if inside else 0.15  # Retry loops are slower.
    gap = sim.log_uniform(1e-5 if crowd else 5e-5, slowest_gap)
    times = sim.episode(int(sim.log_uniform(300, 7000)), gap)
    count = len(times)
    src = host
    victim = sim.lan() if inside else sim.wan()
    if crowd:
        forged = kind != "http" and sim.chance(0.6)
        src = sim.wan(count) if forged else sim.sample(sim.wan(sim.integer(10, 300)), count)
        victim = sim.pick([host, victim])
    port = sim.pick([*ports.WEB, ports.HTTP, ports.DNS, ports.SSH, ports.MQTT, sim.odd_port(), sim.odd_port()])
    marks = {"label": FLOOD, "ambiguous": CROWD_AMBIGUOUS_FLOWS if crowd else 12}
    if kind == "syn" and sim.chance(0.15):  # From one port, which only some exporters take for one flow.
        marks["sport"] = sim.odd_port()
    if kind == "udp" and sim.chance(0.3):  # To every port; a scan would send less to each.
        sim.one_way(times, src, victim, sim.rng.integers(1, 65535, count), 1, sim.log_uniform(450, 1480), 0, **marks)
    elif kind == "http":
        sizes = sim.log_uniform(1, 500), sim.log_uniform(1, 2000), sim.vary(sim.log_uniform(0.002, 60), 0.3, count)
        sim.answered(times, src, victim, sim.pick([80, 80, 443, 8080]), *sizes, label=FLOOD, ambiguous=150)
    elif kind == "udp" or sim.chance(0.25):
        packets = sim.pick([1, 1, int(sim.log_uniform(2, 300))])
        may_be_lookups = packets == 1 and port == ports.DNS and gap > 0.005
        size = sim.log_uniform(120, 1480) if may_be_lookups else sim.pick([28, sim.log_uniform(29, 1480)])
        seconds = sim.log_uniform(0.01, 30) if packets > 1 else 0
        sim.one_way(times, src, victim, port, packets, size, seconds, proto=UDP if kind == "udp" else TCP, **marks)
    elif sim.chance(0.25):  # The victim answers each SYN, and waits.
        answers = sim.integer(1, 6)
        half_open = {"proto": TCP, "dst_packets": answers, "dst_bytes": 44 * answers, "state": State.OPEN}
        sim.one_way(times, src, victim, port, sim.integer(1, 2), 44, 2 ** (answers - 1) - 1, **half_open, **marks)
    else:
        sim.failed(times, src, victim, port, sim.pick([0, 1, 1]), **marks)


def reflection_flood(sim: Traffic, host: np.ndarray) -> None:
    """Servers all over the Internet answer requests that were forged in this host's name."""
    times = sim.episode(int(sim.log_uniform(200, 4000)), sim.log_uniform(1e-5, 0.3))
    count = len(times)
    reflectors = sim.sample(sim.wan(int(count * sim.log_uniform(0.1, 3))), count)
    port = sim.rng.integers(1024, 65535, count)
    if sim.chance(0.5):
        port = sim.rng.choice([sim.odd_port(), ports.SSH, ports.HTTP, sim.odd_port()][: sim.integer(1, 4)], count)
    packets = np.rint(sim.vary(sim.pick([1, 1, sim.log_uniform(1, 300)]), sim.pick([0, 0.5]), count)).clip(1)
    seconds = (packets > 1) * sim.log_uniform(0.001, 20)
    size = sim.log_uniform(54, 1500)
    marks = {"sport": sim.pick([*ports.AMPLIFIERS, sim.odd_port()])}
    if sim.chance(0.3):
        size = 44
        marks = {"proto": TCP, "sport": sim.pick(ports.WEB)}
    elif sim.chance(0.15):
        marks = {"proto": ICMP, "sport": ECHO_REPLY}
    sim.one_way(times, reflectors, host, port, packets, size, seconds, label=FLOOD, ambiguous=10, **marks)


def query_flood(sim: Traffic, host: np.ndarray) -> None:
    """Small requests to a UDP service, far faster than a whole office would send them."""
    times = sim.episode(sim.integer(12_000, 24_000), sim.log_uniform(2e-4, 0.006))
    sizes = sim.sizes(len(times), 0.1, (10, 120), (10, 1200), (0.001, 1))
    port = sim.pick([ports.DNS, ports.DNS, ports.DNS, ports.NTP, 5683, sim.odd_port()])
    if sim.chance(0.4):  # The victim has given up.
        sim.one_way(times[:6000], host, sim.lan_or_wan(), port, 1, 28 + sizes[0][:6000], 0, label=FLOOD, ambiguous=50)
    else:
        sim.answered(times, host, sim.lan_or_wan(), port, *sizes, proto=UDP, label=FLOOD, ambiguous=8200)


def packet_flood(sim: Traffic, host: np.ndarray) -> None:
    """A flood that is one huge flow."""
    for _ in range(sim.integer(2, 6)):
        proto = sim.pick([UDP, UDP, UDP, TCP, TCP, ICMP, ICMP])
        size = sim.log_uniform(*sim.pick([(29, 100), (100, 1500), (1000, 4200)]))
        port = sim.pick([*ports.WEB, ports.HTTP, ports.DNS, ports.SSH, sim.odd_port(), sim.odd_port()])
        inside = sim.chance(0.33)
        slowest_rate = 300
        if proto == UDP and port >= 1024 and 100 < size < 1500:  # Video looks the same, at a lower rate.
            slowest_rate = 3000 if inside else 1800
        times = sim.burst(sim.moment(), sim.integer(1, 6), 200)
        seconds = sim.vary(sim.log_uniform(3, 400), 0.3, len(times))
        packets = seconds * sim.log_uniform(slowest_rate, 1e5)
        reply = {}
        back = np.rint(packets * sim.pick([1, sim.log_uniform(0.01, 1)]))
        if proto == ICMP and sim.chance(0.6):
            reply = {"dst_packets": back, "dst_bytes": back * size, "state": State.CLOSED}
        elif proto == TCP and size < 100 and sim.chance(0.4):
            reply = {"dst_packets": back, "dst_bytes": back * 40, "state": State.REFUSED}
        victim = sim.lan() if inside else sim.wan()
        if port < 1024 and sim.chance(0.3):  # The attacker first looks whether the victim is up.
            sim.answered(times[:1] - 30, host, victim, ports.HTTP, 300, 3000, 0.2)
        sim.one_way(times, host, victim, port, packets, size, seconds, proto=proto, label=FLOOD, ambiguous=0, **reply)
