"""The list of incidents in Chromium: the right rows, refreshing, undo, filters and the export."""

import csv
import time

import pytest
from playwright.sync_api import expect

from edgeids_streams.protocol.alert import Severity
from edgeids_trainer.store import incidents, label_progress
from tests.services.browser import PHONE
from tests.trainer.console.incidents import record, record_many


def test_back_ticks_no_other_rows(console, store):
    record_many(store, 5)
    page = console.open("/")
    console.tick("a0", "a1")
    console.click("Acknowledge")
    page.go_back()
    console.refresh()
    assert (console.rows, console.ticked) == (["a2", "a3", "a4"], [])


def test_enter_opens_a_row_and_labels_nothing(console, store):
    record_many(store, 2)
    page = console.open("/")
    page.get_by_label("Select all").press("Enter")
    page.keyboard.type("jx")
    console.press("Enter")
    assert page.url.endswith("/incidents/a0")
    assert label_progress.listing(store) == []


def test_with_no_script_enter_labels_nothing_either(console, store):
    record_many(store, 1)
    console.page.route("**/*.js", lambda route: route.abort())
    console.open("/")
    console.tick("a0")
    console.press("Enter")
    assert "Choose what to do" in console.message and label_progress.listing(store) == []


def test_a_message_names_the_label_and_a_fleet_alert_stops_no_other(console, store):
    record_many(store, 2)
    record(store, "shared", agent="fleet")
    console.open("/").get_by_label("Select all").check()
    console.press("f")
    assert "Labelled 2 incidents as a false alarm. 1 left out: a fleet or health alert" in console.message
    assert console.rows == ["shared"]
    console.press("u")
    assert console.rows == ["shared", "a0", "a1"]
    console.tick("a1")
    console.page.get_by_label("Another class").select_option("flood")
    console.click("Relabel")
    assert "Labelled 1 incident (scan, 10.0.0.2) as flood. It waits: no agent named gw" in console.message


def test_a_snooze_says_how_many_rows_it_took_and_can_be_undone(console, store):
    for name in ("a", "b", "c"):
        record(store, name)
    console.open("/")
    console.tick("a")
    console.press("s")
    assert "Snoozed 3 incidents for 24 hours" in console.message
    console.click("Undo")
    assert len(console.rows) == 3


def test_an_acknowledgement_can_be_undone_at_once_and_later(console, store):
    record(store, "a")
    console.open("/").keyboard.press("j")
    console.press("a")
    assert console.rows == []
    console.click("Undo")
    assert console.rows == ["a"]
    console.open("/incidents/a")
    console.click("Acknowledge")
    console.open("/incidents/a")
    console.click("Unacknowledge")
    assert not incidents.find(store, "a")["acknowledged"]


def test_an_acknowledgement_hides_no_later_attack(console, store):
    later = {
        "same": {"flows": 120},
        "port": {"port": 22},
        "target": {"one_target": False},
        "severe": {"severity": Severity.HIGH},
        "grown": {"flows": 200},
    }
    for name in later:
        record(store, name, severity=Severity.MEDIUM)
    console.open("/").get_by_label("Select all").check()
    console.click("Acknowledge")
    for name, change in later.items():
        record(store, name, revision=2, state="update", **{"severity": Severity.MEDIUM} | change)
    console.open("/")
    assert sorted(console.rows) == ["grown", "port", "severe", "target"]
    assert "back in review: it moved to another port" in console.row("port").inner_text()


