import pytest

from edgeids_agent.telemetry.clock_offset import ClockOffset

NOW = 1_700_000_000


def offset_after(seconds, record_time, is_live=False):
    clock = ClockOffset(is_live)
    for second in range(seconds):
        clock.observe(record_time(second), NOW + second)
    return clock.seconds


@pytest.mark.parametrize("behind", [3600, -900])
def test_a_wrong_clock_is_known_at_once_from_a_socket_and_within_a_minute_from_a_log(behind):
    def record_time(second):
        return NOW + second - behind

    assert offset_after(1, record_time, is_live=True) == behind
    assert offset_after(10, record_time) == 0
    assert offset_after(60, record_time) == behind


@pytest.mark.parametrize("speed", [0, 3, 500])
def test_old_records_that_do_not_keep_pace_with_our_clock_are_a_backlog(speed):
    assert offset_after(120, lambda second: NOW - 86_400 + speed * second) == 0


def test_an_exporters_usual_delay_and_a_few_wild_records_are_no_offset():
    assert offset_after(300, lambda second: 0 if second % 20 == 0 else NOW + second - 60, is_live=True) == 0


def test_a_clock_that_is_put_right_loses_its_offset():
    assert offset_after(200, lambda second: NOW + second - (3600 if second < 100 else 0)) == 0
