"""Harmless programs that reach many hosts, of which many do not answer, and so resemble scans."""

import numpy as np

from edgeids_streams.records.flows import ICMP, TCP, UDP
from edgeids_trainer.datasets.simulator import ports
from edgeids_trainer.datasets.simulator.traffic import Traffic


def latency_survey(sim: Traffic, host: np.ndarray) -> None:
    """Games, VPNs and speed tests ping many servers to find the nearest. Most answer."""
    count = int(sim.log_uniform(10, 1200))
    proto = sim.pick([ICMP, UDP, UDP, UDP, TCP])
    servers = sim.wan(count)
    if proto != TCP and sim.chance(0.6):  # The servers stand in racks, with neighbouring addresses.
        rack = sim.integer(2, 40 if proto == UDP else 5)
        servers = np.concatenate([sim.wan(rack, block=True) for _ in range(count // rack + 1)])[:count]
    port = sim.integer(1024, 65000) + sim.rng.integers(0, sim.pick([1, 1, 4, 30]), count)
    times = sim.burst(sim.moment(), count, sim.log_uniform(0.002, 10 if count < 400 else 0.1))
    up = sim.mask(count, sim.rng.uniform(0.5 if proto == UDP else 0.7, 1))
    turns = sim.pick([1, 1, 2, 5])
    size = sim.log_uniform(8, 100)
    socket = {"sport": sim.integer(1024, 65000)} if proto == UDP and sim.chance(0.7) else {}
    sizes = turns * size, turns * size * sim.pick([1, 1, 5]), turns * sim.log_uniform(0.01, 1)
    sim.answered(times[up], host, servers[up], port[up], *sizes, proto=proto, turns=turns, **socket)
    sim.one_way(times[~up], host, servers[~up], port[~up], turns, 28 + size, turns - 1, proto=proto, **socket)


def file_sharing(sim: Traffic, host: np.ndarray) -> None:
    """Hundreds of peers on their own ports, many of them gone."""
    count = sim.integer(100, 900)
    own_port = sim.pick([6881, 51413, sim.integer(10000, 60000)])
    peers = sim.wan(count)
    port = sim.rng.integers(1025, 65000, count)
    port[sim.mask(count, sim.rng.uniform(0.05, 0.35))] = sim.pick([6881, 51413])
    alive = sim.mask(count, sim.rng.uniform(0.15, 0.8))
    start = sim.moment(0.5)
    gap = sim.log_uniform(0.02, 6)
    for peer in np.flatnonzero(~alive)[: sim.integer(0, 10)]:  # Trackers go on naming peers that have left.
        first = start + gap * sim.log_uniform(30, 200)
        again = sim.every(sim.log_uniform(20, 300), sim.pick([0.01, 0.3]), first, sim.integer(3, 25))
        sim.failed(again[again < start + 700 * gap], host, peers[peer], port[peer], sim.pick([0, 0, 1, 2, 3]))
    for proto in sim.pick([(UDP, TCP), (UDP, TCP), (UDP,), (TCP,)]):
        which = sim.rng.integers(0, count, sim.integer(50, 700))
        times = sim.burst(start, len(which), gap)
        up = alive[which]
        here = which[up]
        gone = which[~up]
        socket = {"sport": own_port} if proto == UDP else {}
        down = sim.vary(300, 2.5 if proto == TCP else 0.8, len(here))
        sizes = sim.vary(110, 0.7, len(here)), down, sim.log_uniform(0.02, 100 if proto == TCP else 2, len(here))
        sim.answered(times[up], host, peers[here], port[here], *sizes, proto=proto, **socket)
        sim.lost(times[~up], host, peers[gone], port[gone], proto, **socket)
    times = sim.burst(start, sim.integer(10, 300), gap * 3)
    if sim.chance(0.7):
        down = sim.vary(300, 1, len(times))
        sim.answered(times, sim.wan(len(times)), host, own_port, 100, down, 0.1, proto=sim.pick([UDP, TCP]))
    else:  # Peers go on calling after the program has ended.
        sim.one_way(times + 100, sim.sample(peers, len(times)), host, own_port, sim.integer(1, 3), 130, 1)


def one_port_peers(sim: Traffic, host: np.ndarray) -> None:
    """Update sharing, blockchains and relays: scattered peers on one port, most of them behind firewalls."""
    count = int(sim.log_uniform(20, 700))
    port = sim.integer(1024, sim.pick([12000, 40000]))
    proto = sim.pick([TCP, TCP, TCP, UDP])
    peers = sim.wan(count)
    private = sim.mask(count, sim.pick([0, 0, 0.1, 0.3]))  # Peers also announce their private addresses.
    peers[private] = sim.lan(count)[private]
    alive = sim.mask(count, sim.rng.uniform(0.15, 0.7)) & ~private
    which = np.arange(count) if sim.chance(0.5) else sim.rng.integers(0, count, count * 2)
    times = sim.burst(sim.moment(0.5), len(which), sim.log_uniform(0.3, 60))
    up = alive[which]
    socket = {"sport": port} if sim.chance(0.7 if proto == UDP else 0.15) else {}
    sizes = sim.sizes(int(up.sum()), sim.pick([0.05, 1.5]), (60, 5000), (60, 1e6 if proto == TCP else 1e3), (0.1, 30))
    sim.answered(times[up], host, peers[which[up]], port, *sizes, proto=proto, turns=sim.integer(1, 10), **socket)
    sim.lost(times[~up], host, peers[which[~up]], port, proto, **socket)


def mesh_vpn(sim: Traffic, host: np.ndarray) -> None:
    """A VPN or a call tries every address that its peers have announced, from one socket, round after round."""
    count = int(sim.log_uniform(3, 60))
    own_port = sim.pick([41641, 51820, sim.integer(1024, 65000), sim.integer(1024, 65000)])
    candidates = sim.wan(count)
    private = sim.mask(count, sim.pick([0.3, 0.7, 1]))
    candidates[private] = sim.scattered_private(count)[private]
    port = np.where(sim.mask(count, sim.pick([1, 1, 0.5, 0])), own_port, sim.rng.integers(1024, 65000, count))
    rounds = sim.every(sim.log_uniform(20, 600), 0.1, sim.moment(0.6), sim.integer(1, 15))
    times = (rounds[:, None] + sim.rng.uniform(0, sim.log_uniform(0.01, 10), count)).ravel()
    which = np.tile(np.arange(count), len(rounds))
    up = (sim.mask(count, sim.pick([0, 0, 0.3])) & ~private)[which]
    tries = sim.integer(1, 8)
    size = sim.log_uniform(70, 220)
    seconds = (tries - 1) * sim.log_uniform(0.2, 5)
    sim.one_way(times[~up], host, candidates[which[~up]], port[which[~up]], tries, size, seconds, sport=own_port)
    sim.answered(times[up], host, candidates[which[up]], port[which[up]], size, size, 1, proto=UDP, sport=own_port)


def hole_punching(sim: Traffic, host: np.ndarray) -> None:
    """To get through a strict NAT, a camera or a VPN tries many high ports on its peer's address."""
    times = sim.burst(sim.moment(), int(sim.log_uniform(10, 300)), sim.log_uniform(0.001, 0.5))
    port = sim.ephemeral_ports(len(times)) if sim.chance(0.5) else sim.integer(10000, 60000) + np.arange(len(times))
    tries = sim.integer(1, 5)
    sim.one_way(times, host, sim.wan(), port, tries, sim.log_uniform(70, 200), tries - 1, sport=sim.odd_port())


def resolver(sim: Traffic, host: np.ndarray) -> None:
    """A recursive resolver asks hundreds of servers on one port."""
    servers = sim.wan(sim.integer(50, 600))
    times = sim.burst(sim.moment(), sim.integer(200, 1200), sim.log_uniform(0.02, 5))
    lost = sim.mask(len(times), sim.log_uniform(0.005, 0.5))
    count = int((~lost).sum())
    sizes = sim.vary(50, 0.2, count), sim.log_uniform(80, 1200, count), sim.log_uniform(0.005, 0.3, count)
    sim.answered(times[~lost], host, sim.sample(servers, count), ports.DNS, *sizes, proto=UDP)
    sim.one_way(times[lost], host, sim.sample(servers, len(times) - count), ports.DNS, 1, 75, 0)


def crawler(sim: Traffic, host: np.ndarray) -> None:
    """A feed reader, a link checker or a mail server works through a list of servers, of which some are gone."""
    times = sim.burst(sim.moment(), int(sim.log_uniform(30, 800)), sim.log_uniform(0.02, 10))
    servers = sim.sample(sim.wan(len(times)), len(times))
    port = sim.pick([*ports.WEB, ports.SMTP, 8448])
    up = sim.mask(len(times), sim.rng.uniform(0.65, 1))
    sizes = sim.sizes(int(up.sum()), 0.8, (300, 2e4), (600, 1e5), (0.1, 5))
    sim.answered(times[up], host, servers[up], port, *sizes, turns=sim.integer(2, 8))
    sim.failed(times[~up], host, servers[~up], port, sim.integer(0, 5))
