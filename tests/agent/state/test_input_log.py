"""A crash is a FlowMessages that is dropped, and a restart a new one on the same file."""

import pytest

from edgeids_agent.flow_messages import FlowMessages
from edgeids_agent.state.input_log import InputLog
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Lookup, Names
from edgeids_streams.runtime.problems import Problems
from tests.builders import START, csv_text, flows, same_flows, sweep, zeek_json

REQUEST = {"ts": START, "te": START + 1, "td": 1, "sa": "10.0.0.2", "da": "10.0.0.1", "sp": 40000, "dp": 443}
REQUEST |= {"pr": "TCP", "flg": "...AP.SF", "ipkt": 5, "ibyt": 700}
REPLY = REQUEST | {"sa": "10.0.0.1", "da": "10.0.0.2", "sp": 443, "dp": 40000, "ipkt": 7}


def decode(messages, gateway, payload):
    return [batch for _, batch in messages.decode({gateway: [payload]})]


@pytest.fixture
def start(tmp_path):
    logs = []

    def started(checkpoints=0):
        logs.append(InputLog(tmp_path / "input.log", checkpoints, Problems()))
        messages = FlowMessages(InputSpec("flows"), logs[-1], Problems())
        return messages, list(messages.replay())

    yield started
    for log in logs:
        log.close()


def test_what_came_after_the_checkpoint_is_replayed_through_any_number_of_crashes(start):
    messages, _ = start()
    decode(messages, "north", zeek_json(flows(3)))
    messages.restart_log()
    (first,) = decode(messages, "north", zeek_json(sweep()))
    messages, _ = start(checkpoints=1)
    (second,) = decode(messages, "south", zeek_json(flows(9)))

    _, replayed = start(checkpoints=1)
    assert [gateway for gateway, _ in replayed] == ["north", "south"]
    same_flows(Flows.join([batch for _, batch in replayed]), Flows.join([first, second]))


def test_a_crash_just_after_a_checkpoint_replays_nothing(start):
    messages, _ = start()
    decode(messages, "north", zeek_json(flows(3)))
    assert start(checkpoints=1)[1] == []


@pytest.mark.parametrize("checkpoints", [0, 1])
def test_a_record_that_waits_for_its_reply_outlives_a_crash(start, checkpoints):
    messages, _ = start()
    assert decode(messages, "north", csv_text([REQUEST]).encode()) == []
    if checkpoints:
        messages.restart_log()
    messages, _ = start(checkpoints)
    (paired,) = decode(messages, "north", csv_text([REPLY]).encode())
    assert (paired.src_packets.tolist(), paired.dst_packets.tolist()) == ([5], [7])


def test_a_half_written_entry_costs_only_itself(start, tmp_path):
    names = Names(lookups=[Lookup(time=START, client=pack("10.0.0.2"), resolver=pack("10.0.0.1"), name="example.com")])
    messages, _ = start()
    messages.log.append("north", names)
    messages.log.append("north", flows(50))
    path = tmp_path / "input.log"
    path.write_bytes(path.read_bytes()[:-10])
    messages, _ = start()
    messages.log.append("north", flows(2))

    (_, first), (_, second) = start()[1]
    assert first == names
    assert len(second) == 2


def test_a_disk_that_fails_is_reported_and_stops_nothing(tmp_path):
    problems = Problems()
    messages = FlowMessages(InputSpec("flows"), InputLog(tmp_path / "missing" / "input.log", 0, problems), problems)
    assert sum(map(len, decode(messages, "north", zeek_json(flows(3))))) == 3
    assert problems.counts["disk_errors"] == 1


def test_small_batches_are_replayed_together_with_their_names_first(start):
    names = Names(lookups=[Lookup(time=START, client=pack("10.0.0.2"), resolver=pack("10.0.0.1"), name="example.com")])
    sent = flows(2000)
    messages, _ = start()
    for first in range(0, 1000, 10):
        messages.log.append("north", sent[first : first + 10])
        messages.log.append("north", names)
    messages.log.append("north", sent[1000:])

    replayed = [batch for _, batch in start()[1]]
    assert len(replayed) < 20
    assert isinstance(replayed[0], Names)
    assert sum(len(batch) for batch in replayed if isinstance(batch, Names)) == 100
    same_flows(Flows.join([batch for batch in replayed if isinstance(batch, Flows)]), sent)
