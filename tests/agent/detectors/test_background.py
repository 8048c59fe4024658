"""What comes from the Internet all day is summed up. A stand-in scorer flags the flows."""

import pytest

from edgeids_agent.detectors.background import MAX_NAMED_GUESSERS
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import State
from tests.builders import START, LabelledPipeline, flows, labelled, together

SERVER = "198.51.100.9"
LOGIN = {"dport": 22, "src_packets": 16, "dst_packets": 18, "src_bytes": 2300, "dst_bytes": 3400}


def guesser(src, start, count=20, gap=60, dst=SERVER):
    return labelled(flows(count, gap, START + start, src=src, dst=dst, **LOGIN), "brute-force")


CROWD = together(*(guesser(f"{11 + number}.1.1.1", 200 * number) for number in range(50)))


@pytest.mark.parametrize("local", [[SERVER], []], ids=["stated", "worked out"])
def test_a_crowd_of_guessers_is_a_few_named_ones_and_one_low_summary(local):
    incidents = LabelledPipeline(local=local).incidents(CROWD)
    (summary,) = (incident for incident in incidents if incident.about_victim)
    assert len(incidents) == MAX_NAMED_GUESSERS + 1
    assert (summary.host, summary.class_name, summary.severity) == (SERVER, "brute-force", Severity.LOW)
    assert "from at least 42 sources to TCP port 22" in summary.reason
    assert Severity.HIGH not in [incident.severity for incident in incidents]


@pytest.mark.parametrize(
    ("traffic", "offender"),
    [
        (guesser("99.1.1.1", 8000, count=300, gap=0.5), "99.1.1.1"),
        (guesser("10.0.0.7", 8000), "10.0.0.7"),
        (guesser("99.1.1.1", 8000, dst="10.0.0.8"), "99.1.1.1"),
        (guesser("99.1.1.1", 50_000), "99.1.1.1"),
    ],
    ids=["fast", "from inside", "at another host", "when the crowd has gone"],
)
def test_the_crowd_does_not_hide_a_guesser_that_stands_out(traffic, offender):
    incidents = LabelledPipeline(local=[SERVER, "10.0.0.0/8"]).incidents(together(CROWD, traffic))
    assert offender in [incident.host for incident in incidents]


def test_an_outsider_that_knocks_on_one_port_is_probing():
    refused = {"state": State.REFUSED, "src_packets": 1, "dst_packets": 1, "src_bytes": 60, "dst_bytes": 40}
    knocks = labelled(flows(200, gap=0.05, src="99.1.1.1", dst=SERVER, dport=3306, **refused), "scan")
    (incident,) = LabelledPipeline(local=[SERVER]).incidents(knocks)
    assert (incident.host, incident.severity) == (SERVER, Severity.LOW)
