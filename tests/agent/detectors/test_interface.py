"""A new detector is one class and one kind. docs/extending.md shows this one."""

from dataclasses import replace

import pytest

from edgeids_agent.detectors.interface import Detected, Detector
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import incident_key
from edgeids_agent.incidents.kinds import KINDS, Kind, register
from edgeids_agent.incidents.snapshots import example_flows
from edgeids_streams.protocol import eve
from edgeids_streams.records.flows import Flows
from tests.builders import BOT, flows, ordinary, pipeline, together

GOPHER = register(
    Kind(
        signature_id=9100099,
        name="use of Gopher",
        class_name="gopher",
        category="Potential Corporate Privacy Violation",
        quiet_seconds=600,
    )
)


class GopherDetector(Detector):
    takes = (Flows,)

    def detect(self, batch, earlier, clock_ms):
        findings = [
            Finding(
                kind=GOPHER,
                key=incident_key(earlier.gateway, GOPHER, flow.src),
                start=flow.start,
                end=flow.start + flow.duration,
                clock_ms=clock_ms,
                flow=flow,
                reason=f"Gopher to {flow.dst}",
            )
            for flow in example_flows(batch[batch.dport == 70])
        ]
        return Detected(findings)


TRAFFIC = together(flows(3, src=BOT, dst="203.0.113.70", dport=70), ordinary())


def test_its_findings_become_one_incident_and_its_alerts():
    site = pipeline(detectors=[GopherDetector])
    events = site.process(TRAFFIC, "gw").events + site.finish()
    alerts = [eve.decode(eve.encode(event.to_alert(1))) for event in events]
    assert [(alert.state, alert.flows) for alert in alerts] == [("open", 1), ("closed", 3)]
    assert {(alert.signature_id, alert.class_name, alert.src_ip, alert.reason) for alert in alerts} == {
        (9100099, "gopher", BOT, "Gopher to 203.0.113.70")
    }


def test_the_allow_list_covers_it():
    assert pipeline(detectors=[GopherDetector], allow=["class=gopher"]).process(TRAFFIC).events == []


def test_a_signature_id_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="9100099"):
        register(replace(GOPHER, name="another"))


def test_the_released_signature_ids_keep_their_meaning():
    released = {
        9100001: "scan",
        9100002: "flood",
        9100003: "password guessing",
        9100004: "command and control",
        9100005: "anomaly",
        9100006: "probing from the Internet",
        9100007: "flood from many sources",
    }
    assert released.items() <= {kind.signature_id: kind.name for kind in KINDS.values()}.items()
