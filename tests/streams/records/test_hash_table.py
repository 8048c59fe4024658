from collections import defaultdict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeids_streams.records.hash_table import BatchUpdate, HashTable, mix, stable_order
from edgeids_streams.records.key_index import MISSING, KeyIndex


def hashed(numbers):
    return mix(np.uint64(1), np.asarray(numbers, np.uint64))


def visit(table, numbers):
    update = BatchUpdate(table, hashed(numbers))
    return update.unsort(update.fresh)


def test_the_hash_is_the_one_that_stored_keys_were_made_with():
    assert mix(np.uint64(1), np.array([2], np.uint64)).tolist() == [11743184359930348175]


def test_a_full_index_finds_each_key_and_no_other():
    keys = hashed(np.arange(200_000))
    index = KeyIndex(keys[:50_000], capacity=131_072)
    index.add(keys[50_000:131_072])
    found = index.find(keys)
    np.testing.assert_array_equal(found[:131_072], np.arange(131_072))
    assert (found[131_072:] == MISSING).all()


@given(st.lists(st.sampled_from([0, 1, 2, 3, 2**40, 2**63, 2**64 - 1]), max_size=40), st.sampled_from([1, 300]))
def test_the_order_is_stable_even_for_keys_that_differ_only_in_their_last_bits(keys, repeats):
    keys = np.array(keys * repeats, np.uint64)
    np.testing.assert_array_equal(stable_order(keys), keys.argsort(kind="stable"))


@given(st.lists(st.integers(0, 255), min_size=1), st.sampled_from([np.uint8, np.int32, np.int64]))
def test_small_numbers_of_any_type_are_ordered_too(numbers, dtype):
    numbers = np.array(numbers * 300, dtype)
    np.testing.assert_array_equal(stable_order(numbers), numbers.argsort(kind="stable"))


def test_a_key_that_takes_a_dropped_keys_row_starts_from_zero():
    table = HashTable(10)
    BatchUpdate(table, hashed(range(200))).store("value", np.ones(200, np.uint8))
    table.keep(np.arange(50), 256)
    update = BatchUpdate(table, hashed(range(1000, 1100)))
    assert update.fresh.all() and not update.previous("value", np.ones(100, np.uint8)).any()


@given(st.lists(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 255), st.booleans()), min_size=1), max_size=5))
def test_each_operation_gives_what_a_visit_row_by_row_gives(batches):
    table = HashTable(4)
    states = defaultdict(lambda: {"fresh": True, "previous": 0, "held": 0, "peak": 0, "total": 0})
    for batch in batches:
        numbers, values, marks = map(np.array, zip(*batch, strict=True))
        update = BatchUpdate(table, hashed(numbers))
        values = update.sort(values)
        marks = update.sort(marks)
        found = {
            "fresh": update.fresh,
            "previous": update.previous("previous", values),
            "held": update.held("held", values, marks),
            "peak": update.peak("peak", values.astype(np.uint8)),
            "total": update.totals("total", values[None], marks)[0],
        }
        for row, (number, value, marked) in enumerate(batch):
            state = states[number]
            state["held"] = value if marked else state["held"]
            state["peak"] = max(state["peak"], value)
            state["total"] = value if marked else state["total"] + value
            assert {name: update.unsort(column)[row] for name, column in found.items()} == state
            state.update(fresh=False, previous=value)


def test_an_empty_batch_changes_nothing():
    assert len(visit(HashTable(4), [])) == 0


def test_a_full_table_keeps_its_size_and_the_keys_that_came_again():
    table = HashTable(8)
    visit(table, range(100))
    visit(table, range(100))
    for first in range(1000, 9000, 100):
        visit(table, range(first, first + 100))
        assert len(table) < 512 + 100
    assert not visit(table, range(100)).any()
    assert visit(table, range(1000, 1100)).all()


def test_a_restored_table_goes_on_and_grows():
    table = HashTable(12)
    visit(table, range(300))
    restored = HashTable(12)
    restored.restore(table.save())
    assert visit(restored, range(900)).tolist() == [False] * 300 + [True] * 600
