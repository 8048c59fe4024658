"""A seeded simulator of flow records: benign sites, and attacks laid over them or over real traffic."""

import numpy as np

from edgeids_streams.records.flows import Flows
from edgeids_trainer.datasets.simulator import attacks, benign
from edgeids_trainer.datasets.simulator.traffic import Traffic
from edgeids_trainer.datasets.simulator.views import exported


def site(seed: int, number: int) -> Flows:
    """A few devices over minutes or hours, some of them hostile."""
    t = Traffic([seed, number], 1)
    t.span = t.pick([t.log(300, 3600), t.log(3600, 30000)])
    for host in t.lan(t.whole(2, 5)):
        # One address may stand for several devices, behind NAT.
        for _ in range(t.pick([1] * 9 + [4])):
            benign.live(t, host, t.pick(["thing", "thing", "thing", "desktop", "desktop", "server"]))
        for _ in range(t.pick([0, 0, 1, 1, 2])):
            t.pick(attacks.EPISODES)(t, host)
    t.pick(attacks.EPISODES)(t, t.lan()[0])  # A host that does nothing else must not give itself away by that.
    for host in t.lan(4):
        t.pick(benign.HABITS)(t, host)
    return exported(t)


def overlay(real: Flows, seed: int, number: int) -> Flows:
    """Real traffic in which one of its own busy hosts also attacks."""
    rng = np.random.default_rng([seed, number])
    first = rng.integers(0, max(len(real) - 2000, 1))
    real = real[first : first + 2000]
    host, begin = real.src[rng.integers(len(real))], float(np.median(real.end[:5]))
    t = Traffic([seed, number, 1], float(np.clip(np.median(real.end[-5:]) - begin, 300, 86400)), home=host)
    for _ in range(t.whole(1, 2)):
        t.pick(attacks.EPISODES)(t, host)
    made = Flows.join([*t.parts, Flows.empty()])
    made.start += begin
    arrival = np.concatenate([np.maximum.accumulate(real.end), made.end])
    return Flows.join([real, made])[arrival.argsort(kind="stable")]
