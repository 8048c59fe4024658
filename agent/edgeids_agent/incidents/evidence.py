"""Adds up flagged flows by host, so that one odd flow is no incident and a slow attack becomes one."""

from dataclasses import dataclass

import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Verdicts
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import FLOW_CLASSES, Flows
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, address_key, mix

# An incident's kind is a flow class, or one of three more.
KINDS = (*FLOW_CLASSES, "anomaly", "probing", "distributed-flood")
_, SCAN, FLOOD, BRUTE_FORCE, COMMAND, ANOMALY, PROBING, DISTRIBUTED = range(len(KINDS))
CLASS_OF_KIND = np.array([*KINDS[:PROBING], KINDS[SCAN], KINDS[FLOOD]], object)
ABOUT_VICTIM = (PROBING, DISTRIBUTED)

# How many certain flows make an incident of each kind, within this hour and the last.
NEEDED = np.array([0, 8, 12, 8, 4, 30, 20, 30])
PERIOD_MS = 3_600_000
CERTAIN = 16  # The weight of a flow with a score of 1.
FLOOD_PACKETS = 250  # A flood's flow counts once more for each so many packets.
MANY_SOURCES = 8
SPRAYED = 12  # Hosts on one port, from which password guessing has no one target.
HORDE = 500  # Sources a minute to one host. Whatever each is flagged as, together they are a flood.
FOCUSED = 50  # Flows a minute from one outsider to one host: no longer background.


@dataclass
class Findings:
    """The flagged rows of one batch, with the kind of incident that each is evidence for."""

    rows: np.ndarray
    flows: Flows
    kind: np.ndarray
    score: np.ndarray
    now: np.ndarray
    inbound: np.ndarray
    sweeps: np.ndarray  # It spreads over hosts more than over ports.
    subject: np.ndarray  # A hash of the host that its incident is about,
    target: np.ndarray  # and one of its destination.

    def __getitem__(self, which: np.ndarray) -> "Findings":
        return self if which.all() else Findings(*(column[which] for column in vars(self).values()))

    @property
    def incident(self) -> np.ndarray:
        return mix(self.subject, self.kind.astype(np.uint64))


def suspects(
    flows: Flows, features: Features, verdicts: Verdicts, now: np.ndarray, gateway: str, local: Networks
) -> Findings:
    rows = np.flatnonzero(verdicts.label)
    flows, score = flows[rows], verdicts.score[rows]
    kind = np.where(verdicts.novel[rows], ANOMALY, verdicts.label[rows])
    inbound = local.holds(flows.dst) & ~local.holds(flows.src)

    own_flows = np.maximum(features["service_flows_minute"][rows], features["pair_ports_minute"][rows])
    crowd = features["target_sources_minute"][rows] >= MANY_SOURCES
    crowd &= 2 * own_flows < features["target_flows_minute"][rows]
    ignored = (flows.dst_packets == 0) | flows.failed & (own_flows < FOCUSED)
    kind[inbound & ignored & (kind != FLOOD)] = PROBING
    kind[crowd & ((kind == FLOOD) | (features["target_sources_minute"][rows] >= HORDE))] = DISTRIBUTED
    sweeps = features["source_hosts_minute"][rows] >= features["pair_ports_minute"][rows]
    target = address_key(gateway, flows.dst)
    subject = np.where(kind >= PROBING, target, address_key(gateway, flows.src))
    found = Findings(rows, flows, kind, score, now[rows], inbound, sweeps, subject, target)
    # Multicast and broadcast can flood, but reach no one host to scan, guess at or obey.
    return found[(features["to_group"][rows] == 0) | (kind == FLOOD) | (kind == DISTRIBUTED)]


class Evidence:
    def __init__(self, bits: int = 14) -> None:
        self.table = HashTable(bits)

    def add(self, found: Findings, era: np.ndarray, threshold: float) -> np.ndarray:
        """For each row, how many flows have been flagged, or 0 while they are not enough for an incident."""
        sureness = (found.score - threshold) / (1 - threshold)
        weight = np.where(found.kind == ANOMALY, 1, sureness**2) * CERTAIN
        floods = (found.kind == FLOOD) | (found.kind == DISTRIBUTED)
        weight *= 1 + floods * np.minimum(found.flows.src_packets // FLOOD_PACKETS, 4 * NEEDED[FLOOD])
        weight *= floods | ~found.flows.continued  # A long flow's later reports are not new evidence.
        # Only a scan has many targets. For the rest, odd flows to unrelated hosts must not add up.
        # A bot's fallback servers share its port, though, as do a sprayer's victims. That is a tie unless the
        # whole web shares it.
        port = found.flows.dport
        by_port = (found.kind == COMMAND) | (found.kind == BRUTE_FORCE)
        tie = np.where(by_port & (port != 80) & (port != 443), port, found.target)
        keys = mix(found.incident, tie * (found.kind != SCAN), era)
        visit = BatchUpdate(self.table, keys)
        age = visit.age("period", visit.sort((found.now // PERIOD_MS).astype(np.uint32)))
        weights = visit.sort(np.array([np.rint(weight), np.ones(len(keys))], np.int32))
        total, count = visit.unsort(visit.windowed_sum("sums", weights, age).view(np.uint32))
        return count * (total >= NEEDED[found.kind] * CERTAIN)
