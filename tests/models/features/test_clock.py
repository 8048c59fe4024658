import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeids_models.features.clock import Clock, GatewayClock
from tests.builders import START

STEADY = START + np.arange(3600.0)


def with_late_records(lateness):
    """A record a second, and the late ones at each full minute. Also which records are the punctual ones."""
    minutes = [np.append(minute, minute[-1] - np.asarray(lateness)) for minute in STEADY.reshape(60, 60)]
    return np.concatenate(minutes), np.tile(np.arange(60 + len(lateness)) < 60, 60)


@given(
    st.lists(st.sampled_from([0, 1, 20, 20, 20, 70, 4000, -200, -4000]), min_size=1, max_size=200), st.integers(2, 50)
)
def test_times_never_fall_and_do_not_depend_on_batches(gaps, size):
    ends = START + np.cumsum(gaps, dtype=float)
    singly = Clock(latest=int(ends[0] * 1000))
    expected = [singly._take(int(end * 1000)) for end in ends]
    clock = Clock()
    times = np.concatenate([clock.advance(ends[first : first + size]) for first in range(0, len(ends), size)])
    assert times.tolist() == expected
    assert (np.diff(times) >= 0).all()


def test_a_wild_time_moves_nothing():
    ends = STEADY[:100].copy()
    ends[[30, 60]] = 3.9e9, 0
    assert Clock().advance(ends)[-1] == 99_000


@pytest.mark.parametrize(
    "lateness",
    [[3600] * 4, [1200] * 200, np.random.default_rng(0).uniform(301, 3600, 300), np.linspace(3660, 3600, 100)],
    ids=["a few", "many", "scattered", "in order"],
)
def test_late_records_never_move_the_clock(lateness):
    ends, punctual = with_late_records(lateness)
    np.testing.assert_array_equal(Clock().advance(ends)[punctual], 1000 * np.arange(3600))


@pytest.mark.parametrize("step", [-600, -7200, -1.6e9])
def test_a_clock_that_was_set_back_is_followed_within_minutes(step):
    clock = Clock()
    times = clock.advance(np.append(STEADY[:1800], STEADY[1800:] + step))
    assert 3400_000 < times[-1] < 3600_000
    assert clock.steps == 1


def test_a_backlog_that_looks_like_a_set_back_adds_no_time_when_it_ends():
    backlog = STEADY[:300] - 3600
    assert Clock().advance(np.concatenate([STEADY[:1800], backlog, STEADY[1800:]]))[-1] == 3599_000


@pytest.mark.parametrize("offset", [0, 600, 3600, -7200])
def test_each_source_keeps_its_own_time(offset):
    clock = GatewayClock()
    for minute in STEADY.reshape(60, 60):
        own, _ = clock.advance(minute)
        clock.advance(minute + offset, "second")
        np.testing.assert_array_equal(own, 1000 * (minute - START))
    assert 3599_000 <= clock.now < 3660_000


@pytest.mark.parametrize("seed", range(20))
def test_long_batches_with_a_few_jumps_give_the_times_and_leads_of_single_records(seed):
    rng = np.random.default_rng(seed)
    gaps = rng.choice([0, 1, 70, 4000, -200, -4000], 2000, p=[0.3, 0.685, 0.005, 0.005, 0.003, 0.002])
    wild = 5000 * (rng.random(2000) < 0.003)
    ends = START + np.cumsum(gaps, dtype=float) + wild
    singly = Clock()
    expected = np.hstack([singly.advance_with_leads(ends[row : row + 1]) for row in range(len(ends))])
    clock = Clock()
    assert np.array_equal(clock.advance_with_leads(ends), expected)
    assert clock == singly
