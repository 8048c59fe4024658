"""What harmless devices do, with weight on the habits that look like attacks."""

from collections.abc import Callable

import numpy as np

from edgeids_streams.records.flows import ICMP, TCP, UDP, State
from edgeids_trainer.datasets.simulator import people
from edgeids_trainer.datasets.simulator.traffic import Traffic

Habit = Callable[[Traffic, np.ndarray], None]
CLOUD_PORTS = (443, 443, 443, 443, 80, 80, 8883, 1883, 5223)


def names(t: Traffic, host: np.ndarray) -> None:
    """DNS to a resolver or two, which are sometimes down."""
    servers = t.pick([t.lan, t.wan])(t.whole(1, 3))
    base = t.every(t.log(1, 900), t.pick([0.02, 0.5, 1.2]), most=250)
    times = np.concatenate([base + t.log(1e-4, 0.05) * at for at in range(t.pick([1, 2, 2, 4]))])
    down = (times > t.moment()) & t.chance(0.2) | (t.rng.random(len(times)) < t.log(0.001, 0.2))
    up, lost, spread = times[~down], times[down], t.pick([0.0, 0.3])
    sizes = t.vary(40, spread, len(up)), t.vary(t.log(50, 300), spread, len(up)), t.log(5e-4, 0.2, len(up))
    t.talk(up, host, t.some(servers, len(up)), 53, *sizes, proto=UDP, turns=t.whole(1, 2))
    t.send(lost, host, t.some(servers, len(lost)), 53, t.whole(1, 4), 67, t.pick([0, 5, 10]))


def resolver(t: Traffic, host: np.ndarray) -> None:
    """A recursive resolver asks hundreds of servers on one port."""
    servers, times = t.wan(t.whole(50, 600)), t.burst(t.moment(), t.whole(200, 1200), t.log(0.05, 5))
    lost = t.rng.random(len(times)) < t.log(0.005, 0.2)
    count = int((~lost).sum())
    sizes = t.vary(50, 0.2, count), t.log(80, 1200, count), t.log(0.005, 0.3, count)
    t.talk(times[~lost], host, t.some(servers, count), 53, *sizes, proto=UDP)
    t.send(times[lost], host, t.some(servers, len(times) - count), 53, 1, 75, 0)


def forwarder(t: Traffic, host: np.ndarray) -> None:
    """A whole office's DNS, from one address to one resolver."""
    gap = t.log(0.025, 0.3)
    times = t.burst(t.moment(), int(150 / gap), gap)
    sizes = t.vary(42, 0.2, len(times)), t.vary(110, 0.5, len(times)), t.log(5e-4, 0.2, len(times))
    t.talk(times, host, t.pick([t.lan, t.wan])(), 53, *sizes, proto=UDP)


def telemetry(t: Traffic, host: np.ndarray) -> None:
    """Syslog, traps, metrics and flow exports, to a collector that never answers."""
    times, packets = t.every(t.log(1, 300), t.pick([0.01, 0.5, 1.2]), most=250), t.pick([1, 1, int(t.log(2, 60))])
    size, own = t.vary(t.log(70, 1300), t.pick([0, 0.3]), len(times)), {"sport": t.odd_port()} if packets > 1 else {}
    port, seconds = t.pick([514, 514, 162, 2055, 8125]), (packets > 1) * t.log(0.01, 60)
    t.send(times, host, t.pick([t.lan, t.wan])(), port, packets, size, seconds, **own)


def time_pool(t: Traffic, host: np.ndarray) -> None:
    """NTP to a pool in which many servers are dead."""
    gap, dead, own = t.pick([16, 64, 64, 128, 300, 1024]), t.pick([0, 0.1, 0.5, 1]), {}
    if t.chance(0.5):
        own["sport"] = 123
    for server in t.wan(int(t.log(1, 40))):
        times = t.every(gap, 0.03, t.moment(0.6), most=int(t.log(3, 80)))
        if t.chance(dead):
            t.send(times, host, server, 123, 1, 76, 0, **own)
        else:
            t.talk(times, host, server, 123, 48, 48, t.log(0.001, 0.2), proto=UDP, **own)


