"""A blocked host's ordinary traffic fails and is retried. A stand-in scorer flags those retries."""

import pytest

from tests.builders import SCANNER, START, LabelledPipeline, calling_home, flows, labelled, sweep, together

NEIGHBOUR = "192.168.1.30"
CLOUD = {"src": SCANNER, "dst": "203.0.113.9"}
HABITS = together(flows(5, dport=9100, **CLOUD), flows(5, src=NEIGHBOUR, dst=SCANNER, dport=554))
BLOCKED_FOR = labelled(sweep(count=400, start=START + 100), "scan")


def retries(**given):
    return labelled(calling_home(start=START + 200, **given), "command-and-control")


def classes(*parts):
    return sorted(incident.class_name for incident in LabelledPipeline().incidents(together(HABITS, *parts)))


@pytest.mark.parametrize(
    "traffic",
    [retries(port=9100, **CLOUD), retries(src=SCANNER, port=443), retries(src=NEIGHBOUR, dst=SCANNER, port=554)],
    ids=["its own service", "a fallback web server", "a neighbour's calls to it"],
)
def test_retries_open_nothing_after_an_incident_that_is_blocked(traffic):
    assert classes(traffic) == ["command-and-control"]
    assert classes(BLOCKED_FOR, traffic) == ["scan"]


def test_calls_to_a_server_that_never_answered_still_open_one():
    assert classes(BLOCKED_FOR, retries(src=SCANNER)) == ["command-and-control", "scan"]
