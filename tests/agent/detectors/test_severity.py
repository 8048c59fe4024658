"""Severity follows the evidence. The model here is a stand-in that is sure of whatever class it is told."""

import numpy as np
import pytest

from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import ICMP, UDP
from tests.builders import START, LabelledPipeline, calling_home, labelled, meter, sweep, together, unanswered
from tests.everyday import HABITS, SERVER, datagrams, exchanges, internet, lan, refusals

HIGH, MEDIUM, LOW = Severity.HIGH, Severity.MEDIUM, Severity.LOW
C2 = "command-and-control"


def worst(traffic, class_name, **settings):
    incidents = LabelledPipeline(**settings).incidents(labelled(together(traffic), class_name))
    return min(incident.severity for incident in incidents)


def logins(count, gap, **given):
    return exchanges(count, gap, 22, (16, 18), (2300, 3400), 3, **given)


def pings(count, size):
    return exchanges(count, 0.01, 0, (1, 1), (size, size), 0.002, dst=lan(count), proto=ICMP, sport=8)


def crowd(count, sport):
    return datagrams(count, 0.01, 50000, 400, src=internet(count), sport=sport)


@pytest.mark.parametrize(
    ("class_name", "traffic", "severity"),
    [
        ("scan", sweep(count=10), HIGH),
        ("scan", sweep(count=10, port=22, prefix="192.168."), MEDIUM),
        ("scan", sweep(count=100, port=22, prefix="192.168."), HIGH),
        ("scan", sweep(count=12, port=502, prefix="192.168."), LOW),
        ("scan", sweep(count=250, port=502, prefix="192.168."), MEDIUM),
        ("scan", unanswered(30, gap=0.1, dst=internet(30), dport=8080), LOW),
        ("scan", unanswered(300, gap=0.1, dst=internet(300), dport=8080), HIGH),
        ("scan", pings(40, size=60), LOW),
        ("scan", pings(40, size=28), MEDIUM),
        ("scan", refusals(12, 0.1, np.arange(1, 13)), MEDIUM),
        ("scan", refusals(12, 0.1, np.arange(8000, 8012), dst=SERVER), LOW),
        ("scan", refusals(30, 0.1, np.arange(1, 31)), HIGH),
        ("flood", refusals(100, 0.001, 80), LOW),
        ("flood", refusals(2000, 0.001, 80), MEDIUM),
        ("flood", refusals(6000, 0.001, 80), HIGH),
        ("flood", unanswered(100, gap=0.001, dport=80), MEDIUM),
        ("flood", unanswered(1500, gap=0.001, dport=80), HIGH),
        ("flood", unanswered(1, proto=UDP, dport=80, src_packets=2e6, src_bytes=1e9, duration=60), HIGH),
        ("flood", crowd(100, sport=40000), LOW),
        ("flood", crowd(100, sport=53), MEDIUM),
        ("flood", crowd(700, sport=53), HIGH),
        ("brute-force", logins(30, 60), MEDIUM),
        ("brute-force", logins(30, 1), HIGH),
        ("brute-force", logins(30, 1, src=SERVER), MEDIUM),
        (C2, calling_home(count=500), MEDIUM),
        (C2, calling_home(port=443), LOW),
    ],
)
def test_severity_rises_with_the_evidence(class_name, traffic, severity):
    assert worst(traffic, class_name) == severity


def test_an_unsure_model_is_one_step_milder():
    assert worst(sweep(count=200), "scan", score=0.85) == MEDIUM
    assert worst(calling_home(count=200), C2, score=0.85) == LOW
    assert worst(calling_home(count=200, port=443), C2, score=0.85) == LOW


@pytest.mark.parametrize(
    ("habit", "mistaken_for"),
    [
        ("pings to 60 devices", "scan"),
        ("a traceroute", "scan"),
        ("ten sensors that are off", "scan"),
        ("a resolver with no uplink", "scan"),
        ("time servers behind a firewall", "scan"),
        ("update peers", "scan"),
        ("a mesh VPN's paths", "scan"),
        ("NAT traversal", "scan"),
        ("answers to a broadcast", "scan"),
        ("sampled browsing", "scan"),
        ("sampled browsing", "flood"),
        ("a broker that refuses, with no pause", "flood"),
        ("twelve plugs and a dead broker", "flood"),
        ("a blocked name", "flood"),
        ("metrics over UDP", "flood"),
        ("a UDP speed test", "flood"),
        ("peers of a program that has ended", "flood"),
        ("an SSH port check", "brute-force"),
        ("shares that reconnect", "brute-force"),
        ("Modbus, a connection for each read", "brute-force"),
        ("a cloud outage", C2),
        ("a camera that refuses", C2),
    ],
)
def test_a_mistake_of_the_model_does_not_block_a_harmless_device(habit, mistaken_for):
    incidents = LabelledPipeline().incidents(labelled(together(HABITS[habit]), mistaken_for))
    assert HIGH not in [incident.severity for incident in incidents]


@pytest.mark.parametrize(("hours", "severity"), [(2, MEDIUM), (30, LOW)])
def test_a_service_that_the_device_has_used_for_a_day_is_its_habit(hours, severity):
    pipeline = LabelledPipeline()
    pipeline.process(meter(count=1, start=START - hours * 3600))
    assert [incident.severity for incident in pipeline.incidents(labelled(meter(), C2))] == [severity]
