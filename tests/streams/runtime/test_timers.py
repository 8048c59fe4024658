"""The run loop's rests."""

import pytest

from edgeids_streams.runtime.timers import LONGEST_REST, Pace


@pytest.mark.parametrize("overhead", [0.002, 0.02])
def test_a_trickle_gets_a_rest_as_long_as_a_turn_and_one_slow_turn_hardly_adds_to_it(overhead):
    pace = Pace()
    rests = [pace.rest(5, overhead, 2 * overhead * turn) for turn in range(50)]
    assert rests[-1] == overhead
    assert pace.rest(5, 10 * overhead, 100 * overhead) < 1.3 * overhead


def test_large_batches_get_no_rest_and_a_torrent_of_messages_the_longest():
    pace = Pace()
    assert pace.rest(2, 0, 1.0) == 0
    assert pace.rest(400, 0.005, 1.01) == LONGEST_REST
