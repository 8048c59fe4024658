"""The built-in models, with every detector on, stay quiet on harmless habits."""

from dataclasses import replace

import numpy as np
import pytest

from edgeids_streams.protocol.alert import Severity
from tests.builders import BOT, START, calling_home, flows, incidents, pipeline, read, together, unanswered
from tests.everyday import HABITS, internet

HOUR = 3600
MAX_MEDIUM_HABITS = 3


def worst(found):
    return min((incident.severity for incident in found), default=Severity.LOW)


def after_a_day_of(traffic):
    """The incidents that are open or opened while the traffic goes on, after it has come back for over a day."""
    period = max(np.ptp(traffic.start) + 60, 4 * HOUR)
    repeats = [replace(traffic, start=traffic.start + shift) for shift in np.arange(0, 26 * HOUR + period, period)]
    running = pipeline()
    for earlier in repeats[:-1]:
        running.process(earlier)
        running.tick()
    return [event.incident for event in running.process(repeats[-1]).events + running.finish()]


def test_no_habit_is_high_and_few_are_medium():
    severities = {name: worst(incidents(together(traffic))) for name, traffic in HABITS.items()}
    serious = {name: severity for name, severity in severities.items() if severity != Severity.LOW}
    assert Severity.HIGH not in serious.values() and len(serious) <= MAX_MEDIUM_HABITS, serious


def test_habits_from_public_bug_reports_raise_nothing_above_low(data):
    paths = sorted((data.parent / "cases/everyday").glob("*.gz"))
    if not paths:
        pytest.skip("there is no cases/everyday beside the public data")
    for path in paths:
        traffic = together(read(path))
        assert worst(incidents(traffic)) == Severity.LOW, path.name
        assert worst(after_a_day_of(traffic)) == Severity.LOW, path.name


def test_retries_are_an_outage_at_a_habit_and_a_bot_at_a_stranger():
    def flagged_share(server):
        running = pipeline()
        running.process(flows(72, gap=HOUR, start=START - 72 * HOUR, src=BOT, dst="203.0.113.66", dport=4444))
        return (running.process(calling_home(count=60, dst=server)).scored[0].verdicts.label > 0).mean()

    assert flagged_share("203.0.113.66") == 0
    assert flagged_share("198.51.100.66") > 0.8


@pytest.mark.parametrize(
    ("class_name", "attack"),
    [
        ("scan", unanswered(600, gap=0.05, src=BOT, dst=internet(600), dport=80)),
        ("flood", unanswered(3000, gap=0.002, src=BOT, dport=80)),
    ],
)
def test_a_habit_on_the_same_port_excuses_no_scan_or_flood(class_name, attack):
    history = flows(72, gap=HOUR, start=START - 72 * HOUR, src=BOT, dst=internet(72), dport=80)
    found = incidents(together(history, attack))
    assert (class_name, Severity.HIGH) in [(incident.class_name, incident.severity) for incident in found]
