"""When a retraining is due, and what the last one found.

The need for one is never a flag that a job clears as it starts. It follows from the labels that the current model
lacks, and a request stays until a job commits its result. So a job can die at any moment and nothing is lost.
"""

import time
from dataclasses import dataclass

from edgeids_trainer.store import labels, versions
from edgeids_trainer.store.database import Store

CORRECTIONS = "corrections"
ASKED_FOR = "asked for"
THE_PERIOD = "the period"


@dataclass(frozen=True)
class Progress:
    busy: bool
    pending: int
    last_result: str


def ask(store: Store) -> None:
    store.set_note("retrain", time.time())


def request(store: Store) -> object:
    """Differs for each time that a retraining is asked for, and is None if no request is open."""
    return store.note("retrain")


def cause(store: Store, after: int, period_seconds: float) -> str | None:
    if versions.version_on_trial(store):  # The next candidate builds on how this one ends.
        return None
    if request(store):
        return ASKED_FOR
    current = versions.current_version(store)
    if labels.pending(store, current) >= after or labels.any_overdue(store, current):
        return CORRECTIONS
    if store.note("retrained") is None:
        store.set_note("retrained", time.time())
    return THE_PERIOD if 0 < period_seconds < abs(time.time() - store.note("retrained")) else None


def set_running(store: Store, running_for: str | None) -> None:
    store.set_note("retraining", running_for)
    if running_for:
        store.set_note("retraining_result", "")


def finish(store: Store, finished_for: str, served_request: object, result: str) -> None:
    if finished_for != CORRECTIONS:
        store.set_note("retrained", time.time())
    if finished_for == ASKED_FOR and request(store) == served_request:
        store.set_note("retrain", None)
    store.set_note("retraining_result", result)


def progress(store: Store) -> Progress:
    return Progress(
        busy=bool(store.note("retraining") or request(store)),
        pending=labels.pending(store, versions.current_version(store)),
        last_result=store.note("retraining_result", ""),
    )
