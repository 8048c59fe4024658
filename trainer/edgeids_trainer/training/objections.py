"""The reasons for which one label is rejected before anything is trained. No I/O."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_models.inference.corrections import CorrectionTable, Services
from edgeids_models.inference.scorer import Verdicts
from edgeids_streams.protocol.messages import RIGHT
from edgeids_streams.records.flows import BENIGN
from edgeids_trainer.training.corrections import ATTACK_MARGIN, REPLAYED, Correction
from edgeids_trainer.training.probes import resembles

MIN_DEVICES_OF_A_COMMON_SERVICE = 3
MIN_LOOKALIKE_SAMPLES = 20
# Ports whose traffic is much the same from every device. On the web's ports, sizes say nothing about the server.
_UNIFORM_PORT_FEATURES = ("port_messaging", "port_dns", "port_time")
_INSIST = "if they are all under attack, give the label with --everywhere"


def contradiction(label: Correction, standing: Iterable[Correction]) -> str | None:
    """One service's flows cannot be both a false alarm and an attack. The earlier label holds."""
    for other in standing:
        if (label.label == BENIGN) != (other.label == BENIGN):
            false_alarm, attack = (label, other) if label.label == BENIGN else (other, label)
            if _hides(false_alarm, attack):
                return f"it contradicts label {other.id} about the same service; revoke one of them"
    return None


def _hides(false_alarm: Correction, attack: Correction) -> bool:
    ports = {entry.protocol_and_port for entry in false_alarm.reach.entries}
    if not any(None in ports or scope.protocol_and_port in ports for scope in attack.scopes):
        return False
    count = len(attack.scopes)
    class_names = list(dict.fromkeys([BENIGN, *attack.rows.labels]))
    table = CorrectionTable(false_alarm.reach.entries, class_names)
    services = Services.of_scopes(attack.scopes)
    if not attack.has_flow_rows:
        classes = np.array([scope.flagged_as for scope in attack.scopes], object)
        return bool(table.excuses(classes, services).sum() > count / 2)
    as_labelled = Verdicts(
        label=np.array([class_names.index(name) for name in attack.rows.labels]),
        score=np.ones(count),
        novel=np.zeros(count, bool),
        probabilities=np.zeros((len(class_names), count)),
    )
    return len(table.correct(as_labelled, attack.features, services)) > count / 2


def ordinary_traffic(label: Correction, samples_by_agent: Callable[[], Mapping[str, Features]]) -> str | None:
    """A missed attack that many devices' ordinary flows would match is more likely a mistake about the conversation."""
    if label.label in (BENIGN, RIGHT, REPLAYED) or label.everywhere or not label.reach.entries:
        return None
    devices = max(scope.other_devices for scope in label.scopes)
    if devices >= MIN_DEVICES_OF_A_COMMON_SERVICE:
        return f"{devices} other devices on its gateway use the same service; {_INSIST}"
    if any(label.features[name].any() for name in _UNIFORM_PORT_FEATURES):
        others = (rows for agent, rows in samples_by_agent().items() if agent != label.agent)
        count = sum(int(resembles(rows, label, ATTACK_MARGIN).sum()) for rows in others)
        if count >= MIN_LOOKALIKE_SAMPLES:
            return f"{count} ordinary samples from other gateways look the same; {_INSIST}"
    return None
