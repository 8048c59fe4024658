"""Episodes of attack. Rates, ports and sizes range widely, so that a model learns the behaviour."""

import numpy as np

from edgeids_streams.records.flows import FLOW_CLASSES, ICMP, TCP, UDP, State
from edgeids_trainer.datasets.simulator.benign import Habit
from edgeids_trainer.datasets.simulator.traffic import Many, Traffic

_, SCAN, FLOOD, BRUTE_FORCE, COMMAND = range(len(FLOW_CLASSES))
LOGIN_PORTS = (22, 22, 22, 23, 23, 21, 2323, 3389, 445, 5900)
STORE_PORTS = (3306, 1433, 110)


def _probes(t: Traffic, times: np.ndarray, src: Many, dst: np.ndarray, port: Many, proto: int, **more: Many) -> None:
    """Most go unanswered or are refused, in any mixture, and a few find something."""
    count = len(times)
    dst, port = np.broadcast_to(dst, (count, 2)), np.broadcast_to(port, count)
    src = np.broadcast_to(src, (count, 2))
    more = {"label": SCAN, **({"sport": t.odd_port()} if proto != ICMP and t.chance(0.4) else {}), **more}
    found = t.rng.random(count) < more.pop("alive", t.log(0.002, 0.4 if proto == ICMP else 0.2))
    refused = ~found & (t.rng.random(count) < t.pick([0, 0, 0.05, 0.3, 0.9, 1])) & (proto == TCP)
    silent = ~found & ~refused

    def among(rows: np.ndarray) -> tuple[np.ndarray, Many, Many, Many]:
        return times[rows], src[rows], dst[rows], port[rows]

    t.fail(*among(refused), **more)
    if proto == TCP:
        t.fail(*among(silent), t.pick([1, 1, 1, 2, 2, 3, 5]), **more)
    else:
        packets = t.pick([1, 1, 2, 3])
        t.send(*among(silent), packets, t.log(28, 400), (packets - 1) * t.log(0.1, 30), proto=proto, **more)
    if proto == TCP and t.chance(0.5):  # Half-open.
        half: dict[str, Many] = {"proto": TCP, "dst_packets": 1, "dst_bytes": 44, "state": State.RESET}
        when, source, target, door = among(found)
        t.send(when, source, target, door, 2, 42, t.log(1e-4, 0.2), **more | half)
    else:
        t.talk(
            *among(found),
            t.log(1, 200),
            t.log(1, 400),
            t.log(0.001, 60),
            proto=proto,
            turns=t.whole(1, 3),
            **more,
        )


def _pace(t: Traffic, count: int, gap: float) -> np.ndarray:
    start = t.moment()
    times = t.burst(start, count, gap) if t.chance(0.6) else t.every(gap, 0.1, start, count)
    return times[times < max(t.span, start + 20 * gap)]


