"""Harmless traffic that people cause: browsing, logins, mail, large transfers and streams."""

import numpy as np

from edgeids_streams.records.flows import TCP, UDP, State
from edgeids_trainer.datasets.simulator import ports
from edgeids_trainer.datasets.simulator.traffic import Traffic


def administration(sim: Traffic, host: np.ndarray) -> None:
    """Logins, file shares, mail and databases, by people and by scripts."""
    port = sim.pick(
        [*[ports.SSH] * 3, ports.SMB, ports.SMB, ports.RDP, ports.FTP, ports.TELNET, 993, 3306, 389, 88, 135]
    )
    if sim.chance(0.4):
        times = sim.every(sim.log_uniform(45, 1800), 0.02)
        spread = 0.1
    else:
        times = sim.burst(sim.moment(), sim.integer(1, 40), sim.log_uniform(1, 900))
        spread = 1.5
    min_bytes, min_turns = (2600, 10) if port == ports.SSH else (500, 4)  # Keys, a login and a command.
    sizes = sim.sizes(len(times), spread, (min_bytes, 2e4), (min_bytes, 2e5), (0.05, 200))
    turns = sim.vary(sim.log_uniform(min_turns, 60), spread, len(times))
    sim.answered(times, host, sim.lan_or_wan(1 if port == ports.TELNET else 0.67), port, *sizes, turns=turns)


def mail_checks(sim: Traffic, host: np.ndarray) -> None:
    """A client asks for new mail every few minutes, in each of its folders, and there is none."""
    beats = sim.every(sim.log_uniform(30, 900), 0.02, limit=100)
    times = (beats[:, None] + np.arange(sim.pick([1, 1, 3, 8])) * sim.log_uniform(0.05, 1)).ravel()
    sizes = sim.sizes(len(times), 0.03, (40, 3000), (100, 9000), (0.2, 5))
    sim.answered(times, host, sim.wan(), sim.pick([993, 110]), *sizes, turns=sim.integer(3, 14))


def browsing(sim: Traffic, host: np.ndarray) -> None:
    """Pages that open dozens of connections at once, directly or through a proxy. Some are blocked."""
    sites = sim.wan(sim.integer(30, 400))
    web_ports = [ports.HTTPS] * 6 + [ports.HTTP]
    if sim.chance(0.12):
        sites = sim.lan()
        web_ports = [sim.pick([3128, 8080])]
    pages = sim.burst(sim.moment(), int(sim.log_uniform(3, 40)), sim.log_uniform(5, 400))
    times = np.concatenate([sim.burst(page, int(sim.log_uniform(2, 90)), sim.log_uniform(0.01, 0.5)) for page in pages])
    servers = sites[(len(sites) * sim.rng.random(len(times)) ** 3).astype(int)]
    weights = [40, 6, 3, sim.pick([0.8, 0.8, 12]), sim.pick([0.1, 0.1, 10])]
    fate = sim.rng.choice(
        ["tcp", "quic", "unused", "blocked", "blocked quic"], len(times), p=sim.rng.dirichlet(weights)
    )
    for proto, chosen in ((TCP, fate == "tcp"), (UDP, fate == "quic")):
        count = int(chosen.sum())
        sizes = sim.vary(1500, 1, count), sim.vary(9000, 1.8, count), sim.log_uniform(0.03, 300, count)
        port = sim.rng.choice(web_ports, count) if proto == TCP else ports.HTTPS
        turns = sim.log_uniform(2, 12, count)
        sim.answered(times[chosen], host, servers[chosen], port, *sizes, proto=proto, turns=turns)
    unused = fate == "unused"
    sim.answered(times[unused], host, servers[unused], web_ports[0], 0, 0, sim.log_uniform(0.02, 20), turns=0)
    blocked = fate == "blocked"
    sim.failed(times[blocked], host, servers[blocked], web_ports[0], sim.integer(0, 4))
    blocked = fate == "blocked quic"
    sim.one_way(times[blocked], host, servers[blocked], ports.HTTPS, sim.integer(2, 10), 1280, sim.log_uniform(0.3, 8))
    count = len(times) // 2
    sizes = sim.vary(40, 0.3, count), sim.vary(120, 0.6, count), sim.log_uniform(0.001, 0.1, count)
    sim.answered(times[:count], host, sim.lan(), ports.DNS, *sizes, proto=UDP)


