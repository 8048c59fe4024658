"""The demo's traffic: a small network, three attacks, and a harmless habit that looks like a fourth."""

import numpy as np

from edgeids_streams.records.addresses import column
from edgeids_streams.records.flows import UNLABELLED, Flows
from edgeids_trainer.datasets.simulator import benign, people
from edgeids_trainer.datasets.simulator.traffic import Traffic

LAPTOP, METER, SCANNER, GUESSER, FLOODER, BOT = (f"192.168.7.{number}" for number in (10, 21, 33, 34, 35, 36))
ACT_SECONDS = 1200


def acts(now: float) -> tuple[Flows, Flows]:
    """Two stretches of traffic, of which the second ends `now`. Outside addresses are those kept for examples."""
    t = Traffic(1, 2 * ACT_SECONDS, home=column([LAPTOP])[0])
    t.splits_retries = False
    for host in (LAPTOP, METER, SCANNER, GUESSER, FLOODER, BOT):
        for habit in (
            benign.names,
            benign.time_pool,
            benign.discovery,
            *[people.browsing] * (host == LAPTOP),
        ):
            habit(t, column([host]))
    t.talk(t.every(15, start=5), column([METER]), column(["198.51.100.40"]), 7070, 120, 60, 0.2)
    t.fail(t.burst(400, 212, 0.2), column([SCANNER]), t.lan(212), 23, tries=1)
    t.talk(t.burst(700, 80, 1.5), column([GUESSER]), column(["192.168.7.1"]), 22, 1500, 2300, 2.5, turns=9)
    t.fail(t.burst(1150, 3000, 0.003), column([FLOODER]), column(["203.0.113.80"]), 80, tries=1)
    t.fail(t.every(8, 0.2, start=2 * ACT_SECONDS - 200), column([BOT]), column(["203.0.113.66"]), 4444, tries=3)

    flows = Flows.join(t.parts)
    flows = flows[flows.end.argsort()]
    first, second = np.searchsorted(flows.end, [ACT_SECONDS, 2 * ACT_SECONDS])
    flows.start += now - 2 * ACT_SECONDS
    flows.label[:] = UNLABELLED
    return flows[:first], flows[first:second]
