"""Keys that share a table must not add up to an attack. The built-in model scores these."""

import numpy as np
import pytest

from edgeids_streams.records.flows import State
from tests.builders import START, LabelledPipeline, flows, incidents, labelled, together, unanswered

DEVICES = 200
LARGE_SITE = [f"10.0.{number // 250}.{number % 250 + 1}" for number in range(1000)]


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


@pytest.mark.parametrize(
    ("traffic", "is_flood"),
    [
        (flows(2000, gap=0.02, src=LARGE_SITE * 2), False),
        (unanswered(2000, gap=0.02, src=LARGE_SITE * 2), True),
        (flows(2000, gap=0.02, src=LARGE_SITE[:20] * 100), True),
        (flows(1000, gap=0.02, src=[f"1{host}" for host in LARGE_SITE], dst="10.9.0.1"), True),
    ],
    ids=["devices that share a server", "forged local sources", "local bots", "outsiders"],
)
def test_a_popular_server_is_not_flooded_even_if_the_model_flags_its_flows(traffic, is_flood):
    found = LabelledPipeline().incidents(labelled(traffic, "flood"))
    assert any(incident.about_victim for incident in found) == is_flood
