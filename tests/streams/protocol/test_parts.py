import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeids_streams.protocol import parts


@given(st.binary(min_size=1, max_size=3000), st.integers(40, 500), st.randoms())
def test_parts_join_in_any_order_and_with_repeats(message, limit, rng):
    *others, last = rng.sample(pieces := parts.split(message, limit), len(pieces))
    joiner = parts.Joiner()
    assert max(map(len, pieces)) <= limit
    assert [joiner.add("a", parts.parse(piece)) for piece in others * 2] == [None] * 2 * len(others)
    assert joiner.add("a", parts.parse(last)) == message


def test_one_sender_cannot_complete_or_spoil_the_message_of_another():
    first, second = map(parts.parse, parts.split(b"x" * 100, 90))
    joiner = parts.Joiner()
    assert joiner.add("a", first) is None
    assert joiner.add("b", second._replace(data=b"forged")) is None
    assert joiner.add("a", second) == b"x" * 100
    with pytest.raises(ValueError, match="digest"):
        joiner.add("b", first)


def test_messages_that_never_complete_are_forgotten_oldest_first():
    first, second = map(parts.parse, parts.split(bytes(2 << 20), 3 << 19))
    joiner = parts.Joiner()
    for sender in range(20):
        joiner.add(sender, first)
    assert joiner.add(19, second) == bytes(2 << 20)
    assert joiner.add(0, second) is None


@pytest.mark.parametrize("payload", [parts.MAGIC, parts.MAGIC + bytes(16) + b"\0\2\0\2x", parts.MAGIC + b"\xff" * 30])
def test_a_malformed_part_is_refused(payload):
    with pytest.raises(ValueError, match="part"):
        parts.parse(payload)
