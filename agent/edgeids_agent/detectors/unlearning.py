"""Keeps what happens under an incident out of the profiles."""

import math

import numpy as np

from edgeids_agent.detectors.device_findings import SiteBatch
from edgeids_agent.detectors.interface import BatchResult
from edgeids_agent.devices.columns import NO_ROW
from edgeids_agent.devices.device import Standing
from edgeids_agent.incidents.findings import Finding
from edgeids_streams.protocol.alert import OPEN, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.ports import DNS_PORT

SCAN_LEAD_SECONDS = 600  # A scan's first probes come before its incident opens.


def unlearn(batch: SiteBatch, earlier: BatchResult) -> set[int]:
    """Marks young services as suspect. Gives the services that are under a command-and-control incident.

    An old habit stays one: an incident about it is more likely an outage, and the models still judge it.
    """
    serious = [pair for pair in earlier.assigned if pair[0].severity <= Severity.MEDIUM]
    if not serious:
        return set()
    table = batch.site.profiles.table
    calling_home = _services(batch, [finding for incident, finding in serious if _calls_home(incident.class_name)])
    others = _services(batch, [finding for incident, finding in serious if not _calls_home(incident.class_name)])
    rows = np.concatenate([calling_home, others, *_first_probes(batch, earlier)])
    table.last_flagged[rows] = table.last_seen[rows]
    is_young = table.last_seen[rows] - table.first_seen[rows] < batch.site.limits.learn_seconds
    table.standing[rows[is_young & (table.standing[rows] == Standing.HABIT) & ~table.is_accepted[rows]]] = (
        Standing.SUSPECT
    )
    return set(calling_home.tolist())


def _calls_home(class_name: str) -> bool:
    return class_name == "command-and-control"


def _services(batch: SiteBatch, findings: list[Finding]) -> np.ndarray:
    flagged = np.zeros(len(batch.flows), bool)
    rows = []
    for finding in findings:
        if finding.scored and finding.scored.flows is batch.flows:
            flagged[finding.rows] = True
        elif (flow := finding.flow) and flow.dport != DNS_PORT:  # A tunnel goes through the usual resolver.
            rows.append(batch.site.row_for_flow(flow))
    talk = batch.usage.conversations
    # A server's own service is not to blame for what a client does to it.
    used = batch.usage.conversation_service[flagged[talk.flow] & ~talk.inbound]
    found = np.concatenate([used, np.array(rows, np.int32)])
    return np.flatnonzero(np.bincount(found[found != NO_ROW]))


def _first_probes(batch: SiteBatch, earlier: BatchResult) -> list[np.ndarray]:
    table = batch.site.profiles.table
    probes = []
    for event in earlier.events:
        incident = event.incident
        if (
            event.state == OPEN
            and incident.class_name == "scan"
            and incident.severity <= Severity.MEDIUM
            and incident.flow
        ):
            device = batch.site.device_at(addresses.pack(incident.flow.src))
            rows = np.array(list(device.services.values()) if device else [], np.int32)
            is_recent = abs(table.first_seen[rows] - incident.first_seen) < SCAN_LEAD_SECONDS
            probes.append(rows[is_recent & (table.first_answered[rows] == math.inf)])
    return probes
