from collections import defaultdict

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from edgeids_models.features import registry
from edgeids_models.features.clock import Clock
from edgeids_models.features.matrix import Features
from edgeids_models.features.windows import SPANS, Windows
from edgeids_streams.records.addresses import column
from edgeids_streams.records.flows import Flows
from tests.builders import START, flows, ordinary, sweep

steps = st.tuples(
    st.sampled_from([0, 0.5, 7, 45, 130, 2000, 9000, -200, -5000]), *[st.integers(1, 3)] * 3, st.booleans()
)


def traffic(rows):
    gaps, src, dst, port, answered = map(np.array, zip(*rows, strict=True))
    ends = {"src": [f"10.0.0.{one}" for one in src], "dst": [f"203.0.113.{one}" for one in dst]}
    made = flows(len(rows), dport=port, dst_packets=answered, **ends)
    made.start = START + gaps.cumsum()
    return made


def in_pieces(batch, step, bits=15):
    found = Windows(bits)
    return Features.join([found.update(batch[at : at + step])[0] for at in range(0, len(batch), step)])


@given(st.lists(steps, min_size=1, max_size=60))
def test_values_match_a_naive_reference(rows):
    features, now = Windows(20).update(traffic(rows))
    for at, (_, src, dst, port, _) in enumerate(rows):
        for span, length in SPANS.items():
            groups = defaultdict(list)
            for (_, *flow), when in zip(rows[: at + 1], now, strict=False):
                same = {"source": flow[0] == src, "target": flow[1] == dst}
                same |= {"pair": same["source"] and same["target"], "sweep": same["source"] and flow[2] == port}
                for key, holds in (same | {"service": same["pair"] and same["sweep"]}).items():
                    if holds and now[at] // length - when // length <= 1:
                        groups[key].append(flow)
            for key, seen in groups.items():
                sources, hosts, ports, answered = zip(*seen, strict=True)
                wanted = {"flows": len(seen), "failed": 1 - np.mean(answered), "hosts": len(set(hosts))}
                for name, value in (wanted | {"ports": len(set(ports)), "sources": len(set(sources))}).items():
                    if f"{key}_{name}_{span}" in registry.NAMES:
                        assert features[f"{key}_{name}_{span}"][at] == pytest.approx(value, abs=1e-6), (key, name, span)


@given(st.lists(steps, min_size=2, max_size=80), st.integers(1, 20), st.sampled_from([2, 15]))
def test_values_do_not_depend_on_batches_even_when_slots_collide(rows, step, bits):
    assume(step < len(rows))
    np.testing.assert_array_equal(
        in_pieces(traffic(rows), step, bits).values, in_pieces(traffic(rows), 999, bits).values
    )


def test_one_wild_time_moves_nothing():
    ends = START + np.arange(100.0)
    ends[[30, 60]] = 3.9e9, 0
    assert 90_000 < Clock().advance(ends)[-1] < 100_000


@pytest.mark.parametrize("step", [-1.6e9, 1e8, -7200])
def test_a_stepped_clock_neither_freezes_nor_blinds(step):
    features = in_pieces(Flows.join([ordinary(50), flows(600, start=START + step, src="10.9.9.9")]), 64)
    assert 60 <= features["service_flows_minute"][-1] <= 120


def test_gateways_never_merge_and_a_reassigned_address_starts_anew():
    found = Windows()
    found.update(sweep(), "one")
    assert found.update(sweep()[:1], "two")[0]["sweep_hosts_hour"] == 1
    assert found.update(sweep()[:1], "one")[0]["sweep_hosts_hour"] > 100
    found.forget("one", column(["192.168.1.66"]))
    assert found.update(sweep()[:1], "one")[0]["sweep_hosts_hour"] == 1


def test_history_is_neutral_for_a_new_device_and_then_tells_what_is_new():
    unusual = flows(start=START + 12000, dst="198.51.100.1", dport=25, src_bytes=2e6)
    features = in_pieces(Flows.join([flows(200, gap=60), unusual]), 50)
    history = features.rows(("new_peer", "new_port", "new_volume"))
    assert history[:, [5, -2, -1]].T.tolist() == [[0.5, 0.5, 0], [0, 0, 0], [1, 1, 10]]
