"""What each kind of simulated device does, and the attacks that a hostile one adds."""

import numpy as np

from edgeids_trainer.datasets.simulator import (
    bots,
    floods,
    guessing,
    history,
    monitoring,
    peers,
    people,
    retries,
    scans,
    services,
)
from edgeids_trainer.datasets.simulator.traffic import Activity, Traffic

# For each kind of device, its habits and the probability that it has each.
_COMMON: dict[Activity, float] = {
    services.dns_lookups: 0.85,
    services.time_pool: 0.55,
    services.discovery: 0.5,
    services.unpaired_replies: 0.3,
    services.cloud_polling: 0.75,
    services.udp_check_ins: 0.1,
    services.telemetry: 0.08,
    retries.mishaps: 0.35,
    retries.dead_neighbour: 0.15,
    retries.dead_cloud: 0.1,
    history.established_habit: 0.15,
}
DEVICES: dict[str, dict[Activity, float]] = {
    "iot": _COMMON
    | {
        services.keep_alive: 0.6,
        retries.outage: 0.2,
        retries.reconnect_loop: 0.08,
        retries.dns_storm: 0.04,
        monitoring.pings: 0.2,
        people.downloads: 0.2,
        people.streaming: 0.2,
        people.ftp_transfers: 0.05,
        peers.hole_punching: 0.03,
    },
    "desktop": _COMMON
    | {
        services.keep_alive: 0.8,
        people.browsing: 1,
        people.downloads: 0.7,
        people.streaming: 0.4,
        people.administration: 0.5,
        people.mail_checks: 0.15,
        people.ftp_transfers: 0.1,
        people.speed_test: 0.1,
        people.sampled_browsing: 0.03,
        peers.file_sharing: 0.3,
        peers.one_port_peers: 0.2,
        peers.mesh_vpn: 0.15,
        peers.latency_survey: 0.15,
        monitoring.file_shares: 0.2,
        monitoring.traceroute: 0.1,
        retries.outage: 0.15,
        retries.uplink_down: 0.05,
    },
    "server": _COMMON
    | {
        services.serving: 0.6,
        services.dns_forwarder: 0.1,
        monitoring.local_polling: 0.8,
        monitoring.health_checks: 0.5,
        monitoring.pings: 0.3,
        monitoring.database: 0.2,
        monitoring.scripted_logins: 0.3,
        monitoring.orchestration: 0.15,
        people.administration: 0.6,
        people.downloads: 0.5,
        peers.resolver: 0.2,
        peers.crawler: 0.1,
        peers.one_port_peers: 0.1,
        retries.uplink_down: 0.1,
    },
}
_REPEATED = (services.cloud_polling, services.keep_alive)  # A device may have up to three of each.
HABITS = list(dict.fromkeys(habit for habits in DEVICES.values() for habit in habits))

# Each attack, and how often it is drawn.
_ATTACK_WEIGHTS: dict[Activity, int] = {
    scans.sweep: 6,
    scans.worm: 4,
    scans.small_sweep: 4,
    scans.port_scan: 4,
    scans.random_scan: 1,
    scans.probing: 2,
    floods.connection_flood: 7,
    floods.reflection_flood: 3,
    floods.query_flood: 1,
    floods.packet_flood: 5,
    guessing.login_guessing: 10,
    guessing.service_guessing: 2,
    guessing.slow_ssh_guessing: 2,
    guessing.telnet_guessing: 2,
    guessing.spraying: 1,
    bots.calling_home: 6,
    bots.beacon: 4,
    bots.dns_tunnel: 1,
    bots.dropper: 2,
}
ATTACKS = [attack for attack, weight in _ATTACK_WEIGHTS.items() for _ in range(weight)]


def add_habits(sim: Traffic, host: np.ndarray, device: str) -> None:
    for habit, probability in DEVICES[device].items():
        for _ in range(sim.integer(1, 3) if habit in _REPEATED else 1):
            if sim.chance(probability):
                habit(sim, host)
