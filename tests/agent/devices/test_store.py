"""Profiles through restarts, and the operator's requests, with the agent's own keeper."""

import time

import pytest

from edgeids_agent.device_keeper import DeviceKeeper
from edgeids_agent.devices.leases import Leases
from edgeids_agent.devices.stored import change_device
from edgeids_agent.devices.summaries import summarize_site
from edgeids_agent.state.database import Store
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.errors import UserError
from tests.builders import flows
from tests.plant import CAMERA, CAMERA_MAC, CLOUD, ELSEWHERE, HMI, NOW, PLC, Plant, event, history, lookup


class Gateway(Plant):
    def __init__(self, folder, leases=None):
        super().__init__(Names(), gateway="gw")
        self.problems = self.pipeline.context.problems
        self.notes = Store(folder / "agent.db", self.problems)
        self.keeper = DeviceKeeper("gw", folder, self.pipeline, Leases(leases, self.problems), self.notes)

    def ask(self, action, device="cam", **details):
        return self.keeper.change_device(DeviceRequest(action=action, device=device, **details))

    def stop(self):
        self.keeper.close()
        self.notes.close()


@pytest.fixture
def gateway(tmp_path):
    made = Gateway(tmp_path)
    made.play(*history())
    return made


def test_profiles_and_names_outlast_a_restart(gateway, tmp_path):
    before = summarize_site(gateway.site)
    gateway.stop()
    restarted = Gateway(tmp_path)
    assert summarize_site(restarted.site) == before
    assert [alert.dest_ip for alert in restarted.play(event(dst=CLOUD), event())] == [ELSEWHERE]


def test_a_connection_whose_lookup_came_while_the_agent_was_down_is_only_a_notice(gateway, tmp_path):
    gateway.stop()
    alerts = Gateway(tmp_path).play(flows(start=time.time() - 30, src=CAMERA, dst=ELSEWHERE))
    assert [alert.severity for alert in alerts if alert.dest_ip == ELSEWHERE] == [Severity.LOW]


def test_a_damaged_file_is_set_aside(tmp_path):
    (tmp_path / "devices.db").write_bytes(b"not a database" * 500)
    assert Gateway(tmp_path).problems.counts["damaged_files"] == 1
    assert (tmp_path / "devices.damaged").exists()


@pytest.mark.parametrize("chosen", [{"to": "new.net"}, {"to": "www.new.net."}, {"to": ELSEWHERE}, {"port": 443}])
def test_accepting_one_change_ends_its_incident_alone(gateway, chosen):
    gateway.play(lookup("www.new.net", ELSEWHERE), event(), event(dst=PLC, dport=502))
    assert [(ended.state, ended.incident.flow.dst) for ended in gateway.ask("accept", **chosen)] == [
        ("allowed", ELSEWHERE)
    ]
    assert gateway.play(event(8, gap=20, after=20)) == []
    assert gateway.services().items() >= {("new.net", 443): "accepted", (PLC, 502): "new"}.items()


def test_an_accepted_upload_may_recur(gateway):
    assert len(gateway.play(event(dst=CLOUD, src_bytes=5e8))) == 1
    gateway.ask("accept")
    assert gateway.play(event(dst=CLOUD, src_bytes=6e8, after=4000)) == []


def test_a_device_that_learns_again_is_quiet(gateway):
    gateway.play(event())
    assert len(gateway.ask("relearn", CAMERA_MAC.upper())) == 1
    assert gateway.play(event(dport=22, after=20)) == []
    assert (gateway.device().state, gateway.services()) == ("learning", {(ELSEWHERE, 22): "habit"})


def test_a_request_is_carried_out_while_the_agent_is_stopped(gateway, tmp_path):
    gateway.stop()
    change_device(tmp_path, DeviceRequest(action="name", device=CAMERA, name="door"))
    assert [alert.device for alert in Gateway(tmp_path).play(event())] == ["door"]


@pytest.mark.parametrize(
    ("action", "details", "cause"),
    [
        ("name", {"device": "nobody", "name": "x"}, "no device has"),
        ("name", {"name": "two words"}, "cannot be a name"),
        ("name", {"name": "HMI"}, "already has the name"),
        ("accept", {"to": "example.org"}, "no such change"),
    ],
)
def test_a_mistaken_request_is_refused_with_its_cause(gateway, action, details, cause):
    gateway.ask("name", HMI, name="hmi")
    with pytest.raises(UserError, match=cause):
        gateway.ask(action, **details)


def test_a_lease_file_gives_a_device_its_mac_and_name(tmp_path):
    path = tmp_path / "leases"
    path.write_text(f"{NOW:.0f} 02:00:00:00:00:40 {HMI} panel *\n")
    gateway = Gateway(tmp_path, str(path))
    gateway.play(*history())
    gateway.keeper.run()
    assert (gateway.device(HMI).mac, gateway.device(HMI).hostname) == ("02:00:00:00:00:40", "panel")
