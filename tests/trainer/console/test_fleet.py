"""What the console claims of agents and the broker, in Chromium, with a real trainer, agent and Mosquitto."""

import msgspec
from playwright.sync_api import expect

from edgeids_streams import __version__
from edgeids_streams.protocol.messages import Status
from tests.builders import BOT, calling_home, zeek_json
from tests.conftest import on_mqtt
from tests.services.brokers import Bus, Mosquitto
from tests.trainer.console.running import start_trainer


def test_a_label_and_a_name_go_through_and_nothing_is_claimed_once_the_broker_is_down(tmp_path, trainer, agent, page):
    (tmp_path / "broker").mkdir()
    broker = Mosquitto(tmp_path / "broker")
    bus = Bus(broker)
    try:
        process, url = start_trainer(trainer, bus, page)
        agent(*process.trust, bus=bus)
        bus.watch("status").send("flows", bus.name, zeek_json(calling_home()))
        page.locator("#list").get_by_text(BOT).wait_for()
        page.keyboard.type("jo")
        page.get_by_text("Cluster memberships").wait_for()
        page.wait_for_load_state()
        page.keyboard.press("f")
        page.get_by_text("used in model version 2").wait_for()
        page.get_by_role("link", name="Devices").click()
        page.get_by_role("link", name=BOT).click()
        page.get_by_label("Name").fill("door-bell")
        page.get_by_role("button", name="Name it").click()
        page.get_by_role("heading", name="door-bell").wait_for()
        page.get_by_role("link", name="Fleet").click()
        expect(page.locator("[data-name=model]")).to_have_text("2")
        expect(page.locator("[data-name=software]")).to_have_text(__version__)

        broker.stop()
        page.get_by_text("The trainer lost the broker").wait_for()
        expect(page.locator("#list .tag")).to_have_text("unknown")
        page.goto(f"{url}/models/1/rollback")
        page.get_by_role("button", name="Roll back").click()
        expect(page.get_by_role("status")).to_contain_text("Nothing is sent until the broker is back")
        newest = page.locator("article").first
        expect(newest).to_contain_text("not sent yet")
        expect(newest).to_contain_text("0 of 1 agent")
        broker.start()
        expect(newest).to_contain_text("1 of 1 agent")
        expect(page.locator("#broker")).to_be_hidden()
    finally:
        bus.close()
        broker.kill()


@on_mqtt
def test_a_forgotten_agent_stays_forgotten_until_it_runs_again(bus, trainer, page):
    client = bus.watch("alerts")

    def report(name, **fields):
        status = Status(group=bus.group, model_version=1, rate=123.4, **fields)
        client.send("status", name, msgspec.json.encode(status), retain=True)

    process, url = start_trainer(trainer, bus, page, "--silence", "1")
    report(bus.name, time=1)
    page.goto(f"{url}/fleet")
    row = page.locator(f'[data-row="{bus.name}"]')
    expect(row).to_contain_text("123.4")
    report(bus.name, state="lost")
    row.get_by_role("button", name="Forget").wait_for()
    assert "123.4" not in row.inner_text()
    row.get_by_role("button", name="Forget").click()
    page.get_by_role("button", name="Forget", exact=True).click()
    page.goto(f"{url}/?class=health")
    page.get_by_text("the agent is no longer watched").wait_for()

    process.stop()
    process.start().says("the console is at").says("connected to")
    report(f"{bus.name}-later", time=2)
    page.goto(f"{url}/fleet")
    page.get_by_text(f"{bus.name}-later").wait_for()
    assert row.count() == 0
    report(bus.name, time=3)
    row.wait_for()
