"""What a label is about, and what it quiets on its own gateway."""

import numpy as np
import pytest

from edgeids_trainer.store import undo
from tests.builders import BOT, SCANNER, START, calling_home, flows, sweep, together, unanswered

SENSOR = "192.168.1.30"
BROKER = "198.51.100.7"
SERVER = "203.0.113.99"


def mqtt(host=SENSOR, count=120):
    return flows(count, gap=60, src=host, dst=BROKER, dport=1883, src_bytes=700, dst_bytes=900)


def beacon(start=START + 3000, port=8443, count=30):
    return flows(count, gap=120, start=start, src=SENSOR, dst=SERVER, dport=port, src_bytes=4000, dst_bytes=700)


def logins(host, targets):
    dst = [f"192.168.1.{number}" for number in targets for _ in range(12)]
    sizes = {"src_packets": 14, "dst_packets": 16, "src_bytes": 2200, "dst_bytes": 3100}
    return flows(len(dst), gap=1.5, src=host, dst=dst, dport=22, duration=2.5, **sizes)


def chosen(preview):
    return {(it.destination, it.service) for it in preview.conversations if it.chosen}


def test_a_false_alarm_quiets_that_service_on_that_device_and_nothing_else(fleet):
    gateway = fleet.add()
    fleet.label("benign", *gateway.play(calling_home()))
    gateway.restart()
    assert gateway.offenders(calling_home()) == set()
    assert gateway.offenders(calling_home(port=4445)) == {BOT}
    assert gateway.offenders(calling_home(dst="203.0.113.67")) == {BOT}
    assert gateway.offenders(calling_home("192.168.1.78")) == {"192.168.1.78"}
    assert gateway.offenders(sweep(BOT, port=4444)) == {BOT}


def test_a_spray_is_quiet_at_all_its_targets(fleet):
    gateway = fleet.add()
    for alert in gateway.play(logins(SCANNER, range(100, 140))):
        assert fleet.state(fleet.label("benign", alert)) == "applied"
    assert gateway.offenders(logins(SCANNER, range(100, 180))) == set()
    assert gateway.offenders(logins(BOT, range(100, 140))) == {BOT}


def test_a_sweep_stays_quiet_on_its_port_and_a_port_scan_at_its_target(fleet):
    def port_scan(target):
        return unanswered(300, gap=0.05, src=BOT, dst=target, dport=1 + np.arange(300))

    gateway = fleet.add()
    for alert in gateway.play(together(sweep(), port_scan("192.168.1.5"))):
        fleet.label("benign", alert)
    assert gateway.offenders(together(sweep(prefix="198.19."), port_scan("192.168.1.5"))) == set()
    assert gateway.offenders(together(sweep(port=445), port_scan("192.168.1.6"))) == {SCANNER, BOT}


def test_two_labels_on_one_behaviour_are_revoked_separately(fleet):
    gateway = fleet.add()
    alerts = [gateway.play(calling_home())[0] for _ in range(2)]
    first, second = (fleet.label("benign", alert) for alert in alerts)
    undo.revoke(fleet.store, second)
    fleet.exchange()
    assert gateway.offenders(calling_home()) == set()
    undo.revoke(fleet.store, first)
    fleet.exchange()
    assert gateway.offenders(calling_home()) == {BOT}


def test_with_quieting_off_a_label_is_answered_and_quiets_nothing(fleet):
    gateway = fleet.add(quieting=False)
    assert fleet.state(fleet.label("benign", *gateway.play(sweep()))) == "applied"
    assert gateway.offenders(sweep()) == {SCANNER}


def test_a_false_alarm_on_a_host_covers_the_flows_that_it_names(fleet):
    gateway = fleet.add()
    gateway.play(together(calling_home(), calling_home(port=5555, dst="203.0.113.70")))
    fleet.label("benign", agent="gw", host=BOT, port=4444)
    assert gateway.offenders(calling_home()) == set()
    assert gateway.offenders(calling_home(port=5555, dst="203.0.113.70")) == {BOT}


