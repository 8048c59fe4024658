"""Keeps novelty from blaming a device for what another does to its server.

A flow's features include its destination's recent traffic. When a camera starts to poll a PLC, the flows of the HMI
that has always done so look novel too.
"""

import numpy as np

from edgeids_agent.devices.device import HOUR, Standing
from edgeids_agent.devices.site import Site
from edgeids_models.inference.scorer import Verdicts
from edgeids_streams.records.flows import Flows


def excuse_bystanders(verdicts: Verdicts, flows: Flows, site: Site) -> None:
    """Clears the novel flows that are an old habit, where somebody else has lately begun to use their server."""
    if site.usage is None or not verdicts.novel.any():
        return
    rows = np.flatnonzero(verdicts.novel & (site.usage.habit_age >= site.limits.learn_seconds))
    _, firsts, inverse = np.unique(site.usage.service[rows], return_index=True, return_inverse=True)
    is_excused = [_has_newcomer(site, int(site.usage.service[row]), flows, row) for row in rows[firsts].tolist()]
    excused = rows[np.array(is_excused, bool)[inverse]]
    verdicts.novel[excused] = False
    verdicts.label[excused] = 0
    verdicts.score[excused] = 1 - verdicts.probabilities[0, excused]


def _has_newcomer(site: Site, service: int, flows: Flows, row: int) -> bool:
    table = site.profiles.table
    start = flows.start[row]
    is_new = (table.standing != Standing.HABIT) | (table.first_seen > start - site.limits.learn_seconds)
    # The longest windows reach back an hour, and the newcomer may be anywhere in this batch.
    is_recent = is_new & (table.last_seen > start - HOUR) & (table.device != table.device[service])
    goes_there = table.destination_hash == table.destination_hash[service]
    server = site.device_at(bytes(flows.dst[row]), start)
    if server:  # Clients from outside have no profile, and show only in the server's.
        goes_there[[offered for known, offered in server.services.items() if known.inbound]] = True
    return bool((is_recent & goes_there).any())
