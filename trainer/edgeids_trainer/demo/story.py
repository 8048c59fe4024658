"""The demo's traffic: a small network, three attacks, and a harmless habit that looks like a fourth."""

import numpy as np

from edgeids_streams.records.addresses import column
from edgeids_streams.records.flows import UNLABELLED, Flows
from edgeids_trainer.datasets.simulator import people, services
from edgeids_trainer.datasets.simulator.traffic import Traffic

LAPTOP, METER, SCANNER, GUESSER, FLOODER, BOT = (f"192.168.7.{number}" for number in (10, 21, 33, 34, 35, 36))
ACT_SECONDS = 1200


def acts(now: float) -> tuple[Flows, Flows]:
    """Two stretches of traffic, of which the second ends `now`. Outside addresses are those kept for examples."""
    sim = Traffic(1, 2 * ACT_SECONDS, home=column([LAPTOP])[0])
    sim.splits_retries = False
    for host in (LAPTOP, METER, SCANNER, GUESSER, FLOODER, BOT):
        for habit in (services.dns_lookups, services.time_pool, services.discovery):
            habit(sim, column([host]))
    people.browsing(sim, column([LAPTOP]))
    sim.answered(sim.every(15, start=5), column([METER]), column(["198.51.100.40"]), 7070, 120, 60, 0.2)
    sim.failed(sim.burst(400, 212, 0.2), column([SCANNER]), sim.lan(212), 23, tries=1)
    sim.answered(sim.burst(700, 80, 1.5), column([GUESSER]), column(["192.168.7.1"]), 22, 1500, 2300, 2.5, turns=9)
    sim.failed(sim.burst(1150, 3000, 0.003), column([FLOODER]), column(["203.0.113.80"]), 80, tries=1)
    sim.failed(sim.every(8, 0.2, start=2 * ACT_SECONDS - 200), column([BOT]), column(["203.0.113.66"]), 4444, tries=3)

    flows = sim.flows()
    flows = flows[flows.end.argsort()]
    first, second = np.searchsorted(flows.end, [ACT_SECONDS, 2 * ACT_SECONDS])
    flows.start += now - 2 * ACT_SECONDS
    flows.label[:] = UNLABELLED
    return flows[:first], flows[first:second]
