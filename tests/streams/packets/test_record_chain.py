import random
import struct

import pytest

from edgeids_streams.packets.frames import PADDING, Buffer
from edgeids_streams.packets.record_chain import RecordChain

CHAIN = RecordChain(byte_order="<", header_size=8, size_offset=4, extra_size=8, steady_bytes=(0, 1, 3))


@pytest.mark.parametrize("sizes", [[0], [0, 60, 1400], [1400, 60000]], ids=str)
@pytest.mark.parametrize("decoys", [0, 0.05, 1])
def test_every_record_is_found_though_payloads_look_like_records(sizes, decoys):
    rng = random.Random(0)
    data = bytearray(b"head")
    expected = []
    while len(data) < 1 << 20:
        size = rng.choice(sizes)
        decoy = b"time" + struct.pack("<I", rng.choice([0, 8, 2**32 - 1]))
        expected.append(len(data))
        data += b"time" + struct.pack("<I", size) + ((decoy if rng.random() < decoys else bytes(8)) * 7500)[:size]
    assert CHAIN.offsets(Buffer(bytes(data) + PADDING), 4, len(data)).tolist() == expected


def test_a_size_of_zero_ends_the_chain():
    chain = RecordChain(byte_order="<", header_size=8, size_offset=4, extra_size=0, steady_bytes=(0, 1, 3))
    assert set(chain.offsets(Buffer(bytes(1 << 20) + PADDING), 0, 1 << 20).tolist()) == {0}
