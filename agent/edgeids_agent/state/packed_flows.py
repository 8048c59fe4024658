"""Lays a batch of flows out so that deflate makes about 18 bytes of each. Nothing is rounded.

Most of a flow is like an earlier flow, so those columns are stored row by row, and deflate finds the row again. The
times and the source port are never alike. They are stored as byte planes, in which their high bytes make long runs.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_streams.records.exported import VOLUMES, InterimRecords, OneWayRecords, Records
from edgeids_streams.records.flows import Flows

MICROSECONDS = 1e6
_FLOAT_STEPS_A_SECOND = 2**22  # Of a float64 that holds a date between 2004 and 2038. Other dates only pack worse.
_TYPES = {batch_type.__name__: batch_type for batch_type in (Flows, Records, InterimRecords, OneWayRecords)}


class Field(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]


class PackedFlows(msgspec.Struct, array_like=True):
    flow_type: str
    row_fields: list[Field]
    duration_dtype: str
    rows: bytes
    end_steps: bytes
    durations: bytes
    source_ports: bytes


def pack(flows: Flows) -> PackedFlows:
    columns = {name: column for name, column in vars(flows).items() if name not in ("start", "duration", "sport")}
    for name in VOLUMES:
        columns[name] = _as_integers_if_exact(columns[name], np.uint32, scale=1)
    fields = [Field(name, column.dtype.str, column.shape[1:]) for name, column in columns.items()]
    rows = np.empty(len(flows), _row_dtype(fields))
    for name, column in columns.items():
        rows[name] = column

    # Flows come roughly in the order of their ends, so the step from one end to the next is small.
    ends = flows.start.view(np.int64) + _float_steps(flows.duration)
    end_steps = ends.copy()
    end_steps[1:] -= ends[:-1]
    durations = _as_integers_if_exact(flows.duration, np.uint64, MICROSECONDS)
    return PackedFlows(
        flow_type=type(flows).__name__,
        row_fields=fields,
        duration_dtype=durations.dtype.str,
        rows=rows.tobytes(),
        end_steps=_to_planes(_zigzag(end_steps)),
        durations=_to_planes(durations),
        source_ports=_to_planes(flows.sport.astype(np.uint16)),
    )


def unpack(packed: PackedFlows) -> Flows:
    rows = np.frombuffer(packed.rows, _row_dtype(packed.row_fields))
    columns = {field.name: rows[field.name].copy() for field in packed.row_fields}
    for name in VOLUMES:
        columns[name] = _as_floats(columns[name], scale=1)
    duration = _as_floats(_from_planes(packed.durations, np.dtype(packed.duration_dtype)), MICROSECONDS)
    ends = _unzigzag(_from_planes(packed.end_steps, np.dtype(np.uint64))).cumsum()
    start = (ends - _float_steps(duration)).view(np.float64)
    sport = _from_planes(packed.source_ports, np.dtype(np.uint16))
    return _TYPES[packed.flow_type](start=start, duration=duration, sport=sport, **columns)


def _row_dtype(fields: list[Field]) -> np.dtype:
    return np.dtype([tuple(field) for field in fields])


def _float_steps(seconds: np.ndarray) -> np.ndarray:
    return (seconds * _FLOAT_STEPS_A_SECOND).astype(np.int64)


def _as_integers_if_exact(values: np.ndarray, dtype: type[np.unsignedinteger], scale: float) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # A value that does not fit fails the comparison.
        integers = np.rint(values * scale).astype(dtype)
    return integers if (integers / scale == values).all() else values


def _as_floats(values: np.ndarray, scale: float) -> np.ndarray:
    return values / scale if values.dtype.kind == "u" else values


def _zigzag(numbers: np.ndarray) -> np.ndarray:
    """Moves the sign to the lowest bit, so that a small negative number has no high bytes either."""
    return ((numbers << 1) ^ (numbers >> 63)).view(np.uint64)


def _unzigzag(numbers: np.ndarray) -> np.ndarray:
    return (numbers >> 1).view(np.int64) ^ -(numbers & 1).view(np.int64)


def _to_planes(values: np.ndarray) -> bytes:
    """The first byte of each value, then the second byte of each, and so on."""
    return np.ascontiguousarray(values).view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _from_planes(planes: bytes, dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1).T.copy().view(dtype).ravel()
