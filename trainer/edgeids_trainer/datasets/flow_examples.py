"""Training examples from captures and from the simulator."""

from collections.abc import Sequence

import numpy as np

from edgeids_models.features import per_flow
from edgeids_models.features.matrix import Features
from edgeids_streams.records.flows import FLOW_CLASSES, SOME_ATTACK, TCP, UNLABELLED, Flows
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_trainer.datasets import simulator
from edgeids_trainer.datasets.examples import Examples
from edgeids_trainer.datasets.profile_ages import add_profile_ages
from edgeids_trainer.datasets.replay import flow_features

SCAN = FLOW_CLASSES.index("scan")
SITES_PER_OVERLAY = 8
MIN_OVERLAY_FLOWS = 100
# Rows kept of each stage of a host's activity. An attack keeps twice as many.
SIMULATED_ROWS_PER_STAGE = 6
REAL_ROWS_PER_STAGE = 72
_STAGE_FEATURES = ("service_flows_hour", "sweep_hosts_hour", "pair_ports_hour", "target_flows_minute")
_ACTIVITY_FEATURES = ("udp", "unanswered", "refused", "continued", "to_group", *per_flow.PORT_GROUPS)


def from_flows(captures: Sequence[Flows], sites: int, seed: int) -> Examples:
    """The captures' reliably labelled flows, so many simulated sites, and simulated attacks laid over the captures."""
    parts = []
    for number, capture in enumerate(captures):
        parts.append(_thinned(_without_doubtful_labels(capture), number, seed, real=True))
    for number in range(sites):
        parts.append(_thinned(simulator.site(seed, number), len(captures) + number, seed, real=False))
    return Examples.join([*parts, *_overlays(captures, sites // SITES_PER_OVERLAY, seed)])


def _overlays(captures: Sequence[Flows], count: int, seed: int) -> list[Examples]:
    backgrounds = [
        (number, capture[capture.label <= 0])
        for number, capture in enumerate(captures)
        if _has_clean_hosts(capture) and np.count_nonzero(capture.label <= 0) >= MIN_OVERLAY_FLOWS
    ]
    parts = []
    for turn in range(count if backgrounds else 0):
        number, background = backgrounds[turn % len(backgrounds)]
        part = _thinned(simulator.overlay(background, seed, turn), number, seed, real=False)
        part.real = part.label == 0
        parts.append(part)
    return parts


def _has_clean_hosts(flows: Flows) -> bool:
    """Whether most flows that are labelled benign come from hosts that never attack."""
    if not (flows.label == 0).any():
        return False
    source = address_key("", flows.src)
    return bool(np.isin(source[flows.label == 0], source[flows.label > 0]).mean() <= 0.5)


def _without_doubtful_labels(flows: Flows) -> Flows:
    """Drops the labels that would teach the wrong thing. The flows stay, since they count in the windows."""
    source = address_key("", flows.src)
    infected = np.isin(source, source[(flows.label > 0) & (flows.label != SCAN)])
    doubtful = infected & (flows.label == 0) & (flows.proto == TCP)  # Labellers miss much of what a bot does.
    doubtful |= (flows.label > 0) & (flows.src_packets == 0)  # A checksum artefact.
    flows = flows[:]
    flows.label = np.where(doubtful | (flows.label == SOME_ATTACK), UNLABELLED, flows.label)
    return flows


def _thinned(flows: Flows, group: int, seed: int, real: bool) -> Examples:
    """A few flows from each stage of each host's each activity, so that a flood weighs no more than a beacon."""
    features = flow_features(flows)
    add_profile_ages(flows, features)
    usable = (flows.label != UNLABELLED) & ((flows.label != SCAN) | _has_fan_out(features))
    stage = _stage_keys(flows, features)
    order = np.random.default_rng([seed, group]).permutation(np.flatnonzero(usable))
    order = order[stage[order].argsort(kind="stable")]
    rank_in_stage = np.arange(len(order)) - np.searchsorted(stage[order], stage[order])
    quota = REAL_ROWS_PER_STAGE if real else SIMULATED_ROWS_PER_STAGE
    rows = np.sort(order[rank_in_stage < np.where(flows.label[order] > 0, 2 * quota, quota)])
    return Examples(
        kind="flows",
        classes=FLOW_CLASSES,
        features=features.take(rows),
        label=flows.label[rows].astype(np.int64),
        group=np.full(len(rows), group),
        real=np.full(len(rows), real),
    )


def _has_fan_out(features: Features) -> np.ndarray:
    """Public sets label some flows as scans that go to one host and one port."""
    widest = features.rows(("sweep_hosts_hour", "pair_ports_hour", "target_sources_hour")).max(axis=0)
    return (widest >= 4) | (features["source_hosts_hour"] >= 40)


def _stage_keys(flows: Flows, features: Features) -> np.ndarray:
    """A hash of each flow's host, label and type, and of how often its activity has doubled so far."""
    doublings = np.log2(1 + features.rows(_STAGE_FEATURES).max(axis=0))
    has_crowd = features["target_sources_hour"] > 20
    host = np.where(has_crowd, address_key("", flows.dst), address_key("", flows.src))
    activity = features.rows(_ACTIVITY_FEATURES).astype(np.uint64)
    return mix(host, flows.label.astype(np.uint64), doublings.astype(np.uint64), *activity)
