import numpy as np
import pytest

from edgeids_agent.detectors.flow_kinds import SCAN
from edgeids_agent.state import checkpoint
from edgeids_agent.state.checkpoint import SavedState
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from tests.builders import SCANNER, LabelledPipeline, labelled, sweep

STATE = SavedState({"table": {"column": np.arange(5000)}}, {"sources": {"conn.log": b"\x00\xff", "new.log": None}})


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "windows.zip"
    checkpoint.save(path, STATE, Problems())
    return path


def test_tables_and_values_come_back_as_they_were(path):
    state = checkpoint.load(path, Problems())
    np.testing.assert_array_equal(state.tables["table"]["column"], STATE.tables["table"]["column"])
    assert state.value("sources", dict[str, bytes | None], {}) == STATE.values["sources"]
    assert state.value("added later", int, 7) == 7
    assert path.stat().st_mode & 0o777 == 0o600


def test_evidence_from_before_a_restart_counts_after_it(path):
    needed = SCAN.flows_needed
    scan = labelled(sweep(count=needed), "scan")
    before = LabelledPipeline()
    assert before.process(scan[:-1]).events == []
    checkpoint.save(path, before.pipeline.save(), Problems())
    after = LabelledPipeline()
    after.pipeline.restore(checkpoint.load(path, Problems()))
    assert [(incident.host, incident.flows) for incident in after.incidents(scan[-1:])] == [(SCANNER, needed)]


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:900] + bytes(50) + data[950:]])
def test_a_damaged_file_is_reported_and_restores_nothing(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    problems = Problems()
    assert checkpoint.load(path, problems) == SavedState()
    assert problems.counts == {"damaged_files": 1}


def test_a_later_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT", 0)
    with pytest.raises(UserError, match="upgrade edgeids"):
        checkpoint.load(path, Problems())


def test_a_folder_that_cannot_be_written_is_reported(tmp_path):
    problems = Problems()
    checkpoint.save(tmp_path / "missing" / "windows.zip", STATE, problems)
    assert problems.counts == {"disk_errors": 1}
