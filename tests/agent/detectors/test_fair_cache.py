from hypothesis import given
from hypothesis import strategies as st

from edgeids_agent.detectors.fair_cache import FairCache


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=300))
def test_it_stays_within_its_capacity_and_keeps_the_latest_entry(entries):
    cache = FairCache(20)
    for owner, key in entries:
        cache.add(owner, key, "value")
        assert cache.get(owner, key) == "value"
        assert len(cache) == len(list(cache)) <= 20


def test_a_flood_pushes_out_only_its_owners_least_recent_entries():
    cache = FairCache(100)
    for key in range(10):
        cache.add("quiet", key, "kept")
    cache.add("noisy", "in use", "kept")
    for key in range(10_000):
        cache.add("noisy", key, "flood")
        cache.get("noisy", "in use")
    assert [value for _, _, value in cache].count("kept") == 11


def test_a_flood_of_owners_does_not_push_out_those_who_keep_coming_back():
    cache = FairCache(100)
    cache.add("quiet", 0, "kept")
    for owner in range(10_000):
        cache.add(owner, 0, "flood")
        assert cache.get("quiet", 0) == "kept"
