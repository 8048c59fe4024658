"""Tells which flagged flows a block may have caused, so that they open no incident.

A responder blocks the hosts of high incidents. Their ordinary traffic then goes unanswered and is retried, as is
other hosts' traffic to them, and that looks like a bot whose server is down.
"""

import numpy as np

from edgeids_agent.detectors.flagged import FlaggedFlows
from edgeids_agent.detectors.flow_kinds import ANOMALY, COMMAND_AND_CONTROL, FLOW_KINDS
from edgeids_agent.incidents.tracker import IncidentTracker
from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, address_key

MAX_PAUSE_MS = 3_600_000  # From a high incident's flow or a retry to the next retry.
MAX_RETRIES_A_MINUTE = 1200  # Beyond these two, it is a flood whatever its cause.
MAX_RETRY_PACKETS = 250
# A host that is cut off falls back on other servers for these, which need never have answered it.
EVERYDAY_PORTS = ("port_dns", "port_time", "port_web", "port_messaging")
_TABLE_BITS = 13


class BlockRetries:
    def __init__(self) -> None:
        self.table = HashTable(_TABLE_BITS)

    def find(
        self, flagged: FlaggedFlows, enough: np.ndarray, features: Features, gateway: str, tracker: IncidentTracker
    ) -> np.ndarray:
        """`enough` marks the flows that have evidence enough for an incident."""
        retries = np.flatnonzero(_looks_like_retry(flagged, features))
        accusing = np.flatnonzero(enough & (flagged.severity == Severity.HIGH) & ~flagged.about_victim)
        found = np.zeros(len(flagged), bool)
        if not len(retries) and not len(accusing):
            return found
        source = address_key(gateway, flagged.flows.src)
        # A retry asks about both of its ends, before the same row accuses its source.
        rows = np.concatenate([retries, retries, accusing])
        hosts = np.concatenate([source[retries], flagged.target[retries], source[accusing]])
        accuses = np.arange(len(rows)) >= 2 * len(retries)
        order = rows.argsort(kind="stable")
        rows = rows[order]
        hosts = hosts[order]
        accuses = accuses[order]

        marks = accuses | np.isin(hosts, _accused_by_others(gateway, tracker)) if len(retries) else accuses
        update = BatchUpdate(self.table, hosts)
        now_ms = update.sort(flagged.clock_ms[rows])
        paused = update.fresh | (np.abs(now_ms - update.previous("last_ms", now_ms)) > MAX_PAUSE_MS)
        accusations = update.unsort(update.totals("accusations", update.sort(marks)[None], paused)[0])
        found[rows[~accuses & (accusations > 0)]] = True
        return found


def _looks_like_retry(flagged: FlaggedFlows, features: Features) -> np.ndarray:
    rows = flagged.rows
    everyday = np.any([features[name][rows] for name in EVERYDAY_PORTS], axis=0)
    calls_home = (flagged.kind == COMMAND_AND_CONTROL.number) | (flagged.kind == ANOMALY.number)
    familiar = (features["service_ever_answered"][rows] > 0) | everyday & calls_home
    slow = features["service_flows_minute"][rows] < MAX_RETRIES_A_MINUTE
    return familiar & slow & (flagged.flows.dst_packets == 0) & (flagged.flows.src_packets < MAX_RETRY_PACKETS)


def _accused_by_others(gateway: str, tracker: IncidentTracker) -> np.ndarray:
    """The hosts of the high incidents that other detectors have open."""
    hosts = [
        incident.host
        for incident in tracker.open.values()
        if incident.kind_number not in FLOW_KINDS and incident.gateway == gateway and incident.severity == Severity.HIGH
    ]
    return address_key(gateway, addresses.column(filter(None, hosts)))
