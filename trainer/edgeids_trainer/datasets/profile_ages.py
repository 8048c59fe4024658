"""The profile's features for a whole capture at once, which is far quicker than building each device's profile."""

import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_models.features.profile import set_profile_ages
from edgeids_streams.records.flows import FLOW_CLASSES, Flows
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_trainer.datasets.simulator.history import HOUR, MAX_BOT_HOURS, MAX_HISTORY_HOURS

_LOUD_ATTACKS = [FLOW_CLASSES.index(name) for name in ("scan", "flood")]
_SLOW_ATTACKS = [FLOW_CLASSES.index(name) for name in ("brute-force", "command-and-control")]


def add_profile_ages(flows: Flows, features: Features) -> None:
    """Sets them as an agent with no names would, which knows a service by its address, protocol and port."""
    keys = mix(address_key("", flows.src), address_key("/", flows.dst), flows.protocol_and_port)
    services, service = np.unique(keys, return_inverse=True)

    def age(rows: np.ndarray) -> np.ndarray:
        first = np.full(len(services), np.inf)
        np.minimum.at(first, service[rows], flows.start[rows])
        return np.maximum(flows.start - first[service], 0)

    habit_age = age(np.ones(len(flows), bool))
    answered_age = age(~flows.failed)
    # An attack's service has an age until an incident opens on it, and none from then on.
    in_attack = np.isin(service, service[np.isin(flows.label, _SLOW_ATTACKS)])
    under_incident = in_attack & ((keys % 2 == 0) | (habit_age > MAX_BOT_HOURS * HOUR))
    # A profile may hold "any address on this port", and a scan or a flood on that port must not pass for the habit.
    port_keys = mix(address_key("", flows.src), flows.protocol_and_port)
    on_known_port = np.isin(flows.label, _LOUD_ATTACKS) & (port_keys % 3 == 0)
    for ages in (habit_age, answered_age):
        ages[under_incident] = 0
        ages[on_known_port] = port_keys[on_known_port] % (MAX_HISTORY_HOURS * HOUR)
    set_profile_ages(features, habit_age, answered_age)
