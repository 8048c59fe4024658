"""Brings each agent the model that it should run: a trial's candidate, its pinned version, or the current one."""

import time
from collections.abc import Callable

from cachetools import TTLCache

from edgeids_models import signing
from edgeids_streams.protocol.commands import Notice
from edgeids_streams.protocol.messages import Status
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.problems import log
from edgeids_trainer.fleet import staging
from edgeids_trainer.store import agents, commands, labels, trials, versions
from edgeids_trainer.store.agents import MAX_AGENTS
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.trials import Trial
from edgeids_trainer.store.versions import Version
from edgeids_trainer.training import roles
from edgeids_trainer.training.corrections import REPLAYED

MIN_TRIAL_ROWS = 100
# With fewer rows than that, or a report missing, a trial lasts so many times as long.
PATIENCE = 4
CANDIDATE_RESEND_SECONDS = 20
PIN_RESEND_SECONDS = 600

SendBundle = Callable[[str, str, int], object]  # Takes an agent, a purpose and a version.


class Rollout:
    def __init__(self, store: Store, send_bundle: SendBundle) -> None:
        self._store = store
        self._send_bundle = send_bundle
        self._candidate: Version | None = None
        self._may_miss = False
        self._sent_candidates: TTLCache[tuple[str, int], None] = TTLCache(MAX_AGENTS, CANDIDATE_RESEND_SECONDS)
        self._answered_pins: TTLCache[tuple[str, str], None] = TTLCache(MAX_AGENTS, PIN_RESEND_SECONDS)

    def take_status(self, agent: str, status: Status) -> None:
        """For an agent that is online and takes models."""
        store = self._store
        if status.trial:
            trials.record_report(store, agent, status.trial)
        if status.pinned is None:
            if status.model_version < versions.current_version(store) and not status.declined:
                versions.resend(store)
        elif status.pinned != status.model_version and status.takes_commands:
            self._answer_pin(agent, status.instance, status.pinned)

    def _answer_pin(self, agent: str, instance: str, pinned: int) -> None:
        if (agent, instance) in self._answered_pins:
            return
        self._answered_pins[agent, instance] = None
        if versions.is_published(self._store, pinned):
            self._send_bundle(agent, signing.model_purpose(self._store.group), pinned)
        else:
            text = f"this agent is pinned to version {pinned}, and the trainer has no such published version"
            log.warning("%s is pinned to version %d, which is not among the published versions", agent, pinned)
            commands.send(self._store, agent, Notice(text=text))

    def tick(self, now: float | None = None) -> None:
        """Moves the trial on, if there is one. Call it only while the broker is connected."""
        now = time.time() if now is None else now
        number = versions.version_on_trial(self._store)
        if number is None:
            return
        if self._candidate is None or self._candidate.number != number:
            self._candidate = versions.find(self._store, number)
            if objection := self._examine(self._candidate):
                self._withdraw(number, objection)
                return
        trial = trials.load(self._store, number)
        if objection := staging.objection(trial.reports, self._candidate.bundle.manifest.kind, self._may_miss):
            self._withdraw(number, objection)
        elif self._has_passed(trial, now) or not trials.is_needed(self._store):
            if trials.promote(self._store, number):
                log.info("published version %d", number)
        else:
            self._run_first_stage(number, trial, now)

    def _examine(self, candidate: Version) -> str | None:
        current = versions.current(self._store)
        in_network = {label for label, holding in candidate.labels.items() if holding.role == roles.NETWORK}
        taught = labels.corrections(self._store, in_network - current.labels.keys())
        self._may_miss = any(label.label in (BENIGN, REPLAYED) for label in taught)
        if candidate.base != candidate.number:
            return None
        return staging.objection_from_simulation(candidate.bundle, current.bundle)

    def _has_passed(self, trial: Trial, now: float) -> bool:
        rows = sum(report.passed + report.flagged for report in trial.reports.values())
        complete = len(trial.reports) == len(trial.gateways) and rows >= MIN_TRIAL_ROWS
        needed = trials.seconds(self._store) * (1 if complete else PATIENCE)
        return bool(trial.reports) and now - trial.started >= needed

    def _run_first_stage(self, number: int, trial: Trial, now: float) -> None:
        if not trial.reports and abs(now - trial.started) > PATIENCE * trials.seconds(self._store):
            members = trials.fleet(self._store)
            able = {agent.name: agent.status for agent in members if agent.status.takes_commands and not agent.silent}
            untried = {name: status for name, status in able.items() if name not in trial.gateways} or able
            if not untried:
                return
            # A gateway that has just started has no rate yet, so its count of flows breaks the tie.
            activity = {name: (status.rate, status.flows) for name, status in untried.items()}
            trial = Trial(gateways=staging.first_stage(activity, len(members)), started=now)
            trials.save(self._store, number, trial)
            log.info("version %d runs in shadow on %s", number, ", ".join(trial.gateways))
        for name in trial.gateways:
            agent = agents.find(self._store, name)
            if agent and not agent.silent and name not in trial.reports and (name, number) not in self._sent_candidates:
                self._sent_candidates[name, number] = None
                self._send_bundle(name, signing.trial_purpose(name), number)

    def _withdraw(self, number: int, reason: str) -> None:
        if trials.withdraw(self._store, number, reason):
            log.warning("version %d is withdrawn: %s", number, reason)
