"""Raises a fleet alert when several gateways have incidents of one class, or with one outside address. No I/O."""

from dataclasses import dataclass
from typing import Any

import msgspec

from edgeids_agent.devices.networks import PRIVATE
from edgeids_agent.incidents.incident import incident_id
from edgeids_agent.incidents.kinds import class_kind
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import ONGOING_STATES, OPEN, UPDATE, Alert, Severity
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
    severity: Severity = Severity.HIGH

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
        if alert.about_victim and alert.class_name != "flood":  # Background noise is everywhere, and says nothing.
            return []
        ends = []
        if not alert.about_victim:
            ends = [alert.src_ip, alert.dest_ip] if alert.one_target else [alert.src_ip]
        outsiders = [addresses.canonical(end) for end in ends if end and end not in _PRIVATE]
        group = alert.group[:64] or "default"
        label = alert.class_name[:64]
        return [Sighting(group, label, address, agent, now, alert.severity) for address in ["", *outsiders]]

    def add(self, state: dict[str, Any], sighting: Sighting) -> bytes | None:
        """Records the sighting in `state`, which is plain JSON. Gives an alert when enough gateways first agree.

        Its severity is the highest that enough gateways reach. If that rises, the alert is updated.
        """
        entry = state.pop(sighting.key, None) or {"seen": {}}
        seen = {gateway: when for gateway, when in entry["seen"].items() if sighting.time - when <= self.window}
        # Release 0.1.0 kept no severities, and `told` as a boolean, which reads as high.
        severities = {gateway: entry.get("severities", {}).get(gateway, sighting.severity) for gateway in seen}
        earlier = entry if seen and entry["told"] else {"told": 0}
        seen[sighting.gateway] = sighting.time
        seen = dict(list(seen.items())[-MAX_GATEWAYS:])
        severities[sighting.gateway] = min(sighting.severity, severities.get(sighting.gateway, Severity.LOW))
        severities = {gateway: int(severities[gateway]) for gateway in seen}
        entry = state[sighting.key] = earlier | {"seen": seen, "severities": severities}
        self._expire(state, sighting.time)
        if len(seen) < self.gateways:
            return None
        severity = sorted(severities.values())[self.gateways - 1]
        if 0 < entry["told"] <= severity:
            return None
        entry["told"] = severity
        entry["revision"] = entry.get("revision", 0) + 1
        entry.setdefault("first_seen", min(seen.values()))
        return eve.encode(self._alert(sighting, entry))

    def _expire(self, state: dict[str, Any], now: float) -> None:
        """The keys are in the order of their latest sighting."""
        while state:
            key, entry = next(iter(state.items()))
            if len(state) <= MAX_KEYS and now - max(entry["seen"].values()) <= self.window:
                break
            del state[key]

    def _alert(self, sighting: Sighting, entry: dict[str, Any]) -> Alert:
        seen = entry["seen"]
        first_seen = entry["first_seen"]
        return Alert(
            alert_id=incident_id(sighting.key, first_seen),
            class_name=sighting.label,
            severity=Severity(entry["told"]),
            state=OPEN if entry["revision"] == 1 else UPDATE,
            revision=entry["revision"],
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