@pytest.mark.parametrize("hold", ["focus", "tick and untick", "pointer"])
def test_refreshing_goes_on_and_moves_nothing_under_the_operator(console, store, hold):
    record_many(store, 3)
    page = console.open("/")
    page.mouse.move(0, 0)
    if hold == "pointer":
        console.row("a1").hover()
    else:
        page.keyboard.type("jj" if hold == "focus" else "jjxx")
    place = console.row("a1").bounding_box()
    record(store, "new")
    record(store, "a0", src="10.0.0.1", revision=2, reason="much more to say " * 15)
    expect(console.row("new")).to_be_visible() if hold == "focus" else console.refresh()
    assert console.rows == ["a0", "a1", "a2", "new"]
    assert console.row("a1").bounding_box() == place
    assert "1 new incident is at the end" in console.text
    if hold != "pointer":
        expect(console.row("a1").get_by_label("Select")).to_be_focused()
    page.get_by_role("button", name="Sort again").click()
    expect(page.locator("#held")).to_be_hidden()
    assert console.rows == ["a0", "new", "a1", "a2"]


def test_refreshing_keeps_focus_and_typing_elsewhere(console, store):
    record(store, "a")
    page = console.open("/")
    page.mouse.move(0, 0)
    page.get_by_label("Host").fill("10.0")
    record(store, "b")
    console.refresh()
    assert console.rows == ["b", "a"]
    expect(page.get_by_label("Host")).to_be_focused()
    expect(page.get_by_label("Host")).to_have_value("10.0")


def test_acknowledging_the_last_page_shows_those_that_wait(console, store):
    record_many(store, 103)
    console.open("/?page=3").get_by_label("Select all").check()
    console.click("Acknowledge")
    assert len(console.rows) == 50
    assert "51 to 100 of 100" in console.text


def test_filters_go_by_the_traffic_and_by_either_end(console, store):
    record(store, "old", age=3 * 3600)
    record(store, "victim", src="198.51.100.9", dst="192.168.7.200")
    record(store, "six", src="2001:db8::abcd", dst="2001:db8:1::1", device="Lobby-Camera")
    found_by = {
        "192.168.7.200": ["victim"],
        " 192.168.7.128/25": ["victim"],
        "192.168.7.0/25": [],
        "192.168.7.2": [],
        "2001:DB8:0::ABCD": ["six"],
        "2001:db8:1::/48": ["six"],
        "lobby-cam": ["six"],
    }
    for text, wanted in found_by.items():
        console.page.get_by_label("Host").fill(text)
        console.press("Enter")
        assert console.rows == wanted, text
    page = console.open("/")
    assert "3 h ago" in console.row("old").locator("[data-name=started]").inner_text()
    with page.expect_navigation():
        page.locator(".fields [name=hours]").select_option("1")
    assert console.rows == ["six", "victim"]
    started = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(incidents.find(store, "old")["seen"] - 60))
    console.open("/incidents/old")
    assert f"Started (UTC)\n{started}" in console.text


def test_the_export_says_what_the_list_says(console, store):
    record(store, "a", state="update", reason="\x1b[2Jgone\x9b", device=" =cmd()")
    for action in ("Acknowledge", "Snooze"):
        console.open("/incidents/a")
        console.click(action)
    page = console.open("/?state=all")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    [row] = csv.DictReader(download.value.path().read_text().splitlines())
    assert "open, acknowledged, snoozed" in console.row("a").inner_text()
    assert (row["state"], row["severity"], row["acknowledged"]) == ("open", "high", "yes")
    assert row["snoozed_until"] > row["seen"] > row["started"]
    assert (row["reason"], row["device"]) == ("?[2Jgone?", "' =cmd()")


def test_on_a_phone_the_first_incident_is_in_view_and_flows_keep_their_headings(console, store):
    record_many(store, 3)
    console.page.set_viewport_size(PHONE)
    page = console.open("/")
    expect(console.row("a0")).to_be_in_viewport(ratio=1)
    console.tick("a0")
    expect(page.get_by_role("button", name="Acknowledge")).to_be_in_viewport()
    cells = console.open("/incidents/a0").locator("#evidence td")
    headings = cells.evaluate_all("cells => cells.map(cell => getComputedStyle(cell, '::before').content)")
    assert len(headings) == 7 and "none" not in headings
