"""Starts a retraining job when one is due, and watches it."""

import os
import subprocess
import sys
import time

from edgeids_streams.runtime.problems import Problems, log
from edgeids_trainer.service.job import CORRECTIONS
from edgeids_trainer.store import labels, versions
from edgeids_trainer.store.database import Store

MAX_SECONDS = 1800
RETRY_SECONDS = 60


class Scheduler:
    def __init__(self, store: Store, after: int, hours: float, problems: Problems) -> None:
        self._store, self._after, self._period, self._problems = store, after, 3600 * hours, problems
        self._job: subprocess.Popen[bytes] | None = None
        self._began, self._not_before = time.monotonic(), 0.0
        if cause := store.note("retraining"):  # It was cut short.
            store.set_note("retrain", cause)
        if store.note("retrained") is None:
            store.set_note("retrained", time.time())

    def tick(self) -> None:
        if self._job:
            self._watch(self._job)
        elif time.monotonic() >= self._not_before and (cause := self._cause()):
            with self._store:
                for key, value in {"retrain": None, "retraining": cause, "retrained": time.time()}.items():
                    self._store.set_note(key, value)
            log.info("retraining: %s", cause)
            command = [
                sys.executable,
                "-P",
                "-m",
                "edgeids_trainer.service.job",
                str(self._store.folder),
                cause,
            ]
            self._job, self._began = subprocess.Popen(command, stdin=subprocess.DEVNULL), time.monotonic()
            os.setpriority(os.PRIO_PROCESS, self._job.pid, os.getpriority(os.PRIO_PROCESS, 0) + 5)

    def _cause(self) -> str | None:
        if asked := self._store.note("retrain"):
            return str(asked)
        alone = self._store.value("SELECT count(*) FROM labels WHERE state = ? AND alone", labels.TAKEN)
        if alone or labels.pending(self._store) >= self._after:
            return CORRECTIONS
        return "the period" if 0 < self._period < abs(time.time() - self._store.note("retrained")) else None

    def _watch(self, job: "subprocess.Popen[bytes]") -> None:
        if time.monotonic() - self._began > MAX_SECONDS:
            job.kill()
        if job.poll() is None:
            return
        self._job = None
        if job.returncode:
            reason = f"the retraining process ended with status {job.returncode}"
            versions.refuse(self._store, self._store.note("retraining"), reason, {}, {})
            self._problems.report("failed_jobs", reason)
            self._not_before = time.monotonic() + RETRY_SECONDS
        elif (last := versions.listing(self._store)[0])["created"] >= self._store.note("retrained"):
            log.info(
                "%s",
                f"the candidate was refused: {last['refusal']}"
                if last["refusal"]
                else f"published version {last['version']}",
            )
        self._store.set_note("retraining", None)

    def stop(self) -> None:
        if self._job:
            self._job.kill()
            self._job.wait()
