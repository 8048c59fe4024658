from edgeids_streams.records.addresses import pack
from tests.builders import START, together
from tests.plant import CAMERA, CAMERA_MAC, CLOUD, ELSEWHERE, HMI, NOW, Plant, claim, event, regularly, routine

NEW_ADDRESS = "192.168.7.21"


def test_a_history_follows_its_device_to_a_new_lease():
    plant = Plant()
    assert plant.play(claim(NEW_ADDRESS, CAMERA_MAC, "cam"), event(src=NEW_ADDRESS, dst=CLOUD)) == []
    (alert,) = plant.play(event(src=NEW_ADDRESS, after=20))
    assert (alert.class_name, alert.src_ip, alert.device) == ("deviation", NEW_ADDRESS, "cam")


def test_the_next_holder_of_an_address_inherits_nothing():
    plant = Plant()
    alerts = plant.play(claim(CAMERA, "02:00:00:00:00:77", "phone"), event())
    assert [(alert.class_name, alert.device) for alert in alerts] == [("new-device", "phone")]
    assert plant.services() == {(ELSEWHERE, 443): "habit"}


def test_a_device_known_by_address_keeps_its_habits_when_its_mac_is_learnt():
    plant = Plant()
    before = plant.services(HMI)
    plant.play(claim(HMI, "02:00:00:00:00:40", origin="neighbour"))
    assert (plant.device(HMI).id, plant.services(HMI)) == ("02:00:00:00:00:40", before)


def test_ipv4_and_ipv6_addresses_belong_to_one_device():
    plant = Plant()
    plant.play(claim("fd00::20", CAMERA_MAC, origin="neighbour"))
    assert plant.device("fd00::20").addresses == [CAMERA, "fd00::20"]


def test_a_routers_mac_does_not_make_one_device_of_the_hosts_behind_it():
    hosts = [f"192.168.9.{number}" for number in (1, 2, 3)]
    claims = [claim(host, "02:00:00:00:00:01", origin="frame", time=START) for host in hosts]
    plant = Plant(*claims, together(*(regularly(src=host) for host in hosts)))
    assert len({plant.site.device_at(pack(host)).row for host in hosts}) == 3


def test_a_forged_mac_does_not_reset_a_settled_device():
    plant = Plant()
    alerts = plant.play(claim(CAMERA, "02:00:00:00:00:66", origin="frame"), event())
    assert [(alert.class_name, alert.device) for alert in alerts] == [("deviation", "cam")]


def test_gateways_have_their_own_devices():
    plant = Plant(gateway="north")
    plant.gateway = "south"
    assert plant.play(event(), routine(NOW + 20, NOW + 920)) == []
