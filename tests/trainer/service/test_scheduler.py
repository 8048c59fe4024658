"""When a retraining starts, with a stand-in for the job's process."""

import sys

import pytest

from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.service import scheduler
from edgeids_trainer.service.job import Job
from edgeids_trainer.service.scheduler import Scheduler
from edgeids_trainer.store import retraining, undo, versions
from tests.builders import calling_home
from tests.services.processes import until

CRASHES = (sys.executable, "-c", "raise SystemExit(9)")
HANGS = (sys.executable, "-c", "import time; time.sleep(600)")


def false_alarms(fleet, count):
    gateway = fleet.add()
    return [fleet.label("benign", *gateway.play(calling_home(port=5000 + number))) for number in range(count)]


def finish(running, now):
    until(lambda: running.tick(now) or not running.busy)


@pytest.mark.parametrize(("after", "cause"), [(2, "corrections"), (3, None)])
def test_a_retraining_is_due_once_enough_corrections_wait(fleet, after, cause):
    false_alarms(fleet, 2)
    assert retraining.cause(fleet.store, after, period_seconds=0) == cause


def test_the_period_is_not_put_off_by_corrections(fleet):
    false_alarms(fleet, 1)
    fleet.store.set_note("retrained", 0)
    Job(fleet.store, retraining.CORRECTIONS).run()
    assert retraining.cause(fleet.store, 1, period_seconds=3600) == "the period"
    Job(fleet.store, retraining.THE_PERIOD).run()
    assert retraining.cause(fleet.store, 1, period_seconds=3600) is None


def test_a_request_outlasts_a_crash_and_is_tried_again_ever_more_slowly(fleet):
    retraining.ask(fleet.store)
    running = Scheduler(fleet.store, 1, 0, Problems(), CRASHES)
    now = 0
    for wait in (5, 10):
        running.tick(now)
        assert running.busy
        finish(running, now)
        running.tick(now + wait - 1)
        assert not running.busy
        now += wait
    assert versions.listing(fleet.store)[0]["refusal"] == "the retraining process ended with status 9"
    assert retraining.cause(fleet.store, 1, 0) == "asked for"


def test_a_job_that_hangs_is_killed(fleet):
    retraining.ask(fleet.store)
    running = Scheduler(fleet.store, 1, 0, Problems(), HANGS)
    running.tick(0)
    finish(running, scheduler.MAX_JOB_SECONDS + 1)
    assert "status -9" in versions.listing(fleet.store)[0]["refusal"]


def test_a_request_made_during_a_job_gets_a_job_of_its_own(fleet):
    retraining.ask(fleet.store)
    job = Job(fleet.store, retraining.ASKED_FOR)
    retraining.ask(fleet.store)
    job.run()
    assert retraining.cause(fleet.store, 1, 0) == "asked for"


def test_a_job_whose_label_was_revoked_meanwhile_publishes_nothing(fleet):
    first, second = false_alarms(fleet, 2)
    job = Job(fleet.store, retraining.CORRECTIONS)
    undo.revoke(fleet.store, first)
    job.run()
    assert fleet.version == 1
    fleet.settle()
    assert list(versions.current(fleet.store).labels) == [second]
