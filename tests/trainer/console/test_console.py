import csv
import io
import json
import re
import shutil

import pytest

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.messages import Status
from edgeids_trainer.console import access, create_app
from edgeids_trainer.store import agents, imports, incidents
from edgeids_trainer.store.database import Store
from tests.builders import METER, meter, zeek_json
from tests.conftest import on_mqtt
from tests.services.processes import free_port, need, until

MARKUP = "<img src=x onerror=alert(1)>"


def record(store, name, agent="gw", severity=1, rev=1, src="10.0.0.9", **metadata):
    metadata = {"alert_id": name, "class": "scan", "state": "open", "reason": "why"} | metadata
    body = {"severity": severity, "rev": rev, "metadata": {key: [value] for key, value in metadata.items()}}
    text = json.dumps({"timestamp": "2024-01-01T00:00:00Z", "src_ip": src, "alert": body}).encode()
    incidents.record(store, agent, eve.decode(text), text)


@pytest.fixture
def store(tmp_path):
    made = Store(tmp_path, create=True)
    imports.start_from(made, "builtin")
    record(made, "a1")
    return made


@pytest.fixture
def stranger(store):
    return create_app(store.folder).test_client()


@pytest.fixture
def script(stranger, store):
    stranger.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {access.token(store.folder)}"
    return stranger


def ids(script, query=""):
    return [one["id"] for one in script.get("/api/incidents?" + query).json]


def test_without_the_token_nothing_is_shown_and_nothing_changes(stranger, store):
    before = store.value("PRAGMA data_version")
    for rule in stranger.application.url_map.iter_rules():
        for method in rule.methods - {"OPTIONS"} if rule.endpoint not in ("static", "sign_in") else ():
            answer = stranger.open(
                re.sub("<.*?>", "a1", rule.rule),
                method=method,
                data={"id": "a1", "action": "benign"},
                headers={"Authorization": "Bearer é"},
            )
            assert answer.status_code in (302, 401) and b"10.0.0.9" not in answer.data
    assert stranger.post("/sign-in", data={"token": ""}).status_code == 401
    assert store.value("PRAGMA data_version") == before


def test_a_session_needs_the_pages_own_secret_to_change_anything(stranger, store):
    cookie = stranger.post("/sign-in", data={"token": access.token(store.folder)}).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie
    page, form = stranger.get("/"), {"id": "a1", "action": "acknowledge"}
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert stranger.post("/act", data=form).status_code == stranger.post("/api/models/retrain").status_code == 403
    secret = re.search('name="csrf" value="(.+?)"', page.text)[1]
    assert (
        stranger.post("/act", data=form | {"csrf": secret}, headers={"Referer": "http://x//evil.example"}).location
        == "/evil.example"
    )
    assert incidents.find(store, "a1")["acknowledged"]


def test_text_from_outside_stays_text(script, store):
    hostile = dict.fromkeys(("class", "reason", "state", "hostname"), MARKUP) | {"class_scores": f"{MARKUP}=1"}
    record(store, "a2", MARKUP, src="=cmd()", examples="0 0 TCP <img> 1 <img> 2 0 0 0 0", **hostile)
    agents.record_status(store, MARKUP, Status(model_version=1, declined=MARKUP))
    for path in ("/", "/incidents/a2", "/fleet", "/labels", f"/?host={MARKUP}"):
        page = script.get(path).text
        assert "<img" not in page and "&lt;img" in page
    assert "'=cmd()" in [row["host"] for row in csv.DictReader(io.StringIO(script.get("/incidents.csv").text))]
    assert ids(script, "host=' OR 1=1 --") == []


def test_order_filters_and_ownership(script, store):
    record(store, "low", severity=3, src="10.0.0.3")
    record(store, "over", "other", state="closed", **{"class": "flood"})
    record(store, "a1", "other", rev=9, state="retracted")
    record(store, "low", rev=1, state="closed")
    assert ids(script) == ["a1", "low", "over"]
    assert [ids(script, query) for query in ("gateway=other", "class=flood", "state=closed", "host=10.0.0.3")] == [
        ["over"]
    ] * 3 + [["low"]]
    assert script.get("/api/incidents?limit=-1").status_code == 400


def test_acknowledging_and_snoozing_teach_nothing(script, store):
    record(store, "a2", src="10.0.0.2")
    script.post("/api/incidents/a2/acknowledge")
    script.post("/api/incidents/a1/snooze", json={"hours": 1})
    record(store, "a3")
    assert ids(script, "state=to review") == [] and script.get("/api/labels").json == []
    script.post("/api/incidents/a1/snooze", json={"hours": 0})
    assert sorted(ids(script, "state=to review")) == ["a1", "a3"]


def test_feedback_by_the_api_replaces_an_earlier_label(script):
    for label in ("benign", "benign", "flood"):
        assert script.post("/api/feedback", json={"label": label, "alert": "a1"}).status_code == 202
    assert [(one["label"], one["state"]) for one in script.get("/api/labels").json] == [
        ("flood", "waiting"),
        ("benign", "revoked"),
    ]
    assert "no alert zz" in script.post("/api/feedback", json={"label": "benign", "alert": "zz"}).json["error"]


def test_incidents_are_bounded_and_their_space_is_given_back(store):
    with store:
        for at in range(3000):
            record(store, f"n{at}", reason="x" * 900)
    before = store.value("PRAGMA page_count")
    incidents.prune(store, rows=100, days=1)
    assert store.value("SELECT count(*) FROM alerts") == 100 and store.value("PRAGMA page_count") < before / 5


@on_mqtt
def test_a_false_alarm_is_corrected_in_a_browser(bus, trainer, agent):
    from playwright.sync_api import expect, sync_playwright

    need("chromium")
    address = f"127.0.0.1:{free_port()}"
    centre, watcher = trainer(bus, "--console", address).says("the console is at"), bus.watch("status")
    agent(*centre.trust, bus=bus)
    with sync_playwright() as driver:
        page, complaints = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.goto(f"http://{address}/")
        page.get_by_label("Token").fill(access.token(centre.folder))
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("Nothing to review")).to_be_visible()
        watcher.send("flows", bus.name, zeek_json(meter()))
        expect(page.get_by_text(METER)).to_be_visible(timeout=30_000)
        page.keyboard.type("jo")
        expect(page.get_by_text("Cluster memberships")).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.press("f")
        expect(page.get_by_text("used in model version 2")).to_be_visible(timeout=180_000)
        until(lambda: watcher.status()["model_version"] == 2)
        page.get_by_role("link", name="Fleet").click()
        expect(page.locator("[data-name=model]")).to_have_text("2", timeout=30_000)
    assert complaints == []
