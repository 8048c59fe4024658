from hypothesis import given
from hypothesis import strategies as st

from edgeids_agent.responders.lock_rules import masked_ports

ports = st.integers(0, 65535)


@given(ports, ports, ports)
def test_masks_match_exactly_the_ports_of_their_range(one_end, other_end, port):
    first, last = sorted((one_end, other_end))
    for tried in {port, first, last, max(first - 1, 0), min(last + 1, 65535)}:
        assert any(tried & mask == value for value, mask in masked_ports((first, last))) == (first <= tried <= last)
