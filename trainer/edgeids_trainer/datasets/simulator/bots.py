"""Simulated command and control.

On web ports, a bot's calls are the same flows as a cloud client's, so they are left to the beacon model and the
device's profile.
"""

import numpy as np

from edgeids_streams.records.flows import FLOW_CLASSES, TCP, UDP
from edgeids_trainer.datasets.simulator import ports
from edgeids_trainer.datasets.simulator.traffic import Traffic

COMMAND_AND_CONTROL = FLOW_CLASSES.index("command-and-control")


def _server_port(sim: Traffic) -> int:
    return ports.TELNET if sim.chance(0.05) else sim.odd_port()


def calling_home(sim: Traffic, host: np.ndarray, label: int = COMMAND_AND_CONTROL) -> None:
    """A bot that keeps trying a server that is gone, or that answers and hangs up. A worm makes many such bots."""
    start = sim.moment()
    tries = sim.integer(0, 7)
    answered_share = sim.pick([0, 0, 0, 0.1, 0.3, 0.6])
    bots = [host] if sim.chance(0.88) else [host, *sim.lan(sim.integer(3, 30))]
    for server in sim.wan(sim.pick([1, 1, 1, 2, 4]) if len(bots) == 1 else 1):
        port = _server_port(sim)
        jitter = sim.pick([0.005, 0.1, 0.4, 0.9])
        gap = sim.log_uniform(2, 900)
        limit = int(sim.log_uniform(10, 500 if len(bots) == 1 else 60))
        for bot in bots:
            times = sim.every(gap, jitter, start, limit)
            up = sim.mask(len(times), answered_share)
            sim.failed(times[~up], bot, server, port, tries, label=label, ambiguous=0)
            sizes = sim.sizes(int(up.sum()), 0.1, (4, 300), (1, 500), (0.1, 20))
            sim.answered(times[up], bot, server, port, *sizes, turns=sim.integer(1, 4), label=label)


def beacon(sim: Traffic, host: np.ndarray, label: int = COMMAND_AND_CONTROL) -> None:
    """Small answered check-ins, with jitter."""
    port = _server_port(sim)
    jitter = sim.pick([0.005, 0.1, 0.3, 0.6])
    times = sim.every(sim.log_uniform(1, 360), jitter, sim.moment(), int(sim.log_uniform(20, 500)))
    sizes = sim.sizes(len(times), sim.pick([0, 0.03, 0.2]), (4, 1500), (2, 2000), (0.03, 10))
    sim.answered(times, host, sim.wan(), port, *sizes, proto=TCP, turns=sim.integer(1, 5), label=label, ambiguous=4)


def dns_tunnel(sim: Traffic, host: np.ndarray) -> None:
    """Commands and data carried in long DNS names."""
    times = sim.every(sim.log_uniform(0.05, 5), sim.pick([0.02, 0.3]), sim.moment(), sim.integer(100, 900))
    sizes = sim.sizes(len(times), sim.pick([0.01, 0.1]), (110, 260), (130, 400), (0.005, 0.3))
    sim.answered(times, host, sim.lan_or_wan(), ports.DNS, *sizes, proto=UDP, label=COMMAND_AND_CONTROL, ambiguous=30)


def dropper(sim: Traffic, host: np.ndarray) -> None:
    """A script fetches a bot for each processor in turn: small files of nearly one size, from one server."""
    server = sim.wan()
    port = sim.pick([ports.HTTP, ports.HTTP, ports.HTTP, sim.odd_port()])
    times = sim.burst(sim.moment(0.5), sim.integer(6, 20), sim.log_uniform(0.5, 30))
    file_bytes = sim.vary(sim.log_uniform(2.5e4, 2e5), 0.13, len(times))
    seconds = sim.vary(sim.log_uniform(0.2, 4), 0.3, len(times))
    sim.answered(times, host, server, port, sim.log_uniform(70, 200), file_bytes, seconds, label=COMMAND_AND_CONTROL)
    if sim.chance(0.7):  # Such servers are often overloaded.
        retries = times[sim.mask(len(times), 0.5)] + 1
        sim.failed(retries, host, server, port, sim.integer(2, 6), label=COMMAND_AND_CONTROL, ambiguous=1)
