from edgeids_agent.devices.device import DAY, HOUR
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import State
from tests.builders import together
from tests.plant import CAMERA, NOW, STRANGER, Plant, event, regularly, routine


def test_a_new_device_is_one_low_notice():
    (alert,) = Plant().play(event(5, src=STRANGER), event(src=STRANGER, dport=8883, after=60))
    assert (alert.class_name, alert.src_ip, alert.severity) == ("new-device", STRANGER, Severity.LOW)


def test_a_flood_of_new_devices_is_summed_up():
    alerts = Plant().play(event(200, src=[f"192.168.8.{number + 1}" for number in range(200)]))
    assert len(alerts) == 11


def test_a_temporary_ipv6_address_is_no_new_device():
    assert Plant().play(event(src="fd00::1234", dst="2001:db8::1")) == []


def test_a_device_that_falls_silent_is_named_once():
    hours = [routine(NOW + hour * HOUR, NOW + (hour + 1) * HOUR, camera=None) for hour in range(4)]
    (alert,) = Plant().play(*hours)
    assert (alert.src_ip, alert.change, alert.severity) == (CAMERA, "silent", Severity.LOW)


def test_a_gap_in_all_the_records_makes_nobody_silent():
    assert Plant().play(routine(NOW + DAY, NOW + DAY + HOUR)) == []


def test_many_devices_losing_old_services_is_one_health_alert():
    own = [f"192.168.7.{100 + number}" for number in range(5)]
    plant = Plant(together(*(regularly(src=device) for device in own)))
    failures = [regularly(NOW, NOW + HOUR, src=device, dst_packets=0, state=State.UNANSWERED) for device in own]
    (alert,) = plant.play(together(*failures))
    assert (alert.class_name, alert.severity) == ("health", Severity.LOW)
    assert alert.src_ip in own
