import pytest

from edgeids_agent.locks.habits import resolved_permits
from edgeids_streams.protocol.permits import ANYWHERE, Permit
from edgeids_streams.runtime.errors import UserError
from tests.agent.locks.cameras import CAMERA, CLOUD, LATER, Camera
from tests.builders import flows


def https_peers(camera, moved=None):
    permits = resolved_permits(camera.site, camera.device, camera.pipeline.context.local, moved or {})
    return {permit.peer for permit in permits if permit.ports == (443, 443)}


def test_a_lock_follows_the_answers_for_its_domain_alone():
    camera = Camera()
    camera.look_up("eu.camera-maker.com", "198.51.100.1")
    camera.look_up("camera-maker.com.example.net", "198.51.100.2")
    assert https_peers(camera) == {CLOUD, "198.51.100.1"}


def test_a_change_is_permitted_only_once_it_is_accepted():
    camera = Camera()
    camera.incidents_for(flows(start=LATER, src=CAMERA, dst="198.51.100.9"))
    assert https_peers(camera) == {CLOUD}
    camera.ask("accept")
    assert https_peers(camera) == {CLOUD, "198.51.100.9"}
    assert https_peers(camera, moved={"198.51.100.9": ["198.51.100.10"]}) == {CLOUD, "198.51.100.10"}


def test_when_names_stop_arriving_its_cloud_is_not_shut_out():
    camera = Camera()
    camera.incidents_for(flows(start=LATER, src=CAMERA, dst="192.168.1.1", dport=53, proto=17))
    assert https_peers(camera) == {ANYWHERE}


def test_a_device_that_is_learning_cannot_be_locked_and_a_locked_one_cannot_forget():
    with pytest.raises(UserError, match="is learning"):
        Camera(hours=2).ask("lock")
    camera = Camera()
    camera.ask("lock")
    with pytest.raises(UserError, match="unlock it first"):
        camera.ask("relearn")


def test_a_mud_file_stands_in_for_learning():
    camera = Camera(hours=2)
    declared = (Permit(protocol=6, ports=(443, 443), peer="updates.example.com"),)
    assert "2 are outside it" in camera.ask("declare", permits=declared)
    camera.look_up("updates.example.com", "198.51.100.7")
    assert camera.incidents_for(flows(start=LATER, src=CAMERA, dst="198.51.100.7")) == []
    [incident] = camera.incidents_for(flows(start=LATER, src=CAMERA, dst="198.51.100.7", dport=8443))
    assert incident.class_name == "deviation"
    camera.ask("lock")
    assert https_peers(camera) == {"198.51.100.7"}
