"""Beacons, with the built-in model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeids_agent.detectors import beacon_history
from edgeids_agent.detectors.beacons import BEACON
from edgeids_agent.state import checkpoint
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.flows import State
from edgeids_streams.records.names import Names, ServerName
from edgeids_streams.runtime.problems import Problems
from tests.agent.detectors.quiet_traffic import CAMERA, SERVER, check_ins, lookups, open_incidents, pieces
from tests.builders import START, flows, pipeline, together

OTHER_NAMES = lookups(["api.cameramaker.com"], answers=["198.51.100.1"])
OTHER_NAMES.server_names.append(
    ServerName(time=START, client=pack(CAMERA), server=pack("198.51.100.1"), port=443, name="api.cameramaker.com")
)
HELD = {"src": CAMERA, "dst": SERVER, "duration": 900, "src_packets": 80, "dst_packets": 70, "state": State.OPEN}
HELD |= {"src_bytes": 9000, "dst_bytes": 12_000}


def named(name):
    return lookups([name], answers=[SERVER])


@pytest.mark.parametrize("period", [5, 60, 900, 7200])
@pytest.mark.parametrize("jitter", [0, 0.3])
@pytest.mark.parametrize("port", [80, 443])
def test_calls_to_an_address_that_was_never_looked_up_are_named(period, jitter, port):
    sizes = {"src_bytes": 800, "dst_bytes": 600} if port == 80 else {}
    (incident,) = open_incidents(pipeline(), BEACON, OTHER_NAMES, check_ins(40, period, jitter, dport=port, **sizes))
    assert (incident.flow.src, incident.flow.dst, incident.flow.dport) == (CAMERA, SERVER, port)
    assert incident.flows == 40


def test_the_reason_gives_the_name_and_the_rhythm():
    batches = named("camfeed.duckdns.org"), check_ins(12, 300)
    (incident,) = open_incidents(pipeline(), BEACON, *batches)
    assert incident.reason == (
        f"12 connections to camfeed.duckdns.org ({SERVER}) on TCP port 443, "
        "about 5 min apart, 100% evenly spaced, 100% of one size"
    )
    assert (incident.details["domain"], incident.severity) == ("camfeed.duckdns.org", Severity.MEDIUM)


def test_a_beacon_that_the_flow_model_knows_too_is_one_incident():
    both = pipeline()
    for batch in named("camfeed.duckdns.org"), check_ins(12, 300, dport=7443):
        both.process(batch)
    (incident,) = both.tracker.open.values()
    assert (incident.class_name, incident.severity) == ("command-and-control", Severity.MEDIUM)


def test_a_miner_is_named_from_one_held_connection():
    (incident,) = open_incidents(pipeline(), BEACON, flows(dport=3333, **HELD))
    assert "held for 15 min" in incident.reason


def test_a_miner_on_any_port_is_named_by_its_pool():
    assert open_incidents(pipeline(), BEACON, named("xmr.deepdig.org"), flows(dport=19999, **HELD))


def test_requests_that_name_no_server_count_where_no_look_up_is_seen():
    polls = check_ins(40, 60, jitter=0.2, dport=80, src_bytes=800, dst_bytes=600)
    request = ServerName(time=float(polls.start[0]), client=pack(CAMERA), server=pack(SERVER), port=80, name="")
    (incident,) = open_incidents(pipeline(), BEACON, Names(server_names=[request]), polls)
    assert incident.severity == Severity.MEDIUM
    assert not [each for each in open_incidents(pipeline(), BEACON, polls) if each.severity <= Severity.MEDIUM]


HARMLESS = {
    "polling a vendor by name": (named("api.cameramaker.com"), check_ins(300)),
    "with jitter": (named("api.cameramaker.com"), check_ins(300, jitter=0.2, dst_bytes=6000)),
    "polling where names cannot be seen": (check_ins(300, dst_bytes=6000),),
    "MQTT to a bare address": (OTHER_NAMES, check_ins(300, 30, dport=1883, src_bytes=560, dst_bytes=450)),
    "a dashboard on the LAN": (OTHER_NAMES, check_ins(300, 2, dst="192.168.1.50", dport=80)),
    "a script's loop": (OTHER_NAMES, check_ins(30, 0.3, dport=80)),
    "snapshots": (OTHER_NAMES, check_ins(300, 10, src_packets=200, src_bytes=250_000)),
    "keep-alives that Zeek cut apart": (OTHER_NAMES, check_ins(300, 1500, state=State.PARTIAL)),
    "a held connection to a vendor": (named("link.cameramaker.com"), flows(dport=9600, **HELD)),
    "a host outside the local ranges, whose names are not kept": (
        lookups(["api.cameramaker.com"], answers=[SERVER], client="198.51.100.9"),
        check_ins(300, src="198.51.100.9"),
    ),
    "a neighbour of the vendor's address": (OTHER_NAMES, check_ins(300, dst="198.51.100.2", dst_bytes=6000)),
    "an outsider's uptime check": (OTHER_NAMES, check_ins(300, 5, src=SERVER, dst=CAMERA)),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_harmless_polling_stays_quiet(case):
    assert not open_incidents(pipeline(), BEACON, *HARMLESS[case])


def test_a_settled_devices_new_beacon_is_high():
    habit = flows(3 * 144, gap=600, start=START - 3 * 86400, src=CAMERA, dst="198.51.100.1")
    earlier_names = lookups(["api.cameramaker.com"], answers=["198.51.100.1"], start=START - 3 * 86400)
    (incident,) = open_incidents(pipeline(), BEACON, earlier_names, habit, OTHER_NAMES, check_ins(jitter=0.2))
    assert incident.severity == Severity.HIGH


@settings(max_examples=10)
@given(st.integers(1, 90))
def test_incidents_do_not_depend_on_batches(size):
    other = check_ins(50, 90, src="192.168.1.31", dst="203.0.113.78")
    batch = together(check_ins(70, jitter=0.2), other)
    names = Names(
        OTHER_NAMES.lookups + lookups(["example.org"], client="192.168.1.31").lookups, OTHER_NAMES.server_names
    )

    def summary(batches):
        incidents = open_incidents(pipeline(), BEACON, names, *batches)
        return {(incident.id, incident.flows, incident.reason, incident.severity) for incident in incidents}

    assert len(summary([batch])) == 2
    assert summary(pieces(batch, size)) == summary([batch])


def test_a_busy_neighbour_does_not_hide_a_slow_beacon(monkeypatch):
    monkeypatch.setattr(beacon_history, "MAX_CONVERSATIONS", 100)
    busy = flows(4000, gap=9, src="192.168.1.99", dst=[f"198.18.{at // 250}.{at % 250 + 1}" for at in range(4000)])
    batches = pieces(together(check_ins(10, 3600, 0.2), busy), 200)
    assert [incident.host for incident in open_incidents(pipeline(), BEACON, OTHER_NAMES, *batches)] == [CAMERA]


def test_a_slow_beacons_evidence_outlasts_a_restart(tmp_path):
    before, after = pipeline(), pipeline()
    first, second = pieces(check_ins(10, 3600, 0.2), 5)
    assert not open_incidents(before, BEACON, OTHER_NAMES, first)
    checkpoint.save(tmp_path / "saved", before.save(), Problems())
    after.restore(checkpoint.load(tmp_path / "saved", Problems()))
    assert open_incidents(after, BEACON, second)
