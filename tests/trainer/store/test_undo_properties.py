"""Whatever an operator does, and whatever fails, agents end up following the labels that stand."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from edgeids_models.inference.corrections import entries_of
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.service.job import Job
from edgeids_trainer.store import commands, labels, retraining, undo, versions
from edgeids_trainer.store.label_requests import LabelRequest, give
from edgeids_trainer.training import candidate
from edgeids_trainer.training.gate import Judgement
from edgeids_trainer.training.network_search import NetworkSearch
from tests.builders import calling_home, flows, together
from tests.fleet import Fleet

TAUGHT = "taught.json"
MAX_LABELS = 6
UNLEARNABLE_PORT = 666


def stand_in_training(search, group):
    """Writes the labels' ids into the bundle in place of training on them, and refuses those on one port."""
    search.trainings += 1
    if any(label.scopes[0].protocol_and_port & 0xFFFF == UNLEARNABLE_PORT for label in group):
        return Judgement(reasons=["the stand-in gate refuses it"])
    search.taught += group
    search.bundle = search.gate.running.bundle.changed({TAUGHT: json.dumps([it.id for it in search.taught]).encode()})
    return Judgement()


def labels_inside(bundle):
    return {entry.label_id for entry in entries_of(bundle)} | set(json.loads(bundle.parts.get(TAUGHT, b"[]")))


def habit(number, host):
    return calling_home(f"192.168.1.{host}", port=5000 + number, dst=f"203.0.113.{10 + number}")


class Operator(RuleBasedStateMachine):
    """Keeps its own record of what stands, from what it did and from what the published bundles held."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.fleet = Fleet(self.folder)
        self.gateway = self.fleet.add()
        self.false_alarms = {}
        self.learnable = set()
        self.given = []
        self.revoked = set()
        self.rolled_back = set()
        self.published = {1: set()}
        self.job = None

    @property
    def standing(self):
        return set(self.given) - self.revoked - self.rolled_back

    def note_versions(self):
        for model in versions.listing(self.fleet.store):
            if model["stage"] == versions.PUBLISHED and model["version"] not in self.published:
                self.published[model["version"]] = labels_inside(
                    versions.find(self.fleet.store, model["version"]).bundle
                )

    def give(self, lose, **request):
        self.given.append(give(self.fleet.store, LabelRequest(**request)))
        self.fleet.exchange(lose)
        return self.given[-1]

    @precondition(lambda self: len(self.given) < MAX_LABELS)
    @rule(lose=st.sampled_from([None, None, "labels", "answers"]))
    def label_a_false_alarm(self, lose):
        number = len(self.given)
        (alert,) = self.gateway.play(habit(number, host=20 + number))
        label_id = self.give(lose, label="benign", alert=alert.alert_id)
        self.false_alarms[label_id] = number
        self.learnable.add(label_id)

    @precondition(lambda self: len(self.given) < MAX_LABELS)
    @rule(port=st.sampled_from([443, 443, UNLEARNABLE_PORT]))
    def report_a_missed_attack(self, port):
        host = f"192.168.1.{60 + len(self.given)}"
        self.gateway.play(flows(12, gap=30, src=host, dport=port))
        label_id = self.give(None, label="flood", agent="gw", host=host, port=port)
        if port != UNLEARNABLE_PORT:
            self.learnable.add(label_id)

    @precondition(lambda self: self.given)
    @rule(data=st.data(), lose=st.sampled_from([None, "labels"]))
    def revoke(self, data, lose):
        label_id = self.given[data.draw(st.integers(0, len(self.given) - 1))]
        undo.revoke(self.fleet.store, label_id)
        self.revoked.add(label_id)
        self.fleet.exchange(lose)

    @rule(data=st.data(), by_default=st.booleans())
    def roll_back(self, data, by_default):
        store = self.fleet.store
        kept = [number for number in self.published if versions.is_published(store, number)]
        before = self.published[self.fleet.version]
        try:
            new = undo.roll_back(store, None if by_default else data.draw(st.sampled_from(kept)))
        except UserError as error:
            assert by_default and "no earlier model" in str(error)
            return
        target = int(versions.find(store, new).cause.split()[-1])
        self.rolled_back = set().union(*self.published.values()) - self.published[target]
        if by_default:
            assert not self.published[target] - self.revoked > before, "a default rollback only ever goes back"

    @rule()
    def ask_to_retrain(self):
        retraining.ask(self.fleet.store)

    @precondition(lambda self: not self.job)
    @rule()
    def start_a_job(self):
        if cause := retraining.cause(self.fleet.store, after=1, period_seconds=0):
            self.job = Job(self.fleet.store, cause)

    @precondition(lambda self: self.job)
    @rule()
    def finish_the_job(self):
        self.job.commit(candidate.build(self.job.inputs))
        self.job = None

    @rule(times=st.sampled_from([1, 4]))
    def crash_the_job(self, times):
        self.job = None
        for _ in range(times):
            versions.refuse(self.fleet.store, "corrections", "the retraining process ended with status 9", {}, {})

    @rule()
    def prune(self):
        for table in (versions, labels, commands):
            table.prune(self.fleet.store)

    @rule()
    def restart_the_trainer(self):
        self.job = None
        self.fleet.restart()

    @rule()
    def restart_the_agent(self):
        self.fleet.wait()  # The rows of a missed attack are in memory, and its label must have been answered.
        self.gateway.restart()

    @rule()
    def let_it_settle(self):
        self.job = None
        self.fleet.settle()
        self.note_versions()
        assert self.gateway.version == self.fleet.version
        assert labels_inside(self.gateway.pipeline.scorer.bundle) == self.standing & self.learnable
        assert self.gateway.suppression.standing == self.standing & self.false_alarms.keys()
        for label_id in self.given:
            assert self.fleet.state(label_id) == self.expected_state(label_id)

    def expected_state(self, label_id):
        if label_id in self.revoked:
            return "revoked"
        if label_id in self.rolled_back:
            return "rolled back"
        if label_id not in self.learnable:
            return "rejected"
        # The stand-in changes no weights, so the model stays wrong about a missed attack's rows.
        return "learnt" if label_id in self.false_alarms else "partly learnt"

    @invariant()
    def the_current_model_holds_no_withdrawn_label(self):
        self.note_versions()
        current = versions.current(self.fleet.store)
        assert labels_inside(current.bundle) <= self.standing
        assert versions.kit_bytes(self.fleet.store, current.base)

    def teardown(self):
        try:
            self.let_it_settle()
            if self.false_alarms:
                habits = [habit(number, first + number) for number in self.false_alarms.values() for first in (20, 40)]
                fallen = [number for label_id, number in self.false_alarms.items() if label_id not in self.standing]
                expected = {f"192.168.1.{first + number}" for number in fallen for first in (20, 40)}
                assert self.gateway.offenders(together(*habits)) == expected
        finally:
            self.fleet.close()
            shutil.rmtree(self.folder)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(versions, "MAX_KEPT", 3)
    monkeypatch.setattr("tests.fleet.PAUSE", 60)  # Over many hours, the model would take a service for a habit.
    with mock.patch.object(NetworkSearch, "_try", stand_in_training):
        yield


def test_agents_follow_the_labels_that_stand():
    long = bool(os.environ.get("EDGEIDS_LONG_TESTS"))
    phases = [Phase.generate, Phase.shrink] if long else [Phase.generate]  # Shrinking a failure takes minutes.
    chosen = settings(max_examples=300 if long else 20, stateful_step_count=30, phases=phases)
    run_state_machine_as_test(Operator, settings=chosen)
