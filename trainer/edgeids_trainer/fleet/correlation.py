"""What is seen only across gateways: thinning their samples, and alerts for what several share. No I/O."""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from edgeids_agent.devices.networks import PRIVATE
from edgeids_agent.incidents import eve
from edgeids_agent.incidents.tracker import OPEN, Event, Incident, incident_id
from edgeids_models.features.matrix import Features
from edgeids_models.inference.encoder import signed_log
from edgeids_streams.protocol.messages import Alert, FeatureRows, Samples
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks

MAX_REMEMBERED = 200_000
MAX_KEYS = 2000
MAX_GATEWAYS = 200
_PRIVATE = Networks(PRIVATE)


class Thinning:
    """Drops a row that is nearly one that the same agent sent lately."""

    def __init__(self) -> None:
        self._seen: OrderedDict[int, None] = OrderedDict()

    def thin(self, agent: str, samples: Samples) -> Samples:
        rows = samples.rows
        coarse = np.rint(4 * signed_log(np.nan_to_num(Features.of_message(rows).values))).T
        kept = []
        for at, values in enumerate(coarse):
            key = hash(
                (
                    agent,
                    samples.reasons[at],
                    values.tobytes(),
                    *(column[at] for column in rows.words.values()),
                )
            )
            kept.append(key not in self._seen)
            self._seen[key] = None
        while len(self._seen) > MAX_REMEMBERED:
            self._seen.popitem(last=False)
        words = {name: list(compress(column, kept)) for name, column in rows.words.items()}
        thinned = FeatureRows(rows.names, list(compress(rows.values, kept)), words, list(compress(rows.labels, kept)))
        return msgspec.structs.replace(samples, rows=thinned, reasons=list(compress(samples.reasons, kept)))


class Sighting(msgspec.Struct, frozen=True):
    """A gateway has an incident of a class; with an `address`, one that involves that outsider."""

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
        """Background probing is everywhere and says nothing. Raises ValueError for a bad address."""
        label, victim = alert["class"], alert["subject"] == "victim"
        if (
            agent in ("fleet", "trainer")
            or alert["state"] not in ("", "open", "update")
            or label == "health"
            or (victim and label == "scan")
        ):
            return []
        ends = [] if victim else [alert.src_ip, alert.dest_ip * (alert["targets"] != "many")]
        outside = [addresses.unpack(addresses.pack(end)) for end in ends if end and end not in _PRIVATE]
        return [
            Sighting(alert["group"][:64] or "default", label[:64], address, agent, now) for address in ["", *outside]
        ]

    def add(self, state: dict[str, Any], sighting: Sighting) -> bytes | None:
        """Notes it in `state`, which is plain JSON. Gives an alert the first time that enough gateways agree."""
        entry = state.pop(sighting.key, None) or {"seen": {}}
        seen = {name: when for name, when in entry["seen"].items() if sighting.time - when <= self.window}
        told = bool(seen) and entry["told"]
        seen = dict(list((seen | {sighting.gateway: sighting.time}).items())[-MAX_GATEWAYS:])
        enough = len(seen) >= self.gateways
        state[sighting.key] = {"seen": seen, "told": told or enough}
        while len(state) > MAX_KEYS or sighting.time - max(next(iter(state.values()))["seen"].values()) > self.window:
            del state[next(iter(state))]
        return self._alert(sighting, seen) if enough and not told else None

    def _alert(self, sighting: Sighting, seen: dict[str, float]) -> bytes:
        first = min(seen.values())
        incident = Incident(incident_id(sighting.key, first), 0, "fleet", 0, sighting.label, first, sighting.time, 0)
        incident.reason = f"{sighting.address or sighting.label} on {len(seen)} gateways within {self.window:,.0f} s"
        incident.flows, incident.revision, incident.score_sum = len(seen), 1, 1.0
        extra = {"group": sighting.group, "gateways": sorted(seen), "scope": "fleet"}
        record = eve.record(Event(OPEN, incident), 0, extra)
        record["alert"]["signature"] = (
            f"edgeids: {'one address' if sighting.address else sighting.label} on several gateways"
        )
        return msgspec.json.encode(record | ({"src_ip": sighting.address} if sighting.address else {}))
