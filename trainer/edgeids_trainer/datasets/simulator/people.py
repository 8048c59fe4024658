"""Harmless traffic that people cause, with weight on what looks like an attack."""

import numpy as np

from edgeids_streams.records.flows import ICMP, TCP, UDP, State
from edgeids_trainer.datasets.simulator.traffic import Traffic


def latency_survey(t: Traffic, host: np.ndarray) -> None:
    """Games, VPNs and speed tests ping many servers to find the nearest. Most answer."""
    servers, turns = t.wan(int(t.log(10, 400))), t.whole(1, 5)
    port, proto = t.pick([(0, ICMP), (0, ICMP), (t.whole(1024, 65000), UDP)])
    times, up = (
        t.burst(t.moment(), len(servers), t.log(0.005, 10)),
        t.rng.random(len(servers)) < t.rng.uniform(0.7, 1),
    )
    size = turns * t.log(8, 100)
    t.talk(times[up], host, servers[up], port, size, size, turns * t.log(0.01, 1), proto=proto, turns=turns)
    t.send(times[~up], host, servers[~up], port, turns, 28 + size / turns, turns - 1, proto=proto)


def administration(t: Traffic, host: np.ndarray) -> None:
    """Logins, file shares, mail and databases, by people and by scripts."""
    port = t.pick([22, 22, 22, 445, 445, 139, 3389, 21, 143, 993, 3306, 5432, 389, 88, 135])
    scripted = t.chance(0.4)
    times = t.every(t.log(45, 1800), 0.02) if scripted else t.burst(t.moment(), t.whole(1, 40), t.log(1, 900))
    count, spread = len(times), 0.1 if scripted else 1.5
    least, turns = (2600, 10) if port == 22 else (500, 4)  # Keys, a login and a command.
    sizes = (t.vary(t.log(low, high), spread, count) for low, high in ((least, 2e4), (least, 2e5), (0.05, 200)))
    t.talk(times, host, t.pick([t.lan, t.lan, t.wan])(), port, *sizes, turns=t.vary(t.log(turns, 60), spread, count))


def mail_checks(t: Traffic, host: np.ndarray) -> None:
    """A client asks for new mail every few minutes, and there is none."""
    times = t.every(t.log(30, 900), 0.02, most=150)
    sizes = (t.vary(t.log(low, high), 0.03, len(times)) for low, high in ((40, 3000), (100, 9000), (0.2, 5)))
    t.talk(times, host, t.wan(), t.pick([993, 110]), *sizes, turns=t.whole(3, 14))


def orchestration(t: Traffic, host: np.ndarray) -> None:
    """A script logs in to each machine of a fleet, and does some work there."""
    machines = t.pick([t.lan, t.lan, t.wan])(int(t.log(5, 80)))
    times = t.burst(t.moment(), min(len(machines) * t.whole(1, 15), 600), t.log(0.05, 5))
    count, spread = len(times), t.pick([0.2, 0.8])
    sizes = (t.vary(t.log(low, high), spread, count) for low, high in ((5e3, 2e5), (5e3, 1e5), (0.5, 60)))
    t.talk(times, host, t.some(machines, count), t.pick([22, 22, 445]), *sizes, turns=t.log(15, 80))


def browsing(t: Traffic, host: np.ndarray) -> None:
    """Pages that open dozens of connections at once, directly or through a proxy. A few are blocked."""
    sites, proxy = t.wan(t.whole(30, 400)), t.chance(0.12)
    sites, ports = (t.lan(), [t.pick([3128, 8080])]) if proxy else (sites, [443] * 6 + [80])
    pages = t.burst(t.moment(), int(t.log(3, 40)), t.log(5, 400))
    times = np.concatenate([t.burst(page, int(t.log(2, 90)), t.log(0.01, 0.5)) for page in pages])
    servers = sites[(len(sites) * t.rng.random(len(times)) ** 3).astype(int)]
    fate = t.rng.choice(4, len(times), p=t.rng.dirichlet([40, 6, 3, 0.8]))
    for proto, chosen in ((TCP, fate == 0), (UDP, fate == 1)):
        count = int(chosen.sum())
        sizes = t.vary(1500, 1, count), t.vary(9000, 1.8, count), t.log(0.03, 300, count)
        port = t.rng.choice(ports, count) if proto == TCP else 443
        t.talk(times[chosen], host, servers[chosen], port, *sizes, proto=proto, turns=t.log(2, 12, count))
    t.talk(times[fate == 2], host, servers[fate == 2], ports[0], 0, 0, t.log(0.02, 20), turns=0)
    t.fail(times[fate == 3], host, servers[fate == 3], ports[0], t.whole(0, 4))
    count = len(times) // 2
    sizes = t.vary(40, 0.3, count), t.vary(120, 0.6, count), t.log(0.001, 0.1, count)
    t.talk(times[:count], host, t.lan(), 53, *sizes, proto=UDP)


