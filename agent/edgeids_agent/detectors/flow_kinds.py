"""The kinds of incident that the flow model raises. docs/incidents.md has the same table in words."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from edgeids_agent.detectors import flow_reasons
from edgeids_agent.incidents.kinds import (
    CLASS_SIGNATURE_IDS,
    FIRST_CLASS_SIGNATURE_ID,
    KINDS,
    Kind,
    class_kind,
    register,
)
from edgeids_agent.incidents.summary import Summary
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import FLOW_CLASSES

MINUTE = 60
HOUR = 3600


@dataclass(frozen=True, kw_only=True)
class FlowKind(Kind):
    # Evidence adds up for the incident's host, and within that for each target or each port. Grouping by port
    # falls back to the target on 80 and 443, which unrelated traffic shares.
    grouped_by: Literal["host", "target", "port"]
    flows_needed: int  # So many flows with a score of 1 open an incident, within this hour and the last.
    counts_packets: bool = False  # Whether a flow with many packets counts as several.
    reason: Callable[[Summary, float], str]

    def describe(self, summary: Summary, seconds: float) -> str:
        return self.reason(summary, seconds)


SCAN = FlowKind(
    signature_id=9100001,
    name="scan",
    class_name="scan",
    category="Detection of a Network Scan",
    technique="T1046",
    grouped_by="host",
    flows_needed=6,
    quiet_seconds=30 * MINUTE,
    reason=flow_reasons.scan,
)
FLOOD = FlowKind(
    signature_id=9100002,
    name="flood",
    class_name="flood",
    category="Detection of a Denial of Service Attack",
    technique="T1498",
    grouped_by="target",
    flows_needed=10,
    counts_packets=True,
    quiet_seconds=5 * MINUTE,
    milder_inbound=False,
    reason=flow_reasons.flood,
)
BRUTE_FORCE = FlowKind(
    signature_id=9100003,
    name="password guessing",
    class_name="brute-force",
    category="Attempted User Privilege Gain",
    technique="T1110",
    grouped_by="port",  # A sprayer's victims share its port.
    flows_needed=6,
    quiet_seconds=30 * MINUTE,
    reason=flow_reasons.guessing,
)
COMMAND_AND_CONTROL = FlowKind(
    signature_id=9100004,
    name="command and control",
    class_name="command-and-control",
    category="Malware Command and Control Activity Detected",
    technique="T1071",
    grouped_by="port",  # A bot's fallback servers share its port.
    flows_needed=4,
    quiet_seconds=HOUR,
    reason=flow_reasons.repetition,
)
ANOMALY = FlowKind(
    signature_id=9100005,
    name="anomaly",
    class_name="anomaly",
    category="Potentially Bad Traffic",
    grouped_by="target",
    flows_needed=30,
    quiet_seconds=30 * MINUTE,
    max_severity=Severity.LOW,
    reason=flow_reasons.anomaly,
)
PROBING = FlowKind(
    signature_id=9100006,
    name="probing from the Internet",
    class_name="scan",
    category="Detection of a Network Scan",
    technique="T1595",
    about_victim=True,
    grouped_by="target",
    flows_needed=20,
    quiet_seconds=6 * HOUR,
    max_severity=Severity.LOW,
    reason=flow_reasons.background,
)
CROWD_GUESSING = FlowKind(
    signature_id=9100008,
    name="password guessing from the Internet",
    class_name="brute-force",
    category="Attempted User Privilege Gain",
    technique="T1110",
    about_victim=True,
    grouped_by="target",
    flows_needed=6,
    quiet_seconds=6 * HOUR,
    max_severity=Severity.LOW,
    reason=flow_reasons.background,
)
DISTRIBUTED_FLOOD = FlowKind(
    signature_id=9100007,
    name="flood from many sources",
    class_name="flood",
    category="Detection of a Denial of Service Attack",
    technique="T1498",
    about_victim=True,
    grouped_by="target",
    flows_needed=20,
    counts_packets=True,
    quiet_seconds=5 * MINUTE,
    milder_inbound=False,
    reason=flow_reasons.distributed_flood,
)
# The pattern for each class that a user's model adds. Its flows may be of any sort, so it never blocks by default.
OWN_CLASS = FlowKind(
    signature_id=FIRST_CLASS_SIGNATURE_ID,
    name="",
    class_name="",
    category="Misc Attack",
    grouped_by="port",
    flows_needed=4,
    quiet_seconds=30 * MINUTE,
    max_severity=Severity.MEDIUM,
    milder_inbound=False,
    reason=flow_reasons.repetition,
)

_OF_CLASSES = (SCAN, FLOOD, BRUTE_FORCE, COMMAND_AND_CONTROL)
FLOW_KINDS = {
    kind.number: register(kind) for kind in (*_OF_CLASSES, ANOMALY, PROBING, DISTRIBUTED_FLOOD, CROWD_GUESSING)
}


def by_number(value_of: Callable[[FlowKind], Any], dtype: Any) -> np.ndarray:
    """A lookup table from a kind's number to one of its values, for use on columns."""
    table = np.empty(OWN_CLASS.number + CLASS_SIGNATURE_IDS, dtype)
    table.fill(value_of(OWN_CLASS))
    for number, kind in FLOW_KINDS.items():
        table[number] = value_of(kind)
    return table


CLASS_NAMES = by_number(lambda kind: kind.class_name, object)


@lru_cache(maxsize=1)
def kinds_of_classes(classes: tuple[str, ...]) -> np.ndarray:
    """From a model's class number to the kind's number, with 0 for benign. It registers the model's own classes."""
    numbers = [0, *(kind.number for kind in _OF_CLASSES)]
    for name in classes[len(FLOW_CLASSES) :]:
        signature_id = class_kind(name).signature_id
        kind = replace(OWN_CLASS, signature_id=signature_id, name=name, class_name=name)
        while kind.number in numbers:  # Two names have one hash.
            signature_id = (
                FIRST_CLASS_SIGNATURE_ID + (signature_id + 1 - FIRST_CLASS_SIGNATURE_ID) % CLASS_SIGNATURE_IDS
            )
            kind = replace(kind, signature_id=signature_id)
        KINDS[kind.number] = kind
        FLOW_KINDS[kind.number] = kind
        CLASS_NAMES[kind.number] = name
        numbers.append(kind.number)
    return np.array(numbers)