def sweep(t: Traffic, host: np.ndarray) -> None:
    """One port, or a few, on many hosts."""
    proto = t.pick([TCP] * 6 + [UDP, ICMP])
    usual: tuple[int, ...] = (*LOGIN_PORTS, *STORE_PORTS, 80, 80, 443, 8080, 81, 5555, 37215, 502, 1883, 25)
    usual = usual if proto == TCP else (53, 123, 161, 137, 1900, 5060, 5683)
    ports = [t.pick(usual) if t.chance(0.65) else t.odd_port() for _ in range(t.pick([1, 1, 1, 2, 4]))]
    gap = t.log(3e-4, 2) if t.chance(0.7) else t.log(2, 150)
    times = _pace(t, int(t.log(40, 4000 if gap < 0.02 else 700)), gap)
    count = -(-len(times) // len(ports))
    inside = t.chance(0.45)
    targets = t.lan(count) if inside else t.wan(count, block=t.chance(0.4))
    if t.chance(0.5):
        order = np.arange(len(times))
        targets, port = targets[order // len(ports)], np.array(ports)[order % len(ports)]
    else:
        targets, port = t.some(targets, len(times)), t.rng.choice(ports, len(times))
    # Pools of time and name servers are wide too, so a sweep of those ports shows later.
    own: dict[str, float] = {"unclear": 30 if {53, 123} & set(ports) else 4}
    if inside and t.chance(0.6 if proto == ICMP else 0.15):  # A full network looks like polling, at first.
        own = {"unclear": 28 * len(ports), "alive": min(t.rng.uniform(0.3, 1.3), 1)}
    _probes(t, times, host, targets, port, proto, **own)


def port_scan(t: Traffic, host: np.ndarray) -> None:
    """Many ports on one host, or on a few."""
    gap, proto = t.log(2e-4, 1) if t.chance(0.7) else t.log(1, 120), t.pick([TCP] * 5 + [UDP])
    times = _pace(t, int(t.log(30, 3000 if gap < 0.02 else 600)), gap)
    ports = t.rng.integers(1, t.pick([1024, 10000, 65535]), len(times))
    usual = t.rng.random(len(times)) < 0.06
    ports[usual] = t.rng.choice([*LOGIN_PORTS, *STORE_PORTS, 80, 443, 53, 1883], int(usual.sum()))
    targets = t.pick([t.lan, t.lan, t.wan])(t.pick([1, 1, 1, 3, 20]))
    _probes(t, times, host, t.some(targets, len(times)), ports, proto, unclear=5 if proto == TCP else 30)


def random_scan(t: Traffic, host: np.ndarray) -> None:
    """A worm that looks for its peers on any port, and finds almost none."""
    times = _pace(t, t.whole(200, 900), t.log(0.005, 0.7))
    targets, ports = t.wan(len(times)), t.rng.integers(1024, 65535, len(times))
    t.send(times, host, targets, ports, 1, t.log(29, 120), 0, label=SCAN, unclear=60, sport=t.odd_port())


def probing(t: Traffic, host: np.ndarray) -> None:
    """The Internet's background: many strangers, each with a port or two. A public server's visitors come amid it."""
    times = _pace(t, t.whole(100, 900), t.log(1, 60))
    ports = t.rng.integers(1, 65535, len(times))
    usual = t.rng.random(len(times)) < 0.3
    ports[usual] = t.rng.choice([*LOGIN_PORTS, *STORE_PORTS, 80, 443, 8080], int(usual.sum()))
    strangers, closed = t.some(t.wan(len(times)), len(times)), t.pick([0, 1, 1])
    proto = t.rng.choice([TCP, UDP, ICMP], len(times), p=[0.88, 0.09, 0.03])
    tcp, udp, icmp = (proto == one for one in (TCP, UDP, ICMP))
    t.fail(times[tcp], strangers[tcp], host, ports[tcp], closed, label=SCAN, unclear=8)
    t.send(times[udp], strangers[udp], host, ports[udp], 1, t.log(29, 1200, int(udp.sum())), 0, label=SCAN)
    t.talk(times[icmp], strangers[icmp], host, 0, 8, 8, 1e-4, proto=ICMP)
    if t.chance(0.6):
        visits = t.rng.uniform(times[0], times[-1], int(len(times) * t.log(0.05, 1)))
        count, spread = len(visits), t.pick([0.05, 1])
        visitors = t.some(t.wan(int(t.log(3, 300))), count)
        sizes = (t.vary(t.log(low, high), spread, count) for low, high in ((100, 2000), (200, 3e4), (0.02, 60)))
        t.talk(visits, visitors, host, t.pick([80, 443]), *sizes, turns=t.whole(1, 5))
        for _ in range(t.pick([0, 1, 3])):
            patient_guessing(t, host, t.rng.uniform(times[0], times[-1]))


def flood(t: Traffic, host: np.ndarray) -> None:
    """Many flows to one victim, from this host, from a botnet, or from forged sources."""
    kind, crowd = t.pick(["syn", "syn", "syn", "udp", "udp", "http"]), t.chance(0.4)
    gap = t.log(2e-4, 0.02 if crowd or kind == "http" else 0.2)
    times = _pace(t, int(t.log(200, 5000)), gap)
    count, victim = len(times), t.pick([t.wan, t.wan, t.lan])()
    if crowd:
        sources = t.wan(count) if t.chance(0.6) and kind != "http" else t.some(t.wan(t.whole(10, 300)), count)
        host, victim = sources, t.pick([host, victim])
    port = t.pick([80, 80, 443, 53, 22, 1883, t.odd_port(), t.odd_port()])
    own = {"label": FLOOD, "unclear": 130 if crowd else 30}  # A public address has a small crowd at all times.
    if kind == "udp" and t.chance(0.3):  # To every port; a scan would send less to each.
        t.send(times, host, victim, t.rng.integers(1, 65535, count), 1, t.log(450, 1480), 0, **own)
    elif kind == "http":
        sizes = t.log(1, 500), t.log(1, 2000), t.vary(t.log(0.002, 60), 0.3, count)
        t.talk(times, host, victim, t.pick([80, 80, 443, 8080]), *sizes, label=FLOOD, unclear=150)
    elif kind == "udp" or t.chance(0.25):
        packets, proto = t.pick([1, 1, int(t.log(2, 300))]), UDP if kind == "udp" else TCP
        size = t.log(29, 1480) if packets > 1 or port != 53 else t.log(120, 1480)
        t.send(times, host, victim, port, packets, size, (packets > 1) * t.log(0.01, 30), proto=proto, **own)
    elif t.chance(0.25):  # The victim answers each SYN, and waits.
        answers = t.whole(1, 6)
        waits = {"dst_packets": answers, "dst_bytes": 44 * answers, "state": State.OPEN}
        t.send(times, host, victim, port, t.whole(1, 2), 44, 2 ** (answers - 1) - 1, proto=TCP, **waits, **own)
    else:
        t.fail(times, host, victim, port, t.pick([0, 1, 1]), **own)


def query_flood(t: Traffic, host: np.ndarray) -> None:
    """Small requests that the victim still answers, far faster than a whole office would send them."""
    times = _pace(t, t.whole(12_000, 24_000), t.log(2e-4, 0.006))
    sizes = (t.vary(t.log(low, high), 0.1, len(times)) for low, high in ((10, 120), (10, 1200), (0.001, 1)))
    port = t.pick([53, 53, 53, 123, 5683, t.odd_port()])
    t.talk(times, host, t.pick([t.wan, t.lan])(), port, *sizes, proto=UDP, label=FLOOD, unclear=8200)


def torrent_of_packets(t: Traffic, host: np.ndarray) -> None:
    """A flood that is one huge flow."""
    for _ in range(t.whole(2, 6)):
        proto, size = (
            t.pick([UDP, UDP, UDP, TCP, ICMP]),
            t.pick([t.log(29, 100), t.log(100, 1500), t.log(1000, 4200)]),
        )
        port = t.pick([80, 80, 53, 22, 443, t.odd_port(), t.odd_port()])
        like_video = proto == UDP and port >= 1024 and 100 < size < 1500
        times = t.burst(t.moment(), t.whole(1, 6), 200)
        seconds = t.vary(t.log(3, 400), 0.3, len(times))
        packets = seconds * t.log(1800 if like_video else 300, 1e5)
        back = np.rint(packets * t.log(0.01, 1)) * (proto != UDP and size < 100 and t.chance(0.4))
        reply = {
            "dst_packets": back,
            "dst_bytes": back * 40,
            "state": State.REFUSED * (proto == TCP and back.any()),
        }
        victim = t.pick([t.wan, t.wan, t.lan])()
        t.send(times, host, victim, port, packets, size, seconds, proto=proto, label=FLOOD, unclear=0, **reply)


def guessing(t: Traffic, host: np.ndarray) -> None:
    """Short logins of one size, one after another or side by side, on any port."""
    port = t.pick(LOGIN_PORTS) if t.chance(0.7) else t.pick([80, 443, 1883, *STORE_PORTS, t.odd_port(), t.odd_port()])
    login = port in LOGIN_PORTS
    gap = t.log(0.03, 30 if login else 0.5 if port in (80, 443) else 2 if port in STORE_PORTS else 4)
    times = _pace(t, int(t.log(30, 600)), gap)
    count, spread = len(times), t.pick([0.005, 0.02, 0.06, 0.15 if login else 0.02])
    up, down = _login_bytes(t, port)
    sizes = t.vary(up, spread, count), t.vary(down, spread, count), t.vary(t.log(0.05, 25), 0.3, count)
    victim = t.pick([t.lan, t.wan])()
    src, dst = (t.wan(), host) if t.chance(0.3) else (host, victim)
    turns = t.whole(1, 3) if port == 80 else t.whole(3, 18)
    t.talk(times, src, dst, port, *sizes, turns=turns, label=BRUTE_FORCE, unclear=5 if login else 20)


def patient_guessing(t: Traffic, host: np.ndarray, start: float | None = None) -> None:
    """One SSH login every minute or so, to stay under a ban. It ends sooner than any that succeeds."""
    times = t.every(t.log(20, 200), t.pick([0.03, 0.2]), t.moment() if start is None else start, t.whole(15, 100))
    sizes = (t.vary(t.log(low, high), 0.03, len(times)) for low, high in ((500, 1700), (1200, 3500), (0.5, 8)))
    src, dst = (t.wan(), host) if start is not None or t.chance(0.6) else (host, t.pick([t.lan, t.wan])())
    t.talk(times, src, dst, 22, *sizes, turns=t.whole(4, 8), label=BRUTE_FORCE)


def quick_guessing(t: Traffic, host: np.ndarray) -> None:
    """One request and a curt refusal, as from a broker or an API, faster than anything polls."""
    times = _pace(t, int(t.log(150, 1500)), t.log(0.02, 0.25))
    sizes = (t.vary(t.log(low, high), 0.02, len(times)) for low, high in ((20, 400), (4, 600), (0.002, 0.5)))
    port, victim = t.pick([1883, 1883, 1883, 554, 6379, 80, t.odd_port()]), t.pick([t.lan, t.wan])()
    src, dst = (t.wan(), host) if t.chance(0.3) else (host, victim)
    t.talk(times, src, dst, port, *sizes, turns=t.whole(1, 2), label=BRUTE_FORCE, unclear=80)


def spraying(t: Traffic, host: np.ndarray) -> None:
    """A few guesses at each of many hosts that are known to listen."""
    port, inside, victims = t.pick(LOGIN_PORTS), t.chance(0.25), int(t.log(15, 200))
    times = _pace(t, min(victims * t.whole(5 if inside else 1, 12), 900), t.log(0.05, 2 if inside else 15))
    sizes = (t.vary(size, 0.05, len(times)) for size in (*_login_bytes(t, port), t.log(0.3, 15)))
    targets = t.some(t.lan(victims) if inside else t.wan(victims), len(times))
    t.talk(times, host, targets, port, *sizes, turns=t.whole(3, 14), label=BRUTE_FORCE, unclear=60 if inside else 15)


def _login_bytes(t: Traffic, port: int) -> tuple[float, float]:
    return (t.log(600, 3500), t.log(1200, 5000)) if port in (22, 443, 3389) else (t.log(20, 900), t.log(50, 1500))


def _server(t: Traffic, web: float) -> tuple[np.ndarray, int]:
    port = t.pick([80, 443]) if t.chance(web) else t.pick([23, t.odd_port(), *[t.odd_port()] * 8])
    return t.wan(), port


def calling_home(t: Traffic, host: np.ndarray) -> None:
    """A bot that keeps trying a server that is gone, or that answers and hangs up."""
    start, tries, answered = t.moment(), t.whole(0, 7), t.pick([0, 0, 0, 0.1, 0.3, 0.6])
    for _ in range(t.pick([1, 1, 1, 2, 4])):
        server, port = _server(t, 0.25)
        web = port in (80, 443)
        times = t.every(t.log(2, 130 if web else 900), t.pick([0.02, 0.1, 0.4, 0.9]), start, int(t.log(10, 500)))
        up = t.rng.random(len(times)) < answered * (not web)
        t.fail(times[~up], host, server, port, tries, label=COMMAND, unclear=2)
        sizes = (t.vary(t.log(low, high), 0.1, int(up.sum())) for low, high in ((4, 300), (1, 500), (0.1, 20)))
        t.talk(times[up], host, server, port, *sizes, turns=t.whole(1, 4), label=COMMAND)


def beacon(t: Traffic, host: np.ndarray) -> None:
    """Small answered check-ins, with jitter."""
    server, port = _server(t, 0.1)
    proto = UDP if port > 1024 and t.chance(0.1) else TCP
    gap = t.log(1, 20) if port in (80, 443) else t.log(1, 300)
    times = t.every(gap, t.pick([0.01, 0.1, 0.3, 0.6]), t.moment(), int(t.log(20, 500)))
    spread = t.pick([0, 0.03, 0.2])
    sizes = (t.vary(t.log(low, high), spread, len(times)) for low, high in ((4, 1500), (2, 2000), (0.03, 10)))
    t.talk(times, host, server, port, *sizes, proto=proto, turns=t.whole(1, 5), label=COMMAND, unclear=5)


def tunnel(t: Traffic, host: np.ndarray) -> None:
    """Commands and data carried in long DNS names."""
    times = t.every(t.log(0.05, 5), t.pick([0.02, 0.3]), t.moment(), t.whole(100, 900))
    sizes = (
        t.vary(t.log(low, high), t.pick([0.01, 0.1]), len(times))
        for low, high in ((110, 260), (130, 400), (0.005, 0.3))
    )
    t.talk(times, host, t.pick([t.lan, t.wan])(), 53, *sizes, proto=UDP, label=COMMAND, unclear=30)


def dropper(t: Traffic, host: np.ndarray) -> None:
    """A script fetches a bot for each processor in turn: small files of nearly one size, from one server."""
    server, port = t.wan(), t.pick([80, 80, 80, t.odd_port()])
    times = t.burst(t.moment(0.5), t.whole(6, 20), t.log(0.5, 30))
    sizes = (
        t.log(70, 200),
        t.vary(t.log(2.5e4, 2e5), 0.13, len(times)),
        t.vary(t.log(0.2, 4), 0.3, len(times)),
    )
    t.talk(times, host, server, port, *sizes, label=COMMAND)
    if t.chance(0.7):  # Such servers are often overloaded.
        t.fail(
            times[t.rng.random(len(times)) < 0.5] + 1,
            host,
            server,
            port,
            t.whole(2, 6),
            label=COMMAND,
            unclear=1,
        )


EPISODES: list[Habit] = [
    *(sweep, sweep, sweep, sweep, port_scan, port_scan, port_scan, random_scan, probing, probing),
    *(flood, flood, flood, query_flood, torrent_of_packets, torrent_of_packets),
    *(guessing, guessing, guessing, patient_guessing, quick_guessing, spraying),
    *(
        calling_home,
        calling_home,
        calling_home,
        calling_home,
        calling_home,
        calling_home,
        beacon,
        beacon,
        tunnel,
        dropper,
        dropper,
        dropper,
    ),
]
