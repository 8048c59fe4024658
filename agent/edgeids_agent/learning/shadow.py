"""Runs a model beside the running one, on the recent rows, and counts where they differ. It raises no alert."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from edgeids_agent.learning.companion_rows import CompanionRows, features_of
from edgeids_agent.learning.model_updates import MIN_FLAGGED_TO_REFUSE
from edgeids_agent.learning.recent import RecentRows
from edgeids_models.companions import COMPANIONS
from edgeids_models.inference.corrections import CorrectionTable, entries_of
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.messages import TrialReport

REPORT_SECONDS = 5
MAX_NEWLY_FLAGGED_BY_A_COMPANION = 0.1
MAX_TRIAL_SECONDS = 6 * 3600  # In case the trainer is gone.


def compare(recent: RecentRows, running: Scorer, candidate: Scorer, reported_hosts: Sequence[str]) -> TrialReport:
    """Rows that a label is about are left out, since a new model is meant to differ there.

    The running model scores the rows again: an earlier model may have let pass what it flags.
    """
    report = TrialReport(version=candidate.manifest.version)
    report.refusal = _companion_objection(recent.companions, running, candidate, reported_hosts)
    rows = np.flatnonzero(~recent.from_hosts(reported_hosts))
    if not len(rows) or not all(set(it.manifest.encoder.names) <= set(recent.names) for it in (running, candidate)):
        return report
    before, _ = _flagged(recent, rows, running)
    after, corrected = _flagged(recent, rows, candidate)
    before = before[~corrected]
    after = after[~corrected]
    report.passed = int((~before).sum())
    report.would_flag = int((~before & after).sum())
    report.flagged = int(before.sum())
    report.would_miss = int((before & ~after).sum())
    return report


def _companion_objection(
    kept: CompanionRows, running: Scorer, candidate: Scorer, reported_hosts: Sequence[str]
) -> str | None:
    """Companions score far fewer rows than the flow model, so their mistakes would be lost in its counts."""
    for name, companion in COMPANIONS.items():
        rows = [row for key, series in kept.series(name).items() if key.host not in reported_hosts for row in series]
        if not rows:
            continue
        features = features_of(name, rows)
        before, after = (scorer.companion(companion)(features).label > 0 for scorer in (running, candidate))
        passed = int((~before).sum())
        would_flag = int((~before & after).sum())
        if would_flag > max(MIN_FLAGGED_TO_REFUSE, MAX_NEWLY_FLAGGED_BY_A_COMPANION * passed):
            return f"its {name} model would flag {would_flag} of {passed} recent ordinary rows"
    return None


def _flagged(recent: RecentRows, rows: np.ndarray, scorer: Scorer) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether the model flags it, and whether one of the model's corrections decided that."""
    features = recent.features(rows)
    verdicts = scorer(features)
    corrected = np.zeros(len(rows), bool)
    if recent.has_flows and (entries := entries_of(scorer.bundle)):
        table = CorrectionTable(entries, scorer.manifest.classes)
        corrected[table.correct(verdicts, features, recent.services(rows))] = True
    return verdicts.label > 0, corrected


class Shadow:
    """The trial that this agent takes part in, if any. `evaluate` compares a candidate with the running model."""

    def __init__(self, evaluate: Callable[[Scorer], TrialReport]) -> None:
        self._evaluate = evaluate
        self._candidate: Scorer | None = None
        self._started = 0.0
        self._reported = 0.0
        self.report: TrialReport | None = None

    def start(self, candidate: Scorer) -> None:
        self._candidate = candidate
        self._started = self._reported = time.monotonic()
        self.report = self._evaluate(candidate)

    def refuse(self, version: int, reason: str) -> None:
        self._candidate = None
        self.report = TrialReport(version=version, refusal=reason[:256])

    def end(self, up_to_version: int) -> None:
        if self.report and self.report.version <= up_to_version:
            self._candidate = None
            self.report = None

    def tick(self) -> None:
        now = time.monotonic()
        if self._candidate is None or now - self._reported < REPORT_SECONDS:
            return
        self._reported = now
        self.report = self._evaluate(self._candidate)
        if now - self._started > MAX_TRIAL_SECONDS:
            self.end(self.report.version)
