from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeids_streams.readers import sorter
from edgeids_streams.readers.sorter import Sorter
from edgeids_streams.runtime.errors import UserError

VALUES_A_TIME = 4


class Numbers:
    """A row is a number, and several numbers share one time."""

    def __init__(self):
        self.largest_pool = 0

    def times(self, rows):
        self.largest_pool = max(self.largest_pool, len(rows))
        return (rows // VALUES_A_TIME).astype(float)

    def tie_keys(self, rows):
        return (rows,)

    def encode(self, rows):
        return rows.tobytes()

    def decode(self, blocks):
        return np.frombuffer(b"".join(blocks), np.int64)


def sort(files, codec=None, piece=7):
    made = Sorter(codec or Numbers())
    for number, rows in enumerate(files):
        for first in range(0, len(rows), piece):
            made.add(np.array(rows[first : first + piece], np.int64), number)
    return [row for rows in made.sorted() for row in rows.tolist()]


@given(st.lists(st.lists(st.integers(0, 60), max_size=80), max_size=4))
def test_it_gives_the_union_of_the_files_in_order(files):
    union = Counter()
    for rows in files:
        union |= Counter(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorter, "BLOCK_ROWS", 3)
        patch.setattr(sorter, "MIN_RUN_ROWS", 10)
        patch.setattr(sorter, "MIN_MERGED_ROWS", 5)
        assert sort(files) == sorted(union.elements())


def test_at_the_default_sizes_shuffled_rows_are_never_all_in_memory():
    codec = Numbers()
    assert sort([np.random.default_rng(0).permutation(1_000_000)], codec, piece=5000) == list(range(1_000_000))
    assert codec.largest_pool < 80_000


def test_rows_in_order_with_a_stale_one_now_and_then_take_little_memory_however_many_they_are():
    codec = Numbers()
    rows = np.arange(4_000_000)
    rows[::10_000] = 0
    assert sort([rows], codec, piece=4096) == sorted(rows.tolist())
    assert codec.largest_pool <= sorter.MIN_RUN_ROWS


def test_rows_that_all_have_one_time_are_never_all_in_memory():
    codec = Numbers()
    assert len(sort([np.zeros(1_500_000)], codec, piece=5000)) == 1_500_000
    assert codec.largest_pool < 3 * sorter.MAX_TIED_ROWS


def test_a_temporary_folder_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(UserError, match=r"missing.*TMPDIR"):
        sort([np.arange(500_000)], piece=5000)
