import time
from email.utils import formatdate

import pytest

from edgeids_streams.protocol.alert import Severity
from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal, UserError
from edgeids_streams.sinks.outputs import OutputSettings, open_output
from tests.services.receivers import WebServer


@pytest.mark.parametrize("status", [301, 400, 401, 404, 413, 422, 408, 429, 500, 503])
def test_only_a_client_error_or_a_redirect_is_permanent(status, send):
    with WebServer((status, {})) as server:
        error = send(f"http://{server.address}/secret")
    assert type(error) is (DeliveryError if status in (408, 429, 500, 503) else PermanentRefusal)
    assert "secret" not in str(error)


def test_retry_after_is_read_as_seconds_or_a_date(send):
    texts = ["120", formatdate(time.time() + 600, usegmt=True), "soon"]
    with WebServer(*((429, {"Retry-After": text}) for text in texts)) as server:
        waits = [send(f"http://{server.address}/").retry_after for _ in texts]
    assert waits == [120, pytest.approx(600, abs=60), None]


def test_headers_and_a_login_in_the_url_are_sent(send):
    with WebServer() as server:
        assert not send(f"http://me:p%40ss@{server.address}/in?key=1", webhook_header=["X-Api-Key: a=b: c"])
    (request,) = server.requests
    assert request.path == "/in?key=1"
    assert request.headers["X-Api-Key"] == "a=b: c"
    assert request.headers["Authorization"] == "Basic bWU6cEBzcw=="
    assert request.json["src_ip"] == "192.168.1.5"


def test_a_header_never_reaches_another_webhooks_host(send):
    with WebServer() as server:
        urls = [f"http://{server.address}/", "https://siem.invalid/"]
        with pytest.raises(UserError, match="several hosts"):
            send(urls[0], output=urls, webhook_header=["Authorization: token"])
        send(urls[0], output=urls, webhook_header=["siem.invalid=Authorization: token", "127.0.0.1=X-Own: 1"])
    assert "Authorization" not in server.requests[0].headers
    assert server.requests[0].headers["X-Own"] == "1"


def test_each_output_can_have_its_own_severity(alert):
    settings = OutputSettings(webhook_severity=1)
    hook = open_output("https://siem.invalid/", settings)
    wider = open_output("https://siem.invalid/#severity=Medium", settings)
    medium = alert(severity=Severity.MEDIUM)
    assert (hook.wants(medium, None), wider.wants(medium, None)) == (False, True)
    assert hook.wants(alert(severity=Severity.LOW, state="closed"), Severity.HIGH)
    assert hook.label == wider.label


@pytest.mark.parametrize(
    "url",
    [
        "mailto:hunter2@example.org",
        "https:/host/hunter2",
        "https:///hunter2",
        "https://host:hunter2/",
        "https://[hunter2/",
        "nosuch://hunter2",
        "slack://hunter2",
        "://hunter2",
        "syslog+quic://hunter2",
        "syslog+tcp://me:hunter2@host",
        "https://host/hunter2#severity=urgent",
    ],
)
def test_a_wrong_url_is_refused_without_being_repeated(url, capfd):
    with pytest.raises(UserError) as raised:
        open_output(url, OutputSettings(output=[url]))
    assert "hunter2" not in str(raised.value) + capfd.readouterr().err
