from types import SimpleNamespace
from unittest.mock import patch

from edgeids_agent.devices.device import DAY, HOUR
from edgeids_agent.telemetry.device_reports import DeviceReporter
from edgeids_streams.protocol import messages
from edgeids_streams.protocol.commands import ChangeDevice
from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.protocol.messages import Feedback
from edgeids_trainer.service import outbox
from edgeids_trainer.store import commands
from tests.plant import CAMERA, CAMERA_MAC, ELSEWHERE, HMI, NOW, Plant, claim, event, history, routine


class Reporting(Plant):
    def __init__(self, devices_mb=10):
        super().__init__(gateway="gw")
        self.time = 0
        self.is_connected = True
        self.payloads = []
        self.reporter = DeviceReporter(
            SimpleNamespace(group="default", devices_mb=devices_mb),
            self.pipeline,
            send=lambda channel, name, payload: self.payloads.append(payload),
            sender=str,
            is_connected=lambda: self.is_connected,
            clock=lambda: self.time,
        )

    def report(self, after=5):
        self.time += after
        before = len(self.payloads)
        self.reporter.report()
        return messages.parse(self.payloads[-1], Feedback).devices if len(self.payloads) > before else None


def test_every_device_is_sent_at_first_and_then_only_news():
    plant = Reporting()
    first = plant.report()
    assert sorted(first.known) == sorted(device.id for device in first.devices)
    assert len(first.devices) == 4
    assert plant.report() is None

    (alert,) = plant.play(event())
    news = plant.report()
    assert [(device.id, device.services[0].destination) for device in news.devices] == [(CAMERA_MAC, ELSEWHERE)]
    assert [(around.alert_id, len(around.services)) for around in news.surroundings] == [(alert.alert_id, 4)]
    assert news.known is None


def test_a_refresh_has_only_the_hours_since_the_last_summary():
    plant = Reporting()
    plant.report()
    plant.play(routine(NOW, NOW + HOUR))
    assert {len(device.traffic) for device in plant.report(after=HOUR).devices} == {2}


def test_the_trainer_hears_that_an_id_has_gone():
    plant = Reporting()
    plant.report()
    plant.play(claim(HMI, "02:00:00:00:00:40"))
    known = plant.report().known
    assert "02:00:00:00:00:40" in known
    assert HMI not in known


def test_a_days_reports_keep_to_the_budget_and_news_still_gets_through():
    plant = Reporting(devices_mb=0.05)
    for _ in range(240):
        plant.site.directory.table.last_seen[:4] += 1
        plant.report(after=DAY / 240)
    assert 50_000 < sum(map(len, plant.payloads)) < 75_000  # A day's budget, and what it starts with.
    plant.play(event())
    assert plant.report().devices[0].id == CAMERA_MAC


def test_nothing_is_sent_with_no_budget_or_no_broker():
    assert Reporting(devices_mb=0).report() is None
    plant = Reporting()
    plant.is_connected = False
    assert plant.report() is None
    plant.is_connected = True
    assert len(plant.report().devices) == 4


def test_a_signed_command_is_carried_out_once_and_a_mistaken_one_is_refused(fleet):
    gateway = fleet.add()
    for batch in history():
        gateway.take(batch)
    camera = gateway.pipeline.context.devices.site("gw").directory.by_mac[CAMERA_MAC]

    def send(**request):
        with fleet.store:
            commands.send(fleet.store, "gw", ChangeDevice(request=DeviceRequest(action="name", **request)))
        outbox.send(fleet.store, fleet)
        return gateway.incoming[-1]

    def answer():
        gateway.receive()
        return messages.parse(gateway.outgoing[-1][1], Feedback)

    first = send(device=CAMERA, name="door")
    assert (answer().refusal, camera.name) == (None, "door")
    send(device=CAMERA, name="gate")
    gateway.incoming.append(first)
    assert (answer().refusal, camera.name) == (None, "gate")
    send(device="nobody", name="x")
    assert "no device has" in answer().refusal


def test_devices_are_looked_through_only_after_a_change_or_once_a_minute(monkeypatch):
    monkeypatch.setattr("edgeids_agent.telemetry.device_reports.CHECK_SECONDS", 0)
    plant = Reporting()
    plant.is_connected = False
    plant.reporter.report_if_due(changes=0)
    plant.is_connected = True
    plant.reporter.report_if_due(changes=0)
    assert len(plant.payloads) == 1
    plant.reporter.report_if_due(changes=0)

    with patch.object(plant.reporter, "report", wraps=plant.reporter.report) as report:
        plant.reporter.report_if_due(changes=0)
        assert report.call_count == 0
        plant.reporter.report_if_due(changes=1)
        assert report.call_count == 1
        plant.time += 60
        plant.reporter.report_if_due(changes=1)
        assert report.call_count == 2
