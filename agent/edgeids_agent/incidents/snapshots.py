"""A flow as compact bytes, which are made in columns and read only when an alert is due."""

import struct
from collections.abc import Sequence

import numpy as np

from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import Flows

_TIMES = ("start", "duration")
_WHOLE_NUMBERS = ("sport", "dport", "proto", "src_packets", "dst_packets", "src_bytes", "dst_bytes")
_ADDRESS_BYTES = 32


def make_snapshots(flows: Flows) -> list[bytes]:
    return snapshot_column(flows).tolist()


def snapshot_column(flows: Flows, extra: Sequence[np.ndarray] = ()) -> np.ndarray:
    """Each flow's two addresses, then its numbers and its `extra` values, as doubles."""
    columns = [getattr(flows, name) for name in _TIMES + _WHOLE_NUMBERS]
    numbers = np.array([*columns, *extra], "<f8").view("<u8")
    words = np.ascontiguousarray(np.concatenate([flows.src.T, flows.dst.T, numbers]).T)
    return words.view(f"V{8 * words.shape[1]}").ravel()


def read_snapshot(snapshot: bytes) -> tuple[ExampleFlow, list[float]]:
    """The flow, and its extra values."""
    doubles = (len(snapshot) - _ADDRESS_BYTES) // 8
    src, dst, start, duration, *rest = struct.unpack(f"<16s16s{doubles}d", snapshot)
    counts = {name: int(value) for name, value in zip(_WHOLE_NUMBERS, rest, strict=False)}
    flow = ExampleFlow(addresses.unpack(src), addresses.unpack(dst), start, duration, **counts)
    return flow, rest[len(_WHOLE_NUMBERS) :]


def example_flows(flows: Flows) -> list[ExampleFlow]:
    """This takes a Python step for each flow, so it is for a few."""
    return [read_snapshot(snapshot)[0] for snapshot in make_snapshots(flows)]
