"""Which flows make one incident. A stand-in scorer flags them, so retraining cannot change these results."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeids_agent.detectors.routing import MAX_INCIDENTS_OF_A_KIND
from edgeids_streams.records.flows import Flows
from tests.builders import (
    METER,
    SCANNER,
    START,
    LabelledPipeline,
    calling_home,
    flows,
    labelled,
    meter,
    sweep,
    together,
    unanswered,
)


def bot(traffic):
    return labelled(traffic, "command-and-control")


def scan(*arguments, **options):
    return labelled(sweep(*arguments, **options), "scan")


def services(incidents):
    return sorted((incident.flow.dst, incident.flow.dport, incident.flows) for incident in incidents)


def test_a_false_alarm_does_not_absorb_the_same_hosts_later_bot():
    traffic = bot(together(meter(120), calling_home(METER, start=START + 600)))
    assert services(LabelledPipeline().incidents(traffic)) == [("198.51.100.40", 7070, 120), ("203.0.113.66", 4444, 30)]


def test_a_later_server_on_the_same_port_is_a_new_incident():
    traffic = bot(together(meter(120), calling_home(METER, port=7070, start=START + 600)))
    assert services(LabelledPipeline().incidents(traffic)) == [("198.51.100.40", 7070, 120), ("203.0.113.66", 7070, 30)]


def test_a_bots_fallback_servers_are_one_incident():
    (incident,) = LabelledPipeline().incidents(bot(calling_home(dst=[f"203.0.113.{n % 3 + 1}" for n in range(30)])))
    assert (incident.flows, incident.one_target, incident.one_port) == (30, False, True)


def test_a_host_has_a_bounded_number_of_incidents_and_no_flow_is_lost():
    traffic = bot(together(*(calling_home(port=5000 + number, start=START + 60 * number) for number in range(20))))
    incidents = LabelledPipeline().incidents(traffic)
    assert len(incidents) == MAX_INCIDENTS_OF_A_KIND
    assert sum(incident.flows for incident in incidents) > 0.9 * len(traffic)


def test_a_storm_gives_one_id_for_each_offender():
    hosts = [f"10.0.{number // 250}.{number % 250 + 1}" for number in range(1500)]
    targets = [f"198.18.{number // 250}.{number % 250 + 1}" for number in range(15_000)]
    traffic = labelled(unanswered(15_000, gap=0.001, src=hosts * 10, dst=targets, dport=23), "scan")
    site = LabelledPipeline()
    events = []
    for first in range(0, len(traffic), 3000):
        events += site.process(traffic[first : first + 3000]).events + site.pipeline.tick()
    assert len({event.incident.id for event in events}) == len({event.incident.host for event in events}) == 1500


def test_the_first_flows_after_a_silence_join_no_incident_from_before_it():
    traffic = bot(Flows.join([calling_home(), calling_home(start=START + 30_000)]))
    incidents = LabelledPipeline().incidents(traffic)
    assert [(incident.first_seen, incident.flows) for incident in incidents] == [(START, 30), (START + 30_000, 30)]


def test_a_stray_flow_after_a_flood_has_ended_opens_nothing():
    traffic = together(unanswered(200, gap=0.01), unanswered(3, gap=600, start=START + 600))
    assert [incident.flows for incident in LabelledPipeline().incidents(labelled(traffic, "flood"))] == [200]


def test_one_wild_timestamp_neither_splits_an_incident_nor_dates_it():
    traffic = scan()
    traffic.start[60] += 1e9
    (incident,) = LabelledPipeline().incidents(traffic)
    assert (incident.flows, incident.last_seen) == (119, traffic.end[-1])


def test_a_second_source_whose_clock_is_off_changes_nothing():
    def found(offset):
        site = LabelledPipeline()
        attack = scan(count=20, gap=60)
        events = []
        for minute in range(20):
            events += site.process(attack[minute : minute + 1]).events
            site.scorer.labels = np.zeros(10, np.int16)
            site.pipeline.process(flows(10, gap=6, start=START + 60 * minute + offset), "", "second.log")
            events += site.pipeline.tick()
        return {event.incident.id: event.incident.flows for event in events + site.pipeline.finish()}

    assert list(found(0).values()) == [20]
    assert found(3600) == found(-7200) == found(0)


def test_an_allow_rule_for_one_target_does_not_end_a_sweep(tmp_path):
    path = tmp_path / "allow"
    path.write_text("")
    site = LabelledPipeline(allow_file=path)
    site.process(scan())
    path.write_text(f"{SCANNER} to=198.18.0.120\n{SCANNER} to=198.18.0.8\n")
    assert site.pipeline.reload_allow_list() == []
    path.write_text(f"{SCANNER} to=198.18.0.0/24\n")
    assert [event.state for event in site.pipeline.reload_allow_list()] == ["allowed"]


def test_flows_that_are_read_again_after_a_crash_count_once():
    before = LabelledPipeline()
    opened = before.process(scan()[:80]).events[0].incident
    after = LabelledPipeline()
    after.pipeline.restore_incidents(list(before.tracker.open.values()))
    assert after.pipeline.tick() == []
    (incident,) = after.incidents(scan())
    assert (incident.id, incident.flows) == (opened.id, 120)


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 1, 20, 500, 5000]), st.integers(1, 2), st.integers(1, 3), st.integers(1, 2)),
        min_size=10,
        max_size=80,
    ),
    st.integers(1, 30),
)
def test_incidents_do_not_depend_on_batches(rows, size):
    gaps, sources, targets, ports = zip(*rows, strict=True)
    traffic = bot(
        flows(len(rows), src=[f"10.0.0.{n}" for n in sources], dst=[f"203.0.113.{n}" for n in targets], dport=ports)
    )
    traffic.start = START + np.cumsum(gaps, dtype=float)
    site = LabelledPipeline()
    events = [event for at in range(0, len(rows), size) for event in site.process(traffic[at : at + size]).events]
    in_pieces = {event.incident.id: event.incident.flows for event in events + site.pipeline.finish()}
    assert in_pieces == {incident.id: incident.flows for incident in LabelledPipeline().incidents(traffic)}
