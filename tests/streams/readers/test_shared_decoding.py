import pytest

from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.reader import Reader
from edgeids_streams.readers.shared_decoding import decode_together
from edgeids_streams.runtime.problems import Problems
from tests.builders import ordinary, same_flows
from tests.formats import WRITERS


def publishers(*formats):
    """A reader for each, which has seen one message, with that publisher's next two."""
    messages = {}
    for seed, name in enumerate(formats):
        first, *later = WRITERS[name](ordinary(3 + seed, seed)).encode().splitlines(keepends=True)
        reader = Reader(name, InputSpec(), Problems(), assemble=False)
        list(reader.messages([first]))
        messages[reader] = [later[0], b"".join(later[1:])]
    return messages


def test_each_publisher_gets_the_records_that_it_would_have_read_alone():
    messages = publishers("zeek json", "edgeids", "zeek json", "edgeids", "suricata")
    decoded = decode_together(messages)
    assert [reader.origin for reader in decoded] == ["zeek json", "zeek json", "edgeids", "edgeids"]
    for reader, records in decoded.items():
        [alone] = reader.messages(messages[reader])
        [shared] = reader.take_decoded(records)
        assert type(shared) is type(alone)
        same_flows(shared, alone)


@pytest.mark.parametrize("odd", [b'{"ts": "no flow"}', b"{", b"\n\n", b"1\t2"])
def test_a_line_that_is_no_flow_is_left_for_its_own_reader_to_report(odd):
    messages = publishers("zeek json", "zeek json")
    next(iter(messages.values())).append(odd)
    assert decode_together(messages) == {}