def _cloud_calls(t: Traffic, times: np.ndarray, host: np.ndarray, servers: np.ndarray, port: int) -> None:
    count, spread = len(times), t.pick([0.0, 0.02, 0.1, 0.6])
    up, down = (t.log(80, 1500), t.log(100, 3000)) if port != 443 else (t.log(500, 4000), t.log(300, 8000))
    sizes = t.vary(up, spread, count), t.vary(down, spread, count), t.vary(t.log(0.03, 60), 0.3, count)
    t.talk(times, host, t.some(servers, count), port, *sizes, turns=t.whole(1, 6))


def cloud_polling(t: Traffic, host: np.ndarray) -> None:
    usual = t.chance(0.88)
    gap = t.log(5, 1800) if usual else t.log(120, 3600)
    times = t.every(gap, t.pick([0.005, 0.05, 0.4]), t.moment() if t.chance(0.25) else None)
    _cloud_calls(t, times, host, t.wan(t.pick([1, 1, 2, 8])), t.pick(CLOUD_PORTS) if usual else t.odd_port())


def outage(t: Traffic, host: np.ndarray) -> None:
    """Services that answered stop, and the device tries again and again."""
    start, length = t.rng.uniform(0.1, 0.8) * t.span, t.log(120, 20000)
    for server in t.wan(t.whole(1, 4)):
        port, usual = t.pick(CLOUD_PORTS), t.every(t.log(20, 900), 0.1)
        usual = usual[(usual < start) | (usual > start + length)]
        _cloud_calls(t, np.append(usual, start - t.log(1, 200)), host, server[None], port)
        gaps = np.minimum(t.log(2, 30) * t.pick([1.0, 1.5, 2.0]) ** np.arange(150), t.log(20, 600))
        t.fail(start + gaps.cumsum()[gaps.cumsum() < length], host, server, port, t.whole(0, 7))


def dead_service(t: Traffic, host: np.ndarray) -> None:
    """A printer that is off, or a cloud that was shut down: tried for ever, and in no hurry."""
    if t.chance(0.55):
        port = t.pick([80, 443, 631, 9100, 445, 1883, 502, 7680, 8009, t.odd_port()])
        t.fail(t.every(t.log(1, 900), 0.3, t.moment(), 150), host, t.lan(), port, t.whole(0, 6))
    else:
        port = t.pick([443, 443, 80, 8883, 1883, 5223])
        gap = t.log(180, 3600) if port in (80, 443) else t.log(10, 1200)
        t.fail(t.every(gap, 0.2, t.moment(), 100), host, t.wan(), port, t.whole(0, 6))


def mishaps(t: Traffic, host: np.ndarray) -> None:
    """A few failed connections, here and there."""
    for _ in range(t.whole(1, 8)):
        times = t.burst(t.moment(0.1), t.whole(1, 3), t.log(0.01, 30))
        port = t.pick([443, 443, 443, 443, 80, 80, 5223, t.whole(1024, 65000)])
        t.fail(times, host, t.pick([t.lan, t.wan, t.wan])(), port, t.whole(0, 5))


def keep_alive(t: Traffic, host: np.ndarray) -> None:
    """A connection that lives for hours: whole, or in the pieces that an idle timeout makes of it."""
    port, proto = (t.pick([*CLOUD_PORTS, t.odd_port()]), TCP) if t.chance(0.7) else (t.odd_port(), UDP)
    server = t.wan()
    if t.chance(0.5):
        times, packets = t.every(t.log(60 if proto == UDP else 120, 1800)), t.whole(1, 4)
        back = {
            "dst_packets": max(packets - 1, 1),
            "dst_bytes": packets * t.log(40, 200),
            "state": State.PARTIAL,
        }
        size, seconds = t.log(41, 200), t.log(0.01, 20)
        t.send(times, host, server, port, packets, size, seconds, proto=proto, sport=t.odd_port(), **back)
    else:
        times = t.every(seconds := t.log(600, 30000), 0.3)
        turns = seconds / t.log(5, 120)
        t.talk(
            times,
            host,
            server,
            port,
            turns * t.log(2, 200),
            turns * t.log(2, 200),
            seconds,
            proto=proto,
            turns=turns,
        )


