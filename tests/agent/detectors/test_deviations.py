import numpy as np
import pytest

from edgeids_agent.detectors.registry import DETECTORS
from edgeids_agent.devices.device import DAY, HOUR
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import UDP, State
from edgeids_streams.records.names import Names
from tests.builders import START, flows, sweep, together
from tests.plant import (
    CAMERA,
    CLOUD,
    ELSEWHERE,
    HMI,
    NOW,
    PLC,
    SMALL_UDP,
    STRANGER,
    Plant,
    event,
    history,
    lookup,
    regularly,
    routine,
)

UPLOAD = {"src_bytes": 2e9, "src_packets": 1.4e6, "dst_packets": 7e5, "duration": 600}
MIDSTREAM = {"state": State.PARTIAL}


def facts(alerts):
    return [(alert.src_ip, alert.dest_ip, alert.change, alert.severity.word) for alert in alerts]


def test_a_settled_plant_is_quiet_with_every_detector_and_the_real_model():
    plant = Plant(scorer=None, detectors=DETECTORS)
    assert plant.earlier + plant.play(routine(NOW, NOW + DAY)) == []
    assert plant.device().state == "settled"


@pytest.mark.parametrize(
    ("traffic", "expected"),
    [
        (event(), (CAMERA, ELSEWHERE, "new-destination", "medium")),
        (event(dst=PLC, dport=502), (CAMERA, PLC, "new-destination", "medium")),
        (event(dst=CLOUD, dport=22), (CAMERA, CLOUD, "new-service", "medium")),
        (event(dst_packets=0, state=State.UNANSWERED), (CAMERA, ELSEWHERE, "new-destination", "medium")),
        (event(**MIDSTREAM), (CAMERA, ELSEWHERE, "new-destination", "medium")),
        (
            event(src=ELSEWHERE, dst=CAMERA, sport=4444, dport=50000, **MIDSTREAM),
            (CAMERA, ELSEWHERE, "new-destination", "medium"),
        ),
        (event(src=PLC), (PLC, ELSEWHERE, "server-turned-client", "medium")),
        (event(src=ELSEWHERE, dst=CAMERA, dport=23), (CAMERA, ELSEWHERE, "new-listener", "medium")),
        (event(src=STRANGER, dst=PLC, dport=502), (STRANGER, PLC, "new-device", "medium")),
        (event(dst=CLOUD, **UPLOAD), (CAMERA, CLOUD, "upload", "medium")),
        (event(**UPLOAD), (CAMERA, ELSEWHERE, "new-destination", "high")),
        (event(8, gap=20), (CAMERA, ELSEWHERE, "new-destination", "high")),
        (event(dport=123, proto=UDP, src_bytes=9000), (CAMERA, ELSEWHERE, "new-destination", "medium")),
    ],
)
def test_each_change_names_the_device_that_made_it_and_nobody_else(traffic, expected):
    assert facts(Plant().play(traffic)) == [expected]


def test_the_alert_gives_the_device_the_domain_and_what_it_did_before():
    (alert,) = Plant().play(lookup("x.tenant.herokuapp.com", ELSEWHERE), event())
    assert (alert.class_name, alert.device, alert.domain) == ("deviation", "cam", "tenant.herokuapp.com")
    assert "example.com on TCP port 443" in alert.reason.partition("; for 30 h it used only")[2]


def test_a_name_that_does_not_exist_just_before_makes_it_high():
    (alert,) = Plant().play(lookup("qzxv-gone.net"), event())
    assert alert.severity == Severity.HIGH
    assert "qzxv-gone.net" in alert.reason


@pytest.mark.parametrize(
    "batches",
    [
        [lookup("eu.example.com", ELSEWHERE), event()],
        [event(dst=CLOUD, src_bytes=1e7)],
        [event(dport=123, **SMALL_UDP)],
        [event(src=ELSEWHERE, dst=CAMERA, sport=123, dport=123, **SMALL_UDP)],
        [event(dst="192.168.7.2", sport=68, dport=67, **SMALL_UDP)],
        [event(dst="239.255.255.250", dport=1900, **SMALL_UDP | {"dst_packets": 0})],
        [event(src=ELSEWHERE, dst=CAMERA, dport=23, dst_packets=1, state=State.REFUSED)],
    ],
    ids=["cloud moves", "a clip", "time pool", "lone time reply", "DHCP renewal", "discovery", "refused probe"],
)
def test_upkeep_is_no_news(batches):
    assert Plant().play(*batches) == []


def test_a_devices_harmless_changes_share_one_low_notice():
    alerts = Plant().play(event(dst="9.9.9.9", dport=53, **SMALL_UDP), event(dst=CLOUD, dport=80, after=HOUR / 6))
    assert [alert.severity for alert in alerts] == [Severity.LOW]


def test_while_names_have_stopped_arriving_a_new_address_on_a_usual_port_is_only_a_notice():
    alerts = Plant().play(routine(NOW, NOW + HOUR), event(after=HOUR), event(after=HOUR, dport=22))
    assert [(alert.flow.dport, alert.severity) for alert in alerts] == [(443, Severity.LOW), (22, Severity.MEDIUM)]


