"""Gives simulated devices a past, as one earlier flow for each service that they already used."""

import numpy as np

from edgeids_models.features.profile import MIN_AGE_HOURS
from edgeids_streams.records.flows import UNLABELLED, Flows, State
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_trainer.datasets.simulator import bots, ports
from edgeids_trainer.datasets.simulator.guessing import BRUTE_FORCE
from edgeids_trainer.datasets.simulator.traffic import Traffic

HOUR = 3600
MAX_BOT_HOURS = 10
MAX_HISTORY_HOURS = 200
MIN_FLOWS_OF_A_HABIT = 3


def established_habit(sim: Traffic, host: np.ndarray) -> None:
    """Polling or retries that would be a bot's or a guesser's, if the device had not used that service for days."""
    first_part = len(sim.parts)
    sim.pick([bots.calling_home, bots.calling_home, bots.beacon, bots.beacon, _slow_logins])(sim, host, label=0)
    flows = Flows.join([*sim.parts[first_part:], Flows.empty()])
    earlier = flows[_first_of_each_service(flows, min_flows=1)]
    earlier.start[:] = -HOUR * sim.log_uniform(MIN_AGE_HOURS, MAX_HISTORY_HOURS)
    sim.parts.append(_as_history(sim, earlier))


def _slow_logins(sim: Traffic, host: np.ndarray, label: int) -> None:
    times = sim.every(sim.log_uniform(20, 600), 0.01, limit=100)
    sizes = sim.sizes(len(times), 0.02, (500, 3500), (1200, 5000), (0.5, 8))
    sim.answered(times, host, sim.lan_or_wan(), ports.SSH, *sizes, turns=sim.integer(4, 15), label=label)


def add_history(sim: Traffic) -> None:
    """Most of the site's recurring services began hours or days ago. A bot or a guesser is at most hours old."""
    flows = sim.flows()
    rows = _first_of_each_service(flows, MIN_FLOWS_OF_A_HABIT)
    earlier = flows[rows[sim.mask(len(rows), 0.8) & (flows.start[rows] >= 0)]]
    attacked = np.isin(_service_keys(earlier), _service_keys(flows[flows.label > 0]))
    # A scan or a flood can hit a service that the device has always used, and that excuses nothing.
    slow_attack = np.isin(
        _service_keys(earlier), _service_keys(flows[np.isin(flows.label, (BRUTE_FORCE, bots.COMMAND_AND_CONTROL))])
    )
    site_hours = sim.log_uniform(0.5, MAX_HISTORY_HOURS)
    earlier.start[:] = -HOUR * np.where(slow_attack, sim.log_uniform(0.1, MAX_BOT_HOURS / 2), site_hours)
    sim.parts.append(_as_history(sim, earlier[~attacked | sim.mask(len(earlier), 0.3)]))


def _service_keys(flows: Flows) -> np.ndarray:
    return mix(address_key("", flows.src), address_key("/", flows.dst), flows.protocol_and_port)


def _first_of_each_service(flows: Flows, min_flows: int) -> np.ndarray:
    _, first, counts = np.unique(_service_keys(flows), return_index=True, return_counts=True)
    return first[counts >= min_flows]


def _as_history(sim: Traffic, flows: Flows) -> Flows:
    """Makes these flows unlabelled and brief. At half the sites, the services that fail today worked then."""
    flows.label[:] = UNLABELLED
    flows.duration[:] = np.minimum(flows.duration, 1)
    if sim.chance(0.5):
        failed = flows.failed
        flows.dst_packets[failed] = 5
        flows.dst_bytes[failed] = 900
        flows.state[failed] = State.CLOSED
    return flows
