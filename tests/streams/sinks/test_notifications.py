"""Notifications against a server on loopback, and the text that people get."""

import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal
from edgeids_streams.sinks import notifications, wording
from edgeids_streams.sinks.interface import TIMEOUT_SECONDS
from edgeids_streams.sinks.outputs import OutputSettings, open_output
from tests.services.processes import free_port
from tests.services.receivers import WebServer

CONSOLE = "https://ids.example.net/"
SENTENCE = (
    "High: scan at office, from porch-camera (192.168.1.5): 212 hosts on TCP port 23 within 2 min. "
    "https://ids.example.net/incidents/a1"
)


@pytest.mark.parametrize(
    ("url", "path", "field"),
    [
        ("ntfy://{}/alerts?mode=private", "/", "message"),
        ("mmost://{}/token", "/hooks/token", "text"),
        ("hassio://{}/token", "/api/services/persistent_notification/create", "message"),
        ("json://{}/api/webhook/edgeids", "/api/webhook/edgeids", "message"),
    ],
)
def test_a_service_gets_one_sentence_with_the_device_and_a_link(url, path, field, send):
    with WebServer() as server:
        assert not send(url.format(server.address), console_url=CONSOLE)
    (request,) = server.requests
    assert request.path == path
    assert request.json[field].endswith(SENTENCE)


def test_a_slow_service_is_given_as_long_as_a_webhook():
    assert open_output("hassio://127.0.0.1/token", OutputSettings())._service.request_timeout[1] == TIMEOUT_SECONDS


def test_only_the_https_hooks_that_take_no_eve_get_notifications():
    def for_people(url):
        return open_output(url, OutputSettings()).for_people

    assert for_people(f"https://discord.com/api/webhooks/{'1' * 18}/{'t' * 64}")
    assert not for_people("https://hooks.slack.com/triggers/T0000/1/token")


def test_a_refusal_is_told_from_an_outage_and_neither_shows_the_token(send, capfd):
    with WebServer((400, {}), (503, {})) as server:
        errors = [send(f"mmost://{address}/hunter2") for address in [server.address] * 2 + [f"127.0.0.1:{free_port()}"]]
    assert list(map(type, errors)) == [PermanentRefusal, DeliveryError, DeliveryError]
    assert "hunter2" not in str(errors) + capfd.readouterr().err


def test_people_hear_of_a_beginning_a_worsening_and_a_recovery_but_of_no_update(alert):
    wants = open_output("json://127.0.0.1", OutputSettings()).wants
    assert wants(alert(), None)
    assert wants(alert(state="update"), Severity.MEDIUM)
    assert wants(alert(class_name="health", state="closed"), Severity.HIGH)
    assert not wants(alert(state="update"), Severity.HIGH)
    assert not wants(alert(state="closed"), Severity.HIGH)
    assert not wants(alert(severity=Severity.LOW), None)


def test_after_a_burst_it_waits_so_that_the_rest_make_a_digest(alert):
    with WebServer() as server:
        output = open_output(f"json://{server.address}", OutputSettings(console_url=CONSOLE))
        many = [alert(severity=Severity.MEDIUM, device=f"lamp-{number}") for number in range(40)] + [alert()]
        for _ in range(notifications.BURST):
            assert output.ready()
            output.send(b"\n".join(map(eve.encode, many))).result()
        assert not output.ready()
    digest = server.requests[0].json
    assert digest["title"] == "edgeids: 41 alerts (1 high, 40 medium)"
    lines = digest["message"].splitlines()
    assert (lines[0], lines[-1], len(lines)) == (SENTENCE, f"And 31 more. {CONSOLE}", 11)


HOSTILE = ["<!channel>", "@everyone", "[x](http://evil.example)", "evil.example", "www.evil.com/x", "`", "*", "\n"]
HOSTILE += ["\u202e", "\x1b[2J", "{{ states }}", "&lt;", "a.lan.evil.com", "203.0.113.9/login", "~", "#general"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(HOSTILE) | st.text(max_size=3), max_size=5).map("".join))
def test_text_from_the_network_is_no_markup_mention_or_link(alert, text):
    notice = wording.describe([alert(device=text, domain=text + "x", reason=text, gateway=text, alert_id=text)], None)
    shown = " ".join(notice).replace("[.]", " ").replace("[:]", " ")
    assert shown.isprintable()
    assert not re.search(r"[<>@\[\]`*{}&~#]|://|evil\.[a-z]|113\.9/[a-z]", shown)


def test_a_local_name_an_address_and_a_file_are_left_readable(alert):
    assert "from nas.lan (192.168.1.5)" in wording.describe([alert(device="nas.lan")], None).body
    silent = alert(class_name="health", flow=None, device="", reason="nothing from /var/log/conn.log for 900 s")
    assert "nothing from /var/log/conn.log for 900 s" in wording.describe([silent], None).body
