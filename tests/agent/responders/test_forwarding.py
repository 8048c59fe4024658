import pytest

from edgeids_agent.responders.forwarding import Bridge, reason_to_leave_alone

DEFAULT = Bridge(controllers=1, is_secure=False)


@pytest.mark.parametrize(
    ("bridge", "other_rules", "has_table_miss", "reason"),
    [
        (DEFAULT, 0, False, None),
        (DEFAULT, 3, False, None),
        (DEFAULT, 1, True, "it has a default rule of its own"),
        (None, 0, False, None),
        (None, 3, False, "it has rules of its own"),
    ],
)
def test_a_remote_switch_is_known_by_its_rules_alone(bridge, other_rules, has_table_miss, reason):
    assert reason_to_leave_alone(bridge, other_rules, has_table_miss) == reason
