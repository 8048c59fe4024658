"""`edgeids scan` on real captures, each alone and with no history, with a flow model that was not trained on it.

python -m benchmarks.captures FOLDER [--folds N] [--model BUNDLE]

FOLDER is the one that the built-in bundle is trained on. Its networks are dealt into folds, and each fold is scanned
with a model that was trained without it. The attacks in `field/` are never trained on, and get the built-in model.
With --model, nothing is trained or left out.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.quiet_attacks import HARMLESS_KINDS, kinds, names_the_attack
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import FLOW_CLASSES
from edgeids_trainer.datasets.flow_examples import from_flows
from edgeids_trainer.datasets.public_captures import field_manifest, read_flows, training_captures
from edgeids_trainer.evaluation.detection import detect
from edgeids_trainer.options import SITES, Options
from edgeids_trainer.training import kit

DAY = 86_400
GENERAL_PURPOSE = ("ubuntu", "bittorrent", "benign-m57-day18", "benign-ipv6-site")
# The attacks in `captures/attacks`, in the manifest's terms. The exposed hosts have no one offender.
LABELLED_ATTACKS = {
    "iot23-34-1": ("command-and-control", "192.168.1.195", "185.244.25.235"),
    "iot23-8-1": ("command-and-control", "192.168.100.113", "*:50"),
    "iot23-44-1": ("flood", "192.168.1.199", "*"),
    "iot23-20-1": ("command-and-control", "192.168.100.103", "66.85.157.90"),
    "iot23-42-1": ("command-and-control", "192.168.1.197", "*:4975"),
    "njrat": ("command-and-control", "192.168.1.115", "*:1177"),
    "nmap": ("scan", "172.16.1.11", "*"),
}


def scan(path, model):
    """Every alert. A Zeek capture's other logs are read with it."""
    files = sorted(path.parent.glob(path.name.partition(".")[0] + ".*"))
    command = [sys.executable, "-m", "edgeids_agent", "scan", "--model", model, *files]
    return [json.loads(line) for line in subprocess.run(command, capture_output=True, check=True).stdout.splitlines()]


def last_of_each_incident(alerts):
    return list({alert["alert"]["metadata"]["alert_id"][0]: alert for alert in alerts}.values())


def left_out_models(captures, folds, seed, cache):
    """Each source's model, which has seen neither its captures nor the attacks that were laid over them."""
    from edgeids_trainer.training.train import train

    sources = list(dict.fromkeys(capture.source for capture in captures))
    paths = [cache / f"seed-{seed}-fold-{fold}-of-{folds}.bundle" for fold in range(folds)]
    if not all(path.exists() for path in paths):
        cache.mkdir(parents=True, exist_ok=True)
        examples = from_flows([capture.flows for capture in captures], SITES, seed)
        for fold, path in enumerate(paths):
            groups = [number for number, capture in enumerate(captures) if capture.source in sources[fold::folds]]
            kit.save(path, *train(examples.take(~np.isin(examples.group, groups)), Options(seed=seed)))
    return {source: paths[number % folds] for number, source in enumerate(sources)}


def report_attack(path, entry, model):
    """Prints its row, and returns whether it was named at medium or high."""
    alerts = [alert for alert in scan(path, model) if names_the_attack(alert, entry)]
    if entry["kind"] in FLOW_CLASSES:
        alerts = [alert for alert in alerts if alert["alert"]["metadata"]["class"] == [entry["kind"]]]
    serious = [alert for alert in alerts if alert["alert"]["severity"] <= Severity.MEDIUM]
    delay = "missed"
    if serious:
        named_at = min(datetime.fromisoformat(alert["timestamp"]).timestamp() for alert in serious)
        first_seen = (alert["alert"]["metadata"]["first_seen"][0] for alert in alerts)
        began = min(attack_start(path, entry), *(datetime.fromisoformat(text).timestamp() for text in first_seen))
        delay = f"{named_at - began:,.0f} s"
    print(f"| {path.name.partition('.')[0]} | {entry['kind']} | {delay} | {kinds(last_of_each_incident(alerts))} |")
    return bool(serious)


