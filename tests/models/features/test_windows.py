from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeids_models.features import registry
from edgeids_models.features.clock import Clock
from edgeids_models.features.matrix import Features
from edgeids_models.features.window_features import SPAN_SECONDS
from edgeids_models.features.windows import Arrival, Windows
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import Flows
from tests.builders import START, flows, ordinary, sweep, together, unanswered

steps = st.tuples(
    st.sampled_from([0, 0.5, 7, 45, 130, 2000, 9000, -200, -5000]), *[st.integers(1, 3)] * 3, st.booleans()
)
DEVICE_NUMBERS = 0x0A000000
SERVER_NUMBERS = 0x0B000000


def ipv4(numbers):
    return addresses.from_octets(np.asarray(numbers, ">u4").view(np.uint8).reshape(-1, 4))


def traffic(gaps, sources, targets, ports, answered):
    made = flows(len(gaps), dport=ports, dst_packets=answered)
    made.start = START + np.cumsum(gaps, dtype=float)
    made.src = ipv4(DEVICE_NUMBERS + np.asarray(sources))
    made.dst = ipv4(SERVER_NUMBERS + np.asarray(targets))
    return made


def in_pieces(batch, size, windows=None):
    windows = windows or Windows()
    pieces = [windows.update(batch[first : first + size]) for first in range(0, len(batch), size)]
    return Features.join([piece.features for piece in pieces]), Clock().advance(batch.end)


def naive_features(clock_ms, sources, targets, ports, answered):
    """Dictionaries that forget nothing, updated flow by flow."""
    columns = defaultdict(list)
    counts = Counter()
    others = defaultdict(set)
    for now, source, target, port, answer in zip(clock_ms.tolist(), sources, targets, ports, answered, strict=True):
        keys = {
            "service": ((source, target, port), "", None),
            "pair": ((source, target), "ports", port),
            "sweep": ((source, port), "hosts", target),
            "source": (source, "hosts", target),
            "target": (target, "sources", source),
        }
        for span, seconds in SPAN_SECONDS.items():
            period = now // 1000 // seconds
            for name, (key, noun, other) in keys.items():
                # A flow is in the window of its own period, and of the next.
                for window in ((name, key, span, period), (name, key, span, period + 1))[::-1]:
                    counts[window] += 1
                    counts[window, "failed"] += not answer
                    others[window].add(other)
                columns[f"{name}_flows_{span}"].append(counts[window])
                columns[f"{name}_failed_{span}"].append(counts[window, "failed"] / counts[window])
                columns[f"{name}_{noun}_{span}"].append(len(others[window]))
    return {name: np.array(column) for name, column in columns.items() if name in registry.NAMES}


@given(st.lists(steps, min_size=1, max_size=60), st.integers(1, 60))
def test_values_match_a_naive_reference(rows, size):
    gaps, *columns = zip(*rows, strict=True)
    features, clock_ms = in_pieces(traffic(gaps, *columns), size)
    for name, expected in naive_features(clock_ms, *columns).items():
        np.testing.assert_allclose(features[name], expected, atol=1e-6, err_msg=name)


