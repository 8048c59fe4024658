import gzip
import os
import shutil

import msgspec
import pytest

from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.sources import open_source
from edgeids_streams.sources.source import SourceContext
from tests.builders import flows, zeek_json, zeek_tsv
from tests.services.processes import until


class Following:
    def __init__(self, path, state=None):
        self._inbox = Inbox()
        self.problems = Problems()
        self.ports = []
        self.source = open_source(str(path), SourceContext("gw", InputSpec("flows"), self._inbox, self.problems), state)
        self.source.start()

    def gives(self, *ports):
        def enough():
            for delivery in self._inbox.take(0.15):
                self.ports += delivery.content.dport.tolist()
                if delivery.done:
                    delivery.done()
            return len(self.ports) >= len(ports)

        until(enough, 20)
        enough()
        assert self.ports == list(ports) and not self.problems.counts["bad_records"]


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "conn.log"


def test_a_file_that_comes_late_is_half_written_is_renamed_and_is_truncated(log):
    following, second = Following(log), zeek_json(flows(dport=2))
    until(lambda: following.problems.counts["source_errors"])
    log.write_bytes(zeek_json(flows(dport=1)) + second[:50])
    following.gives(1)
    append(log, second[50:])
    old = log.rename(log.with_suffix(".1"))
    log.write_bytes(zeek_tsv(flows(dport=4)))
    append(old, zeek_json(flows(dport=3)))
    following.gives(1, 2, 3, 4)
    log.write_bytes(zeek_tsv(flows(2, dport=5)))  # Longer than before, so only its content shows the truncation.
    following.gives(1, 2, 3, 4, 5, 5)
    following.source.stop()


def stopped_with_one_flow_unread(log):
    """The state of an agent that read the flow to port 1, and stopped before the one to port 2."""
    log.parent.mkdir(exist_ok=True)
    log.write_bytes(zeek_tsv(flows(dport=1)))
    following = Following(log)
    following.gives(1)
    following.source.stop()
    append(log, row(2))
    return following.source.state


def row(port):
    return zeek_tsv(flows(dport=port)).splitlines(keepends=True)[-1]


def rename(log):
    log.rename(log.with_name("some other name"))
    return []


def copy_and_truncate(log):
    shutil.copy(log, log.with_name("conn.log.1"))
    os.truncate(log, 0)
    return []


def rotate_twice_with_late_compression(log):
    log.with_name("conn.log.3.gz").write_bytes(gzip.compress(zeek_tsv(flows(dport=99))))
    log.with_name("conn.log.1").write_bytes(zeek_tsv(flows(dport=3)))
    log.with_name("conn.log.2.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    return [3]


def archive_as_zeek_does(log):
    archived = {
        "2024-01-01/conn.23:00:00-00:00:00.log.gz": log.read_bytes(),
        "2024-01-02/conn.00:00:00-01:00:00.log.gz": zeek_tsv(flows(dport=3)),
        "2024-01-02/conn-summary.00:00:00-01:00:00.log.gz": b"a summary\n",
    }
    for name, content in archived.items():
        (log.parents[1] / name).parent.mkdir(exist_ok=True)
        (log.parents[1] / name).write_bytes(gzip.compress(content))
    log.unlink()
    log.with_name("conn.2024-01-02-01-00-00.log").write_bytes(zeek_tsv(flows(dport=4)))
    return [3, 4]


@pytest.mark.parametrize(
    "rotate", [rename, copy_and_truncate, rotate_twice_with_late_compression, archive_as_zeek_does]
)
def test_rotation_during_a_stop_loses_nothing(rotate, tmp_path):
    log = tmp_path / "current" / "conn.log"
    state = stopped_with_one_flow_unread(log)
    rotated_ports = rotate(log)
    log.write_bytes(zeek_tsv(flows(dport=9)))
    following = Following(log, state)
    following.gives(2, *rotated_ports, 9)
    following.source.stop()
    assert not following.problems.counts


def test_a_position_that_release_0_1_0_stored_is_found(log):
    position = msgspec.json.decode(stopped_with_one_flow_unread(log))
    copy_and_truncate(log)
    append(log, zeek_tsv(flows(dport=9)))
    following = Following(log, msgspec.json.encode({key: position[key] for key in ("inode", "offset", "mark", "line")}))
    following.gives(2, 9)
    following.source.stop()


def test_a_gap_is_reported(log):
    state = stopped_with_one_flow_unread(log)
    log.write_bytes(zeek_tsv(flows(dport=9)))
    following = Following(log, state)
    following.gives(9)
    following.source.stop()
    assert "after line 4" in following.problems.first["log_gaps"]


def test_truncation_under_a_writer_that_does_not_append(log):
    with log.open("wb", buffering=0) as writer:
        writer.write(zeek_tsv(flows(dport=1)))
        first = Following(log)
        first.gives(1)
        os.truncate(log, 0)
        writer.write(row(2))
        first.gives(1, 2)
        first.source.stop()
        writer.write(row(3))
        second = Following(log, first.source.state)
        second.gives(3)
        second.source.stop()