def test_nothing_is_reported_while_a_device_learns():
    assert Plant(routine(until=START + HOUR), flows(start=START + HOUR, src=CAMERA, dst=ELSEWHERE)).earlier == []


def test_a_device_that_scans_raises_a_bounded_number_of_incidents():
    targets = [f"203.0.{number // 250}.{number % 250 + 1}" for number in range(2000)]
    assert 0 < len(Plant().play(event(2000, gap=0.1, dst=targets, dport=23))) <= 10


def test_a_reported_scan_is_not_reported_again_probe_by_probe():
    traffic = together(sweep(CAMERA, start=NOW), event(dport=4444, dst_packets=0, state=State.UNANSWERED))
    alerts = Plant(scorer=None, detectors=DETECTORS).play(traffic)
    assert [alert.class_name for alert in alerts if alert.flow.dport == 23] == ["scan"]
    assert ELSEWHERE in {alert.dest_ip for alert in alerts}


def cameras(count):
    own = [f"192.168.7.{100 + number}" for number in range(count)]
    return own, Plant(together(routine(), *(regularly(src=camera, dst="198.51.100.9") for camera in own)))


def test_the_same_change_on_many_devices_of_one_kind_is_one_low_notice():
    own, plant = cameras(6)
    alerts = plant.play(*(event(src=camera, after=20 * number) for number, camera in enumerate(own)))
    alerts += plant.play(routine(NOW + 200, NOW + 1400))
    assert {(alert.change, alert.severity) for alert in alerts} == {("many-devices", Severity.LOW)}
    assert len({alert.alert_id for alert in alerts}) == 1


def test_one_of_many_alike_is_still_named_within_ten_minutes():
    own, plant = cameras(6)
    alerts = plant.play(event(src=own[2]), event(55, gap=10, src=HMI, dst=PLC, dport=502))
    assert facts(alerts) == [(own[2], ELSEWHERE, "new-destination", "medium")]


def browsing(client, count=30):
    servers = [f"{11 + number}.1.1.1" for number in range(count)]
    names = Names.join([lookup(f"site{number}.com", server, client=client) for number, server in enumerate(servers)])
    return names, event(count, gap=2, src=client, dst=servers)


@pytest.mark.parametrize("size", [3, 100])
def test_a_desktop_that_was_idle_while_it_learnt_may_browse(size):
    announcements = regularly(src=HMI, dst="192.168.7.255", dport=138, **SMALL_UDP | {"dst_packets": 0})
    plant = Plant(together(routine(), announcements))
    names, pages = browsing(HMI)
    alerts = plant.play(names, *(pages[at : at + size] for at in range(0, 30, size)), routine(NOW + 100, NOW + 1000))
    assert [(alert.change, alert.severity) for alert in alerts] == [("general-purpose", Severity.LOW)]
    assert plant.play(event(src=HMI, dport=8080, after=1100)) == []


def test_a_camera_cannot_hide_a_change_by_browsing_in_the_same_batch():
    names, pages = browsing(CAMERA)
    assert ELSEWHERE in {alert.dest_ip for alert in Plant().serious(names, together(event(after=1), pages))}


def test_a_camera_keeps_its_profile_when_it_scans_the_web():
    plant = Plant()
    plant.play(browsing(CAMERA)[1])
    assert plant.device().state == "settled"


def test_a_long_flow_counts_each_byte_once():
    plant = Plant()
    totals = np.arange(1, 41) * 1e5  # 4 MB in all, and 82 MB if the reports were added up.
    reports = [
        event(dst=CLOUD, duration=10 * step + 10, src_bytes=total, continued=step > 0, state=State.OPEN)
        for step, total in enumerate(totals)
    ]
    assert plant.play(*reports) == []


def test_the_allow_list_covers_a_change():
    assert Plant(allow=["cam to=updates.net"]).play(lookup("a.updates.net", ELSEWHERE), event()) == []


def test_the_size_of_batches_changes_no_result():
    *names, usual = history()
    traffic = together(usual, event(dst=PLC, dport=502), event(8, gap=20, src=PLC), event(src=STRANGER, after=99))
    whole = Plant(*names, traffic).earlier
    in_parts = Plant(*names, *(traffic[at : at + 97] for at in range(0, len(traffic), 97))).earlier
    assert len(whole) == 3
    assert sorted(facts(whole)) == sorted(facts(in_parts))


def test_a_flood_of_new_destinations_is_summed_up_with_every_flow_counted():
    plant = Plant()
    plant.play(event(30, dst=[f"198.51.100.{host}" for host in range(101, 131)]))
    alerts = [ended.to_alert(0) for ended in plant.pipeline.finish() if ended.incident.class_name == "deviation"]
    assert sorted((alert.change, alert.flows) for alert in alerts) == [
        ("many-services", 22),
        *[("new-destination", 1)] * 8,
    ]