def test_at_the_default_size_under_load_devices_are_exact_and_no_count_is_too_high():
    """Beside the devices, a scanner goes twice over 25,000 hosts, and a spoofed flood hits one more."""
    rng = np.random.default_rng(0)
    count = 100_000
    role = rng.choice(["device", "scanner", "spoofed"], count, p=[0.2, 0.5, 0.3])
    device = rng.integers(1, 2000, count)
    sources = np.select([role == "device", role == "scanner"], [device, 5000], 10_000 + np.arange(count))
    swept = 100_000 + (role == "scanner").cumsum() % 25_000
    targets = np.select([role == "device", role == "scanner"], [device // 4 + rng.integers(6, size=count), swept], 9000)
    columns = [sources, targets, np.where(role == "device", rng.integers(1, 4, count), 23), rng.random(count) < 0.5]
    windows = Windows()

    features, clock_ms = in_pieces(traffic(np.full(count, 0.03), *columns), 5000, windows)

    assert windows.evictions["live"] > 50_000
    assert windows.evictions["harmful"] == 0
    devices = role == "device"
    for name, expected in naive_features(clock_ms, *(column.tolist() for column in columns)).items():
        np.testing.assert_allclose(features[name][devices], expected[devices], atol=1e-6, err_msg=name)
        if "failed" not in name:
            assert (features[name] <= expected).all(), name
    assert features["sweep_hosts_hour"][role == "scanner"][5000:].min() >= 2048
    assert features["target_sources_hour"][role == "spoofed"][5000:].min() >= 2000


@given(st.lists(steps, min_size=2, max_size=80), st.integers(1, 20))
def test_values_do_not_depend_on_batches(rows, size):
    made = traffic(*zip(*rows, strict=True))
    np.testing.assert_array_equal(in_pieces(made, size)[0].values, in_pieces(made, len(made))[0].values)


def test_a_peer_that_was_evicted_does_not_come_back_as_new():
    habit = flows(30, gap=240, dst="198.51.100.7", dport=8000)
    browsing = sweep("192.168.1.10", count=5000, start=START + 7300, gap=0.1, port=8000)
    back = flows(start=START + 7900, dst="198.18.0.1", dport=8000)
    windows = Windows(bits=10)
    features, _ = in_pieces(together(habit, browsing, back), 100, windows)
    assert features["service_flows_hour"][-1] == 1, "it must have been evicted"
    assert features["new_peer"][-1] == pytest.approx(0.5, abs=0.01)


def test_many_gateways_in_one_batch_get_what_each_gets_alone():
    arrivals = [Arrival(sweep(), "north"), Arrival(ordinary(start=START - 9000), "south"), Arrival(sweep(), "north")]
    windows = Windows()
    singly = Features.join([windows.update(*arrival).features for arrival in arrivals])
    np.testing.assert_array_equal(Windows().update_many(arrivals).features.values, singly.values)


@pytest.mark.parametrize("step", [-1.6e9, 1e8, -7200])
def test_a_stepped_clock_neither_freezes_nor_blinds(step):
    features, _ = in_pieces(Flows.join([ordinary(50), flows(600, start=START + step, src="10.9.9.9")]), 64)
    assert 60 <= features["service_flows_minute"][-1] <= 120


def test_gateways_and_sources_never_merge_and_a_reassigned_address_starts_anew():
    windows = Windows()

    def hosts(*place):
        return windows.update(sweep()[:1], *place).features["sweep_hosts_hour"][0]

    windows.update(sweep(), "north")
    assert [hosts("south"), hosts("north", "second.log"), hosts("north")] == [1, 1, 120]
    windows.forget("north", addresses.column(["192.168.1.66"]))
    assert hosts("north") == 1


def test_restored_windows_go_on_as_if_they_had_not_stopped():
    made = together(sweep(), ordinary())
    before = Windows()
    before.forget("", addresses.column(["192.168.1.66"]))
    before.update(made[:100])
    after = Windows()
    after.restore(before.save(), before.clocks)
    np.testing.assert_array_equal(after.update(made[100:]).features.values, in_pieces(made, 999)[0].values[:, 100:])


def test_history_is_neutral_for_a_new_device_and_then_tells_what_is_new():
    unusual = flows(start=START + 12000, dst="198.51.100.1", dport=25, src_bytes=2e6)
    features, _ = in_pieces(Flows.join([flows(200, gap=60), unusual]), 50)
    history = features.rows(("new_peer", "new_port", "new_volume"))
    assert history[:, [5, -2, -1]].T.tolist() == [[0.5, 0.5, 0], [0, 0, 0], [1, 1, 10]]


def test_a_sweep_of_neighbours_is_told_from_one_at_random():
    scattered = unanswered(100, dst=[f"198.18.{block}.1" for block in range(100)])
    assert in_pieces(sweep(count=100), 30)[0]["sweep_same_block_hour"][-1] == pytest.approx(0.99)
    assert in_pieces(scattered, 30)[0]["sweep_same_block_hour"][-1] == 0
