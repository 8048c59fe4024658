"""Each field capture scanned alone, with no history; and the name model on real generators' domains.

python -m benchmarks.quiet_attacks FOLDER

FOLDER holds `field/` with its manifest, and `names/generated-and-real.csv.gz`.
"""

import argparse
import csv
import gzip
import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.quiet_harmless import incidents
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.ordered import read_in_order
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.names import NO_SUCH_DOMAIN, Lookup, Names
from edgeids_streams.runtime.problems import Problems

HARMLESS_KINDS = ("benign", "names only")
MEDIUM = 2
DOMAINS_A_CLIENT = 30


def scan(capture):
    """Each incident's last alert. A Zeek capture's other logs are read with it."""
    files = capture.parent.glob(capture.name.partition(".")[0] + ".*")
    command = [sys.executable, "-m", "edgeids_agent", "scan", *sorted(files)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return list({alert["alert"]["metadata"]["alert_id"][0]: alert for alert in map(json.loads, lines)}.values())


def names_the_attack(alert, entry):
    """It must give the offender and, for a channel to one place, that place's address or port."""
    target, _, port = entry["target"].partition(":")
    if entry["offender"] == "many":
        return alert.get("dest_ip") == target
    is_channel = entry["kind"] in ("command-and-control", "mining", "exfiltration")
    if is_channel and alert.get("dest_ip") != target and str(alert.get("dest_port")) != port:
        return False
    return alert.get("src_ip") == entry["offender"]


def kinds(alerts):
    counts = Counter((alert["alert"]["severity"], alert["alert"]["signature"].partition(" ")[2]) for alert in alerts)
    words = {1: "high", 2: "medium", 3: "low"}
    return "; ".join(f"{count} {words[severity]} {name}" for (severity, name), count in sorted(counts.items())) or "-"


def captures(folder):
    with (folder / "manifest.tsv").open() as file:
        entries = list(csv.DictReader(file, delimiter="\t"))
    alerts = {name: scan(folder / name) for name in dict.fromkeys(entry["file"] for entry in entries)}
    named = defaultdict(list)
    print("| Capture | Kind | Incidents |\n|---|---|---|")
    for entry in entries:
        found = alerts[entry["file"]]
        if entry["kind"] not in HARMLESS_KINDS:
            found = [alert for alert in found if names_the_attack(alert, entry)]
            named[entry["kind"]].append(any(alert["alert"]["severity"] <= MEDIUM for alert in found))
        print(f"| {entry['file'].partition('.')[0]} | {entry['kind']} | {kinds(found)} |")
    named["all"] = [outcome for outcomes in named.values() for outcome in outcomes]
    print("\n| Kind | Named at medium or high |\n|---|---|")
    for kind, outcomes in named.items():
        print(f"| {kind} | {sum(outcomes)} of {len(outcomes)} |")


def tunnels_without_names(folder):
    print("\n| Tunnel, from its flows alone | Incidents |\n|---|---|")
    for path in sorted(folder.glob("dns-*")):
        batches = read_in_order([str(path)], InputSpec(), Problems())
        found = incidents(batch for batch in batches if not isinstance(batch, Names))
        print(f"| {path.name.partition('.')[0]} | {'; '.join(incident.reason for incident in found) or '-'} |")


def flagged_clients(domains, missing_every):
    """How many clients are named, of those that each ask for the next few domains, two seconds apart."""
    clients = len(domains) // DOMAINS_A_CLIENT
    lookups = [
        Lookup(
            time=2.0 * number,
            client=pack(f"10.0.0.{2 + number // DOMAINS_A_CLIENT}"),
            resolver=pack("10.0.0.1"),
            name=domain,
            query_type=1,
            response_code=NO_SUCH_DOMAIN if missing_every and number % missing_every == 0 else 0,
        )
        for number, domain in enumerate(domains[: clients * DOMAINS_A_CLIENT])
    ]
    found = incidents([Names(lookups)])
    return len({incident.host for incident in found if incident.class_name == "generated-domains"}), clients


def generators(path):
    families = defaultdict(list)
    with gzip.open(path, "rt") as file:
        for kind, family, domain in csv.reader(file):
            if kind in ("dga", "legit"):
                families[kind, family].append(domain)
    print("\n| Domains | Clients named: none exists | Half exist | All exist |\n|---|---|---|---|")
    totals = Counter()
    for (kind, family), domains in sorted(families.items()):
        results = {every: flagged_clients(domains, every) for every in (1, 2, 0)}
        print(f"| {family} | " + " | ".join(f"{named} of {clients}" for named, clients in results.values()) + " |")
        if kind == "dga":
            totals.update({every: named for every, (named, _) in results.items()}, clients=results[1][1])
    print("| all generators | " + " | ".join(f"{totals[every]} of {totals['clients']}" for every in (1, 2, 0)) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    captures(folder / "field")
    tunnels_without_names(folder / "field")
    generators(folder / "names/generated-and-real.csv.gz")


if __name__ == "__main__":
    main()
