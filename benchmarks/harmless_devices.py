"""Counts the incidents on harmless captures that are long enough for their devices to settle.

python -m benchmarks.harmless_devices FOLDER

FOLDER holds `field/` and `captures/benign/`. A capture of under two days learns for a third of its length, which is
harder than the default of a whole day.
"""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.field import Capture, manifest, new_pipeline, play
from edgeids_agent.devices.device import DAY, HOUR
from edgeids_agent.devices.networks import PRIVATE
from edgeids_agent.devices.summaries import summarize_site
from edgeids_streams.protocol.alert import Severity

MIN_HOURS = 2
STEPS = 100


def report(name, capture, local):
    since = float(capture.flows.start.min()) - 1
    until = float(capture.flows.end.max())
    learn_seconds = DAY if until - since >= 2 * DAY else (until - since) / 3
    pipeline = new_pipeline(local, learn_hours=learn_seconds / HOUR)
    incidents = play(pipeline, capture, since, until, step=(until - since) / STEPS)
    devices = summarize_site(pipeline.context.devices.site(""))
    states = ", ".join(f"{count} {state}" for state, count in Counter(device.state for device in devices).items())
    notices = sum(incident.severity == Severity.LOW for incident in incidents)
    print(f"| {name} | {learn_seconds / HOUR:.1f} | {states} | {len(incidents) - notices} | {notices} |", flush=True)
    for incident in incidents:
        hours = (incident.first_seen - since) / HOUR
        print(f"    {hours:.1f} h, {incident.severity.word} {incident.class_name}, {incident.host}: {incident.reason}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--local", nargs="*", default=[], help="local networks beside the private ones")
    arguments = parser.parse_args()
    field = arguments.folder / "field"
    entries = [entry for entry in manifest(field) if entry["kind"] == "benign" and float(entry["hours"]) >= MIN_HOURS]
    paths = [field / entry["file"] for entry in entries]
    local = [*PRIVATE, *arguments.local]
    print("| Capture | Hours of learning | Devices at the end | Medium or high | Low |\n|---|---|---|---|---|")
    for path in paths + sorted((arguments.folder / "captures/benign").glob("*.conn.log.gz")):
        capture = Capture.read(path)
        name = path.name.partition(".")[0]
        report(name, capture, local)
        if len(capture.names):
            report(f"{name}, flows alone", capture.without_names(), local)


if __name__ == "__main__":
    main()
