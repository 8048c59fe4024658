import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeids_streams.records.number_set import NumberSet

EVERY_PORT = np.arange(1 << 16, dtype=np.uint16)


@given(st.lists(st.integers(0, 65535), min_size=1))
def test_it_holds_its_numbers_and_no_others(numbers):
    assert np.flatnonzero(NumberSet(numbers).holds(EVERY_PORT)).tolist() == sorted(set(numbers))
