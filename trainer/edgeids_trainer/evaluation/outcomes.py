"""What an operator would have felt on a capture: who was named, how soon, and what was raised in vain."""

from dataclasses import dataclass

import numpy as np

from edgeids_agent.detectors.pipeline import Detector
from edgeids_agent.incidents.tracker import OPEN, Incident
from edgeids_models.inference.scorer import Verdicts
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import FLOW_CLASSES, SOME_ATTACK, UNLABELLED, Flows
from edgeids_streams.records.hash_table import address_key, mix

LEAST_FLOWS = 20  # That make a source a device worth counting.
_CHUNK = 8192


@dataclass
class Attack:
    """One offender's flows of one class. The delay runs from the first's start to the alert, if one came."""

    offender: str
    label: str
    flows: int
    seconds: float | None = None
    flows_before: int | None = None


@dataclass
class Outcome:
    verdicts: Verdicts
    attacks: list[Attack]
    false_incidents: list[Incident]
    other_incidents: list[Incident]  # Of flows with no label.
    outsiders: int  # Sources of attacks that are not local,
    outsider_incidents: int  # and the incidents that their flows opened.
    device_days: float

    @property
    def offenders(self) -> dict[str, bool]:
        """Whether each was named."""
        named = {attack.offender for attack in self.attacks if attack.seconds is not None}
        return {attack.offender: attack.offender in named for attack in self.attacks}


def relabelled(flows: Flows, benign: bool, offenders: Networks) -> Flows:
    """Gives labels to the flows that have none, from what the user knows of the capture."""
    flows, unknown = flows[:], flows.label == UNLABELLED
    flows.label = np.select([unknown & offenders.holds(flows.src), unknown & benign], [SOME_ATTACK, 0], flows.label)
    return flows


def run(flows: Flows, detector: Detector, local: Networks) -> Outcome:
    """An incident is true if it took in a flow that is labelled as an attack, and false if only benign ones."""
    verdicts, opened, worst = [], dict[str, Incident](), dict[str, int]()
    named = np.zeros(len(flows), bool)
    for at in range(0, len(flows), _CHUNK):
        scored = detector.process(flows[at : at + _CHUNK])
        verdicts.append(scored.verdicts)
        opened |= {event.incident.id: event.incident for event in scored.events if event.state == OPEN}
        for incident, rows in scored.taken:
            worst[incident.id] = max(worst.get(incident.id, UNLABELLED), flows.label[at + rows].max())
            named[at + rows] = not incident.about_victim
    hostile, inside = flows.label > 0, local.holds(flows.src)
    sources = address_key("", flows.src)
    kinds = mix(sources, flows.label.astype(np.uint64))
    attacks = [_attack(flows, rows, named) for rows in _grouped(np.flatnonzero(hostile & inside), kinds)]
    attacks.sort(key=lambda attack: (attack.offender, attack.label))
    ends, devices = flows.end, _grouped(np.flatnonzero(flows.label == 0), sources)
    return Outcome(
        Verdicts.join(verdicts),
        attacks,
        [incident for incident in opened.values() if worst[incident.id] == 0],
        [incident for incident in opened.values() if worst[incident.id] == UNLABELLED],
        len(np.unique(sources[hostile & ~inside])),
        sum(bool(worst[one.id] > 0 and one.flow and one.flow.src not in local) for one in opened.values()),
        sum(float(np.ptp(ends[rows])) for rows in devices if len(rows) >= LEAST_FLOWS) / 86400,
    )


def _attack(flows: Flows, rows: np.ndarray, named: np.ndarray) -> Attack:
    label = (*FLOW_CLASSES, "attack")[flows.label[rows[0]]]
    attack = Attack(addresses.unpack(flows.src[rows[0]]), label, len(rows))
    naming = np.flatnonzero(named[rows])
    if len(naming):
        attack.seconds = float(flows[rows[naming[:1]]].end[0] - flows.start[rows[: naming[0] + 1]].min())
        attack.flows_before = int(naming[0]) + 1
    return attack


def _grouped(rows: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each key, in their order."""
    rows = rows[keys[rows].argsort(kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1) if len(rows) else []
