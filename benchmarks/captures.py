"""Detection on real captures, each left out of training in turn, beside a forest on per-flow features.

python -m benchmarks.captures FOLDER [--model BUNDLE]

FOLDER is the attack that the built-in bundle is trained on. With --model nothing is trained or left out.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from edgeids_agent.devices.networks import PRIVATE
from edgeids_models.bundle import Bundle
from edgeids_models.features.registry import Group, names_in
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.records.addresses import Networks
from edgeids_trainer.datasets.flow_examples import from_flows
from edgeids_trainer.evaluation import outcomes
from edgeids_trainer.evaluation.detection import detect
from edgeids_trainer.options import SITES, Options
from edgeids_trainer.training import builtin, kit

LOCAL = Networks(PRIVATE)
# The nmap capture has no labels. Its scanner's first sweep starts at this time.
NMAP_SCANNER, NMAP_START = Networks(["172.16.1.11"]), 1664464849


class Forest:
    """Stands in for the scorer, so that the same evidence and incidents follow from its verdicts."""

    def __init__(self, training, manifest):
        self.manifest = manifest
        self._forest = RandomForestClassifier(100, min_samples_leaf=3, max_samples=0.1, random_state=0)
        self._forest.fit(training.features.rows(names_in(Group.FLOW)).T, training.label)

    def __call__(self, features):
        probabilities = self._forest.predict_proba(features.rows(names_in(Group.FLOW)).T).T
        score = 1 - probabilities[0]
        label = (1 + probabilities[1:].argmax(axis=0)) * (score >= self.manifest.threshold)
        return Verdicts(label, score, np.zeros(len(score), bool), probabilities)


def report(name, scorer, flows):
    detected = detect(flows, scorer)
    outcome = outcomes.outcome(flows, detected.incidents, LOCAL)
    flagged = detected.verdicts.label > 0
    shares = [f"{flagged[rows].mean():.2%}" if rows.any() else "-" for rows in (flows.label > 0, flows.label == 0)]
    named = [
        f"{attack.label} "
        + (f"{attack.seconds:.0f} s, {attack.flows_before} flows" if attack.flows_before else "missed")
        for attack in outcome.attacks
    ]
    named += [f"{outcome.outsider_incidents} incidents on outsiders"] * bool(outcome.outsiders)
    print(f"| {name} | {'; '.join(named)} | {len(outcome.false_incidents)} | {' | '.join(shares)} |", flush=True)
    return outcome


def left_out(everything, paths, path, cache, seed):
    """The training set with neither this capture nor what was laid over it, and the model of that."""
    from edgeids_trainer.training.train import train

    groups = [number for number, other in enumerate(paths) if fold(other) == fold(path)]
    training, saved = everything.take(~np.isin(everything.group, groups)), cache / f"without-{fold(path)}.bundle"
    if not saved.exists():
        kit.save(saved, *train(training, Options(seed=seed)))
    return training, Scorer(Bundle.load(saved))


def fold(path):
    """The devices' set-ups are from attack network, so they are left out together."""
    return path.parent.name if path.suffixes[0] == ".pcap" else path.name.partition(".")[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--only", nargs="*", help="the captures to run, by name")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, default=Path(".cache/left-out"), help="keeps the trained models")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    captures, scorers, current = builtin.captures(arguments.folder), {}, None
    everything = None if arguments.model else from_flows(list(captures.values()), SITES, arguments.seed)
    print("| Capture | First alert | False incidents | Attack flows flagged | Benign flows flagged |")
    for path, flows in captures.items():
        if arguments.only and fold(path) not in arguments.only:
            continue
        if arguments.model:
            scorers = {"": Scorer(Bundle.load(arguments.model))}
        elif fold(path) != current:
            training, scorer = left_out(everything, list(captures), path, arguments.cache, arguments.seed)
            scorers, current = {"": scorer, ", forest": Forest(training, scorer.manifest)}, fold(path)
        if fold(path) == "nmap":
            flows = flows[:]
            flows.label = np.where(NMAP_SCANNER.holds(flows.src) & (flows.start >= NMAP_START), 1, flows.label)
        for suffix, scorer in scorers.items():
            outcome = report(path.name.partition(".")[0] + suffix, scorer, flows)
            for incident in outcome.false_incidents + outcome.unlabelled_incidents if not suffix else ():
                print(f"    {incident.flow.src} {incident.label}: {incident.reason}")


if __name__ == "__main__":
    main()
