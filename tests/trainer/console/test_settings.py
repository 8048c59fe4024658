"""The group's settings and its blocks, in Chromium and by the API."""

import time

from playwright.sync_api import expect

from edgeids_streams.protocol.blocks import BlockReport, ReportedBlock
from edgeids_streams.protocol.group_settings import SettingsStatus
from edgeids_trainer.store import connection, group_settings, responders
from tests.conftest import on_mqtt
from tests.trainer.console.running import start_trainer


def report_blocks(store, *alert_ids):
    now = time.time()
    facts = {"gateway": "gw", "class_name": "scan", "since": now, "until": now + 600, "state": "in force"}
    listed = [ReportedBlock(alert_id=name, src="10.0.0.5", match=f"<{name}>", **facts) for name in alert_ids]
    facts = {"group": "default", "kind": "nftables", "mode": "enforcing", "time": now, "settings": SettingsStatus()}
    responders.record_report(store, "firewall", BlockReport(total=len(listed), blocks=listed, **facts))


@on_mqtt
def test_settings_are_edited_and_shown_as_applied_by_a_real_agent(bus, trainer, agent, page):
    process, url = start_trainer(trainer, bus, page)
    agent(*process.trust, bus=bus)
    page.goto(f"{url}/settings")
    page.get_by_label("Allow-list").fill("# </textarea>\n192.168.1.50 class=scan")
    page.get_by_label("Rules").fill("\nallow everything")
    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_role("alert")).to_contain_text("the rules, line 2")
    expect(page.get_by_label("Allow-list")).to_have_value("# </textarea>\n192.168.1.50 class=scan")
    page.get_by_label("Rules").fill("deny 192.168.7.0/24 to=outside")
    page.get_by_role("button", name="Publish").click()
    expect(page.locator(f'[data-row="{bus.name} agent"] .tag')).to_have_text("applied")


def test_an_edit_does_not_overwrite_one_made_meanwhile(console, store):
    page = console.open("/settings")
    page.get_by_label("Allow-list").fill("10.0.0.1")
    script = {"headers": {"Authorization": f"Bearer {console.token}"}}
    for change in ({"allow": ["10.0.0.2"]}, {"rules": "deny 10.0.0.3"}):
        assert page.request.put(f"{console.url}/api/settings", data=change, **script).status == 202
    console.refresh()
    console.click("Publish")
    assert "changed meanwhile" in console.text
    current = page.request.get(f"{console.url}/api/settings", **script).json()
    assert (current["version"], current["allow"], current["rules"]) == (2, ["10.0.0.2"], ["deny 10.0.0.3"])


def test_a_block_is_lifted_on_request_and_listed_until_its_responder_confirms(console, store):
    report_blocks(store, "a", "b")
    page = console.open("/blocks")
    console.click("Lift", within=page.locator("tr", has_text="<a>"))
    assert group_settings.current(store).lifts == []
    console.click("Lift")
    assert [lift.alert_id for lift in group_settings.current(store).lifts] == ["a"]
    assert "lift asked for" in page.locator("tr", has_text="<a>").inner_text()
    report_blocks(store, "b")
    connection.record(store, connected=False)
    console.open("/blocks")
    assert "<a>" not in console.text and "not verified" in page.locator("tr", has_text="<b>").inner_text()
    script = {"headers": {"Authorization": f"Bearer {console.token}"}}
    assert page.request.delete(f"{console.url}/api/blocks/firewall/b", **script).json() == {"blocks": 1}
    assert [block["lifting"] for block in page.request.get(f"{console.url}/api/blocks", **script).json()] == [True]