def attack_start(path, entry):
    """The manifest's, or else the start of the offender's first flow to the target. With no target, it is unknown."""
    if entry.get("start"):
        return datetime.fromisoformat(entry["start"]).timestamp()
    if entry["target"] == "*":
        return np.inf
    flows = read_flows(path)
    target, _, port = entry["target"].partition(":")
    rows = (flows.src == addresses.column([entry["offender"]])).all(axis=1)
    if target != "*":
        rows &= (flows.dst == addresses.column([target])).all(axis=1)
    if port:
        rows &= flows.dport == int(port)
    return flows.start[rows].min()


def report_attacks(folder, captures, models, field_model):
    print("| Capture | Attack | Named after | Incidents that name it |\n|---|---|---|---|")
    named = defaultdict(list)
    for capture in captures:
        if capture.name in LABELLED_ATTACKS:
            entry = dict(zip(("kind", "offender", "target"), LABELLED_ATTACKS[capture.name], strict=True))
            named[entry["kind"]].append(report_attack(capture.path, entry, models[capture.source]))
    for entry in field_manifest(folder):
        if entry["kind"] not in HARMLESS_KINDS:
            named[entry["kind"]].append(report_attack(folder / "field" / entry["file"], entry, field_model))
    named["all"] = [outcome for outcomes in named.values() for outcome in outcomes]
    print("\n| Attack | Named at medium or high |\n|---|---|")
    for kind, outcomes in named.items():
        print(f"| {kind} | {sum(outcomes)} of {len(outcomes)} |")


def report_harmless(folder, captures, models):
    stated_days = {folder / "field" / entry["file"]: entry["device_days"] for entry in field_manifest(folder)}
    totals = defaultdict(Counter)
    print("\n| Harmless capture | Device-days | Incidents |\n|---|---|---|")
    for capture in captures:
        if capture.flows.label.any():
            continue
        days = float(stated_days.get(capture.path) or np.ptp(capture.flows.start) / DAY)
        incidents = last_of_each_incident(scan(capture.path, models[capture.source]))
        total = totals["general-purpose" if capture.name in GENERAL_PURPOSE else "IoT and industrial"]
        total.update(Severity(alert["alert"]["severity"]) for alert in incidents)
        total["days"] += days
        print(f"| {capture.name} | {days:.2f} | {kinds(incidents)} |")
    print("\n| Harmless devices | Device-days | High | Medium | Low |\n|---|---|---|---|---|")
    for name, total in totals.items():
        print(f"| {name} | {total['days']:.1f} |", " | ".join(str(total[severity]) for severity in Severity), "|")


def flagged(flows, bundle):
    return detect(flows, Scorer(bundle)).verdicts.label > 0


def report_correction(captures, models):
    """Teaches a model the first half of the harmless capture that it flags most, and tries it on the second half."""
    from edgeids_trainer.training.adapting import adapt

    harmless = [capture for capture in captures if not capture.flows.label.any()]
    mistakes = [flagged(capture.flows, Bundle.load(models[capture.source])) for capture in harmless]
    capture, before = max(zip(harmless, mistakes, strict=True), key=lambda pair: np.count_nonzero(pair[1]))
    half = len(before) // 2
    bundle, training_kit = kit.load(models[capture.source])
    corrected, _ = adapt(bundle, training_kit, [capture.flows[:half]], Options())
    after = flagged(capture.flows, corrected)
    print(f"\n| Flows flagged | Before | After correcting {before[:half].sum()} of {capture.name} |\n|---|---|---|")
    print(f"| Its second half, of {len(before) - half} | {before[half:].sum()} | {after[half:].sum()} |")
    for attack in captures:
        if (is_attack := attack.flows.label > 0).any():
            shares = (f"{flagged(attack.flows, model)[is_attack].mean():.1%}" for model in (bundle, corrected))
            print(f"| The attacks in {attack.name} |", " | ".join(shares), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--folds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, default=Path(".cache/left-out"), help="keeps the trained models")
    arguments = parser.parse_args()
    captures = training_captures(arguments.folder)
    if arguments.model:
        models = dict.fromkeys((capture.source for capture in captures), arguments.model)
    else:
        models = left_out_models(captures, arguments.folds, arguments.seed, arguments.cache)
    report_attacks(arguments.folder, captures, models, arguments.model or "builtin")
    report_harmless(arguments.folder, captures, models)
    report_correction(captures, models)


if __name__ == "__main__":
    main()
