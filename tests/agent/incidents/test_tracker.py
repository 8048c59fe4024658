"""From flows to incidents and alerts, with the built-in model."""

import gzip
import json

import communityid
import jsonschema
import msgspec
import numpy as np
import pytest

from edgeids_agent.devices.leases import Lease, parse
from edgeids_agent.incidents import eve
from edgeids_agent.incidents.deltas import Example
from edgeids_streams.records.flows import State
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from tests.builders import (
    BOT,
    SCANNER,
    START,
    calling_home,
    detector,
    flows,
    incidents,
    ordinary,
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


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_among_ordinary_traffic_is_one_incident_with_a_reason(name):
    traffic, label, offender = ATTACKS[name]
    (incident,) = incidents(together(traffic, ordinary()))
    assert (incident.label, incident.host, incident.severity) == (label, offender, 1)
    assert incident.reason[0].isdigit()


def test_ordinary_traffic_a_few_odd_flows_and_discovery_raise_nothing():
    chatter = unanswered(300, gap=2, dst="239.255.255.250", dport=1900, proto=17, src_bytes=350)
    assert incidents(together(ordinary(2000), calling_home(count=2), sweep(count=3), chatter)) == []


def test_a_guess_or_two_at_each_of_many_hosts_is_one_incident_with_no_one_target():
    traffic = flows(200, gap=1, src=BOT, dst=STRANGERS[:100] * 2, **SHORT_LOGIN)
    (incident,) = incidents(together(traffic, ordinary()))
    assert (incident.label, incident.host, incident.one_target) == ("brute-force", BOT, False)
    assert "hosts tried on TCP port 22" in incident.reason


def test_curt_refusals_from_a_broker_at_ten_a_second_are_guessing():
    (incident,) = incidents(together(flows(400, gap=0.1, src=BOT, dst=VICTIM, dport=1883, **CURT), ordinary()))
    assert (incident.label, incident.host) == ("brute-force", BOT)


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


def test_background_probing_is_one_low_summary_for_its_victim():
    (incident,) = incidents(unanswered(900, gap=20, src=STRANGERS[:300] * 3, dst=VICTIM, dport=PORTS[:900]))
    assert (incident.host, incident.about_victim, incident.severity) == (VICTIM, True, 3)


def test_direction_lowers_severity_only_when_it_is_known_and_never_for_a_flood():
    def severity(traffic):
        return [one.severity for one in incidents(traffic)]

    assert severity(flows(100, gap=2, src="198.51.100.9", dst=VICTIM, **LOGIN)) == [2]
    assert severity(flows(100, gap=2, src="198.51.100.9", dst="203.0.113.1", **LOGIN)) == [1]
    assert severity(unanswered(2000, gap=0.001, src="198.51.100.9", dst=VICTIM, dport=80)) == [1]


def test_a_spoofed_flood_is_about_its_victim():
    found = incidents(unanswered(20_000, gap=0.0005, src=STRANGERS, dst=VICTIM, dport=80))
    assert ("flood", VICTIM) in [(one.label, one.host) for one in found]
    assert len(found) <= 2 and all(one.about_victim for one in found)


def test_a_horde_of_sources_that_each_come_back_is_still_one_victims_incident():
    found = incidents(unanswered(60_000, gap=0.001, src=STRANGERS[:2000] * 30, dport=np.resize(PORTS, 60_000)))
    assert [(one.label, one.about_victim) for one in found] == [("flood", True)]


def test_an_incident_is_updated_at_a_bounded_rate_and_closes_with_no_further_record():
    found, traffic, events = detector(), sweep(count=3000, gap=0.5), []
    for at in range(0, len(traffic), 20):
        events += found.process(traffic[at : at + 20]).events + found.incidents.tick(found.clock)
    events += found.incidents.tick(lambda gateway: found.clock(gateway) + 3_600_000)
    states = [event.state for event in events]
    assert states[0] == "open" and states[-1] == "closed" and 2 < states.count("update") < 8
    assert len({event.incident.id for event in events}) == 1 and events[-1].incident.flows > 2980


def test_incidents_that_close_together_are_told_of_a_few_at_a_time_and_each_once():
    found = detector()
    opened = found.process(together(*(sweep(f"192.168.7.{host}") for host in range(1, 9)))).events
    turns = [found.incidents.tick(lambda gateway: found.clock(gateway) + 3_600_000, 3) for _ in range(4)]
    assert list(map(len, turns)) == [3, 3, 2, 0]
    assert {event.incident.id for turn in turns for event in turn} == {event.incident.id for event in opened}


def test_an_attack_that_comes_back_is_a_new_incident():
    assert len(incidents(together(sweep(), sweep(start=START + 20_000)))) == 2


@pytest.mark.parametrize(
    ("rule", "left"),
    [(SCANNER, {BOT}), ("port=4444", {SCANNER}), ("192.168.0.0/16 class=scan", {BOT}), ("to=8.8.8.8", {BOT, SCANNER})],
)
def test_the_allow_list(rule, left):
    assert {one.host for one in incidents(together(sweep(), calling_home()), allow=[rule])} == left


def test_the_allow_file_reloads_and_a_mistake_keeps_the_old_rules(tmp_path):
    (path := tmp_path / "allow").write_text("# nobody\n")
    found, problems = detector(allow_file=path), Problems()
    found.process(sweep())
    path.write_text(f"{SCANNER}  # the auditor\n")
    assert found.allowed.reload(problems) and [event.state for event in found.end_allowed()] == ["allowed"]
    path.write_text("port=http\n")
    assert not found.allowed.reload(problems) and "line 1" in problems.first["allow_list_errors"]
    assert found.process(sweep(start=START + 99)).events == []
    with pytest.raises(UserError, match="names no class"):
        detector(allow=["class=scans"])


def test_narrowness_and_the_handshake_are_told():
    def told(traffic):
        incident = detector().process(traffic).events[0].incident
        return incident.one_target, incident.one_port, incident.handshake

    assert told(sweep()) == (False, True, False)
    assert told(ATTACKS["port scan"][0]) == (True, False, False)
    assert told(flows(100, gap=2, state=State.CLOSED, **LOGIN)) == (True, True, True)


@pytest.mark.parametrize(
    "flow",
    [(6, "10.0.0.9", "10.0.0.1", 5, 80), (17, "fd00::2", "fd00::1", 9, 53), (1, "10.0.0.9", "10.0.0.1", 8, 0),
     (1, "10.0.0.9", "10.0.0.1", 3, 3), (58, "fd00::2", "fd00::1", 128, 0), (47, "10.0.0.9", "10.0.0.1", None, None)],
)  # fmt: skip
def test_community_id_is_that_of_the_reference_library(flow):
    example = Example(flow[1], flow[2], 0, 0, flow[3] or 0, flow[4] or 0, flow[0], 0, 0, 0, 0)
    assert eve.community_id(example) == communityid.CommunityID().calc(communityid.FlowTuple(*flow))


def test_lease_files():
    dhcpd = 'lease 10.0.0.8 {\n  hardware ethernet AA:00:00:00:00:01;\n  client-hostname "cam";\n}\n'
    assert parse("1700000000 aa:00:00:00:00:02 10.0.0.9 * *\n" + dhcpd) == {
        "10.0.0.9": Lease("aa:00:00:00:00:02", ""),
        "10.0.0.8": Lease("aa:00:00:00:00:01", "cam"),
    }


def test_alerts_on_real_captures_name_offenders_and_pass_suricatas_schema(data):
    schema = json.loads(gzip.decompress((data / "formats/suricata/eve-schema.json.gz").read_bytes()))
    validator = jsonschema.validators.validator_for(schema)(schema)
    for name, offender in {
        "iot23-34-1": "192.168.1.195",
        "iot23-8-1": "192.168.100.113",
        "nmap": "172.16.1.11",
        "njrat": "192.168.1.115",
    }.items():
        events = detector().process(read(next(data.glob(f"captures/attacks/{name}.*"))), "gw").events
        assert {event.incident.host for event in events} == {offender}
        for event in events:
            validator.validate(json.loads(msgspec.json.encode(eve.record(event, 1))))


def test_real_benign_captures_raise_nothing(data):
    for path in data.glob("captures/benign/**/*.gz"):
        assert incidents(read(path)) == [], path.name
