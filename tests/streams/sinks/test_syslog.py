"""Against rsyslog, which must find each field of the header."""

import json
import socket
from datetime import datetime

import pytest

from edgeids_streams.protocol.alert import Severity
from tests.services.brokers import certificates
from tests.services.processes import free_port, until
from tests.services.receivers import Rsyslog


@pytest.fixture(scope="module")
def rsyslog(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rsyslog")
    certificates(folder)
    server = Rsyslog(folder)
    server.urls = {
        "udp": f"syslog+udp://127.0.0.1:{server.port}",
        "tcp": f"syslog+tcp://127.0.0.1:{server.port}",
        "tcp-length": f"syslog+tcp://127.0.0.1:{server.port}?framing=length",
        "tls": f"syslog+tls://127.0.0.1:{server.secure_port}?ca_file={folder}/ca.pem",
    }
    yield server
    server.kill()


@pytest.mark.parametrize("way", ["udp", "tcp", "tcp-length", "tls"])
def test_rsyslog_reads_the_header_and_the_alert(rsyslog, way, send, alert):
    alerts = [alert(alert_id=way, device="café\ncamera"), alert(alert_id=way, severity=Severity.LOW)]
    assert not send(rsyslog.urls[way], *alerts)

    def received():
        lines = (rsyslog.folder / "received").read_text().splitlines()
        return [line.split(" ", 6) for line in lines if f'["{way}"]' in line]

    until(lambda: len(received()) == 2)
    (version, priority, time, host, program, kind, message), second = received()
    assert (version, priority, host, program, kind) == ("1", "local0.crit", socket.gethostname(), "edgeids", "alert")
    assert datetime.fromisoformat(time).tzinfo
    assert json.loads(message)["alert"]["metadata"]["device"] == ["café\ncamera"]
    assert second[1] == "local0.notice"


def test_an_unknown_authority_and_an_absent_server_are_errors(rsyslog, send):
    assert "CERTIFICATE_VERIFY_FAILED" in str(send(rsyslog.urls["tls"].partition("?")[0]))
    assert isinstance(send(f"syslog+tcp://127.0.0.1:{free_port()}"), ConnectionRefusedError)


def test_an_absent_local_log_is_an_error(send, tmp_path):
    assert isinstance(send(f"syslog://{tmp_path}/log"), OSError)
