"""Lays each real quiet attack's own conversation on the fifth day of each real device's week.

python -m benchmarks.overlay FOLDER

FOLDER holds `field/` with its manifest. An attack is named if a medium or high incident gives the device and the
attack's destination, by the end of its third flow or ten minutes after its start, whichever is later.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.field import Capture, manifest, new_pipeline, play
from edgeids_agent.devices.device import DAY, HOUR
from edgeids_agent.devices.networks import PRIVATE
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.names import Names
from edgeids_streams.records.ports import DNS_PORT

QUIET_KINDS = ("command-and-control", "exfiltration", "mining", "dns-tunnel", "dga", "lateral", "ics-abuse")
DNS_KINDS = ("dns-tunnel", "dga")
MIN_DEVICE_DAYS = 7
ATTACK_AFTER = 4.5 * DAY
DEADLINE_FLOWS = 3
DEADLINE_SECONDS = 600


def is_address(column, text):
    return addresses.equal(column, addresses.column([text])[0])


def commonest(column):
    return Counter(addresses.texts(column)).most_common(1)[0][0]


class Week:
    """One device's capture."""

    def __init__(self, capture):
        self.capture = capture
        flows = capture.flows
        self.start = float(flows.start.min()) - 1
        lookups = flows[(flows.dport == DNS_PORT) & Networks(PRIVATE).holds(flows.src)]
        self.device = commonest(lookups.src)
        self.resolver = commonest(lookups.dst)


def conversation_of(capture, entry):
    """The flows between the offender and its target, whichever began them, and the names that it had for them."""
    flows = capture.flows
    host, _, port = entry["target"].partition(":")
    chosen = np.zeros(len(flows), bool)
    for near, far in ((flows.src, flows.dst), (flows.dst, flows.src)):
        chosen |= is_address(near, entry["offender"]) & (host == "*" or is_address(far, host))
    if port:
        chosen &= (flows.dport == int(port)) | (flows.sport == int(port))
    flows = flows[chosen]
    offender = addresses.pack(entry["offender"])
    targets = {*addresses.packed(flows.src), *addresses.packed(flows.dst)} - {offender}
    lookups = [
        lookup
        for lookup in capture.names.lookups
        if lookup.client == offender and (entry["kind"] in DNS_KINDS or targets.intersection(lookup.answers))
    ]
    hellos = [hello for hello in capture.names.server_names if hello.client == offender and hello.server in targets]
    return Capture(flows, Names(lookups, hellos))


def moved_onto(week, attack, entry):
    """The device takes the offender's place. Abuse of DNS goes through the device's usual resolver, to be hard."""
    shift = week.start + ATTACK_AFTER - attack.flows.start.min()
    device = addresses.column([week.device])
    src = attack.flows.src
    dst = attack.flows.dst
    is_source = is_address(src, entry["offender"])[:, None]
    other = addresses.column([week.resolver]) if entry["kind"] in DNS_KINDS else np.where(is_source, dst, src)
    flows = replace(
        attack.flows,
        start=attack.flows.start + shift,
        src=np.where(is_source, device, other),
        dst=np.where(is_source, other, device),
    )

    def moved(record, **changes):
        return msgspec.structs.replace(record, time=record.time + shift, client=addresses.pack(week.device), **changes)

    lookups = [moved(lookup, resolver=addresses.pack(week.resolver)) for lookup in attack.names.lookups]
    return Capture(flows, Names(lookups, [moved(hello) for hello in attack.names.server_names]))


def naming_incidents(week, attack, with_names):
    began = week.start + ATTACK_AFTER
    first_reports = np.sort(attack.flows.end[~attack.flows.continued])[:DEADLINE_FLOWS]
    deadline = max(began + DEADLINE_SECONDS, first_reports[-1])
    capture = week.capture.joined(attack)
    capture = capture if with_names else capture.without_names()
    pipeline = new_pipeline()
    play(pipeline, capture, week.start, began - HOUR, step=DAY / 2)
    incidents = play(pipeline, capture, began - HOUR, deadline, step=(deadline - began + HOUR) / 50)
    destinations = {*addresses.texts(attack.flows.src), *addresses.texts(attack.flows.dst)} - {week.device}
    return [
        incident
        for incident in incidents
        if incident.severity <= Severity.MEDIUM
        and incident.last_seen >= began
        and incident.host == week.device
        and incident.flow.dst in destinations
    ]


def outcome_text(outcomes):
    found = {f"{incident.severity.word} {incident.class_name}" for incidents in outcomes for incident in incidents}
    return f"{sum(map(bool, outcomes))} of {len(outcomes)}: {', '.join(sorted(found)) or '-'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder / "field"
    entries = manifest(folder)
    weeks = [
        Week(Capture.read(folder / entry["file"]))
        for entry in entries
        if entry["kind"] == "benign" and MIN_DEVICE_DAYS <= float(entry["device_days"]) <= float(entry["hours"]) / 23
    ]
    totals = Counter()
    print("| Attack | Offender | With names | Flows alone |\n|---|---|---|---|")
    for entry in (entry for entry in entries if entry["kind"] in QUIET_KINDS):
        attack = conversation_of(Capture.read(folder / entry["file"]), entry)
        cells = []
        for with_names in (True, False):
            outcomes = [naming_incidents(week, moved_onto(week, attack, entry), with_names) for week in weeks]
            totals[with_names] += sum(map(bool, outcomes))
            cells.append(outcome_text(outcomes))
        totals["trials"] += len(weeks)
        print(f"| {entry['file'].partition('.')[0]} | {entry['offender']} | {' | '.join(cells)} |", flush=True)
    print(f"| All | | {totals[True]} of {totals['trials']} | {totals[False]} of {totals['trials']} |")


if __name__ == "__main__":
    main()
