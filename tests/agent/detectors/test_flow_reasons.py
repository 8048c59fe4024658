"""A reason describes the whole incident. A stand-in scorer flags the flows."""

import re

import pytest

from tests.builders import SCANNER, START, LabelledPipeline, flows, labelled, sweep, together, unanswered

LOGIN = {"src": SCANNER, "dport": 22, "src_packets": 16, "dst_packets": 18, "src_bytes": 2300, "dst_bytes": 3400}


def only_incident(traffic, class_name, **settings):
    (incident,) = LabelledPipeline(**settings).incidents(labelled(traffic, class_name))
    return incident


def test_the_main_target_is_named_and_not_the_latest():
    many = flows(300, gap=0.1, dst="192.168.1.5", **LOGIN)
    few = flows(3, start=START + 31, dst="192.168.1.6", **LOGIN)
    incident = only_incident(together(many, few), "brute-force")
    assert (incident.flow.dst, incident.first_seen) == ("192.168.1.5", START)
    assert incident.reason.startswith("300 flows to 192.168.1.5 and at least 3 to 192.168.1.6 on TCP port 22 in 33 s")


def test_a_scan_of_a_busy_victim_gives_the_offenders_figures():
    others = unanswered(200, gap=2, src=[f"10.1.0.{number + 1}" for number in range(200)], dst="192.168.1.5")
    ports = unanswered(40, gap=10, src=SCANNER, dst="192.168.1.5", dport=range(1, 41))
    assert only_incident(together(others, ports), "scan").reason.startswith("40 ports on 192.168.1.5 in 6 min")


@pytest.mark.parametrize(
    ("count", "gap", "mark"), [(500, 0.1, ""), (200, 60, "at least "), (30_000, 0.01, ""), (2000, 10, "about ")]
)
def test_a_count_is_exact_or_marked(count, gap, mark):
    reason = only_incident(sweep(count=count, gap=gap), "scan").reason
    stated = int(re.match(rf"{mark}([\d,]+) hosts in 198.18.0.0/", reason)[1].replace(",", ""))
    low, high = {"": (1, 1), "at least ": (0.9, 1), "about ": (0.8, 1.2)}[mark]
    assert low * count <= stated <= high * count


def test_a_sweep_on_a_port_that_its_host_also_uses_is_not_said_to_have_one_target():
    browsing = flows(20, gap=60, src=SCANNER, dst=[f"203.0.113.{number + 1}" for number in range(20)])
    traffic = together(browsing, labelled(sweep(port=443, start=START + 1300), "scan"))
    reason = LabelledPipeline().process(traffic).events[0].incident.reason
    assert reason.startswith("at least 6 flows to some of the 26 hosts that it lately tried on TCP port 443, in 1 s")
