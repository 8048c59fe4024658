"""What the built-in model makes of made-up attacks and habits, and of the captures that it was trained on."""

import gzip
import json
import re

import jsonschema
import numpy as np
import pytest

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Severity
from tests.builders import (
    BOT,
    SCANNER,
    calling_home,
    flows,
    incidents,
    ordinary,
    pipeline,
    read,
    sweep,
    together,
    unanswered,
)

VICTIM = "192.168.1.5"
STRANGERS = [f"{11 + at % 90}.{at // 250}.{at % 250}.7" for at in range(20_000)]
PORTS = np.random.default_rng(0).permutation(np.arange(1, 10000))
LOGIN = {"dport": 22, "src_packets": 16, "dst_packets": 18, "src_bytes": 2300, "dst_bytes": 3400, "duration": 3}
SHORT_LOGIN = LOGIN | {"src_packets": 12, "dst_packets": 14, "src_bytes": 1600, "dst_bytes": 2700}
CURT = {"src_packets": 5, "dst_packets": 4, "src_bytes": 310, "dst_bytes": 220, "duration": 0.005}
QUERY = {"proto": 17, "src_packets": 1, "dst_packets": 1, "src_bytes": 72, "dst_bytes": 130, "duration": 0.03}
ATTACKS = {
    "sweep": (sweep(), "scan", SCANNER),
    "slow sweep": (sweep(count=60, gap=90), "scan", SCANNER),
    "sweep over IPv6": (sweep("fd00::66", prefix="2001:db8::"), "scan", "fd00::66"),
    "port scan": (unanswered(300, gap=0.01, src=SCANNER, dst=VICTIM, dport=PORTS[:300]), "scan", SCANNER),
    "flood": (unanswered(2000, gap=0.001, src=BOT, dport=80), "flood", BOT),
    "one huge flow": (
        unanswered(1, src=BOT, proto=17, dport=80, src_packets=2e6, src_bytes=1e9, duration=60),
        "flood",
        BOT,
    ),
    "guessing": (flows(100, gap=2, src=BOT, **LOGIN), "brute-force", BOT),
    "guessing once a minute": (flows(40, gap=60, src=BOT, **SHORT_LOGIN), "brute-force", BOT),
    "answered queries": (flows(20_000, gap=0.002, src=BOT, dport=53, **QUERY), "flood", BOT),
    "calling home": (calling_home(), "command-and-control", BOT),
    "calling home over IPv6": (
        calling_home("fd00::77", dst="2001:db8::9", src_bytes=240),
        "command-and-control",
        "fd00::77",
    ),
}
LIKE_HARMLESS_TRAFFIC = ("guessing once a minute", "calling home", "calling home over IPv6")
REASONS = {
    "sweep": r"120 hosts in 198.18.0.0/24 on TCP port 23 in 15 s, 100% unanswered",
    "slow sweep": r"at least 60 hosts in 198.18.0.0/24 on TCP port 23 in 88 min, 100% unanswered",
    "sweep over IPv6": r"120 hosts in 2001:db8::/64 on TCP port 23 ",
    "port scan": rf"300 ports on {VICTIM} in 3 s",
    "flood": r"2,000 flows to \S+ on TCP port 80 in 2 s",
    "one huge flow": r"at least 2,000,000 packets \(1,000.0 MB\) to \S+ on UDP port 80 in 60 s",
    "guessing": r"\d+ flows to \S+ on TCP port 22 .* 0% unanswered",
    "guessing once a minute": r"40 flows to \S+ on TCP port 22 in 39 min",
    "answered queries": r"20,000 flows to \S+ on UDP port 53 in 40 s, 0% unanswered",
    "calling home": r"\d+ flows to \S+ on TCP port 4444 .* evenly spaced",
    "calling home over IPv6": r"\d+ flows to 2001:db8::9 on TCP port 4444 ",
}


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_among_ordinary_traffic_is_one_incident_with_a_reason(name):
    traffic, class_name, offender = ATTACKS[name]
    (incident,) = incidents(together(traffic, ordinary()))
    severity = Severity.MEDIUM if name in LIKE_HARMLESS_TRAFFIC else Severity.HIGH
    assert (incident.class_name, incident.host, incident.severity) == (class_name, offender, severity)
    assert re.match(REASONS[name], incident.reason)


def test_ordinary_traffic_a_few_odd_flows_and_discovery_raise_nothing():
    chatter = unanswered(300, gap=2, dst="239.255.255.250", dport=1900, proto=17, src_bytes=350)
    assert incidents(together(ordinary(2000), calling_home(count=2), sweep(count=3), chatter)) == []


def test_a_guess_or_two_at_each_of_many_hosts_is_one_incident_with_no_one_target():
    traffic = flows(200, gap=1, src=BOT, dst=STRANGERS[:100] * 2, **SHORT_LOGIN)
    (incident,) = incidents(together(traffic, ordinary()))
    assert (incident.class_name, incident.host, incident.one_target) == ("brute-force", BOT, False)
    assert "hosts tried on TCP port 22" in incident.reason


def test_curt_refusals_from_a_broker_at_ten_a_second_are_guessing():
    (incident,) = incidents(together(flows(400, gap=0.1, src=BOT, dst=VICTIM, dport=1883, **CURT), ordinary()))
    assert (incident.class_name, incident.host) == ("brute-force", BOT)


@pytest.mark.parametrize(
    "habit",
    [
        flows(200, gap=25, dport=3478, **QUERY),
        flows(5000, gap=0.05, dst="192.168.1.1", dport=53, **QUERY),
        flows(300, gap=10, dst=VICTIM, dport=3306, **CURT),
        flows(400, gap=2, dst=VICTIM, dport=1883, **CURT),
        unanswered(300, gap=20, proto=17, dport=514, src_bytes=180),
    ],
    ids=["STUN", "an office's DNS", "a database's health check", "a sensor that reconnects", "syslog"],
)
def test_a_harmless_habit_on_a_beat_raises_nothing(habit):
    assert incidents(together(habit, ordinary())) == []


def test_a_spoofed_flood_is_about_its_victim():
    found = incidents(unanswered(20_000, gap=0.0005, src=STRANGERS, dst=VICTIM, dport=80))
    assert ("flood", VICTIM) in [(incident.class_name, incident.host) for incident in found]
    assert len(found) <= 2 and all(incident.about_victim for incident in found)


def test_a_horde_of_sources_that_each_come_back_is_still_one_victims_incident():
    found = incidents(unanswered(60_000, gap=0.001, src=STRANGERS[:2000] * 30, dport=np.resize(PORTS, 60_000)))
    assert [(incident.class_name, incident.about_victim) for incident in found] == [("flood", True)]


def test_alerts_on_its_own_training_captures_name_offenders_and_pass_suricatas_schema(data):
    schema = json.loads(gzip.decompress((data / "formats/suricata/eve-schema.json.gz").read_bytes()))
    validator = jsonschema.validators.validator_for(schema)(schema)
    for name, offender in {
        "iot23-34-1": "192.168.1.195",
        "iot23-8-1": "192.168.100.113",
        "nmap": "172.16.1.11",
        "njrat": "192.168.1.115",
    }.items():
        events = pipeline().process(read(next(data.glob(f"captures/attacks/{name}.*"))), "gw").events
        assert {event.incident.host for event in events} == {offender}
        for event in events:
            validator.validate(json.loads(eve.encode(event.to_alert(1))))


def test_its_own_benign_training_captures_raise_nothing(data):
    """This guards against a regression, and says nothing about networks that the model has not seen."""
    for path in data.glob("captures/benign/**/*.gz"):
        assert incidents(read(path)) == [], path.name
