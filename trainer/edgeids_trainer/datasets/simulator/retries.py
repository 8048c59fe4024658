"""Harmless devices that try again and again when something is down, and so resemble bots, scans and floods."""

import numpy as np

from edgeids_streams.records.flows import TCP, UDP
from edgeids_trainer.datasets.simulator import ports, services
from edgeids_trainer.datasets.simulator.traffic import Traffic


def outage(sim: Traffic, host: np.ndarray) -> None:
    """Services that answered stop, and the device tries again, with or without backing off."""
    start = sim.rng.uniform(0.1, 0.8) * sim.span
    length = sim.log_uniform(120, 20000)
    for server in sim.wan(sim.integer(1, 4)):
        port = sim.pick(ports.CLOUD)
        usual = sim.every(sim.log_uniform(20, 900), 0.1)
        usual = usual[(usual < start) | (usual > start + length)]
        services.cloud_calls(sim, np.append(usual, start - sim.log_uniform(1, 200)), host, server[None], port)
        gaps = sim.log_uniform(1, 30) * sim.pick([1.0, 1.5, 2.0]) ** np.arange(150)
        offsets = np.minimum(gaps, sim.log_uniform(20, 600)).cumsum()
        sim.failed(start + offsets[offsets < length], host, server, port, sim.integer(0, 7))


def dead_cloud(sim: Traffic, host: np.ndarray) -> None:
    """A cloud service that was shut down, is blocked, or was out before the log began."""
    times = sim.every(sim.log_uniform(1, 1800), sim.pick([0.005, 0.2, 0.8]), sim.moment(), 250)
    servers = sim.sample(sim.wan(sim.pick([1, 1, 2, 3, 8])), len(times))
    port = sim.pick([*ports.CLOUD, 993, 3306])
    sim.failed(times, host, servers, port, sim.integer(0, 7))
    if sim.chance(0.5):
        sim.answered(times - 0.05, host, sim.lan(), ports.DNS, 40, sim.log_uniform(40, 200), 0.02, proto=UDP)


def dead_neighbour(sim: Traffic, host: np.ndarray) -> None:
    """A printer, a camera or a broker on the LAN is off or refuses. One device keeps trying it, or several do."""
    targets = sim.lan(sim.pick([1, 1, 1, 2, 4]))
    port = sim.pick([*ports.WEB, ports.SMB, ports.SSH, ports.MQTT, ports.MODBUS, ports.RTSP, *[sim.odd_port()] * 5])
    tries = sim.pick([0, 0, sim.integer(1, 6)])
    gap = sim.log_uniform(0.15 if tries == 0 else 0.5, 30) if sim.chance(0.6) else sim.log_uniform(30, 900)
    start = sim.moment()
    clients = [host] if sim.chance(0.8) else sim.lan(sim.integer(3, 30))
    for client in clients:
        limit = (1200 if gap < 1 else 700) // len(clients)
        times = sim.every(max(gap, (len(clients) - 1) / 6), sim.pick([0.005, 0.3]), start, limit)
        if gap > 3 and sim.chance(0.3):  # A few attempts at once, such as one for each stream.
            times = (times[:150, None] + np.arange(sim.integer(2, 6)) * sim.log_uniform(0.001, 0.5)).ravel()
        sim.failed(times, client, sim.sample(targets, len(times)), port, tries)


def reconnect_loop(sim: Traffic, host: np.ndarray) -> None:
    """The server accepts and then hangs up, because of an old password, an expired certificate or a duplicate id."""
    inside = sim.chance(0.6)
    port = sim.pick([ports.MQTT, ports.RTSP, ports.HTTP, sim.odd_port()] if inside else ports.CLOUD)
    times = sim.every(sim.log_uniform(0.5, 60), sim.pick([0.005, 0.3]), sim.moment(), 500)
    sizes = sim.sizes(len(times), sim.pick([0, 0.02]), (10, 2000), (2, 6000), (0.003, 5))
    sim.answered(times, host, sim.lan() if inside else sim.wan(), port, *sizes, turns=sim.integer(1, 6))


def dns_storm(sim: Traffic, host: np.ndarray) -> None:
    """A name is blocked or the resolver is gone, and the device asks again at once."""
    times = sim.burst(sim.moment(), sim.integer(200, 2500), sim.log_uniform(0.025, 2))
    resolvers = sim.sample(sim.lan_or_wan(0.5, sim.integer(1, 3)), len(times))
    query = sim.log_uniform(25, 75)
    if sim.chance(0.25):  # Over TCP or TLS, which a firewall blocks.
        sim.failed(times[:600], host, resolvers[:600], ports.DNS, sim.integer(0, 4))
    elif sim.chance(0.5):
        sim.answered(times, host, resolvers, ports.DNS, query, query + sim.pick([0, 16, 70]), 0.002, proto=UDP)
    else:
        tries = sim.pick([1, 1, 2, 4])
        sim.one_way(times, host, resolvers, ports.DNS, tries, 28 + query, (tries - 1) * sim.log_uniform(0.01, 3))


def uplink_down(sim: Traffic, host: np.ndarray) -> None:
    """Every server that a busy host knows fails at once, and it keeps going round them."""
    port, proto, max_servers = sim.pick([(ports.DNS, UDP, 150)] * 2 + [(ports.NTP, UDP, 60), (ports.HTTPS, TCP, 40)])
    servers = sim.wan(int(sim.log_uniform(8, max_servers)))
    times = sim.burst(sim.moment(0.6), min(len(servers) * sim.integer(3, 30), 1500), sim.log_uniform(0.03, 10))
    targets = sim.sample(servers, len(times))
    if proto == TCP:
        sim.failed(times, host, targets, port, sim.pick([0, 3, 4, 6]))
    else:
        sim.one_way(times, host, targets, port, 1, sim.vary(72, sim.pick([0, 0.15]), len(times)), 0)


def mishaps(sim: Traffic, host: np.ndarray) -> None:
    """A few failed connections, here and there."""
    for _ in range(sim.integer(1, 8)):
        times = sim.burst(sim.moment(0.1), sim.integer(1, 3), sim.log_uniform(0.01, 30))
        port = sim.pick([*ports.CLOUD, sim.integer(1024, 65000)])
        sim.failed(times, host, sim.lan_or_wan(0.33), port, sim.integer(0, 5))
