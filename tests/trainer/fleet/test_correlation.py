import json

import pytest

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, ExampleFlow, Severity
from edgeids_trainer.fleet.correlation import Correlation

HIGH, MEDIUM, LOW = Severity


def fleet_alerts(reports, **fields):
    """Takes a gateway and a severity for each incident. The state goes through JSON each time, as it does on Kafka."""
    correlation = Correlation(gateways=3)
    state = {}
    raised = []
    for now, (gateway, severity) in enumerate(reports):
        given = {"class_name": "scan", "flow": ExampleFlow("10.0.0.9", "10.0.0.1")} | fields
        for sighting in correlation.sightings(gateway, Alert(alert_id="a", severity=severity, time=now, **given), now):
            raised.append(correlation.add(state, sighting))
            state = json.loads(json.dumps(state))
    return [eve.decode(body) for body in raised if body]


@pytest.mark.parametrize(
    ("severities", "expected"), [([LOW] * 3, LOW), ([HIGH, MEDIUM, MEDIUM], MEDIUM), ([HIGH] * 4, HIGH)]
)
def test_a_fleet_alert_is_no_more_severe_than_its_incidents(severities, expected):
    (alert,) = fleet_alerts(zip("abcd", severities, strict=False))
    assert alert.severity == expected


def test_it_is_updated_under_its_id_when_enough_incidents_are_worse():
    opened, updated = fleet_alerts([*zip("abc", [MEDIUM] * 3, strict=True), *zip("abde", [HIGH] * 4, strict=True)])
    assert (updated.alert_id, updated.state, updated.revision, updated.severity) == (opened.alert_id, "update", 2, HIGH)


@pytest.mark.parametrize("class_name", ["scan", "brute-force"])
def test_background_noise_raises_none(class_name):
    assert fleet_alerts(zip("abc", [LOW] * 3, strict=True), class_name=class_name, about_victim=True) == []
