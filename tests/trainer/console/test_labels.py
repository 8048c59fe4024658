"""Labels and models in Chromium, with real agents behind the store."""

import time

from edgeids_agent.views.wording import utc
from edgeids_streams.protocol.messages import Status
from edgeids_trainer.store import agents, label_progress, label_requests, labels, retraining, versions
from edgeids_trainer.store.label_requests import LabelRequest
from tests.builders import METER, START, calling_home, flows, meter
from tests.trainer.console.incidents import record_many

SENSOR = "192.168.1.40"


def report(console, **fields):
    for name, value in fields.items():
        field = console.page.locator(f".fields [name={name}]")
        field.select_option(value) if name in ("agent", "label") else field.fill(value)
    console.click("Report")


def test_a_false_alarm_is_previewed_then_revoked_and_returns_to_review(fleet, fleet_console, answering):
    console = fleet_console
    [alert] = fleet.add().take(calling_home())
    console.open(f"/incidents/{alert.alert_id}")
    with answering():
        console.click("False alarm everywhere")
    assert "203.0.113.66" in console.text and "on the same port, towards any destination" in console.text
    assert label_progress.listing(fleet.store) == []
    console.click("Give this label")
    fleet.exchange()
    console.refresh()
    assert "retracted, false alarm" in console.text
    console.click("Revoke")
    assert fleet.state(label_progress.listing(fleet.store)[0]["id"]) != "revoked"
    console.click("Revoke")
    fleet.exchange()
    assert "retracted" not in console.text
    console.open("/")
    assert console.rows == [alert.alert_id]


def test_a_rollback_asks_first_and_acts_once(fleet, fleet_console):
    console = fleet_console
    [alert] = fleet.add().play(calling_home())
    label_id = fleet.label("benign", alert)
    fleet.settle()
    page = console.open("/models")
    newest = page.locator("article").first.inner_text()
    assert f"false alarm on {alert.host} at gw {label_id}" in newest and "1 of 1 agent" in newest
    console.click("Roll back to this")
    assert "It sets aside 1 later label" in console.text and fleet.version == 2
    form = {name: page.locator(f"main [name={name}]").input_value() for name in ("csrf", "latest")}
    confirmation = page.url
    with page.expect_navigation():
        page.get_by_role("button", name="Roll back").dblclick()
    page.request.post(confirmation, form=form)
    assert fleet.version == 3


def test_a_trial_is_shown_and_can_be_stopped(fleet, fleet_console):
    from edgeids_trainer.service.job import Job

    console = fleet_console
    [alert] = fleet.add().play(calling_home())
    fleet.add("other").play(flows(50))
    fleet.label("benign", alert)
    Job(fleet.store, retraining.CORRECTIONS).run()
    fleet.exchange()
    trial = console.open("/models").locator("article").first.inner_text()
    assert "on trial" in trial and "In shadow on" in trial
    assert "2 in shadow" in console.open("/fleet").inner_text("main")
    console.open("/models")
    console.click("Stop the trial")
    console.click("Roll back")
    assert versions.version_on_trial(fleet.store) is None and "withdrawn" in console.text


def test_retraining_with_nothing_to_learn_refuses_nothing(fleet, fleet_console):
    fleet_console.open("/models")
    fleet_console.click("Retrain now")
    fleet.settle()
    fleet_console.refresh()
    assert "there was nothing new to learn" in fleet_console.text and "refused" not in fleet_console.text


def test_a_mistake_in_a_report_keeps_the_form_and_names_its_field(fleet, fleet_console, answering):
    console = fleet_console
    fleet.add("first")
    fleet.add("second").play(meter())
    page = console.open("/labels")
    report(console, agent="second", label="flood", host="192.168.1.", since="yesterday", port="70000")
    kept = [page.locator(f".fields [name={name}]").input_value() for name in ("agent", "label", "since")]
    assert kept == ["second", "flood", "yesterday"]
    assert [text.partition(":")[0] for text in page.get_by_role("alert").all_inner_texts()] == ["Host", "Since", "Port"]
    mistakes = [{"host": SENSOR, "since": ""}, {"host": METER, "since": "1h"}, {"agent": "first", "since": ""}]
    fleet.gateways["second"].reporter.report()
    sentences = []
    with answering():
        for mistake in mistakes:
            report(console, port="", **mistake)
            sentences.append(page.get_by_role("alert").inner_text())
    assert "no flows from 192.168.1.40" in sentences[0] and "time" not in sentences[0]
    assert utc(START)[:10] in sentences[1]
    assert "is behind second" in sentences[2]
    assert label_progress.listing(fleet.store) == []


def test_a_report_takes_times_as_the_pages_print_them(fleet, fleet_console, answering, monkeypatch):
    console = fleet_console
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    try:
        fleet.add().play(meter())
        console.open("/labels")
        with answering():
            for since in ("999999999999999999999d", "520 weeks ago", f"{utc(START)} UTC", f"{utc(START)} "):
                report(console, host=f"{METER} ", label="command-and-control", since=since, until="now")
                assert "198.51.100.40" in console.text, since
        console.click("Send this report")
    finally:
        monkeypatch.undo()
        time.tzset()
    [label] = label_progress.listing(fleet.store)
    assert labels.request_of(fleet.store, label["id"]).since == START


def test_every_label_can_be_reached_and_says_why_it_waits(console, store):
    record_many(store, 210)
    agents.record_status(store, "gw", Status(model_version=1, takes_models=False))
    with store:
        oldest = label_requests.give(store, LabelRequest(label="scan", agent="nobody", host=SENSOR))
        for number in range(210):
            label_requests.give(store, LabelRequest(label="right", alert=f"a{number}"))
    page = console.open("/labels?page=4")
    with page.expect_navigation():
        page.get_by_role("link", name="Next").click()
    assert "No agent named nobody has reported" in console.row(oldest).inner_text()
    assert "gw trusts no key" in console.text
