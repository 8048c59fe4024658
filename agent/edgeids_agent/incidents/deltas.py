"""Sums up a batch's flagged rows by incident, in columns, so that Python sees each incident once."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_agent.incidents.evidence import Findings
from edgeids_models.features.matrix import Features
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import TCP, Flows, State

# The window values that reasons quote. Snapshots are stored, so names are only ever added at the end.
QUOTED = (
    *("service_flows_minute", "service_flows_hour", "service_failed_hour", "service_steady_hour"),
    *("service_same_size_hour", "pair_ports_minute", "pair_ports_hour", "pair_failed_hour"),
    *("sweep_hosts_minute", "sweep_hosts_hour", "sweep_failed_minute", "sweep_failed_hour"),
    *("source_hosts_minute", "source_hosts_hour", "source_failed_minute", "source_failed_hour"),
    *("target_flows_minute", "target_sources_minute", "target_sources_hour"),
    *("target_failed_minute", "target_failed_hour"),
)
_NUMBERS = ("start", "duration", "sport", "dport", "proto", "src_packets", "dst_packets", "src_bytes", "dst_bytes")


class Example(msgspec.Struct, frozen=True):
    """One flow, as people read it."""

    src: str
    dst: str
    start: float
    duration: float
    sport: int
    dport: int
    proto: int
    src_packets: int
    dst_packets: int
    src_bytes: int
    dst_bytes: int


def snapshots(flows: Flows, features: Features | None = None) -> list[bytes]:
    """Each flow as bytes: its two addresses, then its numbers and quoted window values as doubles."""
    numbers = np.array([*(vars(flows)[name] for name in _NUMBERS), *(features.rows(QUOTED) if features else ())], "<f8")
    words = np.hstack([flows.src, flows.dst, numbers.T.view("<u8")])
    return np.ascontiguousarray(words).view(f"V{8 * words.shape[1]}").ravel().tolist()


def opened(snapshot: bytes) -> tuple[Example, dict[str, float]]:
    src, dst, start, duration, *rest = struct.unpack(f"<16s16s{len(snapshot) // 8 - 4}d", snapshot)
    flow = Example(addresses.unpack(src), addresses.unpack(dst), start, duration, *map(int, rest[: len(_NUMBERS) - 2]))
    return flow, dict(zip(QUOTED, rest[len(_NUMBERS) - 2 :], strict=False))


class IncidentDelta(NamedTuple):
    """Rows in a row for one incident: the one that `opens` it, or those that follow. Most fields are its last's."""

    rows: np.ndarray
    snapshot: bytes
    first: int
    opens: bool
    key: int
    kind: int
    start: float
    end: float
    last_ms: int
    inbound: bool
    target: int
    door: int
    score_sum: float
    one_target: bool
    one_door: bool
    handshake: bool


def runs(
    found: Findings, enough: np.ndarray, features: Features, last_ms: dict[int, int], quiet_ms: np.ndarray
) -> Iterator[IncidentDelta]:
    """`last_ms` has the open incidents. One goes on until a pause longer than its kind's `quiet_ms`."""
    keys = found.incident
    order = keys.argsort(kind="stable")
    keys, now, enough = keys[order], found.now[order], enough[order]
    heads = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    before = np.roll(now, 1).astype(float)
    before[heads] = [last_ms.get(key, -np.inf) for key in keys[heads].tolist()]
    paused = now - before > quiet_ms[found.kind[order]]

    # After a pause, rows wait for the first that has evidence enough, which opens an incident.
    begins = paused.copy()
    begins[heads] = True
    stretch = np.maximum.accumulate(np.arange(len(keys)) * begins)
    so_far = enough.cumsum()
    so_far -= (so_far - enough)[stretch]
    opens = paused[stretch] & enough & (so_far == 1)
    taken = ~paused[stretch] | (so_far > 0)
    starts = np.flatnonzero((begins | opens | np.roll(opens, 1))[taken])
    order, opens, keys = order[taken], opens[taken], keys[taken]
    if not len(order):
        return iter(())

    stops = np.append(starts[1:], len(order))
    flows, last, rows = found.flows, order[stops - 1], found.rows[order]
    door = flows.proto.astype(np.uint32) << 16 | flows.dport * flows.has_ports
    latest = flows[last]

    def alike(column: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(column[order], starts) == np.maximum.reduceat(column[order], starts)

    columns = (
        *(order[starts], opens[starts], keys[starts], found.kind[last], latest.start, latest.end, found.now[last]),
        *(found.inbound[last], found.target[last], door[last]),
        np.add.reduceat(found.score[order], starts, dtype=np.float64),
        *(alike(found.target), alike(door), np.logical_or.reduceat(_shook_hands(flows)[order], starts)),
    )
    slices = map(rows.__getitem__, map(slice, starts.tolist(), stops.tolist()))
    pictures = snapshots(latest, features.take(found.rows[last]))
    return map(IncidentDelta._make, zip(slices, pictures, *(column.tolist() for column in columns), strict=True))


def _shook_hands(flows: Flows) -> np.ndarray:
    """A forger can send SYN and more, but cannot make the other side send data."""
    established = (flows.proto == TCP) & (flows.state >= State.OPEN.value) & (flows.state <= State.RESET.value)
    return established & (flows.src_packets >= 3) & (flows.dst_bytes > 80 * flows.dst_packets)
