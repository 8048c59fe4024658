"""What the companion models raise on harmless traffic, under the conditions that are hardest for them.

python -m benchmarks.quiet_harmless FOLDER

FOLDER holds `field/` with its manifest, and `mud/`.
"""

import argparse
import csv
import gzip
import itertools
import json
from collections import Counter
from pathlib import Path

import numpy as np

from edgeids_agent.detectors.companion import CompanionDetector
from edgeids_agent.detectors.registry import DETECTORS, build_pipeline
from edgeids_agent.settings import DetectionSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.readers.ordered import read_in_order
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import Problems
from tests.agent.detectors import quiet_traffic
from tests.builders import flows

COMPANION_DETECTORS = [detector for detector in DETECTORS if issubclass(detector, CompanionDetector)]
SIGNATURES = range(9100030, 9100040)
LATE_STARTS = (0.1, 0.3, 0.5, 0.7)  # Shares of a capture's span.
POLL_PERIODS = (10, 60, 900)
SCORER = Scorer(Bundle.load("builtin"))


def incidents(batches):
    """Those that the companion models raise."""
    pipeline = build_pipeline(DetectionSettings(), SCORER, Problems(), detectors=COMPANION_DETECTORS)
    events = [event for batch in filter(len, batches) for event in pipeline.process(batch).events]
    found = {event.incident.id: event.incident for event in events}
    return [incident for incident in found.values() if incident.kind.signature_id in SIGNATURES]


def started_late(batches, share):
    """What an agent sees that starts part of the way through, and so has missed the earlier look-ups."""
    ends = np.concatenate([batch.end for batch in batches if isinstance(batch, Flows)])
    start = ends.min() + share * np.ptp(ends)
    for batch in batches:
        if isinstance(batch, Flows):
            yield batch[batch.end >= start]
        else:
            yield Names(**{kind: [one for one in listed if one.time >= start] for kind, listed in vars(batch).items()})


def field_runs(folder):
    with (folder / "manifest.tsv").open() as file:
        names = [entry["file"] for entry in csv.DictReader(file, delimiter="\t") if entry["kind"] == "benign"]
    for name in (name.partition(".")[0] for name in names):
        files = sorted(map(str, folder.glob(f"{name}.*")))
        batches = list(read_in_order(files, InputSpec(), Problems()))
        yield "whole captures", name, batches
        yield "without their names", name, [batch for batch in batches if isinstance(batch, Flows)]
        for share in LATE_STARTS:
            yield "started late", name, started_late(batches, share)


def vendor_services(path):
    """A name and TCP port for each outside service in a MUD file. Numbered servers count once."""
    services = {}
    for rules in json.loads(gzip.decompress(path.read_bytes()))["ietf-access-control-list:access-lists"]["acl"]:
        for matches in (rule["matches"] for rule in rules["aces"]["ace"]):
            name = matches.get("ipv4", {}).get("ietf-acldns:dst-dnsname")
            port = matches.get("tcp", {}).get("destination-port", {}).get("port")
            if name and port:
                services[name.translate(str.maketrans("", "", "0123456789")), port] = (name, port)
    return services.values()


def vendor_runs(folder):
    """Real vendors' names and ports, with made-up connections that are as like a beacon's as can be."""
    for name, port in sorted(set(itertools.chain(*map(vendor_services, folder.glob("*.json.gz"))))):
        lookup = quiet_traffic.lookups([name], answers=[quiet_traffic.SERVER])
        for period in POLL_PERIODS:
            polls = quiet_traffic.check_ins(300, period, dport=port)
            yield "vendors' services, polled", name, [lookup, polls]
        ends = {"src": quiet_traffic.CAMERA, "dst": quiet_traffic.SERVER, "dport": port}
        held = flows(duration=3600, src_packets=120, dst_packets=60, src_bytes=12_000, dst_bytes=6000, **ends)
        yield "vendors' services, held open", name, [lookup, held]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    counts = {}
    for condition, name, batches in itertools.chain(field_runs(folder / "field"), vendor_runs(folder / "mud")):
        count = counts.setdefault(condition, Counter())
        count["runs"] += 1
        for incident in incidents(batches):
            count["low" if incident.severity == Severity.LOW else "above low"] += 1
            print(f"{condition}, {name}: {incident.severity.word}, {incident.host}, {incident.reason}")
    print("\n| Traffic | Runs | Medium or high | Low |\n|---|---|---|---|")
    for condition, count in counts.items():
        print(f"| {condition} | {count['runs']} | {count['above low']} | {count['low']} |")


if __name__ == "__main__":
    main()
