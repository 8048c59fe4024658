"""The lines of `edgeids scan --verdicts`: one for each flow or table row."""

import msgspec
import numpy as np

from edgeids_agent.incidents.findings import ScoredRows
from edgeids_streams.protocol.community_id import community_id
from edgeids_streams.readers.reader import Batch
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import PROTOCOL_NAMES, Flows

_PROTOCOLS = np.array([PROTOCOL_NAMES.get(number, str(number)) for number in range(256)], object)


class _RowVerdict(msgspec.Struct, gc=False):
    label: str
    score: float
    novel: bool


class _FlowVerdict(_RowVerdict):
    """The flow's keys are those of an alert."""

    timestamp: str
    src_ip: str
    src_port: int
    dest_ip: str
    dest_port: int
    proto: str
    community_id: str


def verdict_lines(batch: Batch, scored: ScoredRows) -> bytes:
    columns = [
        np.array(scored.scorer.manifest.classes, object)[scored.verdicts.label].tolist(),
        scored.verdicts.score.astype(float).round(4).tolist(),
        scored.verdicts.novel.tolist(),
    ]
    if isinstance(batch, Flows):
        lines = list(map(_FlowVerdict, *columns, *_flow_columns(batch)))
        return msgspec.json.Encoder().encode_lines(lines)
    return msgspec.json.Encoder().encode_lines(list(map(_RowVerdict, *columns)))


def _flow_columns(flows: Flows) -> list[list[str] | list[int]]:
    """In the order of `_FlowVerdict`'s fields."""
    sport = flows.sport.tolist()
    dport = flows.dport.tolist()
    ids = map(
        community_id, addresses.packed(flows.src), addresses.packed(flows.dst), sport, dport, flows.proto.tolist()
    )
    microseconds = np.rint(flows.start * 1e6).astype("datetime64[us]")
    return [
        [f"{start}+0000" for start in np.datetime_as_string(microseconds).tolist()],
        addresses.texts(flows.src),
        sport,
        addresses.texts(flows.dst),
        dport,
        _PROTOCOLS[flows.proto].tolist(),
        list(ids),
    ]
