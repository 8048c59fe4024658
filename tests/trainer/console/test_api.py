import csv
import io
import re

import pytest

from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.protocol.devices import DeviceReport, DeviceSummary, ServiceSummary, TrafficHour
from edgeids_streams.protocol.messages import Status
from edgeids_trainer.console import access, create_app
from edgeids_trainer.store import agents, devices, incidents
from tests.trainer.console.incidents import record

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def stranger(store):
    record(store, "a1")
    return create_app(store.folder).test_client()


@pytest.fixture
def script(stranger, store):
    stranger.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {access.token(store.folder)}"
    return stranger


def device(device_id, **fields):
    return DeviceSummary(id=device_id, first_seen=0, last_seen=0, **fields)


def report(store, *summaries, gateway="gw", known=None):
    devices.record_report(store, "gw", DeviceReport(gateway=gateway, time=0, devices=list(summaries), known=known))


def ids(script, query=""):
    return [one["id"] for one in script.get("/api/incidents?" + query).json]


def test_without_the_token_nothing_is_shown_and_nothing_changes(stranger, store):
    before = store.value("PRAGMA data_version")
    for rule in stranger.application.url_map.iter_rules():
        for method in rule.methods - {"OPTIONS"} if rule.endpoint not in access.OPEN_ENDPOINTS else ():
            answer = stranger.open(
                re.sub("<.*?>", "a1", re.sub("<any.*?>", "name", re.sub("<int.*?>", "1", rule.rule))),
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
    texts = dict.fromkeys(("class_name", "reason", "state", "hostname", "device", "domain"), MARKUP)
    record(store, "a2", MARKUP, class_scores={MARKUP: 1}, examples=[ExampleFlow("<img>", "<img>")], **texts)
    record(store, "a3", reason="=cmd()", hostname=MARKUP)
    agents.record_status(store, MARKUP, Status(model_version=1, declined=MARKUP, software_version=MARKUP))
    service = ServiceSummary(
        protocol=6, port=1, destination=MARKUP, peer=MARKUP, state="new", first_seen=0, last_seen=0
    )
    report(store, device("d", hostname=MARKUP, addresses=["10.0.0.9", MARKUP], services=[service]))
    for path in ("/", "/incidents/a2", "/incidents/a3", "/devices", "/devices/gw/d", "/fleet", "/labels"):
        page = script.get(path).text
        assert "<img" not in page and "&lt;img" in page
    assert "'=cmd()" in [row["reason"] for row in csv.DictReader(io.StringIO(script.get("/incidents.csv").text))]
    assert ids(script, "host=' OR 1=1 --") == []


def test_order_filters_and_ownership(script, store):
    record(store, "low", severity=Severity.LOW, src="10.0.0.3")
    record(store, "over", "other", state="closed", class_name="flood")
    record(store, "a1", "other", revision=9, state="retracted")
    record(store, "low", revision=1, age=60, state="closed")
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


def test_device_reports_add_up_and_stay_with_their_gateway(script, store, monkeypatch):
    report(store, device("a", traffic=[TrafficHour(0, 1, 10, 10), TrafficHour(3600, 1, 5, 5)]), device("gone"))
    report(store, device("a"), gateway="another", known=["a"])
    report(store, device("a", traffic=[TrafficHour(3600, 2, 20, 20)]), known=["a"])
    assert [(row["gateway"], row["id"]) for row in script.get("/api/devices?order=first seen").json] == [
        ("gw@another", "a"),
        ("gw", "a"),
    ]
    assert [hour["bytes_sent"] for hour in script.get("/api/devices/gw/a").json["traffic"]] == [10, 20]
    monkeypatch.setattr(devices, "MAX_DEVICES", 3)
    with pytest.raises(ValueError, match="1 devices are past the limit"):
        report(store, device("b"), device("c"), device("a", name="kept"))
    assert [row["label"] for row in script.get("/api/devices?search=kept").json] == ["kept"]
    assert script.get("/api/devices/gw/c").status_code == 404


def test_no_query_breaks_a_page(script):
    names = ("page", "hours", "host", "search", "state", "order", "gateway", "class", "version", "limit", "since")
    for path in ("/", "/incidents.csv", "/devices", "/fleet", "/labels", "/blocks", "/api/incidents", "/api/devices"):
        for value in ("9" * 40, "-1", "²", "\0", "[*", "::/0"):
            for name in names:
                assert script.get(path, query_string={name: value}).status_code in (200, 400), (path, name, value)
