import pytest

from edgeids_agent.detectors.policy import PolicyDetector
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import State
from edgeids_streams.runtime.errors import UserError
from tests.builders import together
from tests.plant import CAMERA, CAMERA_MAC, ELSEWHERE, HMI, NOW, PLC, STRANGER, Plant, claim, event, lookup

ONLY_THE_HMI = f"only {HMI} to={PLC} port=502"
TRAFFIC = together(
    event(src=HMI, dst=PLC, dport=502),
    event(dst=PLC, dport=502),
    event(src=STRANGER, dst=PLC, dport=80),
    event(dport=8443),
)


def with_rules(*rules, **settings):
    names = [claim(CAMERA, CAMERA_MAC, "cam"), lookup("a.tracker.net", ELSEWHERE)]
    return Plant(*names, rule=rules, detectors=[PolicyDetector], **settings)


def breaches(alerts):
    return {(alert.src_ip, alert.dest_ip) for alert in alerts}


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([ONLY_THE_HMI], {(CAMERA, PLC)}),
        ([ONLY_THE_HMI, f"only cam to={PLC} port=502"], set()),
        ([f"only {HMI},{CAMERA_MAC} to={PLC}"], {(STRANGER, PLC)}),
        (["deny cam to=outside"], {(CAMERA, ELSEWHERE)}),
        (["deny to=tracker.net"], {(CAMERA, ELSEWHERE)}),
        (["deny to=racker.net"], set()),
        (["deny port=21,70-90"], {(STRANGER, PLC)}),
        ([f"{ONLY_THE_HMI} until=2020-01-01"], set()),
        ([f"{ONLY_THE_HMI} until=2099-01-01"], {(CAMERA, PLC)}),
    ],
)
def test_a_rule_names_those_that_breach_it(rules, expected):
    assert breaches(with_rules(*rules).play(TRAFFIC)) == expected


def test_a_breach_is_a_policy_incident_that_quotes_the_rule():
    (alert,) = with_rules(ONLY_THE_HMI).play(TRAFFIC)
    assert (alert.class_name, alert.severity) == ("policy", Severity.HIGH)
    assert ONLY_THE_HMI in alert.reason
    assert with_rules(f"{ONLY_THE_HMI} severity=low").play(TRAFFIC)[0].severity == Severity.LOW


def test_a_flow_that_was_recorded_backwards_is_judged_by_its_client():
    backwards = {"src": PLC, "sport": 502, "dport": 50000, "state": State.PARTIAL}
    alerts = with_rules(ONLY_THE_HMI).play(event(dst=HMI, **backwards), event(dst=CAMERA, **backwards))
    assert breaches(alerts) == {(CAMERA, PLC)}


def test_claiming_a_permitted_devices_dhcp_name_gains_nothing():
    plant = with_rules(f"only cam to={PLC} port=502")
    plant.play(event(dst=PLC, dport=502), claim(STRANGER, "02:00:00:00:00:99", "cam", time=NOW + 50))
    assert breaches(plant.play(event(src=STRANGER, dst=PLC, dport=502, after=60))) == {(STRANGER, PLC)}


def test_a_name_that_no_device_has_is_reported_and_gets_nobody_blocked():
    plant = with_rules(f"only hmi to={PLC} port=502")
    assert {alert.severity for alert in plant.play(TRAFFIC)} == {Severity.MEDIUM}
    assert "no device is called 'hmi'" in plant.pipeline.context.problems.first["unknown_names_in_rules"]


def test_the_allow_list_wins():
    assert with_rules(ONLY_THE_HMI, allow=["cam class=policy"]).play(TRAFFIC) == []


def test_the_file_is_read_again_and_a_mistake_keeps_the_old_rules(tmp_path):
    path = tmp_path / "rules"
    path.write_text("# none yet\n")
    plant = with_rules(rule_file=path)
    path.write_text(f"\ufeff{ONLY_THE_HMI}  # the line's PLC\r\n")
    plant.pipeline.reload_allow_list()
    path.write_text("only\n")
    plant.pipeline.reload_allow_list()
    assert breaches(plant.play(TRAFFIC)) == {(CAMERA, PLC)}
    assert "line 1" in plant.pipeline.context.problems.first["policy_list_errors"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (f"{HMI} to={PLC}", "`only` or `deny`"),
        (f"only {HMI}", "what they may reach"),
        ("deny port=90-70", "no port"),
        ("deny port=80 until=soon", "no time"),
        ("deny 192.168.7.300", "192.168.7.300"),
        ("deny cam too=plc", "write the rule"),
    ],
)
def test_a_mistaken_rule_is_refused_with_its_cause(rule, cause):
    with pytest.raises(UserError, match=cause):
        with_rules(rule)
