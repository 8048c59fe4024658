"""Starts a retraining job when one is due, and watches it."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence

from edgeids_streams.runtime.problems import Problems, log
from edgeids_trainer.store import retraining, versions
from edgeids_trainer.store.database import Store

JOB_COMMAND = (sys.executable, "-P", "-m", "edgeids_trainer.service.job")
MAX_JOB_SECONDS = 1800
FIRST_RETRY_SECONDS = 5  # It doubles with each failure in a row, up to the next figure.
MAX_RETRY_SECONDS = 1800
JOB_NICENESS = 5


class Scheduler:
    def __init__(
        self, store: Store, after: int, hours: float, problems: Problems, command: Sequence[str] = JOB_COMMAND
    ) -> None:
        self._store = store
        self._after = after
        self._period_seconds = 3600 * hours
        self._problems = problems
        self._command = command
        self._job: subprocess.Popen[bytes] | None = None
        self._cause = ""
        self._started = 0.0
        self._not_before = 0.0
        self._retry_seconds = FIRST_RETRY_SECONDS
        retraining.set_running(store, None)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def tick(self, now: float | None = None) -> None:
        """`now` is on the monotonic clock."""
        now = time.monotonic() if now is None else now
        if self._job:
            self._watch(self._job, now)
        elif now >= self._not_before and (cause := retraining.cause(self._store, self._after, self._period_seconds)):
            self._start(cause, now)

    def _start(self, cause: str, now: float) -> None:
        retraining.set_running(self._store, cause)
        log.info("retraining: %s", cause)
        self._job = subprocess.Popen([*self._command, str(self._store.folder), cause], stdin=subprocess.DEVNULL)
        self._cause = cause
        self._started = now
        os.setpriority(os.PRIO_PROCESS, self._job.pid, os.getpriority(os.PRIO_PROCESS, 0) + JOB_NICENESS)

    def _watch(self, job: "subprocess.Popen[bytes]", now: float) -> None:
        if now - self._started > MAX_JOB_SECONDS:
            job.kill()
        if job.poll() is None:
            return
        if job.returncode:
            reason = f"the retraining process ended with status {job.returncode}"
            versions.refuse(self._store, self._cause, reason, {}, {})
            self._problems.report("failed_jobs", f"{reason}; trying again in {self._retry_seconds} s")
            self._not_before = now + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, MAX_RETRY_SECONDS)
        else:
            self._retry_seconds = FIRST_RETRY_SECONDS
            log.info("%s", retraining.progress(self._store).last_result or "the labels changed during the retraining")
        retraining.set_running(self._store, None)
        self._job = None

    def stop(self) -> None:
        if self._job:
            self._job.kill()
            self._job.wait()
