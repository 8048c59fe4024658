"""A flow label outside the four classes becomes a class, with incidents of its own."""

import numpy as np
import pytest

import edgeids
from edgeids_streams.formats.labels import flow_label
from edgeids_streams.formats.writer import json_lines
from edgeids_trainer.training import kit
from tests.builders import SCANNER, START, flows, ordinary, sweep, together
from tests.services import processes

CAMERA = "192.168.1.20"
MOVING = "Lateral-Movement"


def capture(path, start=START, moving=150):
    """A panel polls a controller quickly. A camera writes to it slowly, which is the attack."""
    modbus = {"dst": "192.168.1.5", "dport": 502, "src_packets": 6, "dst_packets": 4, "dst_bytes": 245, "start": start}
    panel = flows(600, gap=5, src="192.168.1.40", src_bytes=332, label=flow_label("routine"), **modbus)
    camera = flows(moving, gap=20, src=CAMERA, src_bytes=700, label=flow_label(MOVING), **modbus)
    batch = together(panel, camera, ordinary(start=start, label=0), sweep(start=start, label=flow_label("scan")))
    path.write_bytes(b"\n".join(json_lines(batch)) + b"\n")
    return path


@pytest.mark.parametrize("how", [{"start": "builtin"}, {"simulate": 10, "epochs": 25}], ids=["fine-tuned", "new"])
def test_it_is_learnt_and_raises_its_own_incident_on_a_later_day(how, tmp_path):
    model = edgeids.train(capture(tmp_path / "first.json"), benign_labels=["routine"], **how)
    assert model.classes == (*edgeids.load().classes, MOVING)
    model.save(tmp_path / "bundle")
    later = capture(tmp_path / "later.json", START + 200_000)
    alerts = {alert.host: alert for alert in edgeids.scan(later, model=tmp_path / "bundle")}
    assert {host: alert.class_name for host, alert in alerts.items()} == {CAMERA: MOVING, SCANNER: "scan"}
    assert alerts[CAMERA].severity == edgeids.Severity.MEDIUM
    assert alerts[CAMERA].signature_id >= 9_100_100
    assert np.mean(model.predict(later).label[edgeids.read(later)["src"] == CAMERA] == MOVING) > 0.9


def test_a_label_on_very_few_flows_is_taken_for_a_slip(tmp_path):
    with pytest.raises(edgeids.UserError, match=f"only 3 flows are labelled '{MOVING}'"):
        edgeids.train(capture(tmp_path / "flows.json", moving=3), start="builtin")


def test_an_exported_model_can_be_trained_further(tmp_path):
    state = ["--state-dir", tmp_path / "state"]
    processes.edgeids("models", "export", "builtin", "-o", tmp_path / "file", *state)
    (exported,) = (tmp_path / "file").glob("version-*.bundle")
    processes.edgeids("models", "publish", exported, *state)
    processes.edgeids("models", "export", "-o", tmp_path / "stored", *state)
    _, found = kit.load(next((tmp_path / "stored").glob("version-*.bundle")))
    assert len(found.rehearsal) == len(kit.load("builtin")[1].rehearsal)
