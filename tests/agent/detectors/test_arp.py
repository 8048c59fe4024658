import pytest

from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.names import ArpMessage, Names
from tests.plant import CAMERA, CAMERA_MAC, CLOUD, NOW, RESOLVER, STRANGER, Plant, claim

ROUTER_MAC = "02:00:00:00:00:01"
OTHER_MAC = "02:00:00:00:00:99"


def request(mac, sender, target, after=0):
    return ArpMessage(time=NOW + after, is_reply=False, sender_mac=mac, sender=pack(sender), target=pack(target))


def reply(mac, sender, target, after=0):
    return ArpMessage(time=NOW + after, is_reply=True, sender_mac=mac, sender=pack(sender), target=pack(target))


def alerts_for(*messages, before=()):
    usual = [request(CAMERA_MAC, CAMERA, RESOLVER, -100), reply(ROUTER_MAC, RESOLVER, CAMERA, -100)]
    return Plant(Names(arp=usual), *before).play(Names(arp=list(messages)))


def test_a_sweep_names_the_sweeper():
    (alert,) = alerts_for(*(request(OTHER_MAC, STRANGER, f"192.168.7.{host}", host / 10) for host in range(1, 255)))
    assert (alert.class_name, alert.src_ip, alert.mac, alert.severity) == ("scan", STRANGER, OTHER_MAC, Severity.MEDIUM)


def test_a_spoofer_is_named_by_its_own_address():
    lies = [reply(OTHER_MAC, RESOLVER, CAMERA, 20 + 2 * step) for step in range(10)]
    (alert,) = alerts_for(request(OTHER_MAC, STRANGER, CAMERA), *lies)
    assert (alert.class_name, alert.src_ip, alert.dest_ip) == ("arp-spoofing", STRANGER, CAMERA)
    assert alert.severity == Severity.HIGH


def test_a_spoofer_with_no_address_does_not_get_the_router_blocked():
    (alert,) = alerts_for(*(reply(OTHER_MAC, RESOLVER, CAMERA, 2 * step) for step in range(10)))
    assert (alert.src_ip, alert.mac, alert.severity) == ("0.0.0.0", OTHER_MAC, Severity.MEDIUM)


def test_a_spoofer_that_takes_over_from_a_router_that_never_spoke_is_named():
    lie = Names(arp=[reply(OTHER_MAC, RESOLVER, CAMERA, 5), request(OTHER_MAC, STRANGER, RESOLVER, 15)])
    frames = [claim(CLOUD, mac, origin="frame", time=NOW + after) for mac, after in ((ROUTER_MAC, 0), (OTHER_MAC, 7))]
    (alert,) = Plant(Names.join([*frames, lie])).earlier
    assert (alert.class_name, alert.src_ip, alert.dest_ip) == ("arp-spoofing", STRANGER, CAMERA)


@pytest.mark.parametrize(
    "messages",
    [
        [request(CAMERA_MAC, CAMERA, "192.168.7.200", step) for step in range(300)],
        [request(OTHER_MAC, RESOLVER, RESOLVER, step) for step in range(5)],
        [request(OTHER_MAC, "0.0.0.0", CAMERA, step) for step in range(3)],
        [reply(ROUTER_MAC, RESOLVER, CAMERA, 30 * step) for step in range(20)],
    ],
    ids=["a dead printer", "a failover", "address probes", "replies whose requests were not captured"],
)
def test_ordinary_arp_is_quiet(messages):
    assert alerts_for(*messages) == []


def test_a_new_lease_is_no_spoofing():
    answers = [reply(OTHER_MAC, CAMERA, RESOLVER, 30 * step) for step in range(10)]
    assert alerts_for(*answers, before=[claim(CAMERA, OTHER_MAC, time=NOW - 5)]) == []


def test_a_flood_of_spoofers_is_summed_up():
    macs = ["02:01:" + number.to_bytes(4).hex(":") for number in range(3000)]
    assert len(alerts_for(*(reply(mac, RESOLVER, CAMERA) for mac in macs))) == 17
