from collections import defaultdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeids_agent.detectors import beacon_history
from edgeids_agent.detectors.beacon_history import Conversations
from edgeids_models.features.beacons import CHECKPOINTS, WINDOW
from tests.agent.detectors.quiet_traffic import pieces
from tests.builders import START, flows


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([7, 40, 1500]))
def test_each_checkpoint_has_its_conversations_latest_connections_wherever_batches_are_cut(seed, size):
    ports = np.random.default_rng(seed).choice([443, 443, 443, 8443, 4444], 1000)
    batch = flows(len(ports), dport=ports)
    earlier = defaultdict(list)
    expected = []
    for port, start in zip(ports.tolist(), batch.start.tolist(), strict=True):
        starts = earlier[port]
        starts.append(start)
        if len(starts) in CHECKPOINTS or len(starts) % CHECKPOINTS[-1] == 0:
            expected.append((len(starts), starts[-WINDOW:]))

    table = Conversations()
    found = []
    for piece in pieces(batch, size):
        due, _ = table.add(piece, "")
        windows = [starts[~np.isnan(starts)].tolist() for starts in due.latest.start]
        found += zip(due.connections.tolist(), windows, strict=True)
    assert found == expected


def test_a_held_connection_is_due_each_time_that_it_has_lasted_four_times_as_long():
    durations = np.array([20, 59, 60, 200, 1000, 2000])
    due, _ = Conversations().add(flows(len(durations), gap=0, dport=4444, duration=durations, continued=1), "")
    assert due.is_held.all()
    assert due.latest.duration[:, -1].tolist() == [20, 60, 1000]


def test_a_services_clients_are_counted_among_all_the_hosts_of_its_own_gateway():
    table = Conversations()
    _, last = table.add(flows(3, src=["10.0.0.1", "10.0.0.2", "10.0.0.3"]), "office")
    table.add(flows(200, src=[f"10.0.1.{host}" for host in range(200)], dport=8883), "office")
    table.add(flows(2, src=["10.0.0.1", "10.0.0.4"]), "depot")
    assert table.clients_of(last.conversation).tolist() == [3, 3, 3]


def test_a_client_that_fills_the_table_loses_only_its_own_oldest_conversations(monkeypatch):
    monkeypatch.setattr(beacon_history, "MAX_CONVERSATIONS", 100)
    table = Conversations()
    table.add(flows(10, src="10.0.0.1", dport=np.arange(10)), "")
    table.add(flows(500, start=START + 10, src="10.0.0.2", dport=np.arange(500)), "")
    for key in table.keys.tolist():
        table.remember_name(key, "example.com")
    table.trim()
    assert sorted(table["first_start"] - START) == [*range(10), *range(430, 510)]
    assert set(table.names) == set(table.keys.tolist())

    table.forget("", "10.0.0.1")
    assert sorted(table["first_start"] - START) == list(range(430, 510))
