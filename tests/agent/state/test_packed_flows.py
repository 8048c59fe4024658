from dataclasses import replace

import msgspec
import numpy as np
import pytest

from edgeids_agent.state.packed_flows import PackedFlows, pack, unpack
from edgeids_streams.records.exported import NO_FLAGS, OneWayRecords
from edgeids_streams.records.flows import Flows
from tests.builders import START, flows

FLAGS = np.array([NO_FLAGS, 2, 27], np.int16)


@pytest.mark.parametrize(
    "batch",
    [
        Flows.empty(),
        flows(1),
        flows(500)[::-3],
        flows(3, src="fd00::1", dst="2001:db8::2"),
        replace(flows(3), start=np.array([START + 1 / 3, -86400, 4e9]), duration=np.array([1 / 7, 0, 3e7])),
        replace(flows(3), src_bytes=np.array([1e15, 0, 2**32]), dst_packets=np.array([0.5, 1, 2])),
        OneWayRecords(**vars(flows(3)), flags=FLAGS, dst_flags=FLAGS[::-1], sampling=np.full(3, 2.5, np.float32)),
    ],
    ids=["empty", "one", "backwards", "IPv6", "odd times", "odd counts", "records"],
)
def test_a_batch_comes_back_exactly(batch):
    unpacked = unpack(msgspec.msgpack.decode(msgspec.msgpack.encode(pack(batch)), type=PackedFlows))
    assert type(unpacked) is type(batch)
    for name, column in vars(batch).items():
        np.testing.assert_array_equal(vars(unpacked)[name], column, strict=True)
