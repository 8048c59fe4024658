from edgeids_agent.detectors.drops import MAX_INCIDENTS, Drops
from edgeids_agent.locks.habits import permits_of
from edgeids_agent.locks.link import Drop
from tests.agent.locks.cameras import CAMERA, LATER, VIEWER, Camera


def incidents_for(camera, *attempts):
    camera.ask("lock")
    drops = [Drop(src=src, dst=dst, protocol=6, port=port) for src, dst, port in attempts]
    return camera.incidents_for(Drops(LATER, drops))


def test_a_drop_in_either_direction_is_an_incident_of_the_device_and_can_be_accepted():
    camera = Camera()
    found = incidents_for(camera, (CAMERA, "198.51.100.9", 8443), (VIEWER, CAMERA, 23))
    assert [(incident.host, incident.severity.word) for incident in found] == [(CAMERA, "medium"), (CAMERA, "low")]
    camera.ask("accept")
    permits = set(map(str, permits_of(camera.site, camera.device)))
    assert permits >= {"TCP port 8443 to 198.51.100.9", "TCP port 23 from local hosts"}


def test_a_first_packet_that_outran_its_dns_answer_is_none():
    camera = Camera()
    camera.look_up("eu.camera-maker.com", "198.51.100.1")
    assert incidents_for(camera, (CAMERA, "198.51.100.1", 443)) == []


def test_a_sweep_is_summed_up():
    found = incidents_for(Camera(), *((CAMERA, f"198.51.100.{host}", 23) for host in range(200)))
    assert len({incident.id for incident in found}) == MAX_INCIDENTS + 1
