"""Decodes small messages from many publishers as one chunk, since each chunk has a fixed cost of a millisecond."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate

from edgeids_streams.formats.layouts import FlowLayout
from edgeids_streams.readers.reader import Reader
from edgeids_streams.records.exported import Records

MAX_SMALL_BYTES = 1 << 14  # From one publisher.


def decode_together(messages: Mapping[Reader, list[bytes]]) -> dict[Reader, Records]:
    """The records for those readers that share a layout, if all their lines are flows. The rest read by themselves."""
    groups: dict[str, dict[Reader, bytes]] = defaultdict(dict)
    for reader, payloads in messages.items():
        is_small = sum(map(len, payloads)) <= MAX_SMALL_BYTES
        if is_small and isinstance(reader.layout, FlowLayout) and reader.layout.likeness and reader.expects(payloads):
            groups[reader.layout.likeness][reader] = b"".join(payload.rstrip(b"\r\n") + b"\n" for payload in payloads)
    decoded: dict[Reader, Records] = {}
    for chunks in groups.values():
        layout = next(iter(chunks)).layout
        assert isinstance(layout, FlowLayout)
        if len(chunks) > 1 and (records := layout.only_flows(b"".join(chunks.values()))):
            ends = list(accumulate(chunk.count(b"\n") for chunk in chunks.values()))
            decoded |= {
                reader: records[rows] for reader, rows in zip(chunks, map(slice, [0, *ends], ends), strict=True)
            }
    return decoded
