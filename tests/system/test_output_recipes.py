"""Each recipe of docs/outputs.md, with a server on loopback in its host's place."""

import json
import os
import re
import tomllib

import pytest

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, Severity
from edgeids_streams.sinks.outputs import OutputSettings, open_output
from tests.services.brokers import certificates
from tests.services.processes import ROOT, edgeids, until
from tests.services.receivers import MailServer, Rsyslog, WebServer, server_context

TEXT = "this is a test of the output"
RECIPES = [
    tomllib.loads(block) for block in re.findall(r"```toml\n(.*?)```", (ROOT / "docs/outputs.md").read_text(), re.S)
]


def recipe(start, address):
    (found,) = [recipe for recipe in RECIPES if recipe["output"].startswith(start)]
    url, replaced = re.subn(r"\w+\.example\.net(:\d+)?", address, found["output"])
    assert replaced == 1
    return found | {"output": url}


@pytest.fixture
def send_test_alert(tmp_path):
    certificates(tmp_path)
    trust = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(tmp_path / "ca.pem"))

    def send(settings):
        config = tmp_path / "agent.toml"
        config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
        done = edgeids("test-alert", "--config", config, env=os.environ | trust | {"no_proxy": "127.0.0.1"})
        assert not re.search("TOKEN|PASSWORD|SIG|WEBHOOK_ID", done.stdout + done.stderr)

    return send


@pytest.mark.parametrize(
    ("start", "path", "authorization"),
    [
        ("workflows:", "/workflows/WORKFLOW/triggers/manual/paths/invoke?.*sig=SIG", None),
        ("ntfys:", "/", "Bearer tk_TOKEN"),
        ("hassios:", "/api/services/persistent_notification/create", "Bearer TOKEN"),
        ("https://home", "/api/webhook/WEBHOOK_ID", None),
        ("https://siem", r"/services/collector/raw\?sourcetype=suricata", "Splunk TOKEN"),
    ],
)
def test_over_https(start, path, authorization, send_test_alert, tmp_path):
    with WebServer(tls=server_context(tmp_path)) as server:
        send_test_alert(recipe(start, server.address))
    (request,) = server.requests
    assert re.fullmatch(path, request.path)
    assert request.headers.get("Authorization") == authorization
    assert TEXT in json.dumps(request.json)


def test_mail(send_test_alert, tmp_path):
    with MailServer(server_context(tmp_path)) as server:
        send_test_alert(recipe("mailtos:", server.address))
    (message,) = server.messages
    assert message["To"] == "me@example.org"
    assert message["Subject"].startswith("edgeids: test at ")
    assert TEXT in message.get_body(["plain"]).get_content()


def test_syslog(send_test_alert, tmp_path):
    server = Rsyslog(tmp_path)
    try:
        url = recipe("syslog+tls:", f"127.0.0.1:{server.secure_port}")["output"]
        send_test_alert({"output": url.replace("/etc/edgeids/siem-", f"{tmp_path}/")})
        until(lambda: TEXT in (tmp_path / "received").read_text())
    finally:
        server.kill()


def test_slack(tmp_path, monkeypatch):
    """Slack's host is a constant in Apprise, so it is replaced after the output is opened."""
    certificates(tmp_path)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    output = open_output(RECIPES[0]["output"], OutputSettings(console_url=RECIPES[0]["console_url"]))
    assert output._service.webhook_url == "https://hooks.slack.com/services"
    with WebServer(tls=server_context(tmp_path)) as server:
        output._service.webhook_url = f"https://{server.address}"
        alert = Alert(alert_id="a1", class_name="scan", severity=Severity.HIGH, time=1.7e9, reason=TEXT)
        output.send(eve.encode(alert)).result()
    (request,) = server.requests
    assert request.path == "/TEAM/BOT/TOKEN"
    assert TEXT in request.json["attachments"][0]["text"]
    assert "https://ids.example.net/incidents/a1" in request.json["attachments"][0]["text"]
