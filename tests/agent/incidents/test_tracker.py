"""From flagged flows to incidents. A stand-in scorer flags them, so retraining cannot change these results."""

import numpy as np
import pytest

from edgeids_agent.detectors.flow_kinds import SCAN
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import State
from tests.builders import BOT, SCANNER, START, LabelledPipeline, flows, labelled, sweep, together, unanswered

VICTIM = "192.168.1.5"
OUTSIDER = "198.51.100.9"
PORTS = np.random.default_rng(0).permutation(np.arange(1, 10000))
LOGIN = {"dport": 22, "src_packets": 16, "dst_packets": 18, "src_bytes": 2300, "dst_bytes": 3400, "duration": 3}
HOUR_MS = 3_600_000


def scan(*arguments, **options):
    return labelled(sweep(*arguments, **options), "scan")


def guessing(**options):
    return labelled(flows(100, gap=2, **LOGIN | options), "brute-force")


def test_an_incident_opens_at_the_flow_that_completes_its_evidence():
    assert LabelledPipeline().incidents(scan(count=SCAN.flows_needed - 1)) == []
    (incident,) = LabelledPipeline().incidents(scan(count=SCAN.flows_needed))
    assert (incident.class_name, incident.host, incident.flows) == ("scan", SCANNER, SCAN.flows_needed)


def test_an_unsure_model_needs_more_flows_and_lowers_the_severity():
    assert LabelledPipeline(score=0.8).incidents(scan(count=8)) == []
    (incident,) = LabelledPipeline(score=0.8).incidents(scan(count=200))
    assert incident.severity > Severity.HIGH


def test_background_probing_is_one_low_summary_for_its_victim():
    strangers = [f"11.0.{index // 250}.{index % 250}" for index in range(300)]
    probes = unanswered(900, gap=20, src=strangers * 3, dst=VICTIM, dport=PORTS[:900])
    (incident,) = LabelledPipeline().incidents(labelled(probes, "scan"))
    assert (incident.host, incident.about_victim, incident.severity) == (VICTIM, True, Severity.LOW)


@pytest.mark.parametrize(
    ("traffic", "severity"),
    [
        (guessing(src=OUTSIDER, dst=VICTIM), Severity.MEDIUM),
        (guessing(src=OUTSIDER, dst="203.0.113.1"), Severity.HIGH),
        (labelled(unanswered(2000, gap=0.001, src=OUTSIDER, dst=VICTIM, dport=80), "flood"), Severity.HIGH),
    ],
    ids=["inbound", "neither end is local", "inbound flood"],
)
def test_direction_lowers_severity_only_when_it_is_known_and_never_for_a_flood(traffic, severity):
    assert [incident.severity for incident in LabelledPipeline().incidents(traffic)] == [severity]


def test_an_incident_is_updated_at_a_bounded_rate_and_closes_with_no_further_record():
    site = LabelledPipeline()
    traffic = scan(count=3000, gap=0.5)
    events = []
    for start in range(0, len(traffic), 20):
        events += site.process(traffic[start : start + 20]).events + site.pipeline.tick()
    events += site.tracker.tick(lambda gateway: site.pipeline.main.clock_ms(gateway) + HOUR_MS)
    assert [event.state for event in events] == ["open", *["update"] * 4, "closed"]
    assert [event.incident.revision for event in events] == [1, 2, 3, 4, 5, 6]
    assert len({event.incident.id for event in events}) == 1
    assert events[-1].incident.flows == 3000


def test_an_attack_that_comes_back_is_a_new_incident():
    assert len(LabelledPipeline().incidents(together(scan(), scan(start=START + 20_000)))) == 2


@pytest.mark.parametrize(
    ("traffic", "one_target", "one_port", "handshake"),
    [
        (scan(), False, True, False),
        (labelled(unanswered(300, gap=0.01, src=BOT, dst=VICTIM, dport=PORTS[:300]), "scan"), True, False, False),
        (guessing(state=State.CLOSED), True, True, True),
    ],
    ids=["sweep", "port scan", "guessing"],
)
def test_the_first_alert_says_how_narrow_the_incident_is(traffic, one_target, one_port, handshake):
    alert = LabelledPipeline().process(traffic).events[0].to_alert(model_version=1)
    assert (alert.one_target, alert.one_port, alert.handshake) == (one_target, one_port, handshake)


def test_a_rise_in_severity_is_sent_at_once_and_in_the_opening_alert_if_that_is_unsent():
    flood = labelled(unanswered(2000, gap=0.001, dport=80), "flood")
    site = LabelledPipeline()
    opened, *_ = site.process(flood[:50]).events
    *_, updated = site.process(flood[50:]).events
    assert (opened.state, updated.state) == ("open", "update")
    assert opened.incident.severity > updated.incident.severity == Severity.HIGH

    (at_once,) = LabelledPipeline().process(flood).events
    assert (at_once.incident.last_seen, at_once.incident.severity) == (opened.incident.last_seen, Severity.HIGH)
