import numpy as np

from edgeids_agent.detectors.interface import Arrived
from tests.builders import calling_home, ordinary, pipeline, sweep


def test_gateways_that_are_scored_together_get_what_each_would_alone():
    traffic = {"a": sweep(), "b": ordinary(120), "c": calling_home(count=120), "d": sweep(port=2323)}
    arrivals = [Arrived(flows[at : at + 7], name, "") for at in range(0, 120, 7) for name, flows in traffic.items()]
    joint, single = pipeline(), pipeline()
    opened = set()
    for arrived, together in joint.process_all(arrivals):
        alone = single.process(*arrived)
        np.testing.assert_array_equal(together.scored[0].features.values, alone.scored[0].features.values)
        np.testing.assert_array_equal(together.scored[0].verdicts.label, alone.scored[0].verdicts.label)
        assert [event.incident.id for event in together.events] == [event.incident.id for event in alone.events]
        opened |= {event.incident.gateway for event in together.events}
    assert opened == {"a", "c", "d"}
