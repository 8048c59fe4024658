"""`edgeids scan --report`, opened in Chromium."""

import json
import sys

import pytest

from tests import office
from tests.builders import START, together, zeek_json
from tests.office import CAMERA, HABITS, HOSTS, NEW_NAME
from tests.services.browser import DESKTOP, PHONE, layout_faults
from tests.services.processes import edgeids, run

WITHOUT_THE_TRAINER = """
import sys
sys.modules.update(dict.fromkeys(["flask", "edgeids_trainer", "matplotlib", "tensorflow"]))
from edgeids_agent.cli import main
main()
"""


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    start = START - office.HOURS * office.HOUR
    _, usual, _, unusual = office.batches(START)
    (folder / "conn.log").write_bytes(zeek_json(together(usual, unusual)))
    asked = [(host, name, address) for host, name, address, _, _ in HABITS]
    lookups = [
        {"ts": time, "uid": "C", "id.orig_h": host.address, "id.resp_h": office.ROUTER, "query": name}
        | {"trans_id": 1, "qtype": 1, "rcode": 0, "answers": [address]}
        for time, rows in ((start, asked), (START - 1801, [(CAMERA, NEW_NAME, "198.51.100.77")]))
        for host, name, address in rows
    ]
    leases = [
        {"ts": start, "uids": ["C"], "mac": host.mac, "assigned_addr": host.address, "msg_types": ["ACK"]}
        | {"host_name": host.hostname}
        for host in HOSTS
    ]
    (folder / "dns.log").write_text("".join(json.dumps(record) + "\n" for record in lookups))
    (folder / "dhcp.log").write_text("".join(json.dumps(record) + "\n" for record in leases))
    return folder


def test_a_report_is_one_file_with_devices_and_incidents_and_needs_no_trainer(logs, tmp_path, page):
    report = tmp_path / "report.html"
    scanned = run(sys.executable, "-c", WITHOUT_THE_TRAINER, "scan", logs, "--report", report)
    assert scanned.stdout == edgeids("scan", logs).stdout
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    page.get_by_label("Search").fill("axis")
    assert page.locator("#overview [data-row]:visible").count() == 1
    for link, words in ((CAMERA.hostname, "camera-maker.com"), ("deviation", "What it normally does")):
        page.get_by_role("link", name=link).click()
        assert words in page.locator("main").inner_text() and "Search" not in page.locator("main").inner_text()
        for scheme, size in (("dark", PHONE), ("light", DESKTOP)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size(size)
            assert layout_faults(page) == []
    assert NEW_NAME.partition(".")[2] in page.locator(".headline:visible").inner_text()
    page.goto(report.as_uri())
    page.get_by_role("link", name="scan", exact=True).click()
    assert "Scores" in page.locator("main").inner_text() and page.locator("[data-name=to]:visible").count() > 1
    assert set(requests) == {report.as_uri()}


def test_a_report_that_cannot_be_written_is_refused_before_the_scan(logs):
    flows = logs / "conn.log"
    for words, cause in (
        ([logs / "none/r.html"], "no folder"),
        ([flows], "would replace"),
        (["r", "--verdicts"], "cannot go"),
    ):
        refused = edgeids("scan", flows, "--report", *words, check=False)
        assert refused.returncode and cause in refused.stderr and not refused.stdout
