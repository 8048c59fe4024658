"""Devices in Chromium and by the API, from a real agent's reports."""

import time

import pytest

from edgeids_trainer.store import devices
from tests import office
from tests.office import CAMERA, PLUG
from tests.services.browser import DESKTOP, PHONE, layout_faults

CAMERA_PAGE = f"/devices/gw/{CAMERA.mac}"


@pytest.fixture
def deviation(fleet):
    gateway = fleet.add(detectors="all")
    alerts = [alert for batch in office.batches(time.time()) for alert in gateway.take(batch)]
    gateway.reporter.report()
    fleet.exchange()
    return next(alert for alert in alerts if (alert.class_name, alert.host) == ("deviation", CAMERA.address))


def test_devices_are_found_by_whatever_is_known_of_them(deviation, fleet_console):
    console = fleet_console
    page = console.open("/devices")
    assert len(console.rows) == len(office.HOSTS)
    for text in ("Lobby", "axis", "00-40-8C", CAMERA.address, "192.168.1.30/31 camera", "gw camera"):
        page.get_by_role("searchbox").fill(text)
        console.press("Enter")
        assert console.rows == [f"gw/{CAMERA.mac}"], text
    page.get_by_role("link", name=CAMERA.hostname).click()
    page.get_by_role("img", name="Bytes sent and received").wait_for()
    assert page.locator("rect.sent").count() > 12
    for words in ("settled", "camera-maker.com", "TCP port 443", "Axis", "deviation"):
        assert words in console.text


def test_an_incident_sets_the_change_beside_the_habits_and_one_click_accepts_it(
    deviation, fleet, fleet_console, answering
):
    console = fleet_console
    page = console.open(f"/incidents/{deviation.alert_id}")
    did, normally = page.locator("#device .columns section").all_inner_texts()
    assert "unknown-cloud.net" in did and "camera-maker.com" not in did
    assert "camera-maker.com" in normally and "unknown-cloud.net" not in normally
    assert "clock-pool.org" in page.locator("#device table").inner_text()
    with answering():
        console.click("Accept this change")
    fleet.gateways["gw"].reporter.report()
    fleet.exchange()
    console.refresh()
    assert "unknown-cloud.net" in page.locator(".habits").inner_text()
    console.open("/")
    assert deviation.alert_id not in console.rows


def test_a_device_is_named_and_learns_again_and_a_refusal_is_shown(deviation, fleet, fleet_console):
    console = fleet_console

    def answered():
        fleet.exchange()
        fleet.gateways["gw"].reporter.report()
        fleet.exchange()
        console.refresh()
        return console.text

    page = console.open(CAMERA_PAGE)
    page.get_by_label("Name").fill("two words")
    console.click("Name it")
    assert "gw has not answered yet" in console.text
    assert "cannot be a name" in answered()
    script = {"headers": {"Authorization": f"Bearer {console.token}"}}
    assert page.request.post(f"{console.url}/api{CAMERA_PAGE}/name", data={"name": "door"}, **script).status == 202
    answered()
    assert page.get_by_role("heading", level=1).inner_text().startswith("door")
    console.click("Learn again")
    console.click("Learn again")
    assert "still learning" in answered()
    found = page.request.get(f"{console.url}/api/devices?state=learning", **script).json()
    assert [(device["label"], device["addresses"]) for device in found] == [("door", [CAMERA.address])]
    assert page.request.get(f"{console.url}/api{CAMERA_PAGE}", **script).json()["requests"][0]["state"] == "done"


def test_every_page_is_legible_and_fits_a_phone_in_light_and_dark(deviation, fleet, fleet_console):
    label_id = fleet.label("benign", deviation)
    assert devices.find(fleet.store, "gw", PLUG.mac)
    paths = ["/?state=all", f"/incidents/{deviation.alert_id}", "/devices", CAMERA_PAGE, f"/devices/gw/{PLUG.mac}"]
    paths += ["/fleet", "/labels", f"/labels/{label_id}/revoke", "/models", "/blocks", "/settings", "/nowhere"]
    for path in paths:
        page = fleet_console.open(path)
        for scheme, size in (("light", DESKTOP), ("dark", PHONE)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size(size)
            assert layout_faults(page) == [], (path, scheme)
