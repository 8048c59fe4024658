"""Simulated scans. Rates, ports and sizes range widely, so that a model learns the behaviour."""

import numpy as np

from edgeids_streams.records.flows import FLOW_CLASSES, ICMP, TCP, UDP, State
from edgeids_trainer.datasets.simulator import guessing, ports
from edgeids_trainer.datasets.simulator.draws import Many
from edgeids_trainer.datasets.simulator.traffic import Traffic

SCAN = FLOW_CLASSES.index("scan")
_WANTED_PORTS = (*ports.LOGIN, *ports.DATABASE, *ports.WEB, 80, 8080, 81, 5555, 37215, ports.MODBUS, ports.MQTT, 25)


def _probes(
    sim: Traffic, times: np.ndarray, src: Many, dst: np.ndarray, port: Many, proto: int, alive: float, **more: Many
) -> None:
    """The share `alive` find something. The rest go unanswered or are refused, in any mixture."""
    count = len(times)
    columns = times, np.broadcast_to(src, (count, 2)), np.broadcast_to(dst, (count, 2)), np.broadcast_to(port, count)
    more["label"] = SCAN
    if proto != ICMP and sim.chance(0.4):
        more["sport"] = sim.integer(1024, 65000)
    found = sim.mask(count, alive)
    refused = ~found & sim.mask(count, sim.pick([0, 0, 0.05, 0.3, 0.9, 1]) if proto == TCP else 0)
    silent = ~found & ~refused
    ambiguous = more.pop("ambiguous")

    def among(rows: np.ndarray) -> tuple[np.ndarray, Many, Many, Many]:
        more["ambiguous"] = np.count_nonzero(rows[:ambiguous])
        return columns[0][rows], columns[1][rows], columns[2][rows], columns[3][rows]

    if sim.chance(0.2):  # A probe that is no SYN draws a reset, which exporters do not call a refusal.
        reset: dict[str, Many] = {"proto": TCP, "dst_packets": 1, "dst_bytes": 40, "state": State.PARTIAL}
        sim.one_way(*among(refused), 1, 40, sim.log_uniform(1e-4, 0.2), **more | reset)
    else:
        sim.failed(*among(refused), **more)
    if proto == TCP:
        sim.failed(*among(silent), sim.pick([1, 1, 1, 2, 2, 3, 5]), **more)
    else:
        tries = sim.pick([1, 1, 2, 3])
        size = sim.pick([28, sim.log_uniform(28, 100), sim.log_uniform(28, 400)])
        sim.one_way(*among(silent), tries, size, (tries - 1) * sim.log_uniform(0.1, 30), proto=proto, **more)
    if proto == TCP and sim.chance(0.4):
        half_open: dict[str, Many] = {"proto": TCP, "dst_packets": 1, "dst_bytes": 44, "state": State.RESET}
        sim.one_way(*among(found), 2, 42, sim.log_uniform(1e-4, 0.2), **more | half_open)
    else:
        up = sim.log_uniform(*sim.pick([(1, 300), (60, 500)]))
        down = up * sim.log_uniform(0.5, 20) if proto == TCP else up
        turns = sim.integer(1, 3)
        sim.answered(*among(found), up, down, sim.log_uniform(0.001, 10), proto=proto, turns=turns, **more)