def downloads(sim: Traffic, host: np.ndarray) -> None:
    """Firmware, packages, video segments and backups: large, fast, and often many in a row."""
    count = int(sim.log_uniform(1, 400))
    if sim.chance(0.35):  # Pieces of one size.
        times = sim.every(sim.log_uniform(0.1, 10), sim.pick([0.1, 0.8]), sim.moment(), count)
        size = sim.vary(sim.log_uniform(3e5, 2e7), sim.pick([0, 0.25]), len(times))
    else:
        times = sim.burst(sim.moment(), count, sim.log_uniform(0.03, 20))
        size = sim.vary(sim.log_uniform(5e3, 3e9 / count), 1.3, count)
    up, down = (size, 3000) if sim.chance(0.25) else (sim.log_uniform(200, 3000), size)
    port, proto = sim.pick([(443, TCP), (443, TCP), (80, TCP), (443, UDP), (ports.SMB, TCP), (sim.odd_port(), TCP)])
    acks = np.maximum(size / 1400 / sim.log_uniform(2, 30), 2) if proto == UDP else 2
    seconds = 0.05 + size / sim.log_uniform(1e5, 2e8)
    sim.answered(times, host, sim.lan_or_wan(0.33), port, up, down, seconds, proto=proto, turns=acks)


def ftp_transfers(sim: Traffic, host: np.ndarray) -> None:
    """A camera or a mirror script logs in for each file, or once for all, and moves each over a new port."""
    server = sim.lan_or_wan()
    times = sim.every(sim.log_uniform(0.2, 300), sim.pick([0.02, 1]), sim.moment(), sim.integer(5, 150))
    count = len(times)
    logins = times if sim.chance(0.7) else times[:1]
    sizes = sim.sizes(len(logins), sim.pick([0.005, 0.2]), (110, 400), (350, 2500), (0.1, 8))
    sim.answered(logins, host, server, ports.FTP, *sizes, turns=sim.integer(9, 15))
    size = sim.vary(sim.log_uniform(2e3, 1e6), sim.pick([0.1, 2]), count)
    up, down = sim.pick([(size, 0), (0, size)])
    seconds = sim.log_uniform(0.02, 0.1) * np.ones(count)
    if sim.chance(0.85):
        sim.answered(times + 0.02, host, server, sim.rng.integers(1024, 65000, count), up, down, seconds)
    else:  # In active mode, the server connects to the client.
        sim.answered(times + 0.02, server, host, sim.ephemeral_ports(count), down, up, seconds, sport=20)


def streaming(sim: Traffic, host: np.ndarray) -> None:
    """Video, calls, games and tunnels over UDP, some with nothing coming back."""
    times = sim.burst(sim.moment(), sim.integer(1, 6), 900)
    seconds = sim.log_uniform(10, 5000, len(times))
    size = sim.log_uniform(100, 1450)
    inside = sim.chance(0.5)
    target = sim.pick([sim.lan(), sim.lan(), sim.multicast()]) if inside else sim.wan()
    port = sim.pick([sim.integer(1024, 65000), sim.integer(1024, 65000), 3478, 514, 4500])
    if sim.chance(0.5):
        max_rate = (2500 if inside else 1200) if size > 800 else 400
        sim.one_way(times, host, target, port, seconds * sim.log_uniform(5, max_rate), size, seconds)
        return
    packets = seconds * sim.log_uniform(5, 30_000)
    back = np.ceil(packets * sim.log_uniform(0.003 if size > 800 else 0.3, 1.2))
    reply = {"dst_packets": back, "dst_bytes": back * sim.log_uniform(70, 1200), "state": State.CLOSED}
    sim.one_way(times, host, target, port, packets, size, seconds, **reply)


def speed_test(sim: Traffic, host: np.ndarray) -> None:
    """UDP at the link's full rate for some seconds, arranged over a TCP connection to the same host."""
    server = sim.lan_or_wan()
    port = sim.integer(1024, 12000)
    times = sim.burst(sim.moment(), sim.integer(1, 8), 60)
    seconds = sim.log_uniform(5, 60)
    sim.answered(times - 0.1, host, server, port, 500, 400, sim.pick([0.05, seconds]), turns=7)
    reply = {"dst_packets": 1, "dst_bytes": 32, "state": State.CLOSED} if sim.chance(0.6) else {}
    packets = seconds * sim.log_uniform(100, 8e4)
    sim.one_way(times, host, server, port, packets, sim.log_uniform(1000, 1500), seconds + 0.2, **reply)


def sampled_browsing(sim: Traffic, host: np.ndarray) -> None:
    """What a sampling exporter shows of ordinary traffic: a packet of one direction, multiplied by the rate."""
    times = sim.burst(sim.moment(), sim.integer(30, 300), sim.log_uniform(0.5, 60))
    count = len(times)
    rate = sim.pick([64, 100, 256, 512, 1000, 2048, 4096])
    samples = sim.rng.geometric(0.8, count)
    size = np.where(sim.mask(count, 0.5), 52, sim.log_uniform(80, 1500, count))
    seconds = (samples > 1) * sim.log_uniform(0.05, 60, count)
    servers = sim.sample(sim.wan(sim.integer(5, 150)), count)
    proto = sim.pick([TCP, TCP, TCP, UDP])
    sim.one_way(times, host, servers, ports.HTTPS, samples * rate, size, seconds, proto=proto)
