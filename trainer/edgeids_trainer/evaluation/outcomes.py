"""A capture's incidents against its labels: which offenders were named, how soon, and which incidents were false."""

from dataclasses import dataclass

import numpy as np

from edgeids_agent.incidents.incident import Incident
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.class_names import label_names
from edgeids_streams.records.flows import SOME_ATTACK, UNLABELLED, Flows
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_trainer.evaluation.detection import IncidentRows

MIN_DEVICE_FLOWS = 20  # A source with fewer does not count towards device-days.
SECONDS_PER_DAY = 86_400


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
    attacks: list[Attack]  # By local hosts.
    false_incidents: list[Incident]
    unlabelled_incidents: list[Incident]
    outsiders: int  # Sources of attacks that are not local.
    outsider_incidents: int
    device_days: float

    @property
    def offenders(self) -> dict[str, bool]:
        """Whether each was named."""
        named = {attack.offender for attack in self.attacks if attack.seconds is not None}
        return {attack.offender: attack.offender in named for attack in self.attacks}


def relabelled(flows: Flows, benign: bool, offenders: Networks) -> Flows:
    """Gives labels to the flows that have none, from what the user knows of the capture."""
    flows = flows[:]
    unknown = flows.label == UNLABELLED
    flows.label = np.select([unknown & offenders.holds(flows.src), unknown & benign], [SOME_ATTACK, 0], flows.label)
    return flows


def outcome(flows: Flows, incidents: list[IncidentRows], local: Networks) -> Outcome:
    """An incident is true if it took in a flow that is labelled as an attack, and false if only benign ones."""
    names_source = np.zeros(len(flows), bool)
    for found in incidents:
        names_source[found.rows] |= not found.incident.about_victim
    highest_label = [(found.incident, flows.label[found.rows].max()) for found in incidents]
    is_attack = flows.label > 0
    is_local = local.holds(flows.src)
    sources = address_key("", flows.src)
    source_and_class = mix(sources, flows.label.astype(np.uint64))
    attack_rows = _grouped(np.flatnonzero(is_attack & is_local), source_and_class)
    attacks = [_attack(flows, rows, names_source) for rows in attack_rows]
    ends = flows.end
    devices = [rows for rows in _grouped(np.flatnonzero(flows.label == 0), sources) if len(rows) >= MIN_DEVICE_FLOWS]
    true_incidents = [incident for incident, label in highest_label if label > 0]
    return Outcome(
        attacks=sorted(attacks, key=lambda attack: (attack.offender, attack.label)),
        false_incidents=[incident for incident, label in highest_label if label == 0],
        unlabelled_incidents=[incident for incident, label in highest_label if label == UNLABELLED],
        outsiders=len(np.unique(sources[is_attack & ~is_local])),
        outsider_incidents=sum(bool(incident.flow and incident.flow.src not in local) for incident in true_incidents),
        device_days=sum(float(np.ptp(ends[rows])) for rows in devices) / SECONDS_PER_DAY,
    )


def _attack(flows: Flows, rows: np.ndarray, names_source: np.ndarray) -> Attack:
    label = label_names(flows.label[rows[:1]])[0]
    attack = Attack(offender=addresses.unpack(flows.src[rows[0]]), label=label, flows=len(rows))
    naming = np.flatnonzero(names_source[rows])
    if len(naming):
        attack.seconds = float(flows[rows[naming[:1]]].end[0] - flows.start[rows[: naming[0] + 1]].min())
        attack.flows_before = int(naming[0]) + 1
    return attack


def _grouped(rows: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each key, in their order."""
    rows = rows[keys[rows].argsort(kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1) if len(rows) else []
