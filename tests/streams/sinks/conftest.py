import pytest

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, ExampleFlow, Severity
from edgeids_streams.sinks.outputs import OutputSettings, open_output


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def alert():
    def build(**changes):
        fields = {
            "alert_id": "a1",
            "class_name": "scan",
            "signature": "edgeids: scan",
            "severity": Severity.HIGH,
            "time": 1.7e9,
            "gateway": "office",
            "device": "porch-camera",
            "reason": "212 hosts on TCP port 23 within 2 min",
            "flow": ExampleFlow("192.168.1.5", "192.168.1.9"),
        }
        return Alert(**fields | changes)

    return build


@pytest.fixture
def send(alert):
    """Opens an output and sends it alerts. Returns the error, if there is one."""

    def send_to(url, *alerts, **settings):
        output = open_output(str(url), OutputSettings(**{"output": [str(url)]} | settings))
        return output.send(b"\n".join(map(eve.encode, alerts or [alert()]))).exception(60)

    return send_to
