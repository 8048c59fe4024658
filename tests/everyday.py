"""Harmless habits that intrusion detectors are known to mistake for attacks. All of it is made up.

They share no code with the simulator that the built-in model learns from.
"""

import numpy as np

from edgeids_streams.records.flows import ICMP, UDP, State
from tests.builders import START, flows, together, unanswered

HOST = "192.168.1.30"
NEIGHBOUR = "192.168.1.40"
SERVER = "203.0.113.40"
_rng = np.random.default_rng(7)


def lan(count):
    return [f"192.168.1.{number + 50}" for number in range(count)]


def internet(count):
    return [".".join(map(str, (_rng.integers(11, 100), *_rng.integers(1, 255, 3)))) for _ in range(count)]


def random_times(count, gap):
    return START + _rng.exponential(gap, count).cumsum()


def exchanges(count, gap, dport, packets, size, duration, **given):
    """Answered connections. `packets` and `size` are each a pair: what is sent, and what comes back."""
    shape = {"src_packets": packets[0], "dst_packets": packets[1], "src_bytes": size[0], "dst_bytes": size[1]}
    return flows(count, gap, **{"src": HOST, "dst": NEIGHBOUR, "dport": dport, "duration": duration} | shape | given)


def timeouts(count, gap, dport, **given):
    shape = {"src": HOST, "dst": NEIGHBOUR, "src_packets": 3, "src_bytes": 180, "duration": 3}
    return unanswered(count, gap=gap, dport=dport, **shape | given)


def refusals(count, gap, dport, **given):
    return exchanges(count, gap, dport, (1, 1), (60, 40), 0.001, state=State.REFUSED, **given)


def datagrams(count, gap, dport, size, packets=1, **given):
    shape = {"src": HOST, "dst": NEIGHBOUR, "proto": UDP, "src_packets": packets, "src_bytes": packets * size}
    return unanswered(count, gap=gap, dport=dport, **shape | given)


