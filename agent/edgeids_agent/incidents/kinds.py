"""What a kind of incident is. Each detector defines its own kinds, and registers them here."""

import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from edgeids_agent.incidents.summary import Summary
from edgeids_streams.protocol.alert import Severity

FIRST_SIGNATURE_ID = 9_100_000
# Kinds are numbered below this. The classes of users' own models share the ids from here on.
FIRST_CLASS_SIGNATURE_ID = 9_100_100
CLASS_SIGNATURE_IDS = 9900
CONFIDENT_SCORE = 0.9


@dataclass(frozen=True, kw_only=True)
class Kind:
    signature_id: int  # Public, and stored with incidents, so it never changes.
    name: str  # As it stands in the alert's signature.
    class_name: str
    category: str  # One of Suricata's.
    technique: str = ""  # In MITRE ATT&CK.
    about_victim: bool = False
    quiet_seconds: float  # An incident closes after so long with no finding.
    max_severity: Severity = Severity.HIGH
    milder_inbound: bool = True  # Whether it is one step less severe when it comes from outside.

    @property
    def number(self) -> int:
        return self.signature_id - FIRST_SIGNATURE_ID

    def severity(self, score: float, inbound: bool) -> Severity:
        """For an incident whose findings state no severity themselves."""
        steps = int(score < CONFIDENT_SCORE) + int(inbound and self.milder_inbound)
        return Severity(max(Severity.HIGH + steps, self.max_severity))

    def describe(self, summary: Summary, seconds: float) -> str:
        """The reason for an incident that has lasted so long, for kinds whose incidents have a summary."""
        return f"at least {summary.flows:,} flows scored as {self.class_name}"


SomeKind = TypeVar("SomeKind", bound=Kind)

KINDS: dict[int, Kind] = {}


def register(kind: SomeKind) -> SomeKind:
    if KINDS.setdefault(kind.number, kind) != kind:
        raise ValueError(f"two kinds have the signature id {kind.signature_id}")
    return kind


@lru_cache(maxsize=1024)
def class_kind(class_name: str) -> Kind:
    """The kind for a class that no registered kind stands for, such as one from a table's model."""
    return Kind(
        signature_id=FIRST_CLASS_SIGNATURE_ID + zlib.crc32(class_name.encode()) % CLASS_SIGNATURE_IDS,
        name=class_name,
        class_name=class_name,
        category="Misc Attack",
        quiet_seconds=900,
    )


def find_kind(number: int, class_name: str) -> Kind:
    """The kind of a stored incident."""
    kind = KINDS.get(number)
    return kind if kind and kind.class_name == class_name else class_kind(class_name)
