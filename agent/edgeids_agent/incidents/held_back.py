"""Lets an incident that a label holds back open as soon as that label is withdrawn.

The detectors of beacons and tunnels score a conversation only now and then. In between, their findings only add to an
open incident, so without this a revoked label would go on hiding the attack for up to hundreds of connections.
"""

from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import Incident
from edgeids_streams.protocol.alert import Severity

MAX_HELD_BACK = 1024


class _Opening(NamedTuple):
    reason: str
    severity: Severity | None
    details: dict[str, str]


class HeldBack:
    """What each retracted or suppressed incident last said, by its key."""

    def __init__(self) -> None:
        self._openings: LRUCache[int, _Opening] = LRUCache(MAX_HELD_BACK)

    def add_incident(self, incident: Incident) -> None:
        self._openings[incident.key] = _Opening(incident.reason, incident.severity, incident.details)

    def add_finding(self, finding: Finding) -> None:
        if finding.may_open:
            self._openings[finding.key] = _Opening(finding.reason, finding.severity, finding.details)

    def release(self, key: int) -> None:
        self._openings.pop(key, None)

    def resume(self, finding: Finding) -> Finding:
        """The finding, made able to open its incident if that is held back."""
        if finding.may_open or finding.flow is None or finding.key not in self._openings:
            return finding
        return replace(finding, may_open=True, **self._openings[finding.key]._asdict())