def partly_lost(batch, share):
    """Takes the answers from that share of the destinations."""
    _, destination = np.unique(batch.dst, axis=0, return_inverse=True)
    lost = (_rng.random(destination.max() + 1) < share)[destination.ravel()]
    for column in (batch.dst_packets, batch.dst_bytes, batch.state):
        column[lost] = 0
    batch.src_bytes[lost] = np.where(batch.proto[lost] == UDP, batch.src_bytes[lost] // batch.src_packets[lost], 60)
    batch.src_packets[lost] = 1
    return batch


def rounds(hosts, count, gap):
    """Columns for so many quick rounds over the hosts."""
    start = START + (np.arange(count)[:, None] * gap + np.arange(len(hosts)) * 0.02).ravel()
    return {"count": len(start), "gap": 0, "start": start, "dst": hosts * count}


def _high_ports(count):
    return _rng.integers(32768, 61000, count)


_PING = {"proto": ICMP, "sport": 8, "dport": 0, "packets": (1, 1), "size": (84, 84), "duration": 0.002}
_DNS = {"proto": UDP, "dport": 53, "packets": (1, 1), "size": (72, 110), "duration": 0.004}

MONITORING = {
    "an SSH port check": exchanges(120, 30, 22, (4, 3), (216, 205), 0.01, state=State.RESET),
    "a load balancer's checks": exchanges(900, 2, 8080, (2, 1), (112, 60), 0.001, state=State.RESET),
    "an outside uptime service": exchanges(60, 60, 22, (5, 4), (270, 260), 0.2, src=SERVER, dst=HOST),
    "metrics from 40 machines": partly_lost(
        exchanges(**rounds(lan(40), 30, 15), dport=9100, packets=(9, 12), size=(700, 14000), duration=0.05), 0.1
    ),
    "pings to 60 devices": partly_lost(exchanges(**rounds(lan(60), 20, 60), **_PING), 0.25),
    "SNMP to 80 switches": partly_lost(
        exchanges(**rounds(lan(80), 10, 300), dport=161, proto=UDP, packets=(9, 9), size=(800, 2500), duration=0.3),
        0.05,
    ),
    "an agent asked for each item": exchanges(1500, 0.4, 10050, (5, 5), (300, 290), 0.003),
    "Modbus, a connection for each read": exchanges(2000, 0.25, 502, (5, 4), (280, 240), 0.01),
    "a speaker's status": exchanges(
        **rounds(lan(5), 60, 10), dport=1400, packets=(5, 4), size=(530, 430), duration=0.01
    ),
    "a camera's snapshots": exchanges(900, 1, 80, (30, 60), (1900, 85000), 0.1),
    "a router read over Telnet": exchanges(120, 30, 23, (22, 20), (1300, 3500), 0.4),
    "a command over SSH each minute": exchanges(60, 60, 22, (22, 20), (4300, 4500), 0.35),
    "a playbook's tasks": exchanges(150, 1, 22, (24, 22), (_rng.integers(5000, 9000, 150), 5200), 0.6),
    "a database with no pool": exchanges(2000, 0.1, 3306, (9, 8), (900, _rng.integers(800, 9000, 2000)), 0.01),
    "a traceroute": datagrams(90, 0.05, 33434 + np.arange(90), 60, dst=SERVER),
    "reverse look-ups of a subnet": exchanges(1020, 0.005, **_DNS),
}
RETRIES = {
    "a camera that refuses": refusals(400, 2, 554),
    "a broker that refuses, with no pause": refusals(1200, 0.1, 1883),
    "a dead printer": timeouts(300, 5, 9100),
    "twelve plugs and a dead broker": together(*(timeouts(60, 5, 1883, src=host) for host in lan(12))),
    "ten sensors that are off": timeouts(**rounds(lan(10), 30, 60), dport=6053),
    "a share that is off": timeouts(200, 8, 445),
    "a cloud outage": timeouts(240, 10, 443, dst=internet(3) * 80),
    "a cloud broker's outage": timeouts(300, 4, 8883, dst=SERVER),
    "a broker's old password": exchanges(600, 1, 1883, (6, 4), (400, 220), 0.02),
    "an expired certificate": exchanges(400, 3, 8883, (8, 7), (850, 4400), 0.3, dst=SERVER),
    "a blocked name": exchanges(5000, 0.05, **_DNS),
    "a resolver that is gone": datagrams(3000, 0.1, 53, 70, dst=SERVER),
    "a resolver with no uplink": datagrams(800, 0.3, 53, 72, dst=internet(80) * 10),
    "time servers behind a firewall": datagrams(400, 2, 123, 76, dst=internet(40) * 10),
    "a tunnel's peer that is off": datagrams(100, 65, 51820, 176, 12, dst=SERVER, sport=51820, duration=58),
}
PEERS = {
    "update peers": partly_lost(exchanges(200, 15, 7680, (9, 8), (700, 900), 2, dst=internet(200)), 0.75),
    "a blockchain node": partly_lost(exchanges(600, 1, 8333, (40, 50), (4000, 40000), 30, dst=internet(600)), 0.7),
    "a distributed hash table": partly_lost(
        exchanges(1500, 0.1, _rng.integers(1025, 65000, 1500), (1, 1), (130, 330), 0.2, dst=internet(1500), proto=UDP),
        0.6,
    ),
    "relays' latency": partly_lost(exchanges(300, 0.2, 22067, (4, 2), (216, 112), 0.1, dst=internet(300)), 0.1),
    "a game's server list": partly_lost(
        exchanges(1500, 0.01, 27015, (1, 1), (53, 160), 0.08, dst=internet(1500), proto=UDP, sport=50000), 0.3
    ),
    "a mesh VPN's paths": datagrams(
        **rounds([f"10.{number}.3.9" for number in range(40)], 6, 90), dport=9993, size=160, packets=3, sport=9993
    ),
    "NAT traversal": datagrams(256, 0.01, _rng.integers(1024, 65000, 256), 124, dst=SERVER, sport=41000),
    "a mail server's queue": partly_lost(exchanges(200, 2, 25, (25, 20), (22000, 5000), 1.5, dst=internet(200)), 0.15),
    "a public time server": exchanges(5000, 0.01, 123, (1, 1), (76, 76), 0, src=internet(5000), dst=HOST, proto=UDP),
    "peers of a program that has ended": datagrams(600, 0.5, 51413, 130, src=internet(600), dst=HOST),
}
TRANSFERS = {
    "DHCP after a power cut": datagrams(120, 0.3, 68, 328, 2, dst=lan(120), sport=67),
    "answers to a broadcast": datagrams(300, 3, _high_ports(300), 620, 2, sport=9999),
    "a camera's FTP uploads": together(
        exchanges(100, 5, 21, (15, 13), (900, 1100), 0.5),
        exchanges(100, 5, _high_ports(100), (90, 40), (120000, 2100), 0.2),
    ),
    "shares that reconnect": exchanges(80, 0, 445, (12, 10), (2900, 1700), 10, start=random_times(80, 40)),
    "a UDP speed test": together(
        exchanges(1, 0, 5201, (14, 13), (1100, 900), 0.1), datagrams(1, 0, 5201, 1476, 800_000, duration=10)
    ),
    "a camera's one-way stream": datagrams(4, 600, 50004, 1400, 450_000, duration=600),
    "a busy tunnel": exchanges(3, 600, 51820, (4e6, 1e6), (5.6e9, 1.2e8), 500, dst=SERVER, proto=UDP),
    "a backup in pieces": exchanges(900, 0.5, 443, (3700, 1500), (5.4e6, 85000), 0.45, dst=SERVER),
    "metrics over UDP": datagrams(3000, 0.2, 8125, 110),
    "a weather station": exchanges(900, 2.5, 80, (5, 4), (720, 420), 0.3, dst=SERVER),
    "sampled browsing": unanswered(120, gap=15, src=HOST, dst=internet(120), src_packets=1000, src_bytes=600_000),
}
HABITS = MONITORING | RETRIES | PEERS | TRANSFERS
