"""Chooses the rows to send to the trainer, within a budget of bytes a day."""

import random
import time
from collections import defaultdict
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from edgeids_agent.detectors.interface import BatchResult
from edgeids_agent.incidents.findings import ScoredRows
from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.messages import MAIN_MODEL, Feedback, Samples

Reason = Literal["alerted", "uncertain", "ordinary"]

# Ordinary comes first: the trainer keeps the first copy of a row, and that draw must stay fair.
REASON_SHARES: dict[Reason, float] = {"ordinary": 0.7, "alerted": 0.15, "uncertain": 0.15}
MAIN_MODEL_SHARE = 0.8  # The companions share the rest.
UNCERTAIN_SCORE = 0.2
ROWS_A_MESSAGE = 200
FIRST_FLUSH_SECONDS = 20
MAX_FLUSH_SECONDS = 900  # Each message costs the spool some tens of kilobytes of writes, whatever its size.
MAX_SAVED_SECONDS = 3600  # Of unused budget, so that a day's samples cover its hours.
MAX_MISTAKES_A_MESSAGE = 400
_ESTIMATED_ROW_BYTES = 300


class _Part(NamedTuple):
    features: Features
    labels: list[str]
    reason: Reason


class _Budget:
    """A token bucket of bytes for each reason."""

    def __init__(self, bytes_a_day: float) -> None:
        self._rate = bytes_a_day / (86400 + MAX_SAVED_SECONDS)
        self._credit = {reason: self._limit(reason) for reason in REASON_SHARES}
        self._refilled = time.monotonic()

    def _limit(self, reason: Reason) -> float:
        return REASON_SHARES[reason] * self._rate * MAX_SAVED_SECONDS

    def rows_allowed(self) -> dict[Reason, int]:
        now = time.monotonic()
        allowed = {}
        for reason, share in REASON_SHARES.items():
            earned = share * self._rate * (now - self._refilled)
            self._credit[reason] = min(self._credit[reason] + earned, self._limit(reason))
            allowed[reason] = min(int(self._credit[reason] / _ESTIMATED_ROW_BYTES), int(share * ROWS_A_MESSAGE))
        self._refilled = now
        return allowed

    def spend(self, reason: Reason, size: float) -> None:
        self._credit[reason] -= size


class Sampler:
    def __init__(self, bytes_a_day: float, group: str) -> None:
        self._group = group
        self._main_budget = _Budget(bytes_a_day * MAIN_MODEL_SHARE)
        self._companion_budget = _Budget(bytes_a_day * (1 - MAIN_MODEL_SHARE))
        self._parts: dict[str, list[_Part]] = defaultdict(list)  # By model.
        self._rows = 0
        self._flushed = time.monotonic()
        self._started = self._flushed
        self._random = random.Random()

    def _budget(self, model: str) -> _Budget:
        return self._main_budget if model == MAIN_MODEL else self._companion_budget

    def add(self, scored: ScoredRows, result: BatchResult) -> None:
        budget = self._budget(scored.model)
        for reason, allowed in budget.rows_allowed().items():
            if allowed <= 0:
                continue
            eligible = np.flatnonzero(_eligible(reason, scored, result))
            drawn = self._random.sample(range(len(eligible)), min(allowed, len(eligible)))
            rows = eligible[sorted(drawn)]
            if len(rows):
                budget.spend(reason, len(rows) * _ESTIMATED_ROW_BYTES)
                labels = [scored.scorer.manifest.classes[label] for label in scored.verdicts.label[rows]]
                self._parts[scored.model].append(_Part(scored.features.take(rows), labels, reason))
                self._rows += len(rows)

    def flush(self, model_version: int, now: bool = False) -> list[bytes]:
        """A message for each model, once there are rows enough or they have waited long enough."""
        wait = min(max((self._flushed - self._started) / 4, FIRST_FLUSH_SECONDS), MAX_FLUSH_SECONDS)
        is_due = now or self._rows >= ROWS_A_MESSAGE or time.monotonic() - self._flushed > wait
        if not (self._rows and is_due):
            return []
        payloads = [self._message(model, parts, model_version) for model, parts in self._parts.items()]
        self._parts.clear()
        self._rows = 0
        self._flushed = time.monotonic()
        return payloads

    def _message(self, model: str, parts: list[_Part], model_version: int) -> bytes:
        labels = [label for part in parts for label in part.labels]
        rows = Features.join([part.features for part in parts]).to_message(labels)
        rows.model = model
        reasons = [part.reason for part in parts for _ in part.labels]
        payload = msgspec.json.encode(
            Samples(group=self._group, model_version=model_version, rows=rows, reasons=reasons)
        )
        for reason, share in REASON_SHARES.items():  # What the estimate of a row's size left out is charged now.
            self._budget(model).spend(reason, share * (len(payload) - len(labels) * _ESTIMATED_ROW_BYTES))
        return payload


def _eligible(reason: Reason, scored: ScoredRows, result: BatchResult) -> np.ndarray:
    verdicts = scored.verdicts
    if reason == "alerted":
        return verdicts.label > 0
    if reason == "uncertain":
        return (verdicts.label == 0) & (verdicts.score > UNCERTAIN_SCORE)
    # A fair draw of all that is under no incident, novel or not.
    return ((verdicts.label == 0) | verdicts.novel) & ~result.under_incident(scored)


def mistakes(scored: ScoredRows, true_classes: np.ndarray, group: str) -> list[bytes]:
    """Feedback on the rows that came with a true label and were scored otherwise."""
    manifest = scored.scorer.manifest
    wrong = np.flatnonzero((true_classes >= 0) & (true_classes != scored.verdicts.label))
    payloads = []
    for start in range(0, len(wrong), MAX_MISTAKES_A_MESSAGE):
        part = wrong[start : start + MAX_MISTAKES_A_MESSAGE]
        rows = scored.features.take(part).to_message([manifest.classes[number] for number in true_classes[part]])
        payloads.append(msgspec.json.encode(Feedback(group=group, model_version=manifest.version, rows=rows)))
    return payloads