@pytest.mark.parametrize("choice", [{}, {"to": SERVER}, {"to": "203.0.113.0/24"}, {"port": 8443}])
def test_a_missed_attack_is_about_the_chosen_conversation(fleet, choice):
    gateway = fleet.add()
    lookups = flows(60, gap=100, src=SENSOR, dst="192.168.1.1", dport=53, proto=17)
    gateway.play(together(mqtt(), lookups, beacon()))
    preview = fleet.preview("command-and-control", agent="gw", host=SENSOR, **choice)
    assert chosen(preview) == {(SERVER, "TCP 8443")}
    assert preview.rows == 30 and len(preview.conversations) == 3
    assert fleet.store.value("SELECT count(*) FROM labels") == 0


def test_a_settled_devices_habits_are_left_out_whatever_their_port(fleet):
    gateway = fleet.add(learn_hours=1)
    poll = flows(200, gap=60, src=SENSOR, dst="198.51.100.8", dport=9000)
    gateway.play(together(poll, beacon(START + 8000, port=1883)))
    preview = fleet.preview("command-and-control", agent="gw", host=SENSOR)
    assert chosen(preview) == {(SERVER, "TCP 1883")}
    assert [it.reason for it in preview.conversations if not it.chosen] == ["one of its habits"]


def test_when_the_attack_cannot_be_told_from_habits_the_operator_is_asked(fleet):
    gateway = fleet.add()
    gateway.play(together(flows(30, gap=120, src=SENSOR, dst=BROKER), beacon(START)))
    label = fleet.progress(fleet.label("command-and-control", agent="gw", host=SENSOR))
    assert label["state"] == "unanswered"
    assert "--to or --port" in label["note"] and SERVER in label["note"]


def test_a_wrong_host_and_a_wrong_time_are_told_apart(fleet):
    fleet.add().play(mqtt(count=2))
    wrong_host = fleet.label("Scan", agent="gw", host=BOT)
    wrong_time = fleet.label("scan", agent="gw", host=SENSOR, since="1h")
    assert f"no flows from {BOT} at all" in fleet.progress(wrong_host)["note"]
    assert "only from 2023-11-14T22:13:20Z to 2023-11-14T22:14:20Z" in fleet.progress(wrong_time)["note"]


def test_feedback_for_a_label_holds_no_address(fleet):
    gateway = fleet.add()
    gateway.play(together(mqtt(), beacon()))
    label_id = fleet.label("command-and-control", agent="gw", host=SENSOR, to=SERVER)
    stored = fleet.store.row("SELECT rows, scopes, ordinary FROM labels WHERE id = ?", label_id)
    assert all(len(column) > 1000 for column in stored.values())
    assert not any(address.encode() in b"".join(stored.values()) for address in (SENSOR, SERVER, BROKER))


def test_an_agent_that_missed_a_revocation_is_brought_back_in_step(fleet):
    gateway = fleet.add()
    label_id = fleet.label("benign", *gateway.play(sweep()))
    undo.revoke(fleet.store, label_id)
    fleet.store.run("DELETE FROM commands")
    fleet.exchange()
    assert gateway.offenders(sweep()) == {SCANNER}


def settled_gateway(fleet):
    gateway = fleet.add(detectors="all", learn_hours=1)
    gateway.play(mqtt(count=200))
    return gateway


def test_a_false_alarm_on_a_deviation_quiets_that_change_alone_until_it_is_revoked(fleet):
    def deviations(traffic):
        return [alert for alert in gateway.play(together(mqtt(count=5), traffic)) if alert.flow.dst == SERVER]

    def visit(port):
        return flows(src=SENSOR, dst=SERVER, dport=port)

    gateway = settled_gateway(fleet)
    label_id = fleet.label("benign", *deviations(visit(8443)))
    gateway.restart()
    gateway.play(mqtt(count=200))
    assert fleet.state(label_id) == "applied"
    assert not deviations(visit(8443)) and deviations(visit(9443))
    undo.revoke(fleet.store, label_id)
    fleet.exchange()
    assert deviations(visit(8443))


def test_a_false_alarm_from_the_flow_model_does_not_come_back_as_a_deviation(fleet):
    gateway = settled_gateway(fleet)
    alerts = gateway.play(together(mqtt(count=5), calling_home(SENSOR)))
    fleet.label("benign", next(alert for alert in alerts if alert.class_name == "command-and-control"))
    gateway.play(mqtt(count=2000))
    later = gateway.play(together(mqtt(count=5), calling_home(SENSOR), flows(src=SENSOR, dst=SERVER)))
    assert [alert.flow.dst for alert in later if alert.change != "silent"] == [SERVER]
