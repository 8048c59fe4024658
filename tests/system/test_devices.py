"""`edgeids devices`, on files and beside a running agent."""

import json
import os
import pty
import subprocess

import pytest

from edgeids_streams.formats.writer import json_lines
from tests.plant import CAMERA, CAMERA_MAC, ELSEWHERE, HMI, PLC, claim, event, history
from tests.services.processes import EDGEIDS, edgeids, until


def append(path, *batches):
    with path.open("ab") as file:
        file.writelines(line + b"\n" for batch in batches for line in json_lines(batch))


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def on_a_terminal(*words):
    screen, terminal = pty.openpty()
    subprocess.run([*EDGEIDS, *map(str, words)], stdout=terminal, env=os.environ | {"COLUMNS": "160"}, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as output:
        return output.read(1 << 16).decode()


@pytest.fixture
def log(tmp_path):
    append(tmp_path / "plant.json", *history())
    return tmp_path / "plant.json"


def test_devices_are_listed_and_shown_from_a_file(log):
    append(log, claim(HMI, "02:00:00:00:00:40", "[blink]\x1b[2jhmi"), event())
    listed = {device["addresses"][0]: device for device in records(edgeids("devices", "list", "--from", log).stdout)}
    camera = listed[CAMERA]
    assert (camera["state"], camera["hostname"], camera["changes"]) == ("settled", "cam", 1)
    assert "Philips" in camera["vendor"]

    table = on_a_terminal("devices", "list", "--from", log)
    assert CAMERA_MAC in table
    assert "[blink]" in table
    assert "\x1b[2j" not in table
    assert "example.com" in on_a_terminal("devices", "show", "cam", "--from", log)


def test_a_running_agent_names_accepts_and_remembers(agent, log, tmp_path):
    output = tmp_path / "eve.json"
    state = ["--state-dir", tmp_path / "gw"]

    def alerts(wanted_state):
        found = records(output.read_text()) if output.exists() else []
        facts = [(alert["alert"]["metadata"], alert.get("dest_ip")) for alert in found]
        return [(metadata["device"][0], to) for metadata, to in facts if metadata["state"] == [wanted_state]]

    process = agent("--source", log, "--output", output, "--silence", "0")
    until(lambda: '"settled"' in edgeids("devices", "list", *state).stdout)
    edgeids("devices", "name", CAMERA, "door", *state)
    append(log, event())
    assert until(lambda: alerts("open")) == [("door", ELSEWHERE)]
    edgeids("devices", "accept", "door", "--to", ELSEWHERE, *state)
    assert until(lambda: alerts("allowed")) == [("door", ELSEWHERE)]
    assert "no device has" in edgeids("devices", "relearn", "nobody", *state, check=False).stderr

    assert process.stop() == 0
    (shown,) = records(edgeids("devices", "show", "door", *state).stdout)
    assert {service["destination"]: service["state"] for service in shown["services"]}[ELSEWHERE] == "accepted"
    append(log, event(after=20), event(dst=PLC, dport=502, after=30))
    agent("--source", log, "--output", output, "--silence", "0")
    assert until(lambda: alerts("open")[1:]) == [("door", PLC)]


def test_a_folder_with_no_devices_is_an_error(tmp_path):
    done = edgeids("devices", "list", "--state-dir", tmp_path, check=False)
    assert (done.returncode, "no agent has kept devices" in done.stderr) == (1, True)
