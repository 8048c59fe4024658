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
        self._inbox, self.problems, self.ports = Inbox(), Problems(), []
        self.source = open_source(str(path), SourceContext("gw", InputSpec("flows"), self._inbox, self.problems), state)
        self.source.start()

    def gives(self, *ports):
        def enough():
            for delivery in self._inbox.take(0.3):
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


def test_a_restart_resumes_where_it_stopped_even_across_a_rotation(log):
    log.write_bytes(zeek_tsv(flows(dport=1)))
    first = Following(log)
    first.gives(1)
    first.source.stop()
    append(log, zeek_tsv(flows(dport=2)).splitlines(keepends=True)[-1])
    log.rename(log.with_suffix(".1"))
    log.write_bytes(zeek_tsv(flows(dport=3)))
    second = Following(log, first.source.state)
    second.gives(2, 3)
    second.source.stop()