def udp_check_ins(t: Traffic, host: np.ndarray) -> None:
    """STUN, SIP, CoAP, LoRaWAN and VPNs keep a way through NAT open with small datagrams on a beat."""
    port, servers, turns = t.pick([3478, 5060, 5683, 1700, 4500]), t.wan(t.pick([1, 1, 2, 5, 20])), t.whole(1, 4)
    times = t.every(t.log(5, 300), t.pick([0.01, 0.1, 0.5]), t.moment(0.7), 250)
    spread, count = t.pick([0, 0.02, 0.3]), len(times)
    seconds, targets = t.log(0.005, 0.3) if turns == 1 else t.log(1, 60), t.some(servers, count)
    up, down = (t.vary(turns * t.log(4, 600), spread, count) for _ in range(2))
    t.talk(times, host, targets, port, up, down, seconds, proto=UDP, turns=turns)


def local_polling(t: Traffic, host: np.ndarray) -> None:
    """Modbus, SNMP, ping or HTTP, to a few devices on a steady beat, of which some are off."""
    port, proto = t.pick([(502, TCP), (502, TCP), (80, TCP), (161, UDP), (0, ICMP), (47808, UDP), (t.odd_port(), TCP)])
    count, gap = int(t.log(1, 25)), t.log(0.5, 300)
    up, down, start = t.log(12, 300), t.log(12, 30000 if port == 80 else 400), t.moment(0.8)
    for device in t.lan(count):
        times = t.every(gap, 0.01, start + t.rng.uniform(0, 1), 900 // count)
        if count > 3 and t.chance(0.1):
            t.send(times, host, device, port, t.whole(1, 3), 60, 1, proto=proto)
        else:
            sizes = up, t.vary(down, 0.02, len(times)), t.vary(t.log(0.002, 0.2), 0.3, len(times))
            t.talk(times, host, device, port, *sizes, proto=proto)


def pings(t: Traffic, host: np.ndarray) -> None:
    times, turns = t.every(t.log(10, 600), most=200), t.whole(1, 10)
    if t.chance(0.25):  # Left running, as mtr is, with most of its packets expiring on the way.
        seconds = t.log(30, 10000, len(times[:2]))
        packets = seconds * t.log(0.2, 30)
        back = np.ceil(packets * t.log(0.03, 1))
        t.send(
            times[:2],
            host,
            t.wan(),
            0,
            packets,
            70,
            seconds,
            proto=ICMP,
            dst_packets=back,
            dst_bytes=70 * back,
        )
    elif t.chance(0.75):
        t.talk(times, host, t.wan(), 0, 56 * turns, 56 * turns, turns * t.log(0.002, 1), proto=ICMP, turns=turns)
    else:
        t.send(times, host, t.wan(), t.odd_port(), turns, t.log(40, 300), turns - 1, proto=t.pick([ICMP, UDP]))


def discovery(t: Traffic, host: np.ndarray) -> None:
    """DHCP, mDNS, SSDP and their kin, the unicast replies to them, and ICMP's notices."""
    for _ in range(t.whole(1, 4)):
        port, packets = t.pick([67, 137, 138, 1900, 5353, 5355, 3702, t.odd_port()]), int(t.log(1, 50))
        times = t.every(t.log(1, 900), t.pick([0.02, 1.0]), most=150)
        own = {"sport": port} if t.chance(0.5) else {}
        t.send(times, host, t.group(), port, packets, t.log(60, 500), (packets - 1) * t.log(0.01, 8), **own)
    askers = t.lan(t.whole(1, 6))
    if t.chance(0.5):
        times, packets = t.every(t.log(3, 300), 0.5, most=150), t.whole(1, 8)
        ports = t.rng.integers(32768, 65000, len(times)) if t.chance(0.7) else t.pick([137, 5353, 5351, 1900])
        own = {"sport": t.pick([1900, 5353, 3702])} if t.chance(0.6) else {}
        t.send(times, host, t.some(askers, len(times)), ports, packets, t.log(100, 450), t.log(0.001, 3), **own)
    if t.chance(0.4):  # A reply for each service that a device offers, each from a new port.
        rounds, each = t.every(t.log(30, 900), 0.5, most=12), t.whole(3, 24)
        times = np.concatenate([t.burst(start, each, t.log(1e-4, 0.1)) for start in rounds])
        ports = t.rng.integers(32768, 65000, len(rounds)).repeat(each)
        t.send(times, host, askers[0], ports, 1, t.vary(t.log(250, 600), 0.05, len(times)), 0)
    if t.chance(0.4):
        times, packets = t.burst(t.moment(), t.whole(5, 200), t.log(0.1, 100)), t.whole(1, 5)
        others = t.some(t.wan(t.whole(1, 100)) if t.chance(0.5) else askers, len(times))
        kind = t.pick([1, 135, 136] if t.v6 else [3, 11])
        t.send(times, host, others, 0, packets, t.log(56, 200), packets - 1, proto=ICMP, sport=kind)


def database(t: Traffic, host: np.ndarray) -> None:
    """An application that connects for each request, or a health check on a slow beat."""
    if t.chance(0.6):
        times, spread = t.burst(t.moment(), t.whole(100, 1200), t.log(0.1, 10)), t.log(0.3, 1.2)
    else:
        times, spread = t.every(t.log(5, 120), 0.01, most=300), 0
    sizes = (t.vary(t.log(low, high), spread, len(times)) for low, high in ((30, 4000), (50, 3e4), (0.002, 1)))
    t.talk(times, host, t.pick([t.lan, t.lan, t.wan])(), t.pick([3306, 5432, 6379]), *sizes, turns=t.whole(2, 12))


def serving(t: Traffic, host: np.ndarray) -> None:
    """A busy server, with many clients near or far."""
    port, proto = t.pick([(53, UDP), (53, UDP), (123, UDP), (80, TCP), (443, TCP), (1883, TCP), (t.odd_port(), TCP)])
    clients = t.pick([t.lan, t.wan])(int(t.log(8, 400)))
    times = t.burst(t.moment(), t.whole(200, 1500), t.log(0.01 if proto == UDP else 0.05, 5))
    count, spread = len(times), 0.3 if proto == UDP else 1.2
    usual = (45, 120, 0.002) if proto == UDP else (600, 6000, 0.5)
    t.talk(times, t.some(clients, count), host, port, *(t.vary(one, spread, count) for one in usual), proto=proto)


# For each kind of device, its habits and the chance that it has each.
_COMMON: dict[Habit, float] = {
    names: 0.85,
    time_pool: 0.55,
    discovery: 0.5,
    mishaps: 0.35,
    cloud_polling: 0.75,
    udp_check_ins: 0.1,
    telemetry: 0.08,
}
DEVICES: dict[str, dict[Habit, float]] = {
    "thing": _COMMON
    | {keep_alive: 0.6, outage: 0.2, dead_service: 0.15, pings: 0.2, people.downloads: 0.2, people.streaming: 0.2},
    "desktop": _COMMON
    | {
        people.browsing: 1,
        people.downloads: 0.7,
        keep_alive: 0.8,
        people.streaming: 0.4,
        people.administration: 0.5,
        people.peer_to_peer: 0.4,
    }
    | {
        people.latency_survey: 0.15,
        dead_service: 0.3,
        outage: 0.15,
        people.file_transfer: 0.2,
        people.mail_checks: 0.15,
    },
    "server": _COMMON
    | {serving: 0.6, local_polling: 0.7, people.administration: 0.6, resolver: 0.2, people.downloads: 0.5, pings: 0.3}
    | {people.file_transfer: 0.2, dead_service: 0.2, database: 0.2, forwarder: 0.1, people.orchestration: 0.15},
}
HABITS = [
    *dict.fromkeys(habit for habits in DEVICES.values() for habit in habits),
    people.peer_to_peer,
    people.peer_to_peer,
]


def live(t: Traffic, host: np.ndarray, device: str) -> None:
    for habit, share in DEVICES[device].items():
        for _ in range(t.whole(1, 3) if habit in (cloud_polling, keep_alive) else 1):
            if t.chance(share):
                habit(t, host)
