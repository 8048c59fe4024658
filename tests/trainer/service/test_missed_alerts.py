"""An agent's journal and the trainer's gap detection, joined by a broker that loses whatever a test tells it to."""

import shutil
from concurrent.futures import Future

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from edgeids_agent.state import journal as journal_module
from edgeids_agent.state.database import Store as AgentStore
from edgeids_agent.state.journal import Journal
from edgeids_agent.state.spool import BROKER, Destination, Spool
from edgeids_streams.protocol import eve, resending
from edgeids_streams.protocol.alert import Alert, Severity
from edgeids_streams.protocol.messages import Status
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.service.missed_alerts import MissedAlerts
from edgeids_trainer.store.database import Store


class Fleet:
    def __init__(self, folder):
        self.folder = folder
        self.now = 0.0
        self.lost = set()  # Of "alerts", "status" and "requests".
        self.raised = {}
        self.recorded = {}
        self.published = 0
        self.problems = Problems()
        self.start_agent()
        self.start_trainer()

    def start_agent(self):
        self.agent_store = AgentStore(self.folder / "agent.db", self.problems)
        self.spool = Spool(self.agent_store, [Destination(BROKER, self._publish)], 1 << 24, self.problems, str)
        self.journal = Journal(self.agent_store, self.spool, self.problems)

    def start_trainer(self):
        self.missed = MissedAlerts(Store(self.folder, create=True), self.problems, lambda: self.now)

    def _publish(self, channel, name, payload):
        self.published += 1
        if "alerts" not in self.lost:
            self.missed.take_alert(payload)
            alert = eve.decode(payload)
            self.recorded[alert.alert_id] = max(alert.revision, self.recorded.get(alert.alert_id, 0))
        receipt = Future()
        receipt.set_result(None)
        return receipt

    def raise_alerts(self, *alert_ids):
        for alert_id in map(str, alert_ids):
            self.raised[alert_id] = self.raised.get(alert_id, 0) + 1
            alert = Alert(alert_id=alert_id, class_name="scan", severity=Severity.HIGH, time=0)
            alert.revision = self.raised[alert_id]
            self.journal.send(alert_id, "gw", eve.encode(alert))
        self.run(1)

    def run(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.agent_store.commit()
            self.spool.send()
            if "status" not in self.lost:
                status = msgspec.json.encode(Status(model_version=1, journal=self.journal.status()))
                self.missed.take_status("gw", msgspec.json.decode(status, type=Status))
            for _, request in self.missed.requests():
                payload = resending.encode_request(request)
                assert resending.is_request(payload)
                if "requests" not in self.lost:
                    self.journal.answer(payload)
        self.agent_store.commit()


STEPS = st.one_of(
    st.lists(st.integers(0, 15), max_size=6),
    st.sets(st.sampled_from(["alerts", "status", "requests"])),
    st.sampled_from(["start_agent", "start_trainer"]),
    st.integers(1, 12),
)


@given(st.lists(STEPS, min_size=8, max_size=30))
def test_whatever_is_lost_the_trainer_ends_with_each_incidents_last_alert(tmp_path_factory, steps):
    fleet = Fleet(tmp_path_factory.mktemp("fleet"))
    fleet.lost = {"alerts"}
    for step in steps:
        match step:
            case list():
                fleet.raise_alerts(*step)
            case set():
                fleet.lost = step
            case str():
                getattr(fleet, step)()
            case int():
                fleet.run(step)
    fleet.lost = set()
    fleet.run(60)
    assert fleet.recorded == fleet.raised
    published = fleet.published
    fleet.run(30)
    assert fleet.published == published
    assert not fleet.missed.faults()


def test_only_what_was_lost_is_sent_again(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.raise_alerts(*range(50))
    fleet.lost = {"alerts"}
    fleet.raise_alerts("lost", "superseded")
    fleet.lost = set()
    fleet.raise_alerts("superseded", *range(50, 100))
    fleet.run(30)
    assert fleet.recorded == fleet.raised
    assert fleet.problems.counts == {"resent_alerts": 1, "missed_alerts": 1}


def test_while_no_alert_gets_through_little_is_sent_and_the_operator_is_told(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.lost = {"alerts"}
    fleet.raise_alerts(*range(600))
    fleet.run(60)
    assert list(fleet.missed.faults()) == [("gw", "its alerts")]
    published = fleet.published
    fleet.run(60)
    assert fleet.published - published <= 50
    fleet.lost = set()
    fleet.run(60)
    assert fleet.recorded == fleet.raised
    assert not fleet.missed.faults()


def test_an_agent_restored_from_a_backup_uses_its_numbers_again_and_loses_nothing(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.raise_alerts("a")
    fleet.agent_store.close()
    shutil.copy(tmp_path / "agent.db", tmp_path / "backup")
    fleet.start_agent()
    fleet.raise_alerts("b", "c")
    fleet.agent_store.close()
    shutil.copy(tmp_path / "backup", tmp_path / "agent.db")
    fleet.start_agent()
    fleet.run(1)
    fleet.lost = {"alerts"}
    fleet.raise_alerts("d")
    fleet.lost = set()
    fleet.run(30)
    assert fleet.recorded == fleet.raised


def test_the_journal_is_bounded_and_says_when_it_is_asked_for_what_it_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_module, "MAX_INCIDENTS", 20)
    monkeypatch.setattr(journal_module, "TRIM_EVERY", 10)
    fleet = Fleet(tmp_path)
    fleet.lost = {"alerts"}
    fleet.raise_alerts(*range(100))
    fleet.lost = set()
    fleet.run(30)
    assert set(fleet.recorded) == set(map(str, range(80, 100)))
    assert fleet.problems.counts["dropped_history"] == 1
