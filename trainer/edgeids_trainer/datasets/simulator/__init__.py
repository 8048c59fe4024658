"""A seeded simulator of flow records: benign sites, and attacks laid over them or over real traffic."""

import numpy as np

from edgeids_streams.records.flows import Flows
from edgeids_trainer.datasets.simulator.devices import ATTACKS, HABITS, add_habits
from edgeids_trainer.datasets.simulator.history import add_history
from edgeids_trainer.datasets.simulator.traffic import Traffic
from edgeids_trainer.datasets.simulator.views import exported

OVERLAY_FLOWS = 2000
SINGLE_HABIT_HOSTS = 8
SINGLE_ATTACK_HOSTS = 4


def site(seed: int, number: int) -> Flows:
    """A few devices over minutes or hours, some of them hostile."""
    sim = Traffic([seed, number], 1)
    sim.span = sim.pick([sim.log_uniform(300, 3600), sim.log_uniform(3600, 30000)])
    hosts = sim.lan(SINGLE_HABIT_HOSTS + SINGLE_ATTACK_HOSTS + sim.integer(2, 4))
    # A host that does only one thing must not give itself away by that.
    habit_hosts, attack_hosts, devices = np.split(hosts, np.cumsum([SINGLE_HABIT_HOSTS, SINGLE_ATTACK_HOSTS]))
    for host in habit_hosts:
        sim.pick(HABITS)(sim, host)
    for host in attack_hosts:
        sim.pick(ATTACKS)(sim, host)
    for host in devices:
        behind_nat = sim.chance(0.1)
        for _ in range(4 if behind_nat else 1):
            add_habits(sim, host, sim.pick(["iot", "iot", "iot", "desktop", "desktop", "server"]))
        for _ in range(sim.pick([0, 0, 1, 1, 2])):
            sim.pick(ATTACKS)(sim, host)
    if sim.chance(0.4):
        add_history(sim)
    return exported(sim)


def overlay(real: Flows, seed: int, number: int) -> Flows:
    """Real traffic in which one of its own busy hosts also attacks."""
    rng = np.random.default_rng([seed, number])
    first = rng.integers(0, max(len(real) - OVERLAY_FLOWS, 1))
    real = real[first : first + OVERLAY_FLOWS]
    host = real.src[rng.integers(len(real))]
    begin = float(np.median(real.end[:5]))
    span = float(np.clip(np.median(real.end[-5:]) - begin, 300, 86400))
    sim = Traffic([seed, number, 1], span, home=host)
    for _ in range(sim.integer(1, 2)):
        sim.pick(ATTACKS)(sim, host)
    attacks = sim.flows()
    attacks.start += begin
    arrival = np.concatenate([np.maximum.accumulate(real.end), attacks.end])
    return Flows.join([real, attacks])[arrival.argsort(kind="stable")]
