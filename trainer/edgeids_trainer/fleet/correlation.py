"""Raises a fleet alert when several gateways have incidents of one class, or with one outside address. No I/O."""

from dataclasses import dataclass
from typing import Any

import msgspec

from edgeids_agent.devices.networks import PRIVATE
from edgeids_agent.incidents.incident import incident_id
from edgeids_agent.incidents.kinds import class_kind
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import ONGOING_STATES, Alert, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks

FLEET = "fleet"  # The name under which fleet alerts are raised.
TRAINER = "trainer"  # The name under which the trainer raises its own.
MAX_KEYS = 2000
MAX_GATEWAYS = 200
_PRIVATE = Networks(PRIVATE)


class Sighting(msgspec.Struct, frozen=True):
    """A gateway has an incident of the class `label`. With an `address`, the incident involves that outsider."""

    group: str
    label: str
    address: str
    gateway: str
    time: float

    @property
    def key(self) -> str:
        return f"{self.group}/{self.address or self.label}"


@dataclass(frozen=True)
class Correlation:
    gateways: int = 3
    window: float = 600

    @staticmethod
    def sightings(agent: str, alert: Alert, now: float) -> list[Sighting]:
        """Raises ValueError for a bad address."""
        if agent in (FLEET, TRAINER) or alert.state not in ONGOING_STATES or alert.class_name == "health":
            return []
        if alert.about_victim and alert.class_name == "scan":  # Background probing is everywhere, and says nothing.
            return []
        ends = []
        if not alert.about_victim:
            ends = [alert.src_ip, alert.dest_ip] if alert.one_target else [alert.src_ip]
        outsiders = [addresses.canonical(end) for end in ends if end and end not in _PRIVATE]
        group = alert.group[:64] or "default"
        return [Sighting(group, alert.class_name[:64], address, agent, now) for address in ["", *outsiders]]

    def add(self, state: dict[str, Any], sighting: Sighting) -> bytes | None:
        """Records the sighting in `state`, which is plain JSON. Gives an alert when enough gateways first agree."""
        entry = state.pop(sighting.key, None) or {"seen": {}}
        seen = {gateway: when for gateway, when in entry["seen"].items() if sighting.time - when <= self.window}
        already_alerted = bool(seen) and entry["told"]
        seen[sighting.gateway] = sighting.time
        seen = dict(list(seen.items())[-MAX_GATEWAYS:])
        enough = len(seen) >= self.gateways
        state[sighting.key] = {"seen": seen, "told": already_alerted or enough}
        self._expire(state, sighting.time)
        if already_alerted or not enough:
            return None
        return eve.encode(self._alert(sighting, seen))

    def _expire(self, state: dict[str, Any], now: float) -> None:
        """The keys are in the order of their latest sighting."""
        while state:
            key, entry = next(iter(state.items()))
            if len(state) <= MAX_KEYS and now - max(entry["seen"].values()) <= self.window:
                break
            del state[key]

    def _alert(self, sighting: Sighting, seen: dict[str, float]) -> Alert:
        first_seen = min(seen.values())
        return Alert(
            alert_id=incident_id(sighting.key, first_seen),
            class_name=sighting.label,
            severity=Severity.HIGH,
            time=sighting.time,
            first_seen=first_seen,
            signature=f"edgeids: {'one address' if sighting.address else sighting.label} on several gateways",
            signature_id=class_kind(sighting.label).signature_id,
            category="Misc Attack",
            reason=f"{sighting.address or sighting.label} on {len(seen)} gateways within {self.window:,.0f} s",
            score=1.0,
            flows=len(seen),
            group=sighting.group,
            scope=FLEET,
            gateways=sorted(seen),
            shared_address=sighting.address,
        )