def downloads(t: Traffic, host: np.ndarray) -> None:
    """Firmware, packages, video segments and backups: large, fast, and often many in a row."""
    count, segments = int(t.log(1, 150)), t.chance(0.3)
    times = t.every(t.log(2, 10), 0.1, t.moment(), count) if segments else t.burst(t.moment(), count, t.log(0.1, 20))
    size = t.vary(t.log(3e5, 5e6) if segments else t.log(5e3, 3e8 / count), 0.25 if segments else 1.3, len(times))
    up, down = (size, 3000) if t.chance(0.25) else (t.log(200, 3000), size)
    port, proto = t.pick([(443, TCP), (443, TCP), (80, TCP), (443, UDP), (t.odd_port(), TCP)])
    acks = np.maximum(size / 1400 / t.log(2, 30), 2) if proto == UDP else 2
    server = t.pick([t.wan, t.wan, t.lan])()
    t.talk(times, host, server, port, up, down, 0.05 + size / t.log(1e5, 8e7), proto=proto, turns=acks)


def streaming(t: Traffic, host: np.ndarray) -> None:
    """Video, calls, games and tunnels over UDP, some with nothing coming back."""
    times = t.burst(t.moment(), t.whole(1, 4), 900)
    seconds, one_way = t.log(10, 5000, len(times)), t.chance(0.4)
    size = t.log(150, 1400)
    packets = seconds * t.log(5, 900 if size > 800 else 120) * (1 if one_way else t.log(1, 6))
    back = packets * t.log(0.005 if size > 800 else 0.3, 1.2) * (not one_way)
    reply = {
        "dst_packets": back,
        "dst_bytes": np.rint(back) * t.log(70, 1200),
        "state": State.CLOSED * (not one_way),
    }
    target, port = t.pick([t.lan, t.wan, t.group])(), t.pick([t.whole(1024, 65000), 3478, 514, 4500, 5004])
    t.send(times, host, target, port, packets, size, seconds, **reply)


def peer_to_peer(t: Traffic, host: np.ndarray) -> None:
    """Hundreds of peers on their own ports, many of them gone."""
    count, own = t.whole(100, 900), t.pick([6881, 51413, t.whole(10000, 60000)])
    peers, ports = t.wan(count), t.rng.integers(1025, 65000, count)
    ports[t.rng.random(count) < t.rng.uniform(0.05, 0.35)] = t.pick([6881, 51413])
    alive, start, gap = t.rng.random(count) < t.rng.uniform(0.3, 0.8), t.moment(0.5), t.log(0.05, 6)
    tries = t.pick([1, 1, 1, 2, 3])
    for peer in np.flatnonzero(~alive)[: t.whole(0, 10)]:  # Trackers go on naming peers that have left.
        again = t.every(t.log(20, 300), t.pick([0.01, 0.3]), start + gap * t.log(30, 200), t.whole(3, 25))
        t.fail(again[again < start + 700 * gap], host, peers[peer], ports[peer], t.pick([0, 0, 1, 2, 3]))
    for proto in (UDP, TCP):
        which = t.rng.integers(0, count, t.whole(50, 700))
        times, up = t.burst(start, len(which), gap), alive[which]
        here, gone, own_port = which[up], which[~up], {"sport": own} if proto == UDP else {}
        size = t.vary(300, 2.5 if proto == TCP else 0.8, len(here))
        sizes = t.vary(110, 0.7, len(here)), size, t.log(0.02, 100 if proto == TCP else 2, len(here))
        t.talk(times[up], host, peers[here], ports[here], *sizes, proto=proto, **own_port)
        if proto == UDP:
            t.send(
                times[~up],
                host,
                peers[gone],
                ports[gone],
                tries,
                t.log(48, 150),
                (tries - 1) * t.log(0.1, 300),
                **own_port,
            )
        else:
            t.fail(times[~up], host, peers[gone], ports[gone], t.whole(0, 3))
    times = t.burst(start, t.whole(10, 300), gap * 3)
    if t.chance(0.7):
        t.talk(
            times,
            t.wan(len(times)),
            host,
            own,
            100,
            t.vary(300, 1, len(times)),
            0.1,
            proto=t.pick([UDP, TCP]),
        )
    else:
        t.send(times + 100, t.some(peers, len(times)), host, own, t.whole(1, 3), 130, 1)


def file_transfer(t: Traffic, host: np.ndarray) -> None:
    """Passive FTP and RPC open a new port for each exchange; traceroute tries a short run of them."""
    server, times = t.pick([t.lan, t.wan])(), t.burst(t.moment(), t.whole(5, 80), t.log(0.05, 10))
    count = len(times)
    if t.chance(0.6):
        t.talk(
            times,
            host,
            server,
            t.rng.integers(30000, 65000, count),
            100,
            t.vary(2e4, 2, count),
            t.log(0.02, 3, count),
        )
    else:
        t.send(times[:30], host, server, 33434 + np.arange(count)[:30], 1, 60, 0)
