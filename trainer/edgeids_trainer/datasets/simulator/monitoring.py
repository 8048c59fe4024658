"""Harmless programs that check, poll and log in to other hosts, and so resemble scans and password guessing."""

import numpy as np

from edgeids_streams.records.flows import ICMP, TCP, UDP, State
from edgeids_trainer.datasets.simulator import ports
from edgeids_trainer.datasets.simulator.traffic import Traffic


def health_checks(sim: Traffic, host: np.ndarray) -> None:
    """An uptime monitor or a load balancer connects, perhaps reads a greeting, and hangs up."""
    inside = sim.chance(0.7)
    well_known = [*ports.LOGIN, *ports.DATABASE, *ports.WEB, ports.MQTT]
    gap = sim.log_uniform(1, 300)
    start = sim.moment(0.8)
    count = int(sim.log_uniform(1, 25))
    same_port = sim.chance(0.6)
    port = 0
    monitor, targets = (host, sim.lan(count)) if inside else sim.pick([(host, sim.wan(count)), (sim.wan(), host[None])])
    for target in targets:
        if not (port and same_port):
            port = sim.odd_port() if inside and sim.chance(0.4) else sim.pick(well_known)
        times = sim.every(gap, sim.pick([0.001, 0.02]), start + sim.rng.uniform(0, gap), 500 // count)
        greeting = sim.pick([0, sim.log_uniform(15, 120), 1100 if port == ports.SSH else 0])
        seconds = sim.vary(sim.log_uniform(2e-4, 0.05 if inside else 0.4), 0.3, len(times))
        if count > 3 and sim.chance(0.1):
            sim.failed(times, monitor, target, port, sim.integer(0, 4))
        elif sim.chance(0.2):  # It resets in place of the handshake's last packet.
            half_open = {"proto": TCP, "dst_packets": 1, "dst_bytes": 60, "state": State.RESET}
            sim.one_way(times, monitor, target, port, 2, 56, seconds, **half_open)
        else:
            sim.answered(times, monitor, target, port, sim.pick([0, 0, 25]), greeting, seconds, turns=sim.integer(0, 1))


def local_polling(sim: Traffic, host: np.ndarray) -> None:
    """A hub or a controller asks its devices on a steady beat, with a request or a few each time. Some are off."""
    port, proto = sim.pick(
        [(ports.MODBUS, TCP), (ports.HTTP, TCP), (161, UDP), (0, ICMP), (47808, UDP), (sim.odd_port(), UDP)]
        + [(sim.odd_port(), TCP)] * 3
    )
    count = int(sim.log_uniform(1, 25) if sim.chance(0.7) else sim.log_uniform(25, 200))
    gap = sim.log_uniform(0.25 if count < 25 else 5, 300)
    requests = sim.pick([1, 1, 1, 2, 5, 12]) if gap > 10 and count < 25 else 1
    up = sim.log_uniform(12, 900)
    down = sim.log_uniform(12, 1e5 if proto == TCP and port != ports.MODBUS else 400)
    start = sim.moment(0.8)
    stagger = sim.pick([1, gap])
    off_share = sim.pick([0, 0.05, 0.15]) if count > 3 else 0
    turns = sim.pick([1, 1, 2, 5])
    for device in sim.lan(count):
        beats = sim.every(
            gap, 0.01, start + sim.rng.uniform(0, stagger), max((1200 if gap < 1 else 900) // count // requests, 4)
        )
        times = (beats[:, None] + np.arange(requests) * sim.log_uniform(0.005, 0.3)).ravel()
        ambiguous = requests if count > 30 else 0  # The first round over many devices is a sweep.
        if sim.chance(off_share):
            sim.lost(times, host, device, port, proto, ambiguous=ambiguous)
        else:
            sizes = up, sim.vary(down, 0.02, len(times)), sim.vary(sim.log_uniform(0.002, 0.5), 0.3, len(times))
            sim.answered(times, host, device, port, *sizes, proto=proto, turns=turns, ambiguous=ambiguous)


def pings(sim: Traffic, host: np.ndarray) -> None:
    """A watchdog pings a host or a list of them."""
    turns = sim.integer(1, 20)
    gap = sim.log_uniform(5, 600)
    for target in sim.wan(sim.pick([1, 1, 1, 4, 30])):
        times = sim.every(gap, limit=30)
        if sim.chance(0.85):
            seconds = turns * sim.log_uniform(0.002, 1)
            sim.answered(times, host, target, 0, 56 * turns, 56 * turns, seconds, proto=ICMP, turns=turns)
        else:
            sim.one_way(times, host, target, 0, turns, sim.log_uniform(40, 300), turns - 1, proto=ICMP)


def traceroute(sim: Traffic, host: np.ndarray) -> None:
    """Once over UDP, with a port for each probe, or left running over ICMP, with most packets expiring on the way."""
    if sim.chance(0.6):
        times = sim.burst(sim.moment(), sim.integer(15, 90), sim.log_uniform(0.001, 2))
        sim.one_way(times, host, sim.wan(), 33434 + np.arange(len(times)), 1, sim.pick([52, 60]), 0)
        return
    times = sim.burst(sim.moment(), 2, 300)
    seconds = sim.log_uniform(30, 10000, 2)
    packets = seconds * sim.log_uniform(0.2, 30)
    back = np.ceil(packets * sim.log_uniform(0.03, 1))
    sim.one_way(times, host, sim.wan(), 0, packets, 70, seconds, proto=ICMP, dst_packets=back, dst_bytes=70 * back)


def scripted_logins(sim: Traffic, host: np.ndarray) -> None:
    """A script logs in and runs one command, by the clock or many times in a row. It is over at once."""
    port = sim.pick([ports.SSH, ports.SSH, ports.SSH, ports.TELNET])
    if port == ports.SSH and sim.chance(0.4):  # As a configuration tool does, for each of its tasks.
        times = sim.burst(sim.moment(), sim.integer(10, 200), sim.log_uniform(0.2, 5))
        sizes = sim.sizes(len(times), sim.pick([0.1, 0.6]), (3800, 4e4), (3500, 2e4), (0.1, 1.5))
    else:
        times = sim.every(sim.log_uniform(8, 900), 0.01, limit=150)
        ranges = ((2400, 8000), (2600, 3e4)) if port == ports.SSH else ((20, 400), (100, 8000))
        sizes = sim.sizes(len(times), sim.pick([0.003, 0.05]), *ranges, (0.05, 1.2))
    server = sim.lan_or_wan(0.7 if port == ports.SSH else 1)
    sim.answered(times, host, server, port, *sizes, turns=sim.integer(8 if port == ports.SSH else 2, 25))


def orchestration(sim: Traffic, host: np.ndarray) -> None:
    """A script logs in to each machine of a fleet, and does some work there. A few machines are off."""
    machines = sim.lan_or_wan(0.67, int(sim.log_uniform(5, 80)))
    times = sim.burst(sim.moment(), min(len(machines) * sim.integer(1, 15), 600), sim.log_uniform(0.05, 5))
    which = sim.rng.integers(len(machines), size=len(times))
    up = sim.mask(len(machines), sim.pick([1, 0.9]))[which]
    port = sim.pick([ports.SSH, ports.SSH, ports.SMB])
    sizes = sim.sizes(int(up.sum()), sim.pick([0.02, 0.2, 0.8]), (4e3, 2e5), (4e3, 1e5), (0.3, 60))
    sim.answered(times[up], host, machines[which[up]], port, *sizes, turns=sim.log_uniform(12, 80))
    sim.lost(times[~up], host, machines[which[~up]], port, TCP)


def file_shares(sim: Traffic, host: np.ndarray) -> None:
    """A computer reconnects to its shares and its domain controller every so often, a few times at once."""
    beats = sim.every(sim.log_uniform(20, 1800), sim.pick([0.01, 0.5]), limit=80)
    times = (beats[:, None] + np.arange(sim.pick([1, 1, 2, 4])) * sim.log_uniform(0.005, 1)).ravel()
    sizes = sim.sizes(len(times), sim.pick([0, 0.03, 0.5]), (150, 1e4), (100, 1e4), (0.005, 30))
    sim.answered(times, host, sim.lan(), sim.pick([ports.SMB, 139]), *sizes, turns=sim.integer(1, 20))


def database(sim: Traffic, host: np.ndarray) -> None:
    """An application that connects for each request, or for one query on a slow beat."""
    if sim.chance(0.6):
        times = sim.burst(sim.moment(), sim.integer(100, 1200), sim.log_uniform(0.03, 10))
        spread = sim.log_uniform(0.2, 1.2)
    else:
        times = sim.every(sim.log_uniform(2, 120), 0.01, limit=300)
        spread = 0
    sizes = sim.sizes(len(times), spread, (30, 4000), (50, 3e4), (0.002, 1))
    inside = sim.chance(0.7)
    port = sim.odd_port() if inside and sim.chance(0.4) else sim.pick(ports.DATABASE)
    sim.answered(times, host, sim.lan() if inside else sim.wan(), port, *sizes, turns=sim.integer(1, 12))
