"""Sums up what the Internet does to every reachable host all day, so that it is one incident for each victim."""

from dataclasses import replace

import numpy as np

from edgeids_agent.detectors.flagged import BACKGROUND_MAX_FLOWS, FlaggedFlows
from edgeids_agent.detectors.flow_findings import SPREAD_MIN_COUNT
from edgeids_agent.detectors.flow_kinds import BRUTE_FORCE, CROWD_GUESSING, PROBING, SCAN
from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, mix

MAX_NAMED_GUESSERS = 8  # Of one host. Those that come after them are summed up, unless they are fast.
_TABLE_BITS = 12


class Background:
    def __init__(self) -> None:
        self.tables = {"guessers": HashTable(_TABLE_BITS), "guessed": HashTable(_TABLE_BITS)}

    def sum_up(self, flagged: FlaggedFlows, features: Features) -> FlaggedFlows:
        """The same flows, where those that are background have a kind that is about their victim."""
        if not flagged.inbound.any():
            return flagged
        rows = flagged.rows
        # An outsider that keeps knocking on one port of one host is not scanning.
        spread = np.maximum(features["sweep_hosts_hour"][rows], features["pair_ports_hour"][rows])
        repeats = (spread < SPREAD_MIN_COUNT) & (features["service_flows_hour"][rows] >= SPREAD_MIN_COUNT)
        knocking = flagged.inbound & (flagged.kind == SCAN.number) & repeats

        guessing = flagged.inbound & (flagged.kind == BRUTE_FORCE.number)
        in_crowd = np.zeros(len(flagged), bool)
        if guessing.any():
            in_crowd[guessing] = self._came_after_many(flagged[guessing])
            in_crowd &= features["service_flows_minute"][rows] < BACKGROUND_MAX_FLOWS

        summed = knocking | in_crowd
        return replace(
            flagged,
            kind=np.select([knocking, in_crowd], [PROBING.number, CROWD_GUESSING.number], flagged.kind),
            severity=np.where(summed, np.uint8(Severity.LOW), flagged.severity),
            subject=np.where(summed, flagged.target, flagged.subject),
        )

    def _came_after_many(self, guesses: FlaggedFlows) -> np.ndarray:
        """Whether each flow's victim already had enough named guessers when its source made its first guesses."""
        guessers = BatchUpdate(self.tables["guessers"], mix(guesses.subject, guesses.target >> np.uint64(1)))
        ones = np.ones((1, len(guesses)), np.int64)
        own_guesses = guessers.totals("guesses", ones, _after_pause(guessers, guesses))[0]
        is_named_now = guessers.unsort(own_guesses == BRUTE_FORCE.flows_needed)

        victims = BatchUpdate(self.tables["guessed"], guesses.target)
        named = victims.totals("guessers", victims.sort(is_named_now)[None], _after_pause(victims, guesses))[0]
        is_crowded = guessers.sort(victims.unsort(named) - is_named_now >= MAX_NAMED_GUESSERS)
        return guessers.unsort(guessers.held("in_crowd", is_crowded, own_guesses <= BRUTE_FORCE.flows_needed))


def _after_pause(update: BatchUpdate, guesses: FlaggedFlows) -> np.ndarray:
    now_ms = update.sort(guesses.clock_ms)
    return update.fresh | (now_ms - update.previous("last_ms", now_ms) >= 1000 * CROWD_GUESSING.quiet_seconds)
