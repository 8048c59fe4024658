"""Keys that share a table must not add up to an attack. The built-in model scores these."""

import numpy as np
import pytest

from edgeids_streams.records.flows import State
from tests.builders import START, flows, incidents, together, unanswered

DEVICES = 200


@pytest.mark.parametrize("seed", range(3))
def test_devices_that_each_retry_a_few_servers_are_no_scan(seed):
    rng = np.random.default_rng(seed)
    parts = []
    for number in range(DEVICES):
        device = {"src": f"10.0.0.{number + 1}", "start": START + rng.uniform(0, 60)}
        parts.append(unanswered(40, gap=30, dst=f"10.0.1.{rng.integers(1, 250)}", dport=9100, **device))
        for port in rng.choice([443, 8883, 1883, 554], 2, replace=False):
            server = f"203.0.{rng.integers(250)}.{rng.integers(1, 250)}"
            parts.append(flows(20, gap=60, dst=server, dport=port, state=State.CLOSED, **device))
    assert "scan" not in {incident.class_name for incident in incidents(together(*parts), detectors=())}