def sweep(sim: Traffic, host: np.ndarray) -> None:
    """One port, or a few, on many hosts."""
    proto = sim.pick([TCP] * 6 + [UDP, ICMP])
    wanted = _WANTED_PORTS if proto == TCP else ports.UDP_SERVICES
    chosen = [sim.pick(wanted) if sim.chance(0.7) else sim.odd_port() for _ in range(sim.pick([1, 1, 1, 2, 4]))]
    gap = sim.log_uniform(3e-4, 2) if sim.chance(0.65) else sim.log_uniform(2, 350)
    times = sim.episode(int(sim.log_uniform(40, 4000 if gap < 0.02 else 700)), gap)
    host_count = -(-len(times) // len(chosen))
    scope = sim.pick(["lan", "lan", "lan", "block", "scattered", "scattered", "scattered"])
    targets = sim.lan(host_count) if scope == "lan" else sim.wan(host_count, block=scope == "block")
    order = np.arange(len(times))
    if sim.chance(0.75):
        targets = targets[order // len(chosen)]
        port = np.array(chosen)[order % len(chosen)]
    else:
        targets = sim.sample(targets, len(times))
        port = sim.rng.choice(chosen, len(times))
    alive = sim.log_uniform(0.002, 0.4 if proto == ICMP else 0.2)
    ambiguous = 3
    if scope == "scattered" and proto != ICMP and not set(chosen) <= set(ports.LOGIN):
        # Peers, name servers and web sites are scattered too, and fail together when the uplink is down.
        alive = min(alive, 0.03)
        ambiguous = 150 if {ports.DNS, ports.NTP} & set(chosen) else 15
    elif scope == "lan" and sim.chance(0.6 if proto == ICMP else 0.15):  # A full network looks like polling at first.
        alive = min(sim.rng.uniform(0.3, 1.3), 1)
        ambiguous = 28 * len(chosen)
    _probes(sim, times, host, targets, port, proto, alive, ambiguous=ambiguous)


def worm(sim: Traffic, host: np.ndarray) -> None:
    """A bot looks for more victims at random addresses, on the port or two that it has exploits for."""
    times = sim.episode(int(sim.log_uniform(60, 1500)), sim.log_uniform(0.001, 90))
    chosen = [sim.pick([ports.TELNET, ports.HTTP, sim.odd_port(), sim.odd_port()]) for _ in range(sim.integer(1, 3))]
    port = sim.rng.choice(chosen, len(times))
    _probes(sim, times, host, sim.wan(len(times)), port, TCP, sim.log_uniform(0.001, 0.03), ambiguous=8)


def small_sweep(sim: Traffic, host: np.ndarray) -> None:
    """A quick look at a few dozen neighbouring addresses, of which many answer."""
    times = sim.episode(sim.integer(12, 60), sim.log_uniform(0.005, 2))
    proto = sim.pick([TCP, TCP, ICMP])
    inside = sim.chance(0.8 if proto == ICMP else 0.4)
    targets = sim.lan(len(times)) if inside else sim.wan(len(times), block=True)
    alive = sim.rng.uniform(0.1, 0.7 if inside else 0.95)
    _probes(sim, times, host, targets, sim.pick([*_WANTED_PORTS, *ports.WEB * 4]), proto, alive, ambiguous=3)


def port_scan(sim: Traffic, host: np.ndarray) -> None:
    """Many ports on one host, or on a few."""
    gap = sim.log_uniform(2e-4, 1) if sim.chance(0.65) else sim.log_uniform(1, 350)
    proto = sim.pick([TCP] * 4 + [UDP])
    times = sim.episode(int(sim.log_uniform(30, 3000 if gap < 0.02 else 600)), gap)
    port = sim.rng.integers(1, sim.pick([1024, 10000, 65535]), len(times))
    well_known = sim.mask(len(times), 0.06)
    port[well_known] = sim.rng.choice(_WANTED_PORTS, int(well_known.sum()))
    targets = sim.sample(sim.lan_or_wan(0.67, sim.pick([1, 1, 1, 3, 20])), len(times))
    alive = sim.log_uniform(0.002, 0.2)
    _probes(sim, times, host, targets, port, proto, alive, ambiguous=3 if proto == TCP else 10)


def random_scan(sim: Traffic, host: np.ndarray) -> None:
    """A worm that looks for its peers on any port, and finds almost none."""
    times = sim.episode(sim.integer(200, 900), sim.log_uniform(0.005, 0.7))
    port = sim.rng.integers(1024, 65535, len(times))
    size = sim.log_uniform(29, 120)
    sim.one_way(times, host, sim.wan(len(times)), port, 1, size, 0, label=SCAN, ambiguous=100, sport=sim.odd_port())


def probing(sim: Traffic, host: np.ndarray) -> None:
    """The Internet's background: many strangers, each with a port or two. A public server's visitors come amid it."""
    times = sim.episode(sim.integer(100, 900), sim.log_uniform(1, 60))
    port = sim.rng.integers(1, 65535, len(times))
    well_known = sim.mask(len(times), 0.3)
    port[well_known] = sim.rng.choice(_WANTED_PORTS, int(well_known.sum()))
    strangers = sim.sample(sim.wan(len(times)), len(times))
    proto = sim.rng.choice([TCP, UDP, ICMP], len(times), p=[0.88, 0.09, 0.03])
    tcp = proto == TCP
    sim.failed(times[tcp], strangers[tcp], host, port[tcp], sim.pick([0, 1, 1]), label=SCAN, ambiguous=8)
    udp = proto == UDP
    sim.one_way(times[udp], strangers[udp], host, port[udp], 1, sim.log_uniform(29, 1200, udp.sum()), 0, label=SCAN)
    icmp = proto == ICMP
    sim.answered(times[icmp], strangers[icmp], host, 0, 8, 8, 1e-4, proto=ICMP)
    if sim.chance(0.6):
        visits = sim.rng.uniform(times[0], times[-1], int(len(times) * sim.log_uniform(0.05, 1)))
        visitors = sim.sample(sim.wan(int(sim.log_uniform(3, 300))), len(visits))
        sizes = sim.sizes(len(visits), sim.pick([0.05, 1]), (100, 2000), (200, 3e4), (0.02, 60))
        sim.answered(visits, visitors, host, sim.pick(ports.WEB), *sizes, turns=sim.integer(1, 5))
        for _ in range(sim.pick([0, 1, 3])):
            guessing.slow_ssh_guessing(sim, host, inbound_from=sim.rng.uniform(times[0], times[-1]))
