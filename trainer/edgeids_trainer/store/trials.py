"""The trial of a candidate: which gateways run it in shadow, what they reported, and how it ended."""

import time
from dataclasses import replace

import msgspec

from edgeids_streams.protocol.commands import EndTrial
from edgeids_streams.protocol.messages import TrialReport
from edgeids_trainer.store import agents, commands, labels, versions
from edgeids_trainer.store.agents import Agent
from edgeids_trainer.store.database import Store
from edgeids_trainer.training import roles

DEFAULT_SECONDS = 30
ABSENT_SECONDS = 86400  # After so long, a silent agent no longer counts as part of the fleet.


class Trial(msgspec.Struct):
    gateways: list[str] = []
    started: float = 0
    reports: dict[str, TrialReport] = {}


def seconds(store: Store) -> float:
    return float(store.note("trial_seconds", DEFAULT_SECONDS))


def fleet(store: Store) -> list[Agent]:
    """The agents that would run a published model, now or when they are back."""
    return [
        agent
        for agent in agents.every(store)
        if agent.status.takes_models
        and agent.status.pinned is None
        and agent.status.state != "stopped"
        and time.time() - agent.seen < ABSENT_SECONDS
    ]


def is_needed(store: Store) -> bool:
    members = fleet(store)
    return seconds(store) > 0 and len(members) > 1 and any(agent.status.takes_commands for agent in members)


def load(store: Store, number: int) -> Trial:
    return msgspec.json.decode(store.value("SELECT trial FROM models WHERE version = ?", number) or b"{}", type=Trial)


def save(store: Store, number: int, trial: Trial) -> None:
    store.update("models", "version", number, trial=msgspec.json.encode(trial))


def record_report(store: Store, agent: str, report: TrialReport) -> None:
    """An agent that still runs a candidate whose trial is over is told so."""
    if report.version == versions.version_on_trial(store):
        trial = load(store, report.version)
        if agent in trial.gateways:
            trial.reports[agent] = report
            save(store, report.version, trial)
    elif not versions.is_published(store, report.version) and not commands.any_unanswered(store, agent):
        commands.send(store, agent, EndTrial(version=report.version))


def promote(store: Store, number: int) -> bool:
    """Whether it was still on trial."""
    with store:
        if versions.version_on_trial(store) != number:
            return False
        versions.publish(store, number)
    return True


def withdraw(store: Store, number: int, reason: str) -> bool:
    """Whether it was still on trial. The next candidate leaves out the widest change that this one made."""
    with store:
        if versions.version_on_trial(store) != number:
            return False
        versions.withdraw(store, number, reason)
        candidate = versions.find(store, number)
        current = versions.current(store)
        refitted = candidate.bundle.manifest.novelty_threshold != current.bundle.manifest.novelty_threshold
        if candidate.base != number and not refitted:
            _blame_labels(store, candidate.labels, current.labels, f"version {number} was withdrawn: {reason}")
    return True


def _blame_labels(store: Store, held: roles.Holdings, held_before: roles.Holdings, reason: str) -> None:
    changed = {label: holding.role for label, holding in held.items() if holding != held_before.get(label)}
    suspects = [label for label, role in changed.items() if role == roles.NETWORK]
    suspects = suspects or [label for label, role in changed.items() if role == roles.ENTRIES]
    for correction in labels.corrections(store, suspects):
        if correction.reach.entries and correction.reach.trains_network:
            labels.narrow(store, replace(correction, narrow=True), reason)
        elif correction.id not in held_before:
            labels.change_state(store, correction.id, labels.REJECTED, reason)
