"""Simulated password guessing."""

import numpy as np

from edgeids_streams.records.flows import FLOW_CLASSES
from edgeids_trainer.datasets.simulator import ports
from edgeids_trainer.datasets.simulator.traffic import Traffic

BRUTE_FORCE = FLOW_CLASSES.index("brute-force")
Ranges = tuple[tuple[float, float], tuple[float, float]]


def _login_bytes(port: int) -> Ranges:
    """The ranges of what a failed login sends and receives. An encrypted one exchanges keys first."""
    encrypted = port in (ports.SSH, ports.HTTPS, ports.RDP)
    return ((600, 3500), (1200, 5000)) if encrypted else ((20, 900), (50, 1500))


def _guesser_and_victim(sim: Traffic, host: np.ndarray, inbound: float) -> tuple[np.ndarray, np.ndarray]:
    return (sim.wan(), host) if sim.chance(inbound) else (host, sim.lan_or_wan())


def login_guessing(sim: Traffic, host: np.ndarray) -> None:
    """Short logins of one size, one after another or side by side."""
    port = sim.pick([*ports.LOGIN, ports.FTP, ports.FTP])
    gap = sim.log_uniform(*sim.pick([(0.03, 1), (0.5, 6), (0.5, 6 if port == ports.SMB else 30)]))
    times = sim.episode(int(sim.log_uniform(12, 600)), gap)
    ranges = _login_bytes(port)
    turns = sim.integer(3, 18)
    if port == ports.FTP and sim.chance(0.7):  # One name and one password for each connection.
        ranges = (20, 80), (70, 300)
        turns = sim.integer(2, 7)
    up, down = sim.sizes(len(times), sim.pick([0.005, 0.02, 0.06, 0.15]), *ranges)
    # Most servers pause before they refuse a password. Without that, a slow guesser looks like a script.
    seconds = sim.vary(sim.log_uniform(0.01 if gap < 0.8 else 0.3 if gap < 4 else 1.5, 25), 0.3, len(times))
    ends = _guesser_and_victim(sim, host, 0.3)
    sim.answered(times, *ends, port, up, down, seconds, turns=turns, label=BRUTE_FORCE, ambiguous=2)


def service_guessing(sim: Traffic, host: np.ndarray) -> None:
    """Logins to a web page, a broker, a camera or a database, faster than anything polls."""
    port = sim.pick([*ports.WEB, ports.MQTT, ports.MQTT, ports.RTSP, *ports.DATABASE[:3], 110, sim.odd_port()])
    gap = sim.log_uniform(0.02, 1.5 if port in (*ports.DATABASE, 110) else 0.22)
    times = sim.episode(int(sim.log_uniform(100, 1500)), gap)
    ranges = _login_bytes(port) if sim.chance(0.5) else ((20, 400), (4, 600))
    sizes = sim.sizes(len(times), 0.02, *ranges, (0.002, 3))
    ends = _guesser_and_victim(sim, host, 0.3)
    sim.answered(times, *ends, port, *sizes, turns=sim.pick([1, 1, 2, 4, 8]), label=BRUTE_FORCE, ambiguous=50)


def slow_ssh_guessing(sim: Traffic, host: np.ndarray, inbound_from: float | None = None) -> None:
    """One login every few minutes, to stay under a ban. It sends less than any that succeeds."""
    start = sim.moment() if inbound_from is None else inbound_from
    times = sim.every(sim.log_uniform(20, 360), sim.pick([0.005, 0.03, 0.2]), start, sim.integer(15, 100))
    sizes = sim.sizes(len(times), 0.03, (500, 1800), (1200, 3500), (0.5, 8))
    ends = _guesser_and_victim(sim, host, 0.5 if inbound_from is None else 1)
    sim.answered(times, *ends, ports.SSH, *sizes, turns=sim.integer(4, 9), label=BRUTE_FORCE, ambiguous=2)


def telnet_guessing(sim: Traffic, host: np.ndarray) -> None:
    """Bots on the Internet each try a handful of factory passwords, at any pace."""
    for _ in range(sim.pick([1, 1, 3, 12])):
        times = sim.episode(int(sim.log_uniform(3, 60)), sim.log_uniform(0.5, 300))
        sizes = sim.sizes(len(times), sim.pick([0.02, 0.3]), (15, 500), (40, 1500), (0.5, 40))
        port = sim.pick([ports.TELNET, ports.TELNET, 2323])
        sim.answered(times, sim.wan(), host, port, *sizes, turns=sim.integer(2, 20), label=BRUTE_FORCE, ambiguous=0)


def spraying(sim: Traffic, host: np.ndarray) -> None:
    """A few guesses at each of many hosts that are known to listen."""
    port = sim.pick(ports.LOGIN)
    inside = sim.chance(0.25)
    victim_count = int(sim.log_uniform(15, 200))
    count = min(victim_count * sim.integer(5 if inside else 1, 12), 900)
    times = sim.episode(count, sim.log_uniform(0.05, 2 if inside else 15))
    sizes = sim.sizes(len(times), 0.05, *_login_bytes(port), (0.3, 15))
    victims = sim.sample(sim.lan(victim_count) if inside else sim.wan(victim_count), len(times))
    ambiguous = 60 if inside else 15
    sim.answered(times, host, victims, port, *sizes, turns=sim.integer(3, 14), label=BRUTE_FORCE, ambiguous=ambiguous)
